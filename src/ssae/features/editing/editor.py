"""One step, edited again and again."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ssae.backbone.context import Context
from ssae.backbone.continuations import ContextMemory
from ssae.errors import SSAEError
from ssae.features.editing import edits
from ssae.features.editing.continuing import continued
from ssae.features.editing.edits import Edit, Name, Names, Overlap
from ssae.files import PathLike
from ssae.sae.model import SSAE
from ssae.store.explanations.record import BEHAVIOUR, Explanation, explanation_of
from ssae.traces import Trace


def up_to(trace: Trace, step: int) -> Trace | None:
    """`trace` up to and with `step`, which counts from 0 or back from -1. None if it has no such step."""
    count = len(trace.steps)
    return replace(trace, steps=trace.steps[: step % count + 1]) if -count <= step < count else None


def with_other_step(trace: Trace, other: str | Trace) -> Trace:
    """`trace` with another last step: a text, or the step at that place in a trace with the same context."""
    *before, last = trace.steps
    if isinstance(other, Trace):
        if len(other.steps) <= len(before):
            raise SSAEError(f"Trace {other.id} has no step {len(before)}.")
        differing = (f"step {n}" for n, step in enumerate(before) if step.text != other.steps[n].text)
        if where := "the question" if other.question != trace.question else next(differing, None):
            raise SSAEError(
                f"Step {len(before)} has different contexts in traces {trace.id} and {other.id}: {where} "
                "differs. A code says what a step adds to its context, so the two cannot be mixed."
            )
        other = other.steps[len(before)].text
    return replace(trace, steps=(*before, replace(last, text=other)))


class StepEditor:
    """It reads one step's context once. Edits return codes, and `decode` turns those into steps.

    These codes have no concept features, since the decoder does not read those.

    Where a method takes `other`, that is another step for the same context: its text, or a trace that has it.

    Args:
        model: The SSAE.
        trace: The trace that has the step.
        step: The step's number, counting from 0 or back from -1.
        explanation: The features' labels, or their folder, if they are not beside the model.
    """

    def __init__(
        self, model: SSAE, trace: Trace, step: int, *, explanation: Explanation | PathLike | None = None
    ) -> None:
        edits.require_decoder(model)
        if not (shortened := up_to(trace, step)):
            raise SSAEError(
                f"Trace {trace.id} has {len(trace.steps)} steps, so no step {step}. They count from 0."
            )
        self._model, self._trace, self._given = model, shortened, explanation
        self._memory: ContextMemory = {}
        self._encoded: dict[str, tuple[Tensor, Tensor]] = {}
        self.original = shortened.steps[-1].text
        self.context = Context.before(shortened, len(shortened.steps) - 1)
        self.code = self._code_of(self.original).clone()

    @cached_property
    def _explanation(self) -> Explanation | None:
        return explanation_of(self._model, self._given)

    def _code_and_norm(self, other: str | Trace) -> tuple[Tensor, Tensor]:
        trace = with_other_step(self._trace, other)
        if (text := trace.steps[-1].text) not in self._encoded:
            encoded = self._model.encode(trace)
            self._encoded[text] = self._model.bottleneck.passed(encoded.codes[-1]), encoded.norms[-1]
        return self._encoded[text]

    def _code_of(self, other: str | Trace) -> Tensor:
        return self._code_and_norm(other)[0]

    def _with_behaviours(self, activations: Tensor) -> Tensor:
        code, norm = self._code_and_norm(self.original)
        return self._model.bottleneck.with_behaviours((code * norm)[None], activations[None])[0]

    def with_move(self, move: str) -> Tensor:
        """The code with the step's content, and the behaviours that the explanation has for `move`."""
        return self._with_behaviours(edits.typical_of(move, self._model, self._explanation))

    def with_behaviours_of(self, other: str | Trace) -> Tensor:
        """The code with the step's content, and the other step's behaviours."""
        edits.behaviours_in(self._model)
        code, norm = self._code_and_norm(other)
        return self._with_behaviours(code * norm)

    def edit(
        self,
        *,
        set: Mapping[Name, float] | None = None,
        scale: Mapping[Name, float] | None = None,
        on: Names = (),
        off: Names = (),
    ) -> Tensor:
        """The step's code with some features changed. The arguments are those of `ssae.steer`."""
        return Edit.named(self._model, self._explanation, set, scale, on, off).applied_to(self.code)

    def overlap(self, other: str | Trace) -> Overlap:
        """The features that both steps have, and those that only one has."""
        return edits.overlap(self.code, self._code_of(other), self._model.groups.get(BEHAVIOUR, range(0)))

    def modulate(self, other: str | Trace, factor: float) -> Tensor:
        """The code with the features that both steps have multiplied by `factor`."""
        return edits.modulated(self.code, self._code_of(other), factor)

    def exchange(self, other: str | Trace) -> Tensor:
        """The code with the other step's unique features in place of its own."""
        return edits.exchanged(self.code, self._code_of(other))

    def interpolate(self, other: str | Trace, share: float) -> Tensor:
        """The code that lies `share` of the way to the other step's."""
        return edits.interpolated(self.code, self._code_of(other), share)

    def decode(self, code: Tensor, *, guided: bool = True, **options: Any) -> str:
        """The step that `code` stands for. `options` are those of `SSAE.decode`.

        If `guided`, the encoder holds the decoder to the edit, unless every feature has changed.
        """
        code = torch.as_tensor(code).to(self.code)
        if guided and code.shape == self.code.shape and (code == self.code)[self.code > 0].any():
            options.setdefault("edited_from", self.code)
        return self._model.decode(self.context, code, memory=self._memory, **options)

    def continue_from(self, step: str, steps: int = 3) -> list[str]:
        """The next `steps` lines that the backbone writes, if the step had been `step`."""
        if steps < 1:
            raise SSAEError(f"The number of steps to go on for is {steps}. It must be at least 1.")
        return continued(self._model, with_other_step(self._trace, step), steps)
