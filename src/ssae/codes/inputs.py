"""What every stage that uses a trained model starts from."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ssae.files import PathLike
from ssae.model.base import SSAE
from ssae.traces import Trace
from ssae.training.corpus import Corpus, Data, open_traces
from ssae.training.settings import resolve_use
from ssae.training.states import StateSource


def open_model(model: SSAE | PathLike, settings: dict[str, Any]) -> SSAE:
    if isinstance(model, SSAE):
        return model
    runtime, moved = resolve_use(settings)[1], settings.get("backbone")
    return SSAE.from_pretrained(model, device=runtime.device, dtype=runtime.dtype, backbone=moved)


@dataclass(frozen=True)
class Inputs:
    model: SSAE
    traces: Iterable[Trace]
    corpus: Corpus
    states: StateSource

    @staticmethod
    def open(data: Data, model: SSAE | PathLike, settings: dict[str, Any], answers: bool = True) -> "Inputs":
        reading, runtime = resolve_use(settings)
        traces = open_traces(data, reading, answers)
        model = open_model(model, settings)
        return Inputs.of(model, traces, StateSource(model, runtime))

    @staticmethod
    def of(model: SSAE, traces: Iterable[Trace], states: StateSource) -> "Inputs":
        return Inputs(model, traces, Corpus(traces, model.layout), states)
