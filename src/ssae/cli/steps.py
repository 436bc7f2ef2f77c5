"""`ssae steps`: how the data is read and split."""

from typing import Any

from ssae.cli.command import Command, Data, Settings
from ssae.cli.printing import show_json, show_text
from ssae.console import log, progress
from ssae.errors import SSAEError
from ssae.traces import Message, ReadOptions, ReadSummary, Step, Trace, TraceReader
from ssae.traces.options import NO_FIELD
from ssae.traces.summary import spread

_TRACES_SHOWN = 3
_STEPS_SHOWN = 60
_CONTEXT_SHOWN = 100
_LABELS = {True: "+", False: "x", None: " "}


class StepsCommand(Command):
    """Show how data is read and split into steps. No model is loaded."""

    example = "traces.jsonl --show 1"
    everyday = "data show limit split_by question_field solution_field skip_bad_rows json"

    data: Data
    """Files, folders or a Hub data set."""
    show: int = _TRACES_SHOWN
    """How many traces to show above the summary."""
    full: bool = False
    """Show every step, and all context. With --json, add labels, offsets, thinking, turns and metadata."""
    json: bool = False
    """Print every trace as a line of JSON, and the summary on standard error."""
    reading: ReadOptions = ReadOptions()


def _as_json(trace: Trace, full: bool) -> dict[str, Any]:
    line: dict[str, Any] = {
        "id": trace.id,
        "question": trace.question,
        "steps": [step.text for step in trace.steps],
        "answer": trace.answer,
        "gold": trace.gold,
        "correct": trace.correct,
    }
    if full:
        line |= {
            "labels": [step.label for step in trace.steps],
            "thinking": [step.thinking for step in trace.steps],
            "turns": [step.turn for step in trace.steps],
            "kinds": [step.kind for step in trace.steps],
            "context": [[said._asdict() for said in step.context] for step in trace.steps],
            "final_context": [said._asdict() for said in trace.final_context],
            "offsets": [[step.start, step.end] for step in trace.steps],
            "step_metadata": [step.metadata for step in trace.steps],
            "text": trace.text,
            "cut_off": trace.cut_off,
            "loops": trace.loops,
            "metadata": trace.metadata,
        }
    return line


def _hanging(label: str, text: str) -> str:
    return label + text.replace("\n", "\n" + " " * len(label))


def _context_lines(context: tuple[Message, ...], full: bool) -> list[str]:
    lines = []
    for role, text in context:
        brief = " ".join(text[: 2 * _CONTEXT_SHOWN].split())
        if len(text) > _CONTEXT_SHOWN:
            brief = f"{brief[:_CONTEXT_SHOWN]}... ({len(text):,} characters)"
        lines.append(_hanging(f"          [{role}] ", text if full else brief).rstrip())
    return lines


def _step_line(index: int, step: Step) -> str:
    sign = ">" if step.kind == "call" else "~" if step.thinking else " "
    return _hanging(f"  {index:>4} {sign}{_LABELS[step.label]} ", step.text)


def _as_text(trace: Trace, full: bool) -> str:
    lines = [f"Trace {trace.id}", _hanging("  Question: ", trace.question)]
    for index, step in enumerate(trace.steps):
        if (
            full
            or len(trace.steps) <= _STEPS_SHOWN
            or min(index, len(trace.steps) - 1 - index) < _STEPS_SHOWN // 2
        ):
            lines += [*_context_lines(step.context, full), _step_line(index, step)]
        elif index == _STEPS_SHOWN // 2:
            lines.append(f"       ... {len(trace.steps) - _STEPS_SHOWN:,} more steps; --full shows them")
    lines += _context_lines(trace.final_context, full)
    verdict = {True: "   (correct)", False: "   (not correct)", None: ""}[trace.correct]
    verdict += "   (cut off)" * trace.cut_off + "   (loops)" * trace.loops
    lines.append(f"  Answer: {trace.answer or 'none'}   Gold: {trace.gold or 'none'}{verdict}\n")
    return "\n".join(lines)


def _summary(summary: ReadSummary) -> str:
    def lengths(histogram: dict[int, int]) -> str:
        least, median, most = spread(histogram)
        return f"median {median:,}, from {least:,} to {most:,}"

    rows = [("Traces", f"{summary.traces:,} (rows: {summary.rows:,}, files: {summary.files:,})")]
    rows += [("Recognised", f"{what} (traces: {count:,})") for what, count in summary.recognised.items()]
    rows.append(("Steps", f"{summary.steps:,}"))
    if summary.steps:
        rows.append(("  per trace", lengths(summary.steps_per_trace)))
        rows.append(("  characters", lengths(summary.characters_per_step)))
    if summary.thinking_steps:
        rows.append(("  thinking", f"{summary.thinking_steps:,} (marked ~)"))
    if summary.calls:
        rows.append(("  tool calls", f"{summary.calls:,} (marked >)"))
    if summary.labelled_steps:
        right = summary.labelled_steps - summary.wrong_steps
        rows.append(("  labelled", f"{right:,} right (marked +), {summary.wrong_steps:,} wrong (marked x)"))
    if summary.runs:
        rows.append(("Runs", f"{summary.runs:,}, with {summary.turns:,} turns of the model"))
    rows.append(("Answers", f"{summary.with_answer:,} found, {summary.with_gold:,} gold"))
    if summary.judged:
        rows.append(
            ("Correct", f"{summary.correct:,} of {summary.judged:,} ({summary.correct / summary.judged:.1%})")
        )
    if summary.cut_off:
        rows.append(("Cut off", f"{summary.cut_off:,} (no answer and no verdict)"))
    if summary.loops:
        rows.append(("Looping", f"{summary.loops:,}"))
    rows.append(("Skipped rows", f"{summary.skipped_rows:,}"))
    return "\n".join(f"{name:<14}{value}" for name, value in rows)


def _check_has_steps(reader: TraceReader) -> None:
    if not reader.summary.steps and reader.options.solution_field != NO_FIELD:
        raise SSAEError(
            f"No trace has any steps: {'; '.join(reader.summary.recognised)}. Name the field that holds "
            "the solution with --solution-field, or give 'none' to read the questions alone."
        )


def main(command: StepsCommand, settings: Settings) -> None:
    if command.show < 0:
        raise SSAEError(f"--show is {command.show}. It must be 0 or more.")
    reader = TraceReader(command.data, command.reading)
    if command.json:
        if command.show != _TRACES_SHOWN:
            log.warning("--show has no effect with --json, which prints every trace. --limit prints fewer.")
        for trace in reader:
            show_json(_as_json(trace, command.full))
        _check_has_steps(reader)
        log.info(_summary(reader.summary))
        return
    shown: list[str] = []
    with progress("Reading", command.reading.limit) as advance:
        for trace in reader:
            advance(1)
            if len(shown) < command.show:
                shown.append(_as_text(trace, command.full))
    show_text("\n".join([*shown, _summary(reader.summary)]))
    _check_has_steps(reader)
