"""Wrong steps made from right ones, which look as the right ones do."""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction

from ssae.traces import Trace, question_fold, question_key
from ssae.traces.calculations.arithmetic import Calculation, calculations, verify
from ssae.traces.calculations.expressions import NUMBER, MathToken, value_of

_PROBABILITY = 1 / 3
"""Every step is as likely to be corrupted, so that its position says nothing."""
_TRIES = 24  # Most random edits give a result that does not look like the old one.
_OTHERS = 100  # The steps of other questions among which a similar one is sought.
_OPERATORS = {"+": "-*", "-": "+/", "*": "/+", "/": "*-"}
_SPOKEN = {"+": "plus", "-": "minus", "*": "times", "/": "divided by"}
_LATEX = {"*": "\\times", "/": "\\div"}


def _like(value: Fraction, example: str) -> str | None:
    """`value` spelled as `example` is, if it has as many places, about as many digits, and no sign."""
    places = len(example.partition(".")[2])
    if value <= 0 or value > 10**15 or (value * 10**places).denominator > 1:
        return None
    comma = "{,}" if "{,}" in example else ","
    text = f"{float(value):{',' if comma in example else ''}.{places}f}".replace(",", comma)
    is_alike = abs(len(text) - len(example)) <= 1 and (text[-1] == "0") == (example[-1] == "0")
    return text if is_alike else None


def _with_result(text: str, result: MathToken, value: Fraction) -> str | None:
    """The step says its result again in words, so all later mentions change too."""
    if value == value_of(result.text) or not (new := _like(value, result.text)):
        return None
    rest = NUMBER.sub(lambda number: new if number[0] == result.text else number[0], text[result.start :])
    return text[: result.start] + rest


def _recomputed(text: str) -> str | None:
    """`text` with its last calculation made to hold."""
    found = calculations(text)
    changed = found and len(found[-1].right) == 1 and _with_result(text, found[-1].right[0], found[-1].value)
    return changed if changed and verify(changed) else None


def _wrong_result(text: str, last: Calculation, known: Sequence[str], rng: random.Random) -> str | None:
    result = last.right[0].text
    at = rng.choice([at for at, digit in enumerate(result.rstrip("0") or "0") if digit.isdigit()])
    slipped = result[:at] + str((int(result[at]) + rng.choice((-2, -1, 1, 2))) % 10) + result[at + 1 :]
    changed = _with_result(text, last.right[0], value_of(slipped))
    return changed if changed and len(changed) == len(text) and verify(changed) is False else None


def _wrong_operand(text: str, last: Calculation, known: Sequence[str], rng: random.Random) -> str | None:
    operands = [token for token in last.left if token.kind == "number"]
    operand, taken = rng.choice(operands), {value_of(token.text) for token in operands}
    alike = [n for n in known if value_of(n) not in taken and _like(value_of(n), operand.text) == n]
    return _recomputed(text[: operand.start] + rng.choice(alike) + text[operand.end :]) if alike else None


def _wrong_operation(text: str, last: Calculation, known: Sequence[str], rng: random.Random) -> str | None:
    if not (operators := [token for token in last.left[1:] if token.symbol in _OPERATORS]):
        return None
    old = rng.choice(operators)
    new = rng.choice(_OPERATORS[old.symbol])
    if old.text[0].isalpha() and old.text != "x":
        new = _SPOKEN[new]
    elif new in _LATEX and "\\" in text:
        new = f"{_LATEX[new]} "
    return _recomputed(text[: old.start] + new + text[old.end + (new[-1] == text[old.end] == " ") :])


_EDITS: dict[str, Callable[..., str | None]] = {
    "wrong result": _wrong_result,
    "wrong operand": _wrong_operand,
    "wrong operation": _wrong_operation,
}
ELSEWHERE = "a step from elsewhere"


def _from_elsewhere(text: str, others: Sequence[str]) -> str | None:
    """Of the steps that are about as long and as much of a calculation, the one nearest in its words."""
    words = set(re.findall(r"[^\W\d]+", text))
    alike = [
        other
        for other in others
        if 0.8 * len(text) <= len(other) <= 1.25 * len(text)
        and ("=" in other) == ("=" in text)
        and NUMBER.findall(other) != NUMBER.findall(text)  # A step without numbers may be right anywhere.
    ]
    return max(alike, key=lambda other: len(words & set(re.findall(r"[^\W\d]+", other))), default=None)


def _corrupted(text: str, context: str, others: Sequence[str], rng: random.Random) -> tuple[str, str] | None:
    found, known = calculations(text), NUMBER.findall(context)
    is_plain = found and [token.kind for token in found[-1].right] == ["number"]
    kinds = [*_EDITS, ELSEWHERE] if is_plain else [ELSEWHERE]
    for kind in rng.sample(kinds, len(kinds)):
        tries = (_EDITS[kind](text, found[-1], known, rng) for _ in range(_TRIES))
        changed = _from_elsewhere(text, others) if kind == ELSEWHERE else next(filter(None, tries), None)
        if changed:
            return kind, changed
    return None


def is_sound(trace: Trace) -> bool:
    """Whether nothing is known against any of its steps."""
    is_marked = trace.correct is False or trace.cut_off or any(step.label is False for step in trace.steps)
    return not is_marked and all(verify(step.text) is not False for step in trace.steps)


def corruptions(traces: Sequence[Trace], seed: int = 0) -> list[Trace]:
    """Copies of `traces` that end in a wrong step. Its kind is in `Step.metadata["corruption"]`."""
    places = defaultdict(list)  # A borrowed step comes from the same fold, or it would be learned by heart.
    for trace in traces:
        for number, step in enumerate(trace.steps):
            places[question_fold(trace.question), min(number, 3)].append(
                (question_key(trace.question), step.text)
            )
    made = []
    for trace in traces:
        rng, texts = random.Random(f"{seed} {trace.question} {trace.id}"), [step.text for step in trace.steps]
        for number in (number for number in range(len(texts)) if rng.random() < _PROBABILITY):
            near = places[question_fold(trace.question), min(number, 3)]
            near = rng.sample(near, min(len(near), _OTHERS))
            asked = question_key(trace.question)
            others = [text for question, text in near if question != asked]
            if found := _corrupted(texts[number], "\n".join([trace.question, *texts[:number]]), others, rng):
                # The steps keep their places in the text, so that a native layout reads them as the original.
                *before, last = (replace(step, label=None, metadata={}) for step in trace.steps[: number + 1])
                wrong = replace(last, text=found[1], label=False, metadata={"corruption": found[0]})
                made.append(Trace(f"{trace.id}~{number}", trace.question, (*before, wrong), trace.text))
    return made
