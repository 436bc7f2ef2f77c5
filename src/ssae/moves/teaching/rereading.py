"""Labels outlive a change of model: their steps get their codes from the new one."""

from collections.abc import Sequence
from dataclasses import replace

from ssae.console import log
from ssae.moves.teaching.starts import from_examples
from ssae.moves.teaching.steps import LoadedSteps, label_of, steps_of
from ssae.store.inputs import Inputs
from ssae.store.marks import StepLabel
from ssae.store.selection import Selection
from ssae.traces import Step, Trace


def reread(labels: Sequence[StepLabel], inputs: Inputs, steps: LoadedSteps) -> tuple[StepLabel, ...]:
    """`labels` with the codes of the model of `inputs`. It reads the steps that are not in its store."""
    coded: dict[int, StepLabel] = {}
    if stored := steps_of(
        Selection.of(steps.traces.store), {label.trace_id for label in labels}, steps.head_name
    ):
        for place, label in enumerate(labels):
            if (row := stored.find(label.trace_id, label.step, label.text)) is not None:
                coded[place] = stored.ask(row).unanswered

    examples = {place: label.text for place, label in enumerate(labels) if label.trace_id is None}
    coded |= zip(examples, from_examples(list(examples.values()), inputs, steps), strict=True)

    if elsewhere := {place: label for place, label in enumerate(labels) if place not in coded}:
        log.info("%d labelled steps are not in this data, so the model reads them again.", len(elsewhere))
        traces = [
            Trace(str(place), label.question, tuple(map(Step, (*label.before, label.text))))
            for place, label in elsewhere.items()
        ]
        for place, read in zip(elsewhere, inputs.of(traces).encoded(), strict=True):
            last = read.rows[len(read.rows) - 1 :]
            coded[place] = label_of(last, "", steps.head_name, "given", inputs.features)

    return tuple(
        replace(label, features=new.features, activations=new.activations, head_logit=new.head_logit)
        for label, new in ((label, coded[place]) for place, label in enumerate(labels))
    )
