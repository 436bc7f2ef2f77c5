"""Each sentence that `check` shows is true of the text beside it, by checks that share no code with it."""

import re
from fractions import Fraction

import pytest

import ssae
from ssae.checking.checker.concerns import KINDS, all_concerns, concerns_of

NUMBER = r"\d[\d,]*(?:\.\d+)?(?<!,)"


def numbers(text):
    return [Fraction(number.replace(",", "")) for number in re.findall(NUMBER, text)]


def value(expression):
    source = expression.replace(",", "").replace("×", "*").replace("^", "**").removeprefix("about ")
    assert re.fullmatch(r"[-+*/(). \d]+", source), source
    return eval(source)


def calculating(text):
    """The numbers of the sentences that have an equals sign between numbers, or an operator before one."""
    sentences = re.split(r"\n|[.?] ", text)
    return [n for s in sentences if re.search(r"\d.*=.*\d|[+*×÷/] ?\$?\d| - \$?\d", s) for n in numbers(s)]


def has_in_order(text, expression):
    written = iter(numbers(text))
    return all(number in written for number in numbers(expression))


def is_true(sentence, trace):
    steps = [step.text for step in trace.steps]
    text = "\n".join(steps)
    if found := re.fullmatch(r"In step (\d+), (.+) is (.+), (?:not (.+)|which is (.+))\.", sentence):
        step, left, result, stated, oddity = found.groups()
        is_so = has_in_order(steps[int(step)], f"{left} {stated}")
        is_so &= value(left) == pytest.approx(value(result), rel=1e-4)
        if stated:
            return is_so and value(left) != pytest.approx(value(stated), rel=1e-3)
        return is_so and (value(left) < 0 if oddity == "negative" else value(left) % 1 > 0)
    if found := re.match(r'Step (\d+) says "(.+)", which', sentence):
        return found[2] in steps[int(found[1])]
    if found := re.match(r"Step (\d+) works out (\S+), and no later calculation", sentence):
        step, (result,) = int(found[1]), numbers(found[2])
        return result in numbers(steps[step]) and result not in calculating("\n".join(steps[step + 1 :]))
    if found := re.match(r"The question gives (\S+), and (the solution never|no written calc)", sentence):
        (given,), among = numbers(found[1]), numbers if found[2].startswith("the") else calculating
        return given in numbers(trace.question) and given not in among(text)
    found = re.fullmatch(r"The (?:answer|number that it ends on), (\S+), (.+)\.", sentence)
    answer, said = Fraction(found[1].replace(",", "")), found[2]
    if abs(answer) != numbers(text)[-1]:
        return False
    if last := re.fullmatch(r"is not the result of the last .*, which is (\S+) in step (\d+)", said):
        result, step = numbers(last[1])[0], int(last[2])
        is_last = calculating(steps[step])[-1] == result and not calculating("\n".join(steps[step + 1 :]))
        return is_last and result != answer
    return {
        "is also a number in the question": answer in numbers(trace.question),
        "is not above zero, which is unusual in a word problem": answer <= 0,
        "is not a whole number, and the question has no decimals": answer % 1 > 0
        and not any(number % 1 for number in numbers(trace.question)),
    }[said]


def test_every_reason_about_the_bundled_solutions_is_true_of_their_text():
    traces = ssae.read_traces("word-problems")
    shown = [(found, trace) for trace in traces for found in all_concerns(trace) if found.sentence]
    assert [(trace.id, found) for found, trace in shown if not is_true(found.sentence, trace)] == []
    assert {found.kind for found, _ in shown} == set(KINDS) - {"false equation"}


CARD = "A card holds 64 gigabytes. Videos take 27 and photos 19. How many are free?"


def shown_for(question, solution):
    found = concerns_of(ssae.make_trace(question, solution.split("\n")))
    return {kind: sentence for kind, sentence in found.items() if sentence}


def test_a_sum_with_labels_is_read():
    found = shown_for(CARD, "64 (total) - 27 (videos) - 19 (photos) = 8\nThe answer is 8.")
    assert found == {"false calculation": "In step 0, 64 - 27 - 19 is 18, not 8."}


@pytest.mark.parametrize(
    ("question", "solution"),
    [
        (CARD, "27 + 19 = 46\nFrom sixty-four, that leaves 18.\nThe answer is 18."),
        (CARD, "27 + 19 = 46\nWith 64 in all and 46 taken, 18 are free.\nThe answer is 18."),
        (CARD, "27 + 19 = 46\n64 [the card] - 46 [in use] = 18\nThe answer is 18."),
        (CARD, "64 - 27 - 19 = 18\nSo 18 are free of the 64."),
        ("A fee of 600 rises by 10%. What is it then?", "600 * 1.1 = 660\nThe answer is 660."),
        (
            "It is 5 degrees, and falls by 10. What is it then?",
            "It falls from 5 by 10.\nSo it is minus 5, or -5.",
        ),
        ("What is 5 XOR 3?", "5 ^ 3 = 6\nThe answer is 6."),
    ],
)
def test_what_is_not_certain_is_not_said(question, solution):
    assert shown_for(question, solution) == {}


@pytest.mark.parametrize(
    ("solution", "is_shown"),
    [
        (r"So \( \sqrt{18} = 3\sqrt{3} \).", True),
        (r"So \[ \binom{8}{2} = 26 \]", True),
        (r"Is \( \sqrt{18} = 3\sqrt{3} \)?", False),
        (r"So half of \sqrt{64} = 4.", False),
        (r"So \( 3! = 6 + 1 = 7 \).", False),
        (r"So \( \sqrt{50} = 7 \), roughly.", False),
        (r"We work modulo 7, where \( 4! = 3 \).", False),
        (r"The lines meet where \( y = 2x + 3 = 5x - 1 \).", False),
    ],
)
def test_an_equation_is_called_false_only_beyond_doubt(solution, is_shown):
    assert ("false equation" in shown_for("Find $n$.", solution)) == is_shown
