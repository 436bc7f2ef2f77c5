import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ssae.traces import extract_answer


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("So \\boxed{3}.\n#### 4\n<answer>5</answer> 6", "5"),
        ("So \\boxed{3}.\n#### 1,400", "1400"),
        ("The answer is 2. No: \\boxed{\\frac{1}{\\sqrt{2}}} for 7 days.", "\\frac{1}{\\sqrt{2}}"),
        ("Put it in \\boxed{}. We get $\\boxed 9$.", "9"),
        ("The answer is 18. It took 3 days.", "18"),
        ("The answer is $1,250.50 for 3 days.", "1250.50"),
        ("The answer is 24 - 9 = 15.", "15"),
        ("The answer is 2\\sqrt{3}.", "2\\sqrt{3}"),
        ("The final answer is $y = 2x + 3$. I hope it is correct.", "y = 2x + 3"),
        ("The answers are $2$ and $-3$.", "2, -3"),
        ("The answer is (1, 2).", "(1, 2)"),
        ("**Final Answer:**\n\n\\[\n\\frac{3}{4}\n\\]", "\\frac{3}{4}"),
        ("Final Answer: Mr. Lee runs the 400-meter race in 36 seconds.", "36"),
        ("Final Answer: How many of the 9 are left?\nThere are 9 - 2 = 7.", "7"),
        ("Answer: He has 5 pens. Then 5 + 2 = 7 pens.", "7"),
        ("It is 12. So the answer is correct.", "12"),
        ("The answer is Tuesday.", "Tuesday"),
        ("The answer is C. It has 4 sides.", "C"),
        ("Answer: **(D)** 12", "D"),
        ("The answer is a total of 12.", "12"),
        ("It is 29 cents, not 3.\n\n# Answer\n\n29", "29"),
        ("所以答案是 17。共 2 步。", "17"),
        ("<answer>The Eiffel Tower in Paris</answer>", "The Eiffel Tower in Paris"),
        ("The answer is 5.\n\nQ: And 2 + 2?\nA: The answer is 4.", "5"),
        ("It costs 1 000 dollars.", "1000"),
        ("The answer is 12\u202f500 in all.", "12500"),
        ("That makes 1{,}200{,}000 ants.", "1200000"),
        ("The answer is 5 100-meter races.", "5"),
        ("It falls to −$3.50", "-3.50"),
        ("The chance is 3/8.", "3/8"),
        ("So the side is $x = 2\\sqrt{3}$.", "2\\sqrt{3}"),
        ("The area is 12 m^2.", "12"),
        ("<<3*4=12>> <<12/6=2>>", "2"),
        ("<think>Maybe \\boxed{3}.</think>It is 4.", "4"),
        ("<think>Half of 14 is 7. The answer is 7.", "7"),
    ],
)
def test_a_marker_outranks_the_last_sentence(text, answer):
    assert extract_answer(text) == answer


@pytest.mark.parametrize(
    "text",
    [
        "",
        "No idea.",
        "She has 9-4",
        "Half of 14 is 7, so the",
        "We get 3 + 4 =",
        "It is 3, so \\boxed{\\frac{1}{",
        "<think>The answer is 7. But wait, is it",
        "<think>Perhaps \\boxed{7}. Let me check 3 cases.",
        "def f():\n    return 4",
        "Use this:\n```python\nanswer = 4\n```",
    ],
)
def test_unfinished_text_and_code_have_no_answer(text):
    assert extract_answer(text) is None


def test_text_known_to_be_cut_off_needs_a_whole_marker():
    assert extract_answer("She has 12 pens.", cut_off=True) is None
    assert extract_answer("The answer is 12", cut_off=True) is None
    assert extract_answer("So \\boxed{12}. To check, 3", cut_off=True) == "12"


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.lists(
        st.sampled_from([*"${}\n.=(1 ", "\\boxed{", "answer is", "<answer>", "</answer>", "####", "\\["])
    )
)
def test_any_text_gives_an_answer_or_none(pieces):
    assert extract_answer("".join(pieces)) != ""
