"""`Inputs`: what every analysis starts from. Until it needs the model, it does not import torch."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from huggingface_hub.constants import HF_HUB_CACHE

from ssae import bundled
from ssae.backbone.runtime import Runtime
from ssae.console import log, progress
from ssae.errors import SSAEError
from ssae.files import PathLike, digest
from ssae.runs import CODES, RUN
from ssae.sae import folders
from ssae.sae.move_record import HeadRecord, find_head
from ssae.settings import Loading, Use
from ssae.store.corpus import Corpus, Data, StoredTraces, open_traces
from ssae.store.parts import Shard
from ssae.store.schema import StoredTrace, stored_traces
from ssae.store.tables import CodeStore
from ssae.traces import Trace

if TYPE_CHECKING:
    from ssae.backbone.batch import States
    from ssae.backbone.layout import Window
    from ssae.sae.model import SSAE
    from ssae.store.states import StateSource

_GIVE_THE_MODEL = "Give it with -m."


class ReadChunk(NamedTuple):
    """Some traces that have steps, as the backbone read them."""

    by_trace: list[list[Window]]
    windows: list[Window]
    """The same windows, end to end."""
    states: States


def _warn_of_unused(model: SSAE, loading: Loading) -> None:
    """Name the settings that ask for something other than what the loaded `model` is."""
    runtime, backbone = loading.runtime, model.backbone
    usable = {
        "device": (runtime.device, ("auto", str(model.device), model.device.type)),
        "dtype": (runtime.dtype, ("auto", backbone.precision)),
        "device_map": (runtime.device_map, (None, backbone.device_map)),
        "backbone": (loading.backbone, (None, backbone.name)),
    }
    if unused := [f"{name}={value!r}" for name, (value, fitting) in usable.items() if value not in fitting]:
        log.warning(
            "The model is loaded already, and stays on %s in %s despite %s. Give that to "
            "SSAE.from_pretrained, or give the model's folder here.",
            model.device,
            backbone.precision,
            " and ".join(unused),
        )


def open_model(model: SSAE | PathLike, loading: Loading) -> SSAE:
    """The model itself, or the one that a folder or a name stands for."""
    from ssae.sae.model import SSAE

    if isinstance(model, SSAE):
        _warn_of_unused(model, loading)
        return model
    runtime = loading.runtime
    return SSAE.from_pretrained(
        model,
        device=runtime.device,
        dtype=runtime.dtype,
        backbone=loading.backbone,
        device_map=runtime.device_map,
    )


def _model_of(store: CodeStore) -> PathLike | None:
    """The run that the store belongs to, or else where its model was when it was written."""
    folder = store.folder.resolve()
    return (
        folder.parent if folder.name == CODES and (folder.parent / RUN).exists() else store.info.model_source
    )


@dataclass
class _LazyModel:
    """A model and its states, loaded when first used, and shared by all the inputs of an analysis."""

    given: SSAE | PathLike | None
    use: Use
    pooled: bool = False
    store: CodeStore | None = None
    """The store that led to the model, and that it must have written."""

    @cached_property
    def model(self) -> SSAE:
        if self.store is None:
            assert self.given is not None
            return open_model(self.given, self.use)
        need = f"This needs the model that wrote {self.store.folder}"
        if self.given is None or self.folder is None:
            last_seen = (
                f"it is no longer at {self.given}" if self.given else "the store does not say where it is"
            )
            raise SSAEError(f"{need}, and {last_seen}. {_GIVE_THE_MODEL}")
        model = open_model(self.given, self.use)
        if model.identity() != self.store.info.model:
            raise SSAEError(f"{need}, and {self.given} holds another now. {_GIVE_THE_MODEL}")
        return model

    @cached_property
    def states(self) -> StateSource:
        from ssae.store.states import StateSource

        return StateSource(self.model, self.use.runtime, self.pooled)

    @cached_property
    def identity(self) -> str:
        return self.model.identity() if self.store is None else self.store.info.model

    @cached_property
    def folder(self) -> Path | None:
        """The model's folder, or its run's."""
        if not isinstance(self.given, str | Path):
            return None if self.given is None else self.model.folder
        has_moved = (
            self.store is not None and Path(self.given).is_absolute() and not Path(self.given).exists()
        )
        return None if has_moved else folders.resolve(self.given)

    @property
    def source(self) -> str | None:
        """What finds the model again from another working directory."""
        if isinstance(self.given, str) and not Path(self.given).expanduser().exists():
            return self.given
        if self.folder and self.folder in bundled.MODELS.values():
            return self.folder.name
        return str(self.folder.resolve()) if self.folder else None


class Inputs:
    """Traces with their codes, and the model behind them. Each is read, computed or loaded when first used.

    Make one with `open`, and others of the same model with `also` and `of`.
    """

    def __init__(self, traces: Iterable[Trace], model: _LazyModel) -> None:
        self.traces = traces
        """All of them, in order. They can be read any number of times, and need no model."""
        self._model = model
        self._store: CodeStore | None = None
        if isinstance(traces, StoredTraces):
            if traces.store.info.model == model.identity:
                self._store = traces.store
            else:
                log.info("%s is of another model, so its traces are encoded again.", traces.store.folder)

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
            found = _model_of(traces.store)
            if model is None or (isinstance(model, str | Path) and Path(model).resolve() == found):
                return Inputs(traces, _LazyModel(found, use, pooled, traces.store))
        if model is None and default is None:
            raise SSAEError(f"The data is no store and no run, so it needs a model. {_GIVE_THE_MODEL}")
        return Inputs(traces, _LazyModel(default if model is None else model, use, pooled))

    def also(self, data: Data, answers: bool = True) -> Inputs:
        """More data, such as a test set, for the same model and with the same settings."""
        return Inputs(open_traces(data, self._model.use.reading, answers), self._model)

    def of(self, traces: Iterable[Trace]) -> Inputs:
        """Other traces, such as a sample of these, for the same model. `encoded` reads them only once."""
        return Inputs(traces, self._model)

    def afresh(self) -> Inputs:
        """The same traces for the same model, without the store that they came with."""
        inputs = self.of(self.traces)
        inputs._store = None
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
        """The features of each group. A store of version 1 has to ask the model."""
        if self._store is None or self._store.info.version == 1:
            return self.model.groups
        return {name: range(*ends) for name, ends in self._store.info.groups.items()}

    @property
    def model_folder(self) -> Path | None:
        """The model's folder, or its run's. None if it was never saved, or has moved."""
        return self._model.folder

    @property
    def head(self) -> HeadRecord | None:
        """The record of the head for moves that the model has now. It need not be the store's."""
        found = find_head(self.model_folder, self.identity)
        return found and found[1]

    def beside(self, name: str) -> Path | None:
        """Where the analysis `name` is kept: in the run's folder, or else in the model's, if it has one."""
        return folders.home(self.model_folder) / name if self.model_folder else None

    def output_folder(self, out: PathLike | None, name: str) -> Path:
        """`out`, or else the folder `name` beside the model, if that place is the user's to write in."""
        if out is not None:
            return Path(out)
        folder = self.beside(name)
        not_the_users = (Path(HF_HUB_CACHE), *bundled.MODELS.values())
        if folder is None or any(folder.is_relative_to(place) for place in not_the_users):
            raise SSAEError(f"The model has no folder of its own to keep the {name} in. Give one with -o.")
        return folder

    def numbered(self) -> Iterator[tuple[int, Trace]]:
        """Each trace with its number. A store of version 1 has gaps where traces had no steps."""
        return enumerate(self.traces) if self._store is None else self._store.traces(empty=True)

    # The codes.

    @property
    def store(self) -> CodeStore:
        """The store that was given, or else a temporary one, which lasts as long as the object."""
        if self._store is None:
            folder = Path(tempfile.mkdtemp(prefix="ssae-codes-"))
            removal = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            self._store = self.write_store(folder)
            removal.detach()
            weakref.finalize(self._store, shutil.rmtree, folder, ignore_errors=True)
        return self._store

    def encode_into(self, folder: Path) -> CodeStore:
        """As `store`, but codes that have to be computed are kept in `folder`, and resumed from there."""
        return self.write_store(folder) if self._store is None else self._store

    def kept_store(self) -> CodeStore:
        """As `store`, but computed codes are kept in the cache, where a later call finds or resumes them."""
        runtime = self._model.use.runtime
        if self._store is not None or not runtime.cache:
            return self.store
        head, corpus = self.model.move_head, self.corpus
        reader = [self.identity, head and head.record.identity, self.model.backbone.precision]
        name = digest([*reader, corpus.digest, corpus.whole_text_digest])
        return self.write_store(runtime.cache_root / "stores" / name, logprobs=False)

    def write_store(self, folder: Path, shard: Shard = Shard(), logprobs: bool = True) -> CodeStore:  # noqa: B008
        """Encode the traces, or one shard of them, into `folder`. A whole store becomes `store`."""
        from ssae.parallel import Group
        from ssae.store import writing

        model, is_whole = self.model, shard.of == 1
        if is_whole and self._store is None:
            corpus = self.corpus
        else:
            corpus = Corpus(self.traces, model.layout, writing.dealt_to(shard))
        group = Group(model.device)
        info = writing.describe(model, self._model.source, corpus, logprobs, shard, group.size)
        writing.write_store(folder, info, corpus, self.states, group)
        if not is_whole:
            return CodeStore(folder, str(shard))
        self._store = CodeStore(folder)
        return self._store

    def encoded(
        self, numbers: Collection[int] | None = None, logprobs: bool = False
    ) -> Iterator[StoredTrace]:
        """Each trace with its codes, in order. What no store holds is computed, and not kept.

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
        from ssae.store.columns import encode_tables

        numbers: list[int] = []

        def chosen() -> Iterator[Trace]:
            for number, trace in self.numbered():
                if wanted is None or number in wanted:
                    numbers.append(number)
                    yield trace

        if wanted == set():
            return
        corpus = Corpus(chosen(), self.model.layout)
        if logprobs:
            self.states.reserve(corpus.take(range(len(corpus))))
        with progress("Encoding", corpus.tokens.sum()) as advance:
            for table in encode_tables(corpus, self.states, corpus.bundles(), logprobs, advance):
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
