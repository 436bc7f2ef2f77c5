"""Writing a store, a file at a time, so that a stopped job goes on where it was.

Every file of a store describes the whole. So if the description has to change, as when the data has grown,
all files are written again, with the rows of the old ones copied. The new files have hidden names until the
last is written, and until then the old store stays as it was.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

from ssae._version import __version__
from ssae.console import log
from ssae.errors import SSAEError
from ssae.files import changes, digest, require_free, require_same
from ssae.parallel import Group
from ssae.records import CODES_FORMAT
from ssae.sae.model import SSAE
from ssae.store.corpus import Corpus, text_key
from ssae.store.encoder import TableEncoder
from ssae.store.parts import PARTS, Shard, StoreInfo, read_info, write_part
from ssae.store.schema import COLUMNS_OF_TRACES, traces_in
from ssae.store.tables import row_groups
from ssae.traces import Trace, question_key

_MOST_PARTS = 1000
_NEXT = ".next-"


def dealt_to(shard: Shard) -> Callable[[Trace], bool]:
    """Whether each trace in turn is the shard's. Questions are dealt out in the order that they appear in."""
    places: dict[int, int] = {}
    return lambda trace: (
        places.setdefault(question_key(trace.question), len(places)) % shard.of == shard.number
    )


def describe(model: SSAE, corpus: Corpus, logprobs: bool, shard: Shard, ranks: int) -> StoreInfo:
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
        logprob_sums=logprobs,
        texts=corpus.whole_text_digest,
        shard=shard,
        head=model.move_head.record.identity if model.move_head else None,
        cut_off=sum(int(corpus.cut_off[bundle].sum()) for bundle in bundles),
    )


def _goes_on(trace: Trace, beginning: Trace) -> bool:
    """Whether `trace` is `beginning` with more to it, as when a log was read while it was being written."""
    now, before = ("".join(step.text for step in one.steps) for one in (trace, beginning))
    return trace.question == beginning.question and "".join(now.split()).startswith("".join(before.split()))


def _has_grown(corpus: Corpus, paths: Iterable[Path], has_more: bool) -> bool:
    """Whether `corpus` has every trace of these files, whole or continued, and more than they have."""

    @cache
    def numbers_by_id() -> dict[str, int]:
        traces = map(corpus.trace, range(len(corpus.keys)))
        return {trace.id: number for number, trace in enumerate(traces) if trace is not None}

    present = set(corpus.text_keys.tolist())
    for table in row_groups(paths, COLUMNS_OF_TRACES):
        for _, stored in traces_in(table):
            if text_key(stored) not in present:
                number = numbers_by_id().get(stored.id)
                if number is None or not _goes_on(corpus.trace(number), stored):
                    return False
                has_more = True
    return has_more


def _require_no_loss(folder: Path, infos: dict[Path, StoreInfo], wanted: StoreInfo, corpus: Corpus) -> None:
    """Refuse files that were made from other inputs, unless their data has merely grown."""
    outdated = [path for path, info in infos.items() if changes(info.inputs(), wanted.inputs())]
    if not outdated:
        return
    before = infos[outdated[0]]
    is_same_model = not changes(replace(before, data=wanted.data, texts=None).inputs(), wanted.inputs())
    # A shard cannot tell from its own counts whether the whole has grown.
    has_more = wanted.shard.of > 1 or wanted.traces > before.traces or wanted.steps > before.steps
    if not (is_same_model and _has_grown(corpus, outdated, has_more)):
        require_same(folder, "other codes", before.inputs(), wanted.inputs())


@dataclass(frozen=True)
class _Plan:
    info: StoreInfo
    paths: list[Path]
    """Where each file is written."""
    missing: list[int]
    earlier: list[Path]
    """The files whose rows can be copied."""


def _plan(folder: Path, wanted: StoreInfo, corpus: Corpus) -> _Plan:
    require_free(folder, PARTS, "a store of codes")
    shard = wanted.shard
    own = sorted(folder.glob(f"part-*{shard.suffix}.parquet"))
    infos = {path: read_info(path, verify=False) for path in own or sorted(folder.glob(PARTS))[:1]}
    if infos and all(info.logprob_sums for info in infos.values()):  # A store that has them keeps them.
        wanted = replace(wanted, logprob_sums=True, logprobs=all(info.logprobs for info in infos.values()))
    _require_no_loss(folder, infos, wanted, corpus)

    begun = infos[own[0]] if own else wanted
    is_uniform = all(infos[path] == begun for path in own)
    is_finished = own == [shard.path(folder, part) for part in range(begun.parts)]
    if is_uniform and is_finished and not changes(begun.inputs(), wanted.inputs()):
        log.info("%s is finished already.", folder)
        return _Plan(begun, own, [], [])
    paths = [shard.path(folder, part) for part in range(wanted.parts)]
    earlier = []
    if not (is_uniform and begun == wanted):
        paths = [path.with_name(f"{_NEXT}{digest(asdict(wanted))}-{path.stem}") for path in paths]
        earlier = own + sorted(folder.glob(f"{_NEXT}*{shard.suffix}"))
    missing = [part for part, path in enumerate(paths) if not path.exists()]
    if len(missing) < wanted.parts:
        log.info("%s has %d of its %d files already.", folder, wanted.parts - len(missing), wanted.parts)
    return _Plan(wanted, paths, missing, earlier)


def _put_in_place(folder: Path, plan: _Plan) -> None:
    """If this is stopped halfway, the next job finds every row in one file or another."""
    shard = plan.info.shard
    finals = [shard.path(folder, part) for part in range(plan.info.parts)]
    for path, final in zip(plan.paths, finals, strict=True):
        if path != final:
            path.replace(final)
    for path in {*plan.earlier, *folder.glob(f"{_NEXT}*{shard.suffix}")} - set(finals):
        path.unlink(missing_ok=True)


def write_store(
    folder: Path,
    wanted: StoreInfo,
    corpus: Corpus,
    encoder_for: Callable[[bool, Sequence[Path]], TableEncoder],
    explanation: Callable[[], bytes | None],
    group: Group,
) -> None:
    """Bring `folder` up to `wanted`, or raise `OutdatedError` if that would lose what it holds.

    Args:
        folder: The store's folder.
        wanted: The description of the store, or of this job's shard.
        corpus: The traces.
        encoder_for: Takes whether log-probabilities are needed, and files whose rows can be copied.
        explanation: Gives what the first file carries of the model's explanation.
        group: The processes that share the work.
    """
    with group.writing(folder, wanted.shard.suffix):
        plan = group.on_main(lambda: _plan(folder, wanted, corpus))
        group.require_shared(folder)
        bundles, size = corpus.bundles(), plan.info.traces_per_part
        dealt = {
            part: bundles[part * size : (part + 1) * size] for part in plan.missing[group.rank :: group.size]
        }

        def write() -> None:
            if not dealt:
                return
            encoder = encoder_for(plan.info.logprob_sums, plan.earlier)
            with encoder.working_on([bundle for of_part in dealt.values() for bundle in of_part]) as advance:
                for part, of_part in dealt.items():
                    carried = explanation() if part == 0 else None
                    write_part(plan.paths[part], plan.info, encoder.tables(of_part, advance), carried)

        group.on_each(write)
        group.on_main(lambda: _put_in_place(folder, plan))
