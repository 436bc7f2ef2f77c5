"""`Inputs`: what every analysis starts from. Until it needs the model, it does not import torch."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from huggingface_hub.constants import HF_HUB_CACHE

from ssae import bundled
from ssae.backbone.runtime import Runtime
from ssae.console import log, progress
from ssae.errors import SSAEError
from ssae.files import PathLike
from ssae.sae import folders
from ssae.sae.move_record import HeadRecord, find_head
from ssae.settings import Use
from ssae.store.corpus import Corpus, Data, StoredTraces, open_traces
from ssae.store.explanations.lookup import explanation_to_carry, look_up_explanation
from ssae.store.explanations.record import Explanation, find_explanation
from ssae.store.lazy_model import GIVE_THE_MODEL, LazyModel, model_of, saved_weights
from ssae.store.parts import Shard
from ssae.store.schema import StoredTrace, stored_traces
from ssae.store.tables import CodeStore
from ssae.traces import Trace

if TYPE_CHECKING:
    from ssae.backbone.batch import States
    from ssae.backbone.layout import Window
    from ssae.sae.model import SSAE
    from ssae.store.encoder import TableEncoder
    from ssae.store.states import StateSource


class ReadChunk(NamedTuple):
    """Some traces that have steps, as the backbone read them."""

    by_trace: list[list[Window]]
    windows: list[Window]
    """The same windows, end to end."""
    states: States


class Inputs:
    """Traces with their codes, and the model behind them. Each is read, computed or loaded when first used.

    Make one with `open`, and others of the same model with `also` and `of`. The codes are in `store`, and
    `encoded` gives them a trace at a time.
    """

    def __init__(self, traces: Iterable[Trace], model: LazyModel, is_data: bool = True) -> None:
        self.traces = traces
        """All of them, in order. They can be read any number of times, and need no model."""
        self.given_store = traces.store if isinstance(traces, StoredTraces) else None
        """The store that the traces came from. Its codes or its moves may be stale."""
        self._model, self._is_data = model, is_data
        self._store: CodeStore | None = None
        if self.given_store is not None and self._is_fresh(self.given_store):
            self._store = self.given_store

    def _is_fresh(self, store: CodeStore) -> bool:
        """A store keeps its own moves unless its model has another head now."""
        if store.info.model != self.identity:
            log.info("%s is of another model, so its traces are encoded again.", store.folder)
            return False
        if (head := self.head) and head.identity != store.info.head:
            log.info("The model's head did not write %s, so its moves are named again.", store.folder)
            return False
        return True

    @staticmethod
    def open(
        data: Data,
        model: SSAE | PathLike | None,
        use: Use,
        default: PathLike | None = None,
        answers: bool = True,
        pooled: bool = False,
    ) -> Inputs:
        """The inputs of an analysis, from the arguments of its public function.

        Args:
            data: Files, a Hub data set, traces, a store or a run.
            model: A model, its folder or its name. None stands for a store's own, or for `default`.
            use: How to read the data and load the model.
            default: The model for data that is no store. Without it, such data needs a `model`.
            answers: Whether final answers are extracted from files and compared, which takes time.
            pooled: Whether the backbone reads a question once for all the traces that share it.
        """
        traces = open_traces(data, use.reading, answers)
        if isinstance(traces, StoredTraces):
            found = model_of(traces.store)
            if model is None or (isinstance(model, str | Path) and Path(model).resolve() == found):
                return Inputs(traces, LazyModel(found, use, pooled, traces.store))
        if model is None and default is None:
            raise SSAEError(f"The data is no store and no run, so it needs a model. {GIVE_THE_MODEL}")
        return Inputs(traces, LazyModel(default if model is None else model, use, pooled))

    def also(self, data: Data, answers: bool = True) -> Inputs:
        """More data, such as a test set, for the same model and with the same settings."""
        return Inputs(open_traces(data, self._model.use.reading, answers), self._model)

    def of(self, traces: Iterable[Trace]) -> Inputs:
        """Other traces, such as a sample of these, for the same model.

        They may be made up for one use, so `encoded` reads them only once, and does not cache their codes.
        """
        return Inputs(traces, self._model, is_data=False)

    # What a store answers without the model.

    @property
    def is_stored(self) -> bool:
        """Whether the codes exist already."""
        return self._store is not None

    @property
    def identity(self) -> str:
        """The model's identity."""
        return self._model.identity

    @property
    def digest(self) -> str:
        """A digest of the traces."""
        return self.corpus.digest if self._store is None else self._store.info.data

    @property
    def features(self) -> int:
        return self.model.features if self._store is None else self._store.info.features

    @property
    def groups(self) -> dict[str, range]:
        """The features of each group. For a store that does not record them, the model is asked."""
        if self._store is None or not self._store.info.groups:
            return self.model.groups
        return {name: range(*ends) for name, ends in self._store.info.groups.items()}

    @property
    def model_folder(self) -> Path | None:
        """The model's folder, or its run's. None if it was never saved, or has moved or been replaced."""
        return self._model.folder

    @cached_property
    def head(self) -> HeadRecord | None:
        """The record of the head for moves that the model has now. It need not be the store's."""
        found = find_head(self.model_folder, self.identity)
        return found and found[1]

    def explanation(self, given: Explanation | PathLike | None = None) -> Explanation | None:
        """The one that is `given`, or else the model's. A store finds it even if its model is gone."""
        if given is not None:
            return find_explanation(self.identity, None, given)
        return look_up_explanation(self.identity, self._model.last_place, self.given_store)

    def output_folder(self, out: PathLike | None, name: str) -> Path:
        """`out`, or else the folder `name` beside the model, if that place is the user's to write in."""
        if out is not None:
            return Path(out)
        folder = folders.home(self.model_folder) / name if self.model_folder else None
        not_the_users = (Path(HF_HUB_CACHE), *bundled.MODELS.values())
        if folder is None or any(folder.is_relative_to(place) for place in not_the_users):
            raise SSAEError(f"The model has no folder of its own to keep the {name} in. Give one with -o.")
        return folder

    def numbered(self) -> Iterator[tuple[int, Trace]]:
        """Each trace with its number. A store of version 1 has gaps where traces had no steps."""
        store = self.given_store if self._store is None else self._store
        return enumerate(self.traces) if store is None else store.traces(empty=True)

    # The codes.

    @property
    def store(self) -> CodeStore:
        """The store that was given or written, or else a temporary one, which lasts as long as the object.

        Codes that have to be computed are kept in the cache, where a later command finds them.
        """
        if self._store is None:
            folder = Path(tempfile.mkdtemp(prefix="ssae-codes-"))
            removal = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            self._store = self.write_store(folder, logprobs=False, is_temporary=True)
            removal.detach()
            weakref.finalize(self._store, shutil.rmtree, folder, ignore_errors=True)
        return self._store

    def write_store(
        self,
        folder: Path,
        shard: Shard = Shard(),  # noqa: B008
        logprobs: bool = True,
        is_temporary: bool = False,
    ) -> CodeStore:
        """Write, finish or extend the store in `folder`, or one shard of it. A whole one becomes `store`."""
        from ssae.parallel import Group
        from ssae.store import writing

        model, is_whole = self.model, shard.of == 1
        corpus = self.corpus if is_whole else Corpus(self.traces, model.layout, writing.dealt_to(shard))
        group = Group(model.device)
        info = writing.describe(model, corpus, logprobs, shard, group.size)
        info = replace(info, model_source=self._model.source, model_weights=saved_weights(self.model_folder))

        def explanation() -> bytes | None:
            if is_temporary:
                return None
            return explanation_to_carry(info, self._model.last_place, self.given_store)

        encoder_for = partial(self._encoder, corpus, keeps=is_temporary)
        writing.write_store(folder, info, corpus, encoder_for, explanation, group)
        if not is_whole:
            return CodeStore(folder, str(shard))
        self._store = CodeStore(folder)
        return self._store

    def _encoder(
        self, corpus: Corpus, logprobs: bool, earlier: Sequence[Path] = (), *, keeps: bool
    ) -> TableEncoder:
        """It copies rows from the files `earlier`, the given store and the cache, and `keeps` new ones."""
        from ssae.store.encoder import TableEncoder
        from ssae.store.reuse import CachedRows, KnownRows, StoredRows

        model, given = self.model, self.given_store
        if given is not None:
            info, head = given.info, model.move_head and model.move_head.record.identity
            is_alike = (info.model, info.head, info.dtype) == (self.identity, head, model.backbone.precision)
            if is_alike and (info.logprobs or not logprobs):
                earlier = [*earlier, *given.paths]
        known: list[KnownRows] = [StoredRows(earlier, model.layout)] if earlier else []
        cache = None
        if self.runtime.cache and (keeps or self._is_data):
            known.append(cache := CachedRows(model, logprobs, self.runtime))
        return TableEncoder(corpus, self.states, logprobs, known, cache if keeps else None)

    def encoded(
        self, numbers: Collection[int] | None = None, logprobs: bool = False
    ) -> Iterator[StoredTrace]:
        """Each trace with its codes, in order. If there is no `store` yet, each comes as soon as it is ready.

        Args:
            numbers: Give only the traces with these numbers.
            logprobs: Whether the tokens' ids and log-probabilities are needed.
        """
        if self._store is not None and (self._store.info.logprobs or not logprobs):
            return self._store.encoded(numbers)
        if self._store is not None:
            log.info(
                "%s does not hold each token's log-probability, so the model is run.", self._store.folder
            )
        return self._computed(None if numbers is None else set(numbers), logprobs)

    def _computed(self, wanted: set[int] | None, logprobs: bool) -> Iterator[StoredTrace]:
        numbers: list[int] = []

        def chosen() -> Iterator[Trace]:
            for number, trace in self.numbered():
                if wanted is None or number in wanted:
                    numbers.append(number)
                    yield trace

        if wanted == set():
            return
        corpus = Corpus(chosen(), self.model.layout)
        encoder, bundles = self._encoder(corpus, logprobs, keeps=self._is_data), corpus.bundles()
        with encoder.working_on(bundles) as advance:
            for table in encoder.tables(bundles, advance):
                for stored in stored_traces(table, self.model.features):
                    yield replace(stored, number=numbers[stored.number], trace=corpus.trace(stored.number))

    # The model and the backbone's states, for ablation, decoding and dense baselines.

    @property
    def runtime(self) -> Runtime:
        return self._model.use.runtime

    @property
    def model(self) -> SSAE:
        return self._model.model

    @property
    def states(self) -> StateSource:
        return self._model.states

    @cached_property
    def corpus(self) -> Corpus:
        """The traces as token windows, under the same numbers."""

        def without_gaps() -> Iterator[Trace]:
            expected = 0
            for number, trace in self.numbered():
                yield from [Trace("", "", ())] * (number - expected)
                yield trace
                expected = number + 1

        return Corpus(without_gaps(), self.model.layout)

    def read_states(self, numbers: Iterable[int] | None, title: str) -> Iterator[ReadChunk]:
        """The backbone's states for the traces with these `numbers`, or for all, as many as fit in memory."""
        from ssae.sae.encoding import chunks

        corpus = self.corpus
        numbers = range(len(corpus.windows_per_trace)) if numbers is None else numbers
        spans = [range(number, number + 1) for number in numbers if corpus.windows_per_trace[number]]
        self.states.reserve(window for span in spans for window in corpus.windows_of(span.start))
        with progress(title, sum(map(corpus.tokens_of, spans))) as advance:
            for chunk in chunks(spans, corpus.tokens_of, self.model):
                by_trace = [corpus.windows_of(span.start) for span in chunk]
                windows = [window for of_trace in by_trace for window in of_trace]
                yield ReadChunk(by_trace, windows, self.states.read(windows))
                advance(sum(map(corpus.tokens_of, chunk)))
