"""What every stage that uses a trained model starts from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from ssae.console import Advance
from ssae.files import PathLike
from ssae.model.base import SSAE
from ssae.model.encoding import chunks
from ssae.model.layout import Window
from ssae.settings import Loading, Use
from ssae.store.corpus import Corpus, Data, open_traces
from ssae.store.states import StateSource
from ssae.traces import Trace

T = TypeVar("T")


def open_model(model: SSAE | PathLike, loading: Loading) -> SSAE:
    if isinstance(model, SSAE):
        return model
    runtime, moved = loading.runtime, loading.backbone
    return SSAE.from_pretrained(model, device=runtime.device, dtype=runtime.dtype, backbone=moved)


@dataclass(frozen=True)
class Inputs:
    model: SSAE
    traces: Iterable[Trace]
    corpus: Corpus
    states: StateSource

    @staticmethod
    def open(data: Data, model: SSAE | PathLike, use: Use, answers: bool = True) -> "Inputs":
        traces = open_traces(data, use.reading, answers)
        model = open_model(model, use)
        return Inputs.of(model, traces, StateSource(model, use.runtime))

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
