"""`ssae teach`."""

import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from tyro import conf

import ssae
from ssae.cli.command import OUT_FILE, Data, Settings, ThinkingCommand
from ssae.cli.printing import one_line, show_json, show_table, show_text
from ssae.errors import SSAEError
from ssae.llm.llm_config import LLMConfig
from ssae.moves.teaching.teach_config import TeachConfig

if TYPE_CHECKING:
    from ssae.moves.teaching.audit import MarkAudit
    from ssae.moves.teaching.mark import Mark

_SOURCES = {
    "user": "from you",
    "given": "from a table",
    "example": "examples",
    "model": "model-labelled",
    "pattern": "guessed by the pattern",
    "feature": "guessed by a feature",
}


class TeachCommand(ThinkingCommand):
    """Teach a mark of your own from a few examples, correct one of the model's, or audit either."""

    example = 'runs/mine recalls --examples "I remember that the answer is 42."'
    everyday = "data examples pattern labels description out sheet llm audit correct json"
    printing = ("json", "finding")

    data: Annotated[Data, conf.arg(metavar="DATA [DATA ...] NAME")]
    """A run or a store of codes, or files, a folder or a Hub data set; and then the mark's name."""
    examples: Annotated[tuple[str, ...], conf.arg(metavar="TEXT [TEXT ...]")] = ()
    """Start from a few sentences that have the mark."""
    features: Annotated[tuple[str, ...], conf.arg(metavar="FEATURE [FEATURE ...]")] = ()
    """Start from the strongest steps of these features, by number or label. They count as guesses."""
    labels: Annotated[Path | None, conf.arg(metavar="FILE")] = None
    """A sheet that was filled in, or any CSV file or workbook with trace_id, step and label."""
    finding: Annotated[tuple[Path, int] | None, conf.arg(metavar="FILE N")] = None
    """Start from the steps of feature N in a file that `ssae discover` wrote. They count as guesses."""
    out: Annotated[Path | None, OUT_FILE] = None
    """The mark's file, from which teaching goes on. By default NAME.mark.json, here or in a run's marks/."""
    teaching: TeachConfig = TeachConfig()
    labelling: LLMConfig = LLMConfig()

    def __post_init__(self) -> None:
        """The parser gives a list every positional argument, so the name is taken off its end."""
        if len(self.data) < 2:
            raise SSAEError(f"Give the data and then the mark's name, as in: ssae teach {self.example}")
        *self.data, self.name = self.data


def _about_audit(audit: "MarkAudit", is_correction: bool) -> dict[str, Any]:
    about = {"size": audit.size, **audit.counts._asdict(), "labeller": audit.draw.audit.labeller}
    return (
        about
        | asdict(audit.accuracy())
        | {"head": asdict(audit.accuracy(of_head=True)) if is_correction else None}
    )


def _as_json(mark: "Mark", audit: "MarkAudit | None") -> dict[str, Any]:
    return {
        "name": mark.name,
        "file": mark.path,
        **mark.counts._asdict(),
        "sources": Counter(label.source for label in mark.record.labels if label.label is not None),
        "in_place": bool(mark.record.weights),
        "trial": mark.trial and mark.trial._asdict(),
        "features": [feature._asdict() for feature in mark.top_features()],
        "audit": audit and _about_audit(audit, bool(mark.record.head)),
    }


def _show_trial(mark: "Mark") -> None:
    from ssae.moves.teaching.learning import FEWEST_TO_COMPARE

    if (trial := mark.trial) is None:
        return
    if trial.labels < FEWEST_TO_COMPARE and not mark.record.weights:
        return show_text(
            f"The head's answer stands until {FEWEST_TO_COMPARE} steps that were asked about are labelled, "
            f"and {trial.labels} are. Steps that you picked teach the correction, but cannot test it."
        )
    rows = [
        {"": "the model's head", "mistakes": trial.head_mistakes, "log_loss": trial.head_log_loss},
        {"": "the correction", "mistakes": trial.mistakes, "log_loss": trial.log_loss},
    ]
    show_table(rows, f"On {trial.labels} labels, each by a correction that had not seen its question")
    if not mark.record.weights:
        show_text(
            "The correction does no better, so the head's answer stands. Label more, or add --keep-worse."
        )


def _show_mark(mark: "Mark") -> None:
    sources = Counter(label.source for label in mark.record.labels if label.label is not None)
    listed = ", ".join(f"{count} {_SOURCES[source]}" for source, count in sources.most_common())
    counts = (
        f"{mark.counts.yes} true and {mark.counts.no} false labels ({listed})" if sources else "no labels"
    )
    show_text(f"\n{mark.name} has {counts}. It is in {mark.path}.")
    _show_trial(mark)
    rows = [each._asdict() | {"share": f"{each.share:.0%}"} for each in mark.top_features()]
    show_table(rows, "The features that it rests on most")


def _show_audit(audit: "MarkAudit", mark: "Mark") -> None:
    counts = audit.counts
    if not counts.yes + counts.no:
        return show_text(f"\nNone of the audit's {audit.size} steps is labelled yet.")
    methods = {mark.name: audit.accuracy()}
    if mark.record.head and mark.record.weights:
        methods["the model's head"] = audit.accuracy(of_head=True)
    rows = [
        {"": name}
        | {figure: f"{value:.2f}" if value else "unknown" for figure, value in vars(accuracy).items()}
        for name, accuracy in methods.items()
    ]
    labelled = f"{counts.yes + counts.no} of {audit.size} steps labelled, {counts.yes} of them true"
    show_table(rows, f"Audit: {labelled}. Intervals are 95%.")
    if models := sorted({step.labeller for step in audit.draw.steps if step.labeller and not step.taught}):
        show_text(
            f"The audit is model-labelled, so it measures agreement with {one_line(', '.join(models))}."
        )


def main(command: TeachCommand, settings: Settings) -> None:
    from ssae.cli.teach_keys import ask_in_terminal
    from ssae.store.marks import default_path
    from ssae.store.tables import find_store

    config, store = command.teaching, find_store(command.data)
    settings["out"] = command.out or default_path(store, command.name)
    if store is not None:
        settings["data"] = store  # Its files have been checked now.
    if command.finding:
        settings["guesses"] = ssae.Discovery.read(command.finding[0]).labels(command.finding[1])
    mark = ssae.teach(**settings)
    is_answered = command.labels or config.sheet or command.labelling.llm or config.label_field
    if sys.stdin.isatty() and sys.stdout.isatty() and not (is_answered or command.json):
        question = mark.record.description or "Does the step have this mark?"
        if config.audit:
            ask_in_terminal(mark.audit(), f"Audit of {mark.name}", question, mark.audit().size)
        else:
            ask_in_terminal(mark, mark.name, question, None)
    audit = mark.begun_audit()
    if command.json:
        return show_json(_as_json(mark, audit))
    _show_mark(mark)
    if audit:
        _show_audit(audit, mark)
    else:
        show_text("\nThese labels cannot say how good it is. To measure it, add --audit.")
