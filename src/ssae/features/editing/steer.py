"""`steer`: one edit, made to one step of each trace."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple, Unpack

import torch
from torch import Tensor

from ssae import keywords, notebook
from ssae.backbone.context import Context
from ssae.console import log, progress
from ssae.errors import SSAEError, flag
from ssae.features.editing import edits
from ssae.features.editing.continuing import continued
from ssae.features.editing.editor import up_to, with_other_step
from ssae.features.editing.edits import Edit, Name, Names, Overlap
from ssae.files import PathLike
from ssae.sae.encoded import EncodedTrace
from ssae.sae.model import SSAE
from ssae.settings import Use
from ssae.signatures import takes
from ssae.store.corpus import Data, open_traces
from ssae.store.explanations.claims import Claims
from ssae.store.explanations.label_checks import is_contradicted
from ssae.store.explanations.record import BEHAVIOUR, Explanation, explanation_of
from ssae.store.lazy_model import open_model
from ssae.traces import Trace
from ssae.validation import typed

# This many traces fill the decoder's batches, and still let the progress bar move.
_TRACES_AT_ONCE = 32
_BEHAVIOURS_LISTED = 3

Mix = Callable[[Tensor, Tensor], Tensor]
Change = tuple[Literal["kept", "removed", "added"], str]


@dataclass(frozen=True)
class Steered(notebook.OfTraces):
    """What an edit did to one trace. If the trace has no such step, all but `id` and `fields` is None."""

    id: str
    step: int | None = None
    original: str | None = None
    reconstruction: str | None = None
    """The step as it is decoded from its unedited code."""
    steered: str | None = None
    """The step as it is decoded from the edited code."""
    other: str | None = None
    overlap: Overlap | None = None
    continuation: tuple[str, ...] | None = None
    behaviours: tuple[str, ...] | None = None
    """The original step's strongest behaviours, each with its name if that fits. None without any."""
    steered_behaviours: tuple[str, ...] | None = None
    """Those of the steered step when it is read again, which tell whether it does something else."""
    fields: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The trace's own fields."""

    def diff(self) -> list[Change]:
        """The changes from the reconstruction to the steered step, which leaves the decoder's slips out."""
        old, new = (
            re.findall(r"\s*\w+|\s*\S|\s+", text or "") for text in (self.reconstruction, self.steered)
        )
        matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
        changes: list[Change] = []
        for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            before, after = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
            changes += [("kept", before)] if kind == "equal" else [("removed", before), ("added", after)]
        return [change for change in changes if change[1]]

    def _rows(self) -> Iterator[notebook.TraceRow]:
        row = asdict(self)
        fields = row.pop("fields")
        yield {"trace_id": row.pop("id")} | row, fields


@dataclass(frozen=True)
class _SteerConfig:
    """The arguments of `steer` that need no model to be checked. They are documented there."""

    step: int
    other: str | None
    other_trace: str | None
    modulate: float | None
    exchange: bool
    interpolate: float | None
    continue_steps: int
    guided: bool
    max_tokens: int | None
    move: str | None
    behaviours_of: str | None

    def __post_init__(self) -> None:
        if self.other is not None and self.other_trace is not None:
            raise SSAEError(
                f"{flag('other')} and {flag('other_trace')} both give the second step. Give one of them."
            )
        if self.continue_steps < 0 or (self.max_tokens is not None and self.max_tokens < 1):
            raise SSAEError(
                f"{flag('continue_steps')} must be 0 or more, and {flag('max_tokens')} at least 1."
            )
        if len(mixes := self.mixes()) + (self.move is not None) + (self.behaviours_of is not None) > 1:
            raise SSAEError(
                f"Give one of {flag('modulate')}, {flag('exchange')}, {flag('interpolate')}, {flag('move')} "
                f"and {flag('behaviours_of')}."
            )
        if self.behaviours_of is not None and not self.behaviours_of.strip():
            raise SSAEError(f"{flag('behaviours_of')} is empty. Give the text of a step.")
        if mixes and not self.is_paired:
            raise SSAEError(
                f"This edit needs a second step for the same context. Give {flag('other')} or "
                f"{flag('other_trace')}."
            )

    @property
    def is_paired(self) -> bool:
        return self.other is not None or self.other_trace is not None

    def mixes(self) -> list[Mix]:
        """The edits of Figure 4 that are asked for. Each makes one code from those of the two steps."""
        mixes: list[Mix] = [edits.exchanged] if self.exchange else []
        if self.modulate is not None:
            mixes.append(partial(edits.modulated, factor=edits.amount(self.modulate, flag("modulate"))))
        if self.interpolate is not None:
            share = edits.amount(self.interpolate, flag("interpolate"), most=1)
            mixes.append(partial(edits.interpolated, share=share))
        return mixes


