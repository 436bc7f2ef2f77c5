"""What can be said of a step without its code. No signal looks past the step."""

import math
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from ssae.traces.answers.extraction import marked_answer
from ssae.traces.calculations.arithmetic import calculations
from ssae.traces.calculations.expressions import NUMBER, value_of
from ssae.traces.calculations.formulas import false_equations

POSITION = ("position", "first step", "length", "length of the steps before", "length of the question")
LOGPROBS = (
    "log-probability",
    "mean log-probability",
    "least likely token",
    "log-probability of the digits",
    "least likely digit",
    "mean log-probability of the steps before",
)
ARITHMETIC = (
    "false calculation",
    "false calculation earlier",
    "any calculation",
    "operations",
    "operand from nowhere",
    "number from nowhere",
    "no new number",
    "broken result",
    "negative result",
    "operand used before",
    "new use of the question's numbers",
    "question's numbers unused",
    "result unused",
    "numbers in the question",
    "final answer",
    "answer that ignores numbers of the question",
    "answer that is not the last result",
    "repeated calculation",
)
CLAIMS = ("false equation", "equations", "new numbers", "number that does not follow")
SIGNALS = POSITION + LOGPROBS + ARITHMETIC + CLAIMS
"""Saved checkers have a weight for each, so their meanings are fixed."""

_SPELLED = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_WORDS = {word: number for number, word in enumerate(_SPELLED)}
_WORDS |= {
    "half": 2,
    "twice": 2,
    "double": 2,
    "third": 3,
    "thrice": 3,
    "triple": 3,
    "quarter": 4,
    "dozen": 12,
}
_WORDS |= {"fifteen": 15, "twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "hundred": 100}
_COMMON = {Fraction(number) for number in (0, 1, 2, 7, 12, 24, 30, 52, 60, 100, 365, 1000)}
"""A solution may use these though its question does not give them."""
_MOST_KNOWN = 500
"""From more numbers than this nearly any follows, and testing that would be slow."""


def numbers_in(text: str) -> set[Fraction]:
    """The numbers that `text` gives, in digits or in words."""
    spelled = {Fraction(_WORDS[word]) for word in re.findall(r"[a-z]+", text.lower()) if word in _WORDS}
    return spelled | {value_of(number) for number in NUMBER.findall(text)}


def variants(numbers: set[Fraction]) -> set[Fraction]:
    """The numbers, and the forms they may come back in: 25 as 0.25, 0.75, 1.25 or 75, and 4 as 0.25."""
    shares = {share for n in numbers if n <= 100 for share in (n / 100, 1 - n / 100, 1 + n / 100, 100 - n)}
    return numbers | shares | {1 / n for n in numbers if n}


def position_signals(question_tokens: int, lengths: Sequence[int]) -> np.ndarray:
    """[steps, POSITION], from the number of tokens in the question and in each step."""
    numbers, before = np.arange(len(lengths)), np.cumsum(lengths) - lengths
    columns = (numbers, numbers == 0, lengths, before, np.full(len(lengths), question_tokens))
    return np.log1p(np.stack(columns, 1, dtype=np.float32, casting="unsafe"))


def logprob_signals(logprobs: Sequence[np.ndarray], digits: Sequence[np.ndarray]) -> np.ndarray:
    """[steps, LOGPROBS], from each token's log-probability and whether it is a digit. Tails are squashed."""
    rows, total, count = [], 0.0, 0
    for step, is_digit in zip(logprobs, digits, strict=True):
        of_all = [step.sum(), step.sum() / max(len(step), 1), step.min(initial=0)]
        rows.append([*of_all, step[is_digit].sum(), step[is_digit].min(initial=0), total / max(count, 1)])
        total, count = total + step.sum(), count + len(step)
    return -np.log1p(-np.array(rows, np.float32).clip(max=0))


def _arithmetic_rows(question: str, steps: Sequence[str]) -> Iterator[dict[str, float]]:
    """Yield each step's signals by their names in ARITHMETIC."""
    given = numbers_in(question)
    is_whole = all(number.denominator == 1 for number in given)
    known = variants(given) | _COMMON
    unused_given = set(given)
    used, unused_results, mentioned = set[Fraction](), set[Fraction](), set[Fraction]()
    written_before = set[str]()
    went_wrong, last_result = False, None
    for step in steps:
        found = calculations(step, question)
        left = [token for calculation in found for token in calculation.left]
        right = [token for calculation in found for token in calculation.right]
        values = [calculation.value for calculation in found]
        written = {step[calculation.span] for calculation in found}
        operands = {value_of(token.text) for token in left if token.kind == "number"}
        results = {value_of(token.text) for token in right if token.kind == "number"}
        new, answer = numbers_in(step) - known, numbers_in(marked_answer(step) or "")
        newly_used = {n for n in unused_given if variants({n}) & operands}
        is_false = not all(calculation.holds for calculation in found)
        unused_given -= newly_used
        unused_results -= operands
        mentioned |= variants(numbers_in(step))
        last_result = values[-1] if values else last_result
        yield {
            "false calculation": is_false,
            "false calculation earlier": went_wrong,
            "any calculation": bool(found),
            "operations": math.log1p(sum(token.kind == "operator" for token in left)),
            "operand from nowhere": bool((new & operands) - results),
            "number from nowhere": bool(new - operands - results),
            "no new number": not new and not found,
            "broken result": is_whole and any(value.denominator > 1 and value > 1 for value in values),
            "negative result": any(value < 0 for value in values),
            "operand used before": bool((operands & used) - _COMMON),
            "new use of the question's numbers": bool(newly_used),
            "question's numbers unused": len(unused_given) / max(len(given), 1),
            "result unused": bool(found and unused_results),
            "numbers in the question": math.log1p(len(given)),
            "final answer": bool(answer),
            "answer that ignores numbers of the question": min(len(given - mentioned), 2) if answer else 0,
            "answer that is not the last result": bool(answer) and last_result not in (None, *answer),
            "repeated calculation": bool(written & written_before),
        }
        written_before |= written
        known |= variants(new)
        used |= operands
        unused_results.update(values[-1:])
        went_wrong |= is_false


def arithmetic_signals(question: str, steps: Sequence[str]) -> np.ndarray:
    """[steps, ARITHMETIC]: whether the calculations hold, and where their numbers come from."""
    rows = _arithmetic_rows(question, steps)
    return np.array([[row[name] for name in ARITHMETIC] for row in rows], np.float32)


def _follows(number: float, known: set[float]) -> bool:
    """Whether one operation on two known numbers gives `number`."""
    if len(known) > _MOST_KNOWN:
        return True
    partners = ((abs(number - a), number + a, number * a, number / a) for a in known if a)
    return any(partner and round(partner, 6) in known for some in partners for partner in some)


def claim_signals(question: str, steps: Sequence[str]) -> np.ndarray:
    """[steps, CLAIMS]: how much a step claims, and whether that follows from what came before."""
    known, rows = {float(number) for number in numbers_in(question) | _COMMON}, []
    for step in steps:
        new, is_leap = 0, False
        for found in NUMBER.finditer(step):
            if (number := float(value_of(found[0]))) not in known:
                is_result = "=" in step[max(found.start() - 4, 0) : found.start()]
                is_leap = is_leap or not (is_result or number <= 10 or _follows(number, known))
                new += 1
                known.add(number)
        counts = (math.log1p(step.count("=")), math.log1p(new))
        rows.append([any(false_equations(step)), *counts, is_leap])
    return np.array(rows, np.float32)
