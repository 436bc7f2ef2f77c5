"""What the live pages ask of the model. Calls must not overlap."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from ssae.backbone.runtime import Runtime
from ssae.errors import SSAEError
from ssae.explorer.results import Results
from ssae.explorer.text import rich
from ssae.explorer.traces import Shown, encoded, shown_trace
from ssae.features.editing.editor import StepEditor
from ssae.settings import Use
from ssae.store.inputs import Inputs
from ssae.traces import Step, Trace, make_trace

_SIMILAR = 10
_KEPT_CONTEXTS = 4


def _trace(question: str, steps: Sequence[str]) -> Trace:
    return Trace("pasted", question, tuple(map(Step, steps)))


class Live:
    def __init__(self, results: Results) -> None:
        self._results, self._model = results, results.inputs.model
        self._editor = lru_cache(_KEPT_CONTEXTS)(self._new_editor)

    def _new_editor(self, question: str, *steps: str) -> StepEditor:
        return StepEditor(self._model, _trace(question, steps), -1, explanation=self._results.explanation)

    @cached_property
    def _codes(self) -> tuple[sparse.csr_array, np.ndarray]:
        codes = self._results.store.matrix()
        return codes, np.sqrt((codes * codes).sum(1))

    @cached_property
    def _places(self) -> Any:
        return self._results.store.table(["trace", "trace_id", "step", "question", "text"])

    def stored(self, number: int) -> Shown:
        for stored in encoded(self._results, self._results.inputs, [number]):
            return shown_trace(self._results, stored) | {"number": number}
        raise SSAEError(f"The store has no trace number {number}.")

    def analyse(self, question: str, solution: str) -> Shown:
        """Encode and check a pasted trace. It goes into no store and no cache."""
        trace = make_trace(question, solution, "pasted") if question.strip() and solution.strip() else None
        if trace is None or not trace.steps:
            raise SSAEError("Give a question, and a solution with at least one step.")
        (stored,) = encoded(self._results, Inputs.open([trace], self._model, Use(Runtime(cache=False))))
        return shown_trace(self._results, stored)

    def decode(self, question: str, steps: Sequence[str], values: Mapping[Any, float]) -> Shown:
        """The last of `steps`, with some features set to `values`."""
        editor = self._editor(question, *steps)
        text = editor.decode(editor.edit(set=values))
        return {"text": text, "rich": rich(text)}

    def similar(self, question: str, steps: Sequence[str]) -> list[Shown]:
        """The stored steps whose codes are nearest to that of the last of `steps`, by cosine."""
        code = self._model.encode(_trace(question, steps)).codes[-1].numpy()
        codes, norms = self._codes
        cosines = codes @ code / (norms * np.linalg.norm(code)).clip(1e-12)
        nearest = np.argsort(-cosines, kind="stable")[: _SIMILAR + 1]
        found = [
            {"trace": row["trace"], "id": row["trace_id"], "step": row["step"], "text": rich(row["text"])}
            | {"similarity": float(cosines[at])}
            for at, row in zip(nearest, self._places.take(nearest).to_pylist(), strict=True)
            if cosines[at] > 0
            and (row["question"], row["step"], row["text"]) != (question, len(steps) - 1, steps[-1])
        ]
        return found[:_SIMILAR]