class _Case(NamedTuple):
    place: int
    """Where its result goes in the list that `steer` returns."""
    trace: Trace
    """It ends with the step to edit."""
    other: Trace | None
    """It ends with the second step."""


def _cases(traces: list[Trace], config: _SteerConfig) -> list[_Case]:
    """A case for each trace that has the step. The trace that gives the second step leaves `traces`."""
    second: str | Trace | None = config.other
    if config.other_trace is not None:
        if not (second := next((trace for trace in traces if trace.id == str(config.other_trace)), None)):
            raise SSAEError(f"No trace has the id {config.other_trace!r}. `ssae steps` shows the ids.")
        traces.remove(second)
    step = config.step
    cases = [
        _Case(place, shortened, None if second is None else with_other_step(shortened, second))
        for place, trace in enumerate(traces)
        if (shortened := up_to(trace, step))
    ]
    if not cases:
        most = max((len(trace.steps) for trace in traces), default=0)
        raise SSAEError(f"No trace has a step {step}: steps count from 0, and the longest trace has {most}.")
    if len(cases) < len(traces):
        log.warning("Traces that have no step %d, and stay as they are: %d.", step, len(traces) - len(cases))
    return cases


def _activations(encoded: Sequence[EncodedTrace]) -> Tensor:
    """[traces, features]: those of each last step, before they were scaled to a code."""
    return torch.stack([trace.activations[-1] for trace in encoded])


def _read_in_place(model: SSAE, cases: Sequence[_Case], texts: Sequence[str]) -> Tensor:
    """[cases, features]: the activations of each text, where its case has the step to edit."""
    return _activations(model.encode(list(map(with_other_step, (case.trace for case in cases), texts))))


def _strongest_behaviours(
    code: Tensor, text: str, numbers: range, labels: Explanation | None
) -> tuple[str, ...]:
    """Each one's number, and its name unless the wording of the step `text` contradicts that."""
    strongest = sorted((n for n in numbers if code[n] > 0), key=lambda n: -code[n])[:_BEHAVIOURS_LISTED]
    step = Claims([text], [None], [()])

    def named(number: int) -> str:
        feature = labels[number].as_shown() if labels else None
        is_named = feature and feature.label and not is_contradicted(feature, step, 0)
        return f"{number} {feature.label}" if feature and is_named else str(number)

    return tuple(map(named, strongest))


def _steered(
    model: SSAE, cases: Sequence[_Case], edit: Edit, config: _SteerConfig, labels: Explanation | None
) -> Iterator[Steered]:
    encoded = model.encode([case.trace for case in cases] + [case.other for case in cases if case.other])
    last_codes = [model.bottleneck.passed(trace.codes[-1]) for trace in encoded]
    codes, other_codes = last_codes[: len(cases)], last_codes[len(cases) :]
    mixed = codes
    for mix in config.mixes():
        mixed = list(map(mix, codes, other_codes))
    if config.move is not None or config.behaviours_of is not None:
        wanted = (
            _read_in_place(model, cases, [config.behaviours_of] * len(cases))
            if config.behaviours_of is not None
            else edits.typical_of(str(config.move), model, labels).expand(len(cases), -1)
        )
        mixed = list(model.bottleneck.with_behaviours(_activations(encoded[: len(cases)]), wanted))
    for feature, count in Counter(feature for code in mixed for feature in edit.idle_in(code)).items():
        message = "Feature %d is not active in %d of %d steps, so this edit does nothing to them."
        log.warning(message, feature, count, len(mixed))
    contexts = [Context.before(case.trace, len(case.trace.steps) - 1) for case in cases]
    decoded = model.decode(
        contexts * 2,
        torch.stack(codes + [edit.applied_to(code) for code in mixed]),
        max_tokens=config.max_tokens,
        edited_from=torch.stack(codes + mixed) if config.guided and edit else None,
    )
    behaviours = model.groups.get(BEHAVIOUR, range(0))
    read_again = _read_in_place(model, cases, decoded[len(cases) :]) if behaviours else None
    does = partial(_strongest_behaviours, numbers=behaviours, labels=labels)
    for number, (_, trace, other) in enumerate(cases):
        steered, more = decoded[len(cases) + number], config.continue_steps
        yield Steered(
            id=trace.id,
            step=len(trace.steps) - 1,
            original=trace.steps[-1].text,
            reconstruction=decoded[number],
            steered=steered,
            other=other.steps[-1].text if other else None,
            overlap=edits.overlap(codes[number], other_codes[number], behaviours) if other else None,
            continuation=tuple(continued(model, with_other_step(trace, steered), more)) if more else None,
            behaviours=does(codes[number], trace.steps[-1].text) if behaviours else None,
            steered_behaviours=None if read_again is None else does(read_again[number], steered),
        )


