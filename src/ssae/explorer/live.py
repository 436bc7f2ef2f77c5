"""What the live pages ask of the model. Calls that use the model must not overlap."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from ssae.analysis.find import steps_like
from ssae.backbone.runtime import Runtime
from ssae.errors import SSAEError
from ssae.explorer.results import Results
from ssae.explorer.text import rich, shown_text
from ssae.explorer.traces import Shown, encoded, shown_trace
from ssae.features.editing.editor import StepEditor
from ssae.settings import Use
from ssae.store.explanations.checked_labels import CheckedLabels
from ssae.store.inputs import Inputs
from ssae.store.schema import StoredTrace
from ssae.traces import Step, Trace, make_trace

_SIMILAR = 10
_KEPT_CONTEXTS = 4


def _trace(question: str, steps: Sequence[str]) -> Trace:
    return Trace("pasted", question, tuple(map(Step, steps)))


class Live:
    """Long work tells `advance` what share of it is done."""

    def __init__(self, results: Results, advance: Callable[[float], None]) -> None:
        self._advance = advance
        self.reads_stored_again = results.needs_logprobs and not results.store.info.logprobs
        """Whether `stored` needs the model, for log-probabilities that the store lacks."""
        self._results, self._model = results, results.inputs.model
        self._editor = lru_cache(_KEPT_CONTEXTS)(self._new_editor)

    def _new_editor(self, question: str, *steps: str) -> StepEditor:
        return StepEditor(self._model, _trace(question, steps), -1, explanation=self._results.explanation)

    def _read(self, trace: Trace) -> StoredTrace:
        """Encode a trace that goes into no store and no cache."""
        inputs, begun = Inputs.open([trace], self._model, Use(Runtime(cache=False))), 0
        inputs = inputs.marked(list(self._results.inputs.marks.values()))
        tokens = max(inputs.corpus.tokens_of(range(1)), 1)

        def on_batch(size: int) -> None:
            nonlocal begun
            self._advance(min(begun / tokens, 1))
            begun += size

        self._model.backbone.on_batch = on_batch
        try:
            (stored,) = encoded(self._results, inputs)
        finally:
            self._model.backbone.on_batch = None
        return stored

    def stored(self, number: int) -> Shown:
        for stored in encoded(self._results, self._results.inputs, [number]):
            return shown_trace(self._results, stored) | {"number": number}
        raise SSAEError(f"The store has no trace number {number}.")

    def analyse(self, question: str, solution: str) -> Shown:
        """Encode and check a pasted trace."""
        trace = make_trace(question, solution, "pasted") if question.strip() and solution.strip() else None
        if trace is None or not trace.steps:
            raise SSAEError("Give a question, and a solution with at least one step.")
        return shown_trace(self._results, self._read(trace))

    def decode(self, question: str, steps: Sequence[str], values: Mapping[Any, float]) -> Shown:
        """The last of `steps`, with some features set to `values`."""
        editor = self._editor(question, *steps)
        text = editor.decode(editor.edit(set=values))
        return {"text": text, "rich": rich(text)}

    def _similar(self, stored: StoredTrace, step: int) -> list[Shown]:
        itself = stored.trace.question, step, stored.trace.steps[step].text
        labels = CheckedLabels(self._results.shown_labels)
        found = steps_like(self._results.traces, [stored.rows[step : step + 1]], labels, _SIMILAR + 1)
        return [
            {"trace": near.trace, "trace_id": near.id, "step": near.step, "similarity": near.score}
            | shown_text(near.text)
            | {"features": [shared.feature for shared in near.drivers]}
            for near in found
            if (near.question, near.step, near.text) != itself
        ][:_SIMILAR]

    def similar(self, question: str, steps: Sequence[str]) -> list[Shown]:
        """The stored steps that are most like the last of `steps`, in the ranking of `find`."""
        return self._similar(self._read(_trace(question, steps)), len(steps) - 1)

    def similar_to_stored(self, number: int, step: int) -> list[Shown]:
        """As `similar`, for a step of the store. It needs no model."""
        for stored in self._results.store.encoded([number]):
            if step < len(stored.trace.steps):
                return self._similar(stored, step)
        raise SSAEError(f"The store has no step {step} in trace number {number}.")
