"""`ssae check`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from ssae.cli.command import CheckerCommand, Settings, Switch
from ssae.cli.printing import show_json, show_text
from ssae.console import log, printable
from ssae.errors import SSAEError

if TYPE_CHECKING:
    from ssae.checking.check import Checked, CheckedStep

_STYLES = {"wrong": "red", "suspect": "yellow", "passed": "green", "unknown": "default"}
_MOST_STEPS = 20
"""Of a longer trace, only the steps that the verdict speaks of are shown."""
_MOST_FALSE = 20
"""So many false calculations of a trace are shown. --json has all."""
_QUESTION_LETTERS = 400
_SURE = 0.95
"""Some features weigh against any step. Above this score, naming them would suggest a fault."""


class CheckCommand(CheckerCommand):
    """Say of each trace whether it is wrong, suspect, passed or unknown, and why."""

    example = "traces.jsonl"
    everyday = "data model reasons skip_unknown limit json"
    printing = ("json", "reasons", "skip_unknown")

    explanation: Path | None = None
    """The folder with the labels, if `ssae explain` was given one."""
    reasons: Switch = False
    """Show every step, and what lowered its score."""
    skip_unknown: Switch = False
    """With --json or --reasons, do not score the steps of traces that were cut off or are unfamiliar to the
    checker. That changes no verdict, and saves minutes on long thinking."""


def _what_lowered(step: "CheckedStep", score: float | None) -> Iterator[str]:
    yield from filter(None, [step.marked, *step.concerns])
    lowering = [f"{one.feature} {one.label or ''}".strip() for one in step.features if one.weight < 0]
    if lowering and score is not None and score < _SURE:
        yield f"These features lowered its score: {'; '.join(lowering)}."


def _steps(result: "Checked", all_reasons: bool) -> Table:
    has_scores = any(score is not None for score in result.step_scores)
    table = Table("", "step", "P(correct)" if has_scores else "", "", box=None, header_style="dim")
    table.columns[-1].overflow = "fold"
    named, notes = {result.verdict_step}, defaultdict(list)
    for slip in sorted(result.slips, key=lambda slip: slip.fate != "stands")[:_MOST_FALSE]:
        named |= {slip.step, slip.corrected_at}
        notes[slip.step].append(slip.sentence)
    shows_all = all_reasons or (len(result.steps) <= _MOST_STEPS and (has_scores or result.slips))
    for number, (step, score) in enumerate(zip(result.trace.steps, result.step_scores, strict=True)):
        if not shows_all and number not in named:
            continue
        if all_reasons:
            notes[number] += _what_lowered(result.steps[number], score)
        text = Text.assemble(
            printable(step.text), *((printable(f"\n{note}"), "dim") for note in notes[number])
        )
        chance = "" if score is None else f"{score:.2f}"
        if number == result.verdict_step:
            table.add_row(">", str(number), chance, text, style=_STYLES[result.verdict])
        else:
            table.add_row("", str(number), chance, text)
    return table


def _show(result: "Checked", reasons: list[str], all_reasons: bool) -> None:
    trace, table = result.trace, _steps(result, all_reasons)
    title = Text.assemble(
        printable(f"Trace {trace.id}: "), (result.verdict, _STYLES[result.verdict]), style="bold"
    )
    if result.verdict_step is not None:
        title.append(f" at step {result.verdict_step}")
    if trace.cut_off:
        title.append(" (cut off)")
    question = trace.question
    if len(question) > _QUESTION_LETTERS:
        question = f"{question[:_QUESTION_LETTERS]}…"
    parts: list[Text | Table] = [title, Text(printable(" ".join(reasons))), Text(printable(question), "dim")]
    if table.rows:
        parts.append(table)
    Console().print(Group(*parts, ""))


def _as_json(result: "Checked", with_reasons: bool) -> dict[str, Any]:
    line: dict[str, Any] = {"id": result.trace.id}
    line |= {name: getattr(result, name) for name in ("verdict", "verdict_step", "reasons")}
    line |= {"slips": list(map(asdict, result.slips))}
    line |= {"step_scores": result.step_scores, "first_error": result.first_error}
    return line | ({"steps": [asdict(reasons) for reasons in result.steps]} if with_reasons else {})


def main(command: CheckCommand, settings: Settings) -> None:
    from ssae.checking.check import check_each, first_errors
    from ssae.checking.checker.checker import TRAIN_ONE

    if command.explanation and command.json and not command.reasons:
        raise SSAEError("--explanation labels the reasons, which --json prints only with --reasons.")
    settings["score_unknown"] = (command.json or command.reasons) and not command.skip_unknown
    labelled, cut_off, verdicts, is_unfamiliar = [], 0, Counter[str](), False
    for result in check_each(**settings):
        if command.json:
            show_json(_as_json(result, command.reasons))
        else:
            _show(result, [reason for reason in result.reasons if reason != TRAIN_ONE], command.reasons)
        verdicts[result.verdict] += 1
        is_unfamiliar |= TRAIN_ONE in result.reasons
        cut_off += result.trace.cut_off
        if any(step.label is not None for step in result.trace.steps):
            labelled.append(result)
    summarise = log.info if command.json else show_text
    if verdicts.total() > 1:
        summarise(
            f"Of {verdicts.total():,} traces: {', '.join(f'{verdicts[name]:,} {name}' for name in _STYLES)}."
        )
    if is_unfamiliar and not command.json:
        summarise(TRAIN_ONE)
    if cut_off:
        summarise(f"Traces that were cut off, and are checked only as far as they go: {cut_off:,}.")
    if found := first_errors(labelled):
        summarise(
            f"F1 {found.f1:.1f}. The first wrong step is found in {found.wrong_accuracy:.1f}% of "
            f"{found.wrong} wrong solutions, and none in {found.right_accuracy:.1f}% of {found.right} "
            "right ones."
        )
