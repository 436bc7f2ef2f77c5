"""Writing a store, a file at a time, so that a stopped job goes on where it was."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import pyarrow as pa

from ssae._version import __version__
from ssae.console import Advance, log, progress
from ssae.errors import SSAEError
from ssae.files import require_free, require_same
from ssae.parallel import Group
from ssae.records import CODES_FORMAT
from ssae.sae.model import SSAE
from ssae.store.columns import encode_tables
from ssae.store.corpus import Corpus
from ssae.store.parts import PARTS, Shard, StoreInfo, read_info, write_part
from ssae.store.schema import STEP_COLUMNS_V1
from ssae.store.states import StateSource
from ssae.traces import Trace, question_key

_MOST_PARTS = 1000


def dealt_to(shard: Shard) -> Callable[[Trace], bool]:
    """Whether each trace in turn is the shard's. Questions are dealt out in the order that they appear in."""
    places: dict[int, int] = {}
    return lambda trace: (
        places.setdefault(question_key(trace.question), len(places)) % shard.of == shard.number
    )


def describe(
    model: SSAE, source: str | None, corpus: Corpus, logprobs: bool, shard: Shard, ranks: int
) -> StoreInfo:
    """The description of a new store, whose files can be divided evenly among `ranks` processes."""
    if not (bundles := corpus.bundles()):
        raise SSAEError(f"The data has too few questions to give shard {shard} one. Use fewer shards.")
    parts = math.ceil(corpus.tokens.sum() / model.backbone.chunk_tokens / ranks) * ranks
    traces_per_part = math.ceil(len(bundles) / min(parts, _MOST_PARTS))
    return StoreInfo(
        model=model.identity(),
        data=corpus.digest,
        backbone=model.config.backbone,
        dtype=model.backbone.precision,
        features=model.features,
        traces=sum(map(len, bundles)),
        steps=corpus.steps,
        parts=math.ceil(len(bundles) / traces_per_part),
        traces_per_part=traces_per_part,
        ssae_version=__version__,
        version=CODES_FORMAT.version,
        groups={name: (numbers.start, numbers.stop) for name, numbers in model.groups.items()},
        logprobs=logprobs,
        model_source=source,
        texts=corpus.whole_text_digest,
        shard=shard,
        head=model.move_head.record.identity if model.move_head else None,
        cut_off=sum(int(corpus.cut_off[bundle].sum()) for bundle in bundles),
    )


def _plan(folder: Path, info: StoreInfo) -> tuple[StoreInfo, list[int]]:
    """The description to write, and the files that are missing. A store that was begun keeps its own."""
    require_free(folder, PARTS, "a store of codes")
    if first := min(folder.glob(PARTS), default=None):
        require_same(folder, "other codes", read_info(first, verify=False).inputs(), info.inputs())
    if begun := min(folder.glob(f"part-*{info.shard.suffix}.parquet"), default=None):
        info = read_info(begun)
    missing = [part for part in range(info.parts) if not info.shard.path(folder, part).exists()]
    if len(missing) < info.parts:
        log.info("%s has %d of its %d files already.", folder, info.parts - len(missing), info.parts)
    return info, missing


def _bundles_by_part(corpus: Corpus, info: StoreInfo) -> list[list[range]]:
    parts: list[list[range]] = [[] for _ in range(info.parts)]
    for place, bundle in enumerate(corpus.bundles()):
        if info.version == 1:  # Its files count the traces without steps too.
            place = next(number for number in bundle if corpus.windows_per_trace[number])
        parts[place // info.traces_per_part].append(bundle)
    return parts


def _tables(
    corpus: Corpus, states: StateSource, bundles: Sequence[range], info: StoreInfo, advance: Advance
) -> Iterator[pa.Table]:
    if info.version > 1:
        return encode_tables(corpus, states, bundles, info.logprobs, advance)
    tables = (t.select(list(STEP_COLUMNS_V1)) for t in encode_tables(corpus, states, bundles, True, advance))
    return tables if bundles else iter([pa.schema(STEP_COLUMNS_V1).empty_table()])


def write_store(folder: Path, wanted: StoreInfo, corpus: Corpus, states: StateSource, group: Group) -> None:
    """Write the files that `folder` lacks. A store that was begun in version 1 is finished in it."""
    with group.writing(folder, wanted.shard.suffix):
        info, missing = group.on_main(lambda: _plan(folder, wanted))
        group.require_shared(folder)
        parts = _bundles_by_part(corpus, info)
        numbers = (number for part in missing for bundle in parts[part] for number in bundle)
        if info.logprobs or info.version == 1:
            states.reserve(chain.from_iterable(map(corpus.windows_of, numbers)))
        dealt = missing[group.rank :: group.size]
        tokens = sum(corpus.tokens_of(bundle) for part in dealt for bundle in parts[part])

        def write() -> None:
            with progress("Encoding", tokens) as advance:
                for part in dealt:
                    tables = _tables(corpus, states, parts[part], info, advance)
                    write_part(info.shard.path(folder, part), info, tables)

        group.on_each(write)
