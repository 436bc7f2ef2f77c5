"""`ssae discover`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro

import ssae
from ssae.cli.command import OUT_FILE, MoreData, Settings, Switch, ThinkingCommand
from ssae.cli.printing import one_line, show_json, show_table, show_text
from ssae.errors import SSAEError
from ssae.llm.llm_config import LLMConfig

if TYPE_CHECKING:
    from ssae.analysis.differences import ExampleStep, Matched
    from ssae.analysis.discovery.record import DiscoveredFeature

_STEP_LETTERS = 150


class DiscoverCommand(ThinkingCommand):
    """Find kinds of step that go with a field of the traces, or that the model has no feature for."""

    example = "runs/mine --target correct"
    everyday = "data model target groups test where out llm json"
    printing = ("json", "examples")

    target: Annotated[str | None, tyro.conf.arg(metavar="FIELD")] = None
    """A field of the traces that has two values, several, or numbers: correct, or any that the data has."""
    groups: Annotated[tuple[str, ...] | None, tyro.conf.arg(metavar="A [B]")] = None
    """Two of the target's values to compare; or one, to set against the rest."""
    test: MoreData = None
    """Predict the target on these traces, which are of other questions. Without them, folds are used."""
    out: Annotated[Path | None, OUT_FILE] = None
    """The JSON file to save it in. By default it is saved beside a store or in a run, for the report."""
    thinking_only: Switch = False
    """Leave out the steps of the write-up."""
    examples: int = 3
    """How many typical steps to print for each kind, up to 8."""
    naming: LLMConfig = LLMConfig()


def _step(step: "ExampleStep") -> str:
    text = one_line(step.text)
    text = text if len(text) <= _STEP_LETTERS else f"{text[:_STEP_LETTERS]}..."
    return f"      {text}  [{one_line(step.trace_id)}, step {step.step}]"


def _matched(matched: "Matched | None") -> str:
    if matched is None:
        return "cannot be tested"
    return f"{'holds' if matched.survives else 'unclear'} ({matched.difference:+.2%})"


def _show_feature(feature: "DiscoveredFeature", examples: int) -> None:
    fit = "" if feature.name_fit is None else f" (fits {feature.name_fit:.0%} of its steps)"
    show_text(f"\n{feature.number}. {one_line(feature.name)}{fit}")
    if contrast := feature.contrast:
        show_text(
            f"   {one_line(contrast.side)}: {contrast.rate:.2%} of steps, "
            f"{contrast.trace_rate:.1%} of traces. "
            f"{one_line(contrast.other)}: {contrast.other_rate:.2%}, {contrast.other_trace_rate:.1%}. "
            f"q = {contrast.q:.1g}."
        )
        show_text(
            f"   Same length: {_matched(contrast.length_matched)}. "
            f"Same question: {_matched(contrast.paired)}."
        )
    else:
        show_text(
            f"   {feature.rate:.2%} of steps, in {feature.questions} questions. "
            f"Its cosine to the nearest concept is {feature.similarity:.2f}."
        )
    for step in feature.typical_steps[:examples]:
        show_text(_step(step))


def _show_strangest(found: "ssae.Discovery") -> None:
    if not found.strange_traces:
        show_text("\nNo step is unlike those that the model was fitted to.")
        return
    show_text("\nThe strangest traces, each with its strangest step")
    for trace in found.strange_traces:
        show_text(
            f"   {trace.strangeness:.0%} of its steps are novel. Of this one: {one_line(trace.reason)}."
        )
        show_text(_step(trace.step))
    if found.strange_steps:
        show_text("\nThe strangest steps of other traces")
    for strange in found.strange_steps:
        show_text(f"   Novelty {strange.novelty:.1f}: {one_line(strange.reason)}.\n{_step(strange.step)}")


def main(command: DiscoverCommand, settings: Settings) -> None:
    if command.examples < 0:
        raise SSAEError(f"--examples is {command.examples}. It must be 0 or more.")
    found = ssae.discover(**settings)
    if command.json:
        return show_json(asdict(found))
    show_text(one_line(found.headline))
    for feature in found.features:
        _show_feature(feature, command.examples)
    if prediction := found.prediction:
        names = {"features": f"{prediction.features} features"}
        rows = [
            {"from": names.get(name, name), "AUROC (95%)": f"{auroc:.3f}"}
            for name, auroc in prediction.aurocs.items()
        ]
        show_table(rows, f"Predicting {one_line(found.target or '')}, on {prediction.scored_on}")
    if found.target is None:
        _show_strangest(found)
