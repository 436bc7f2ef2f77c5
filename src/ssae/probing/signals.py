"""What can be said of a step without its code. No signal looks past the step."""

import math
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from ssae.probing.arithmetic import NUMBER, calculations, value_of
from ssae.traces.extraction import marked_answer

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


def numbers_in(text: str) -> set[Fraction]:
    """In digits or in words."""
    spelled = {Fraction(_WORDS[word]) for word in re.findall(r"[a-z]+", text.lower()) if word in _WORDS}
    return spelled | {value_of(number) for number in NUMBER.findall(text)}


def _kin(numbers: set[Fraction]) -> set[Fraction]:
    """25 may come back as 0.25, 0.75, 1.25 or 75, and 4 as 0.25."""
    shares = {own for n in numbers if n <= 100 for own in (n / 100, 1 - n / 100, 1 + n / 100, 100 - n)}
    return numbers | shares | {1 / n for n in numbers if n}


def position_signals(question_tokens: int, lengths: Sequence[int]) -> np.ndarray:
    """[steps, POSITION]."""
    numbers, before = np.arange(len(lengths)), np.cumsum(lengths) - lengths
    columns = (numbers, numbers == 0, lengths, before, np.full(len(lengths), question_tokens))
    return np.log1p(np.stack(columns, 1, dtype=np.float32, casting="unsafe"))


def logprob_signals(logprobs: Sequence[np.ndarray], digits: Sequence[np.ndarray]) -> np.ndarray:
    """[steps, LOGPROBS], from each token's log-probability and whether it is a digit. Tails are squashed."""
    rows, total, count = [], 0.0, 0
    for own, is_digit in zip(logprobs, digits, strict=True):
        whole = [own.sum(), own.sum() / max(len(own), 1), own.min(initial=0)]
        rows.append([*whole, own[is_digit].sum(), own[is_digit].min(initial=0), total / max(count, 1)])
        total, count = total + own.sum(), count + len(own)
    return -np.log1p(-np.array(rows, np.float32).clip(max=0))


def _arithmetic_rows(question: str, steps: Sequence[str]) -> Iterator[list[float]]:
    given = numbers_in(question)
    known, unused, used = _kin(given) | _COMMON, set(given), set[Fraction]()
    is_whole, went_wrong, waiting = all(n.denominator == 1 for n in given), False, set[Fraction]()
    made, mentioned, last = set[str](), set[Fraction](), None
    for step in steps:
        found = calculations(step)
        operands = {value_of(t.text) for own in found for t in own.left if t.kind == "number"}
        results = {value_of(t.text) for own in found for t in own.right if t.kind == "number"}
        new = numbers_in(step) - known
        taken = {n for n in unused if _kin({n}) & operands}
        unused, waiting = unused - taken, waiting - operands
        is_false = not all(own.holds for own in found)
        mentioned |= _kin(numbers_in(step))
        answered = numbers_in(marked_answer(step) or "")
        last, written = found[-1].value if found else last, {step[own.span] for own in found}
        yield [
            is_false,
            went_wrong,
            bool(found),
            math.log1p(sum(t.kind == "operator" for own in found for t in own.left)),
            bool(new & operands - results),
            bool(new - operands - results),
            not new and not found,
            is_whole and any(own.value.denominator > 1 and own.value > 1 for own in found),
            any(own.value < 0 for own in found),
            bool(operands & used - _COMMON),
            bool(taken),
            len(unused) / max(len(given), 1),
            bool(found and waiting),
            math.log1p(len(given)),
            bool(answered),
            bool(answered) * min(len(given - mentioned), 2),
            bool(answered) and last is not None and last not in answered,
            bool(written & made),
        ]
        made |= written
        known |= _kin(new)
        used |= operands
        waiting |= {own.value for own in found[-1:]}
        went_wrong |= is_false


def arithmetic_signals(question: str, steps: Sequence[str]) -> np.ndarray:
    """[steps, ARITHMETIC]: whether the calculations hold, and where their numbers come from."""
    return np.array(list(_arithmetic_rows(question, steps)), np.float32)
