"""`encode`: traces to a store, a file at a time, so that a stopped job goes on where it was."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from ssae._version import __version__
from ssae.console import Advance, log, progress
from ssae.errors import OutdatedError
from ssae.files import PathLike, require_free
from ssae.model.base import SSAE
from ssae.model.encoded import EncodedTrace
from ssae.model.encoding import encode_chunk
from ssae.parallel import Group
from ssae.settings import Use
from ssae.store.corpus import Data
from ssae.store.inputs import Inputs
from ssae.store.tables import PARTS, SCHEMA, CodeStore, StoreInfo, as_json, part_path, read_info, write_part
from ssae.traces import Trace
from ssae.validation import typed

_MOST_PARTS = 1000


def encode(data: Data, model: SSAE | PathLike, out: PathLike, **settings: Any) -> CodeStore:
    """Write each step's code to the store `out`. `settings` are the flags of `ssae encode`."""
    require_free(Path(out), PARTS, "a store of codes")
    (use,) = typed(settings, Use)
    return write_store(Inputs.open(data, model, use), Path(out))


def write_store(inputs: Inputs, folder: Path) -> CodeStore:
    model, corpus = inputs.model, inputs.corpus
    group = Group(model.device)
    with group.writing(folder):
        info, todo = group.on_main(lambda: _plan(inputs, folder, group.size))
        group.require_shared(folder)
        traces = corpus.by_trace()
        spans = {n: traces[n * info.traces_per_part : (n + 1) * info.traces_per_part] for n in todo}
        windows = {n: range(span[0].start, span[-1].stop) for n, span in spans.items()}
        inputs.states.reserve(window for own in windows.values() for window in corpus.take(own))
        mine = todo[group.rank :: group.size]

        def work() -> None:
            stream, place = iter(inputs.traces), 0
            with progress("Encoding", sum(corpus.tokens[windows[n]].sum() for n in mine)) as advance:
                for number in mine:
                    skipped = number * info.traces_per_part - place
                    own = islice(stream, skipped, skipped + len(spans[number]))
                    tables = _tables(inputs, zip(own, spans[number], strict=True), place + skipped, advance)
                    write_part(part_path(folder, number), info, tables)
                    place += skipped + len(spans[number])

        group.on_each(work)
    return CodeStore(folder)


def _plan(inputs: Inputs, folder: Path, ranks: int) -> tuple[StoreInfo, list[int]]:
    """The store's description, and the numbers of the files that it still lacks."""
    model, corpus = inputs.model, inputs.corpus
    require_free(folder, PARTS, "a store of codes")
    folder.mkdir(parents=True, exist_ok=True)
    traces = len(corpus.windows_per_trace)
    wanted = math.ceil(corpus.tokens.sum() / model.backbone.chunk_tokens / ranks) * ranks
    each = math.ceil(traces / min(wanted, _MOST_PARTS))
    info = StoreInfo(
        model=model.identity(),
        data=corpus.digest,
        backbone=model.config.backbone,
        dtype=model.backbone.precision,
        features=model.features,
        traces=traces,
        steps=corpus.steps,
        parts=math.ceil(traces / each),
        traces_per_part=each,
        ssae_version=__version__,
    )
    if first := min(folder.glob(PARTS), default=None):
        before = read_info(first)
        for name in ("model", "data", "dtype"):
            if (old := getattr(before, name)) != (new := getattr(info, name)):
                raise OutdatedError(
                    f"{folder} holds other codes ({name} was {old}, is {new}). Give a new folder."
                )
        info = before
    todo = [number for number in range(info.parts) if not part_path(folder, number).exists()]
    if len(todo) < info.parts:
        log.info("%s has %d of its %d files already.", folder, info.parts - len(todo), info.parts)
    return info, todo


def _tables(
    inputs: Inputs, traces: Iterable[tuple[Trace, range]], first: int, advance: Advance
) -> Iterator[pa.Table]:
    for chunk in inputs.chunks(traces, advance):
        yield _table(encode_chunk(inputs.model, chunk, inputs.states.read), first)
        first += len(chunk)


def _table(encoded: Sequence[EncodedTrace], first: int) -> pa.Table:
    """The rows of the traces numbered from `first`. Each step's features stand strongest first."""
    codes = torch.cat([own.codes for own in encoded]).numpy()
    rows, features = codes.nonzero()
    features = features[np.lexsort((-codes[rows, features], rows))]
    starts = np.searchsorted(rows, np.arange(len(codes) + 1)).astype(np.int32)

    def lists(values: np.ndarray) -> pa.ListArray:
        return pa.ListArray.from_arrays(starts, values)

    triggers = [own.triggers for own in encoded if own.triggers is not None]
    steps = [(own.trace, number, step) for own in encoded for number, step in enumerate(own.trace.steps)]
    columns = {
        "trace": [number for number, own in enumerate(encoded, first) for _ in own.trace.steps],
        "trace_id": [trace.id for trace, _, _ in steps],
        "step": [number for _, number, _ in steps],
        "features": lists(features.astype(np.int32)),
        "values": lists(codes[rows, features]),
        "triggers": lists(torch.cat(triggers).numpy()[rows, features]) if triggers else [None] * len(steps),
        "tokens": [tokens for own in encoded for tokens in own.tokens],
        "norm": torch.cat([own.norms for own in encoded]).numpy(),
        "logprob": torch.cat([own.logprobs for own in encoded if own.logprobs is not None]).numpy(),
        "step_metadata": [as_json(step.metadata) for _, _, step in steps],
        # Once per trace: it can be far larger than a step.
        "trace_metadata": [None if number else as_json(trace.metadata) for trace, number, _ in steps],
    }
    columns |= {name: [getattr(step, name) for _, _, step in steps] for name in ("text", "thinking", "label")}
    for name in ("question", "answer", "gold", "correct"):
        columns[name] = [getattr(trace, name) for trace, _, _ in steps]
    return pa.table(columns, schema=SCHEMA)
