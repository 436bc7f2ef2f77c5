"""Steps that the file gives, with their labels. None is ever dropped or renumbered."""

import re
from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate
from typing import Any

from ssae.errors import SSAEError, flag
from ssae.traces.files import names
from ssae.traces.files.rows import Record
from ssae.traces.steps.markup import regions, without_markup, without_think_tags
from ssae.traces.steps.source_code import is_code
from ssae.traces.steps.splitting import MAX_STEPS
from ssae.traces.trace import Step

SHEPHERD_TAG = re.compile(r"(?<=\s)ки(?=[ \t]*+(?:\r?\n|\Z|Step \d))")
_FIRST_STEP = re.compile(r"Step 1:")
_TEXT = ("text", "step", "content", "value", "step_text", "sentence")
_VERDICTS = {
    **dict.fromkeys(("true", "1", "+1", "+", "yes", "correct", "right", "good", "positive", "neutral"), True),
    **dict.fromkeys(("false", "0", "-1", "-", "no", "incorrect", "wrong", "bad", "negative"), False),
    **dict.fromkeys(("", "none", "null", "-100"), None),
}
# How far past the previous step the next is looked for in the solution's text.
_GAP = 5_000


def _spelled(value: Any) -> str:
    return str(value).strip().lower().removesuffix(".0")


def is_verdict(value: Any) -> bool:
    return _spelled(value) in _VERDICTS


def verdict(value: Any, zero_is_neutral: bool = False) -> bool | None:
    """A label as right, wrong or unknown. On a scale of -1, 0 and 1, a neutral step is not wrong."""
    if not is_verdict(value):
        raise SSAEError(
            f"The label {str(value)[:40]!r} is neither right nor wrong. Use true and false, or "
            f"{flag('labels_field', 'none')}."
        )
    return (zero_is_neutral and _spelled(value) == "0") or _VERDICTS[_spelled(value)]


def listed_steps(value: Any) -> list[Step]:
    """A list of strings, or of objects with a text and perhaps a label."""
    if not isinstance(value, list):
        raise SSAEError(
            f"The steps are not a list. Make them one, or have text split with {flag('solution_field')}."
        )
    return [_step(number, item) for number, item in enumerate(value)]


def _step(number: int, item: Any) -> Step:
    if item is None or isinstance(item, str | int | float):
        return Step("" if item is None else str(item))
    texts = (
        {key: value for key, value in item.items() if isinstance(value, str)}
        if isinstance(item, dict)
        else {}
    )
    text = names.first_filled(texts, _TEXT)
    if text is None:
        raise SSAEError(f"Step {number} is neither a string nor an object with a 'text'. Make it one.")
    rest = {key: value for key, value in item.items() if key != text}
    key = names.first_filled(rest, ("label", "rating", *names.CORRECT))
    if key is None or not is_verdict(rest[key]):
        return Step(item[text], metadata=rest)
    return Step(item[text], label=verdict(rest.pop(key), names.plain(key) == "rating"), metadata=rest)


def labelled(steps: list[Step], labels: Any, zero_is_neutral: bool) -> list[Step]:
    """`steps` with a label each from a list, or from ProcessBench's index of the first wrong step."""
    if labels is None:
        return steps
    if isinstance(labels, list):
        if len(labels) != len(steps):
            raise SSAEError(
                f"The row has {len(steps)} steps but {len(labels)} labels. Give one label per step."
            )
        verdicts = [verdict(label, zero_is_neutral) for label in labels]
    else:
        wrong = int(_spelled(labels)) if re.fullmatch(r"-?\d{1,9}", _spelled(labels)) else -2
        if not -1 <= wrong < len(steps):
            raise SSAEError(
                f"The first wrong step is given as {str(labels)[:40]}, but the row has {len(steps)} steps. "
                f"Count from 0, with -1 for none, or use {flag('labels_field', 'none')}."
            )
        verdicts = [
            True if wrong < 0 or k < wrong else False if k == wrong else None for k in range(len(steps))
        ]
    return [replace(step, label=label) for step, label in zip(steps, verdicts, strict=True)]


