"""`steer`: one edit, made to one step of each trace."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor

from ssae.console import log, progress
from ssae.errors import SSAEError
from ssae.explaining.results import Explanation, explanation_of
from ssae.files import PathLike
from ssae.model.base import SSAE
from ssae.model.encoded import Context
from ssae.settings import Use
from ssae.steering import edits
from ssae.steering.continuing import continued
from ssae.steering.editor import up_to, with_other_step
from ssae.steering.edits import Edit, Name, Names, Overlap
from ssae.store.corpus import Data, open_traces
from ssae.store.inputs import open_model
from ssae.traces import Trace
from ssae.validation import typed

_TRACES_AT_ONCE = 32

Mix = Callable[[Tensor, Tensor], Tensor]
Change = tuple[Literal["kept", "removed", "added"], str]


@dataclass(frozen=True)
class Steered:
    """All but the id is None for a trace that has no such step."""

    id: str
    step: int | None = None
    original: str | None = None
    reconstruction: str | None = None
    """Decoded from the step's own code."""
    steered: str | None = None
    """Decoded from the edited code."""
    other: str | None = None
    overlap: Overlap | None = None
    continuation: tuple[str, ...] | None = None

    def diff(self) -> list[Change]:
        """From the reconstruction to the steered step: what the edit did, without the decoder's slips."""
        old, new = (
            re.findall(r"\s*\w+|\s*\S|\s+", text or "") for text in (self.reconstruction, self.steered)
        )
        changes: list[Change] = []
        for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            before, after = "".join(old[a:b]), "".join(new[c:d])
            changes += [("kept", before)] if kind == "equal" else [("removed", before), ("added", after)]
        return [change for change in changes if change[1]]


def _mix(paired: bool, modulate: float | None, exchange: bool, interpolate: float | None) -> Mix | None:
    mixes: list[Mix] = [edits.exchanged] * exchange
    if modulate is not None:
        mixes.append(partial(edits.modulated, factor=edits.amount(modulate, "--modulate")))
    if interpolate is not None:
        mixes.append(partial(edits.interpolated, share=edits.amount(interpolate, "--interpolate", most=1)))
    if len(mixes) > 1:
        raise SSAEError("Give one of --modulate, --exchange and --interpolate.")
    if mixes and not paired:
        raise SSAEError("This edit needs a second step for the same context. Give --other or --other-trace.")
    return next(iter(mixes), None)


def _steered(
    model: SSAE,
    traces: Sequence[Trace],
    others: Sequence[Trace],
    mix: Mix | None,
    edit: Edit,
    guided: bool,
    **options: Any,
) -> Iterable[Steered]:
    """Each of `traces` ends with the step to edit, and each of `others` with the second step."""
    encoded = model.encode([*traces, *others])
    own, theirs = ([e.codes[-1] for e in part] for part in (encoded[: len(traces)], encoded[len(traces) :]))
    mixed = list(map(mix, own, theirs)) if mix else own
    edited = [edit.applied_to(code) for code in mixed]
    options["edited_from"] = torch.stack(own + mixed) if guided and edit else None
    contexts = [e.contexts[-1] for e in encoded[: len(traces)]]
    for feature, count in Counter(feature for code in mixed for feature in edit.idle_in(code)).items():
        log.warning(
            "Feature %d is not active in %d of %d steps, so this edit does nothing to them.",
            *(feature, count, len(mixed)),
        )
    decoded = model.decode(contexts * 2, torch.stack(own + edited), **options)
    for n, trace in enumerate(traces):
        pair = (others[n].steps[-1].text, edits.overlap(own[n], theirs[n])) if others else (None, None)
        yield Steered(
            trace.id, len(trace.steps) - 1, trace.steps[-1].text, decoded[n], decoded[len(traces) + n], *pair
        )


def steer(
    data: Data,
    model: SSAE | PathLike,
    *,
    step: int,
    set: Mapping[Name, float] | None = None,
    scale: Mapping[Name, float] | None = None,
    on: Names = (),
    off: Names = (),
    other: str | None = None,
    other_trace: str | None = None,
    modulate: float | None = None,
    exchange: bool = False,
    interpolate: float | None = None,
    continue_steps: int = 0,
    guided: bool = True,
    max_tokens: int | None = None,
    explanation: Explanation | PathLike | None = None,
    **settings: Any,
) -> list[Steered]:
    """Edit the code of step `step` of each trace, and decode it. Arguments are as in `ssae steer`."""
    if other is not None and other_trace is not None:
        raise SSAEError("--other and --other-trace both give the second step. Give one of them.")
    if continue_steps < 0 or (max_tokens is not None and max_tokens < 1):
        raise SSAEError("--continue-steps must be 0 or more, and --max-tokens at least 1.")
    paired = other is not None or other_trace is not None
    mix = _mix(paired, modulate, exchange, interpolate)
    (use,) = typed(settings, Use)
    traces = list(open_traces(data, use.reading, answers=False))
    second: str | Trace | None = other
    if other_trace is not None:
        if not (second := next((trace for trace in traces if trace.id == str(other_trace)), None)):
            raise SSAEError(f"No trace has the id {other_trace!r}. `ssae steps` shows the ids.")
        traces.remove(second)
    cut = {n: own for n, trace in enumerate(traces) if (own := up_to(trace, step))}
    if not cut:
        most = max((len(trace.steps) for trace in traces), default=0)
        raise SSAEError(f"No trace has a step {step}: steps count from 0, and the longest trace has {most}.")
    if len(cut) < len(traces):
        log.warning("Traces that have no step %d, and stay as they are: %d.", step, len(traces) - len(cut))
    others = {n: with_other_step(own, second) for n, own in cut.items() if second is not None}

    model = open_model(model, use)
    if (max_tokens or 0) > (longest := model.layout.part_tokens):
        raise SSAEError(
            f"--max-tokens is {max_tokens}, but this model writes steps of at most {longest} tokens."
        )
    edit = Edit.named(model.features, explanation_of(model, explanation), set, scale, on, off)
    if not edit and not paired:
        raise SSAEError(
            "No edit is given. Give --set, --scale, --on or --off, or a second step with --other."
        )
    results, numbers = [Steered(trace.id) for trace in traces], list(cut)
    with progress("Steering", len(numbers)) as advance:
        for first in range(0, len(numbers), _TRACES_AT_ONCE):
            chosen = numbers[first : first + _TRACES_AT_ONCE]
            pairs = [cut[n] for n in chosen], [others[n] for n in chosen if paired]
            for n, result in zip(
                chosen, _steered(model, *pairs, mix, edit, guided, max_tokens=max_tokens), strict=True
            ):
                if continue_steps:
                    texts = (*(own.text for own in cut[n].steps[:-1]), result.steered or "")
                    more = continued(model, Context(cut[n].question, texts), continue_steps)
                    result = replace(result, continuation=tuple(more))
                results[n] = result
                advance(1)
    return results
