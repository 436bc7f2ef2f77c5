"""What every stage that uses a trained model starts from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from ssae.console import Advance
from ssae.files import PathLike
from ssae.model.base import SSAE
from ssae.model.encoding import chunks
from ssae.model.layout import Window
from ssae.traces import Trace
from ssae.training.corpus import Corpus, Data, open_traces
from ssae.training.settings import resolve_use
from ssae.training.states import StateSource

T = TypeVar("T")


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

    def chunks(
        self, spans: Iterable[tuple[T, range]], advance: Advance | None = None
    ) -> Iterator[list[tuple[T, list[Window]]]]:
        """Runs of traces whose states fit in memory, with their windows. `advance` counts tokens."""

        def tokens(item: tuple[T, range]) -> int:
            return self.corpus.tokens[item[1]].sum()

        for chunk in chunks(spans, tokens, self.model):
            yield [(own, list(self.corpus.take(span))) for own, span in chunk]
            if advance:
                advance(sum(map(tokens, chunk)))