def prm800k_steps(record: Record) -> list[Step]:
    """The path that PRM800K's labeller followed, then the model's remaining steps, unlabelled."""
    steps = []
    try:
        for entry in record["label"]["steps"]:
            if entry.get("chosen_completion") is None and (human := entry.get("human_completion")):
                chosen = {"text": human["text"] if isinstance(human, dict) else human, "rating": 1}
            elif entry["completions"]:
                # With none chosen, the first is the model's own step, where the labeller stopped.
                chosen = entry["completions"][entry.get("chosen_completion") or 0]
            else:
                continue
            rating = chosen.get("rating")
            steps.append(
                Step(chosen["text"].strip(), label=verdict(rating, True), metadata={"rating": rating})
            )
        generated = [text.strip() for text in record["question"].get("pre_generated_steps") or ()]
    except (KeyError, IndexError, TypeError, AttributeError):
        raise SSAEError(
            f"Step {len(steps)} is not in PRM800K's format, as the other rows are. Mend it."
        ) from None
    if [step.text for step in steps] == generated[: len(steps)]:
        steps += [Step(text, metadata={"rating": None}) for text in generated[len(steps) :]]
    return steps


def shepherd_steps(text: Any, marked: Any) -> tuple[str, list[Step]]:
    """Math-Shepherd's question and steps. `marked` is `text` with + or - in place of each step's tag."""
    tags = list(SHEPHERD_TAG.finditer(text)) if isinstance(text, str) else []
    first = _FIRST_STEP.search(text, 0, tags[0].start()) if tags else None
    if not first:
        raise SSAEError("The row lacks Math-Shepherd's 'Step 1:' or the 'ки' after each step. Add them.")
    steps, start = [], first.start()
    for count, tag in enumerate(tags):
        # A mark is one character shorter than a tag.
        mark = marked[tag.start() - count :][:1] if isinstance(marked, str) else None
        if mark not in ("+", "-", None):
            raise SSAEError(
                f"'label' has no + or - where step {count} ends. It must otherwise equal 'input'."
            )
        steps.append(Step(text[start : tag.start()].strip(), label=verdict(mark)))
        start = tag.end()
    if rest := text[start:].strip():
        steps.append(Step(rest))
    return text[: first.start()], steps


def placed(steps: list[Step], whole: str) -> tuple[str, list[Step]]:
    """The solution's text, and `steps` without markup, with their offsets in it.

    The text is `whole` if most steps occur there, and otherwise the steps, one after another.
    """
    if len(steps) > MAX_STEPS:
        raise SSAEError(f"The row has more than {MAX_STEPS:,} steps. Shorten it.")
    spans = _find_in_order([step.text for step in steps], whole)
    if 2 * sum(span is not None for span in spans) <= len(steps):
        whole = "\n".join(step.text for step in steps)
        ends = accumulate(len(step.text) + 1 for step in steps)
        spans = [(end - 1 - len(step.text), end - 1) for step, end in zip(steps, ends, strict=True)]
    parts, code = regions(whole), is_code(whole)
    part_starts = [part.start for part in parts]
    found, thinking = [], False
    for step, span in zip(steps, spans, strict=True):
        bare = without_think_tags(step.text)
        text = step.text.rstrip() if code else without_markup(bare)
        if span:
            inside = span[0] + max(step.text.find(bare.strip()[:5]), 0)  # Past an opening tag.
            thinking = parts[bisect_right(part_starts, inside) - 1].thinking
        start, end = span or (None, None)
        found.append(Step(text, start, end, thinking, step.label, step.metadata))
    return whole, found


def _find_in_order(texts: list[str], whole: str) -> list[tuple[int, int] | None]:
    """Where each text lies in `whole`. Whitespace is ignored, since splitters often change it."""
    offsets = [offset for offset, character in enumerate(whole) if not character.isspace()]
    squeezed = "".join(whole.split())
    spans: list[tuple[int, int] | None] = []
    position = 0
    for text in texts:
        wanted = "".join(text.split())
        index = squeezed.find(wanted, position, position + len(wanted) + _GAP) if wanted else -1
        if index < 0:
            spans.append(None)
            continue
        position = index + len(wanted)
        start, indent = offsets[index], text[: len(text) - len(text.lstrip())]
        spans.append(
            (start - len(indent) if whole.endswith(indent, 0, start) else start, offsets[position - 1] + 1)
        )
    return spans