@takes(Use)
def steer(
    data: Data,
    model: SSAE | PathLike,
    *,
    step: int,
    move: str | None = None,
    behaviours_of: str | None = None,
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
    **settings: "Unpack[keywords.UseKeywords]",
) -> notebook.ResultList[Steered]:
    """Edit the code of one step of each trace, decode it, and return a result for each trace.

    A feature is named by its number or by its label, which for a behaviour is its name.

    Args:
        data: The traces: files, a folder, a Hub data set, a store, or `Trace`s.
        model: An SSAE, or its folder or name.
        step: The step to edit, counting from 0 or back from -1.
        move: Gives the step the behaviours that are typical of this move, and keeps its content.
        behaviours_of: Gives the step the behaviours that this text has in its place, and keeps its content.
        set: Gives features these values in the code, where a strong one has about 0.3. An activation, which
            other results show, is such a value times the step's norm.
        scale: Multiplies features by these factors.
        on: Makes these features some of the step's strongest.
        off: Sets these features to 0.
        other: A second step for the same context.
        other_trace: The id of a trace in `data` that has the second step.
        modulate: Multiplies the features that the two steps share by this.
        exchange: Puts the second step's unique features in place of the first's.
        interpolate: Goes this share of the way to the second step's code.
        continue_steps: Lets the backbone write so many more steps after the edited one.
        guided: Lets a `frozen` encoder hold the decoder to the edit.
        max_tokens: Ends a decoded step here.
        explanation: The labels, or their folder, if they are not beside the model.
        **settings: How the data is read and the model is loaded, as in the flags of `ssae steer`.
    """
    config = _SteerConfig(
        step,
        other,
        other_trace,
        modulate,
        exchange,
        interpolate,
        continue_steps,
        guided,
        max_tokens,
        move,
        behaviours_of,
    )
    (use,) = typed(settings, Use)
    unread = open_traces(data, use.reading, answers=False)
    model = open_model(model, use)
    edits.require_decoder(model)
    if (max_tokens or 0) > (longest := model.layout.part_tokens):
        raise SSAEError(
            f"{flag('max_tokens')} is {max_tokens}, but this model writes steps of at most {longest} tokens."
        )
    traces = list(unread)
    cases, labels = _cases(traces, config), explanation_of(model, explanation)
    edit = Edit.named(model, labels, set, scale, on, off)
    if move is not None:
        edits.typical_of(move, model, labels)
    elif behaviours_of is not None:
        edits.behaviours_in(model)
    elif not edit and not config.is_paired:
        raise SSAEError(
            f"No edit is given. Give {flag('move')}, {flag('behaviours_of')}, {flag('set')}, "
            f"{flag('scale')}, {flag('on')} or {flag('off')}, or a second step with {flag('other')}."
        )
    results = [Steered(trace.id) for trace in traces]
    with progress("Steering", len(cases)) as advance:
        for first in range(0, len(cases), _TRACES_AT_ONCE):
            chosen = cases[first : first + _TRACES_AT_ONCE]
            for case, result in zip(chosen, _steered(model, chosen, edit, config, labels), strict=True):
                results[case.place] = result
                advance(1)
    return notebook.ResultList(
        replace(result, fields=trace.fields) for result, trace in zip(results, traces, strict=True)
    )
