import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ssae.errors import SSAEError
from ssae.traces import split_steps
from ssae.traces.steps.markup import without_markup
from ssae.traces.steps.splitting import MAX_STEPS

MODES = st.sampled_from(["auto", "line", "paragraph", "sentence", "code"])
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)
PLAIN = [
    *("$", "$$", "\\[", "\\]", "\\(", "\\)", "{", "}", "\\boxed{", "\\begin{align}", "\\end{align}", "\\$"),
    *("`", ".", "!", "?", ":", ",", "。", "1.", "3.5", "Mr.", "So", "x=", "a", "é"),
    *(" ", " ", "\n", "\n\n", "\r\n", "\t", "\u2028", "def f():", "<sep>"),
]
MARKUP = [
    "<think>",
    "</think>",
    "<<1+1=2>>",
    "<<",
    ">>",
    "#### 7",
    "####",
    "Step 2: ",
    "```",
    "---",
    "<answer>",
]


def texts(*args, **options):
    return [step.text for step in split_steps(*args, **options)]


def soup(pieces):
    return st.lists(st.sampled_from(pieces), max_size=40).map("".join)


@pytest.mark.parametrize(
    "steps",
    [
        ["It takes 5 min.", "Then he rests."],
        ["She has 3 lbs. of flour, i.e. 48 oz. in all.", "Dr. J. K. Lee agrees."],
        ["Call it point A.", "Then John F. Kennedy arrives at 5 p.m. today."],
        ["There are 5! = 120 orders and n! ways.", "Great!", "Is that all?", "Yes."],
        ["We get $x = 3.$", "So $y = 4. Z$ holds."],
        ["Take $ a = 1. B = 2 $ as given.", "Go on."],
        ["Take \\(a = 1. B = 2\\) as given.", "So \\boxed{\\text{Yes. It is.}} holds."],
        ["It costs $5.", "So $x + 1$ is 6."],
        ["He pays 5$ today.", "She pays 7$ today."],
        ["It costs \\$5.", "That is \\$2 more."],
        ['He said "stop."', "(They did.)", "**Done.**"],
        ["she has 5.", "then she has 7 apples.", "so 12."],
        ["Run `a. B` first.", "Then stop."],
        ["An open \\[ never closes.", "Here \\[x. Y\\] does."],
        ["Mention <think> in passing.", "It stays."],
    ],
)
def test_sentences_on_one_line_are_steps(steps):
    assert texts(" ".join(steps)) == steps


@pytest.mark.parametrize(
    "steps",
    [
        ["x = 5", "y = 7"],
        ["Add them:\n3 + 4 = 7", "Done."],
        ["The sum is 3 + 4\n= 7", "Done."],
        ["We find\n\\begin{align*}\na &= 1. \\\\[2pt]\n\nb &= 2\n\\end{align*}\nwhere b is even.", "Done."],
        ["Do this:", "1. Add.", "2. Halve."],
        ["#### 1. Find the sum", "It is 7."],
        ["Q1. How many?", "Seven."],
    ],
)
def test_lines_are_steps_unless_they_carry_on(steps):
    assert texts("\n".join(steps)) == texts("\r\n".join(steps)) == steps


def test_named_markup_is_left_out():
    text = (
        "## Step 1: Add.\n\n---\n\n**Step 2:** Halve.\n**Step 3: Check**\nIt is <answer>4</answer>.\n#### 4"
    )
    assert texts(text) == ["Add.", "Halve.", "**Check**", "It is 4."]


def test_each_mode_cuts_at_its_own_boundaries():
    text = "One. Two\nthree.\n\nFour $$a\n\nb$$ | five"
    assert texts(text, "line") == ["One. Two", "three.", "Four $$a\n\nb$$ | five"]
    assert texts(text, "paragraph") == ["One. Two\nthree.", "Four $$a\n\nb$$ | five"]
    assert texts(text, "sentence") == ["One.", "Two\nthree.", "Four $$a\n\nb$$ | five"]
    assert texts("a $|x|$ | b", separator="|") == ["a $|x|$", "b"]


def test_code_keeps_its_indentation_and_its_shifts():
    lines = ["def f(x):", "    # Shift. Then test.", "\tif x <<1==2>> 1:", "        return x"]
    assert texts("\n".join(lines)) == texts("\n".join(lines), "code") == lines
    fenced = "Use this. It works:\n```python\n" + "\n\n".join(lines) + "\n```\nDone."
    assert texts(fenced) == ["Use this.", "It works:", *lines, "Done."]


@pytest.mark.parametrize(
    ("text", "thinking"),
    [
        ("<think>One. Two.</think>Three.", [True, True, False]),
        ("One. Two.\n</think>\nThree.", [True, True, False]),
        ("<think>\nOne. Two.", [True, True]),
        ("[THINK]One.[/THINK]Two.", [True, False]),
        ("One. Two.", [False, False]),
    ],
)
def test_steps_know_whether_they_were_thinking(text, thinking):
    assert [step.thinking for step in split_steps(text)] == thinking


def test_too_many_steps_are_refused():
    with pytest.raises(SSAEError, match="more than 20,000 steps"):
        split_steps("x\n" * (MAX_STEPS + 1), "code")


@SEEDED
@given(soup(PLAIN) | st.text(st.characters(exclude_characters="<#-*_=~`[Ss")), MODES)
def test_without_markup_only_whitespace_is_lost(text, mode):
    text = re.sub("`+", "`", text)  # Three would be a fence.
    assert "".join("".join(texts(text, mode)).split()) == "".join(text.split())


@SEEDED
@given(soup(PLAIN + MARKUP), MODES)
def test_offsets_slice_back_and_only_markup_lies_between(text, mode):
    position, between = 0, []
    for step in split_steps(text, mode):
        assert position <= step.start < step.end
        piece = text[step.start : step.end]
        assert step.text.strip() and step.text in (without_markup(piece), piece.replace("\r\n", "\n"))
        between.append(text[position : step.start])
        position = step.end
    named = r"</?think>|<answer>|####.*|```.*|---+|(?:#+ ?)?Step 2:|<<1\+1=2>>|\s"
    assert not any(re.sub(named, "", gap) for gap in [*between, text[position:]])


@SEEDED
@given(
    soup(["a. B", "\n", "\n\n", "? X", "1. ", "\\frac{1}{2}", "。"]),
    st.sampled_from([("$$", "$$"), ("\\[", "\\]"), ("\\(", "\\)"), ("\\begin{cases}", "\\end{cases}")]),
    st.sampled_from(["auto", "line", "paragraph", "sentence"]),
)
def test_maths_is_never_cut(inside, delimiters, mode):
    maths = f"{delimiters[0]}x{inside}y{delimiters[1]}"
    assert any(maths in step for step in texts(f"It costs $5. Take {maths} now. Done.", mode))


@pytest.mark.parametrize(
    "steps",
    [
        ["The steps are: 1. Add them, 2. Halve it, and 3. Check.", "Done."],
        ["Her count: 1.", "Then it is 2.", "Done."],
        ["Er kommt am 3. Mai, d. h. bald.", "Das ergibt 3.", "Dann folgt z. B. Juni."],
        ["I am 30.", "May is 20."],
    ],
)
def test_a_stop_after_a_number_or_a_letter_ends_a_step_only_where_the_sentence_ends(steps):
    assert [step.text for step in split_steps(" ".join(steps))] == steps
