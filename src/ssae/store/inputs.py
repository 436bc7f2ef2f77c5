"""`Inputs`: what every analysis starts from. Until it needs the model, it does not import torch."""

from __future__ import annotations

import copy
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from huggingface_hub.constants import HF_HUB_CACHE

from ssae import bundled
from ssae.backbone.runtime import Runtime
from ssae.console import log, progress
from ssae.errors import SSAEError, flag
from ssae.files import PathLike, digest
from ssae.sae import folders
from ssae.sae.move_record import HeadRecord, find_head
from ssae.settings import Use
from ssae.store.corpus import Corpus, Data, StoredTraces, open_traces
from ssae.store.explanations.lookup import explanation_to_carry, look_up_explanation
from ssae.store.explanations.record import Explanation, find_explanation
from ssae.store.lazy_model import LazyModel, model_of, saved_weights
from ssae.store.marked import MarkedStore, marked_rows
from ssae.store.marks import MarkRecord, Marks, given_marks, run_marks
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


def _temporary(write: Callable[[Path], CodeStore]) -> CodeStore:
    """The store that `write` puts in a new folder, which lasts as long as the store's object."""
    folder = Path(tempfile.mkdtemp(prefix="ssae-codes-"))
    try:
        store = write(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(store, shutil.rmtree, folder, ignore_errors=True)
    return store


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
        self._model, self._is_data, self._coded_in = model, is_data, self.given_store
        self.marks: dict[str, MarkRecord] = {}
        """The taught marks that its steps carry, by name."""
        self._store = None if self.given_store is None else self._refreshed(self.given_store)

    def _refreshed(self, store: CodeStore) -> CodeStore | None:
        """A store keeps its own moves unless its model has another head now. None if it must be encoded."""
        if store.info.model != self.identity:
            log.info("%s is of another model, so its traces are encoded again.", store.folder)
            return None
        if self._found_head is None or self._found_head[1].identity == store.info.head:
            return store
        log.info(
            "The model's head did not write %s, so its moves are named again. `ssae annotate` can write them "
            "to a new store.",
            store.folder,
        )
        if self._found_head[1].reads != "code" or not store.has_token_ids:
            return None
        from ssae.sae.move_head import MoveHead
        from ssae.store.renaming import write_renamed

        return _temporary(partial(write_renamed, store, MoveHead.load(*self._found_head)))

    @staticmethod
    def open(
        data: Data,
        model: SSAE | PathLike | None,
        use: Use,
        default: PathLike | None = None,
        answers: bool = True,
        pooled: bool = False,
        shallow: bool = False,
    ) -> Inputs:
        """The inputs of an analysis, from the arguments of its public function.

        Args:
            data: Files, a Hub data set, traces, a store or a run.
            model: A model, its folder or its name. None stands for a store's own, or for `default`.
            use: How to read the data and load the model.
            default: The model for data that is no store. Without it, such data needs a `model`.
            answers: Whether final answers are extracted from files and compared, which takes time.
            pooled: Whether the backbone reads a question once for all the traces that share it.
            shallow: Whether the backbone stops at the model's layer also for `read_states`.
        """
        traces = open_traces(data, use.reading, answers)
        if isinstance(traces, StoredTraces):
            found = model_of(traces.store)
            if model is None or (isinstance(model, str | Path) and Path(model).resolve() == found):
                return Inputs(traces, LazyModel(found, use, pooled, traces.store, shallow))
        if model is None and default is None:
            raise SSAEError(
                f"The data is no store and no run, so it needs a model. Give it with {flag('model')}."
            )
        return Inputs(traces, LazyModel(default if model is None else model, use, pooled, None, shallow))

    def also(self, data: Data, answers: bool = True) -> Inputs:
        """More data, such as a test set, for the same model and with the same settings."""
        return Inputs(open_traces(data, self._model.use.reading, answers), self._model)._with(self.marks)

    def of(self, traces: Iterable[Trace], coded_in: CodeStore | None = None) -> Inputs:
        """Other traces, such as a sample of these, for the same model.

        They may be made up for one use, so `encoded` reads them only once, and does not cache their codes.
        Those that the store `coded_in` has, with whatever fields, are not read again.
        """
        inputs = Inputs(traces, self._model, is_data=False)
        inputs._coded_in = coded_in
        return inputs._with(self.marks)

    def marked(self, given: Marks = ()) -> Inputs:
        """The same, but its steps also carry taught marks: those `given`, and those of the data's run."""
        marks, of_run = given_marks(given), [] if self.given_store is None else run_marks(self.given_store)
        if not marks and not of_run:
            return self
        head = self._head_identity
        for mark in [*marks.values(), *(mark for mark in of_run if mark.name not in marks)]:
            cause = mark.misfit(self.identity, head)
            if cause is None and head is None:
                cause = f"The mark {mark.name} needs a model that has a head for moves, such as think-small."
            if cause is None:
                marks[mark.name] = mark
            elif mark.name in marks:
                raise SSAEError(cause)
            else:
                log.warning("%s Until then it is left out.", cause)
        return self._with(marks)

    def _with(self, marks: dict[str, MarkRecord]) -> Inputs:
        if not marks:
            return self
        inputs = copy.copy(self)
        inputs.marks = marks
        inputs._store = None if self._store is None else MarkedStore(self._store, marks)
        return inputs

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
    def _found_head(self) -> tuple[Path, HeadRecord] | None:
        return find_head(self.model_folder, self.identity)

    @property
    def head(self) -> HeadRecord | None:
        """The record of the head for moves that the model has now. It need not be the store's."""
        return self._found_head[1] if self._found_head else None

    @property
    def _head_identity(self) -> str | None:
        if self._store is not None:
            return self._store.info.head
        return self.head.identity if self.head else None

    @property
    def labeller(self) -> str | None:
        """A name for what gives the steps their moves and marks: the head, with any taught marks."""
        taught = sorted(mark.identity for mark in self.marks.values() if mark.weights)
        return digest([self._head_identity, taught]) if taught else self._head_identity

    @property
    def names(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The moves, and the marks with the taught ones. They are known before anything is encoded."""
        if self._store is not None:
            return self._store.names
        moves, marks = (self.head.moves, self.head.marks) if self.head else ((), {})
        taught = [name for name, mark in self.marks.items() if mark.weights and name not in moves]
        return moves, tuple(dict.fromkeys([*marks, *taught]))

    def explanation(self, given: Explanation | PathLike | None = None) -> Explanation | None:
        """The one that is `given`, or else the model's. A store finds it even if its model is gone."""
        if given is not None:
            return find_explanation(self.identity, None, given)
        return look_up_explanation(self.identity, self._model.last_place, self.given_store)

    def feature_number(self, feature: int | str) -> int:
        """The feature that a user names by its number or its label."""
        if isinstance(feature, str) and not feature.lstrip("-").isdecimal():
            if not (labels := self.explanation()):
                raise SSAEError("The model's features have no labels. Give a number, or run `ssae explain`.")
            return labels.find(feature).number
        if not 0 <= int(feature) < self.features:
            raise SSAEError(
                f"There is no feature {feature}. They are numbered from 0 to {self.features - 1}."
            )
        return int(feature)

    def output_folder(self, out: PathLike | None, name: str) -> Path:
        """`out`, or else the folder `name` beside the model, if that place is the user's to write in."""
        if out is not None:
            return Path(out)
        folder = folders.home(self.model_folder) / name if self.model_folder else None
        not_the_users = (Path(HF_HUB_CACHE), *bundled.MODELS.values())
        if folder is None or any(folder.is_relative_to(place) for place in not_the_users):
            raise SSAEError(
                f"The model has no folder of its own to keep the {name} in. Give one with {flag('out')}."
            )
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
            self._store = _temporary(partial(self.write_store, logprobs=False, is_temporary=True))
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
        self._store = MarkedStore(CodeStore(folder), self.marks) if self.marks else CodeStore(folder)
        return self._store

    def _encoder(
        self, corpus: Corpus, logprobs: bool, earlier: Sequence[Path] = (), *, keeps: bool
    ) -> TableEncoder:
        """It copies rows from the files `earlier`, the given store and the cache, and `keeps` new ones."""
        from ssae.store.encoder import TableEncoder
        from ssae.store.reuse import CachedRows, KnownRows, StoredRows

        model, given = self.model, self._coded_in if self._store is None else self._store
        if given is not None:
            info, head = given.info, model.move_head and model.move_head.record.identity
            is_alike = (info.model, info.head, info.dtype) == (self.identity, head, model.backbone.precision)
            if is_alike and (info.logprobs or not logprobs):
                earlier = [*earlier, *given.paths]
            elif (info.model, info.head) == (self.identity, head) and not is_alike:
                log.info(
                    f"%s was read in %s, so it is read again. {flag('dtype', '%s')} would spare that.",
                    *(given.folder, info.dtype, info.dtype),
                )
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
                for stored in stored_traces(marked_rows(table, self.marks), self.model.features):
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
