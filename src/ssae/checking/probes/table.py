"""Table 1: one target from every input, with the same labels, splits and tuning."""

from collections.abc import Iterator

import numpy as np
import torch

from ssae.checking.probes import fitting as probes
from ssae.checking.probes.probe_config import ProbeConfig
from ssae.checking.probes.probing import LOWER_IS_BETTER, ProbeRow, ProbeTable
from ssae.checking.probes.splits import Partition, Split
from ssae.checking.probes.targets import Amount, ProbeTarget, ProbeTask
from ssae.checking.probes.views import Views
from ssae.console import log, progress
from ssae.resampling import estimate, jackknife_each


def _shuffled(task: ProbeTask, split: Split, seed: int) -> ProbeTask:
    wanted, rows = task.wanted.clone(), np.append(split.training, split.validation)
    wanted[rows] = wanted[np.random.default_rng(seed).permutation(rows)]
    return task._replace(wanted=wanted)


def _predictions(
    target: ProbeTarget, splits: list[Split], views: Views, config: ProbeConfig, device: torch.device
) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each row's input and probe, and its predictions for the scored steps of all splits."""
    tasks = [target.task(split.training) for split in splits]
    if "naive" in config.inputs:
        pairs = zip(tasks, (split.scored for split in splits), strict=True)
        found = [task.predictions(task.naive.expand(len(rows), -1), rows) for task, rows in pairs]
        yield "naive", "none", np.concatenate(found)
    # The position row holds the length itself.
    names = [
        n for n in dict.fromkeys(config.inputs) if n != "naive" and (n, target.name) != ("position", "length")
    ]
    matrices = {name: views[name] for name in names}
    with progress(f"Probing {target.name}", len(names) * len(splits)) as advance:
        for name, matrix in matrices.items():
            by_kind: dict[str, list[np.ndarray]] = {kind: [] for kind in config.probes}
            for split, task in zip(splits, tasks, strict=True):
                values = probes.standardised(matrix, split.training).to(device)
                taught = _shuffled(task, split, config.seed) if name == "code_shuffled" else task
                for kind in dict.fromkeys(config.probes):
                    network = probes.fit(kind, values, taught, split.training, split.validation, config.seed)
                    by_kind[kind].append(task.predictions(network(values[split.scored]).cpu(), split.scored))
                advance(1, name)
            yield from ((name, kind, np.concatenate(parts)) for kind, parts in by_kind.items())


def probe_target(
    target: ProbeTarget, partition: Partition, views: Views, config: ProbeConfig, device: torch.device
) -> ProbeTable | None:
    """Probe one target from every input. If its labels are too few, warn and return None."""
    splits = list(partition.splits(~np.isnan(target.values)))
    rows = np.concatenate([split.scored for split in splits]) if splits else np.empty(0, int)
    if not splits or not all(len(split.training) for split in splits):
        log.warning("%s (%s) is not probed: too few questions have labels.", target.name, target.labels)
        return None
    if not isinstance(target, Amount) and len(np.unique(target.values[rows])) < 2:
        log.warning("%s (%s) is not probed: all scored steps have one label.", target.name, target.labels)
        return None
    questions = partition.questions[rows]
    jackknifed = {
        (name, kind): jackknife_each(questions, target.metrics(rows, predictions))
        for name, kind, predictions in _predictions(target, splits, views, config, device)
    }
    sign, found = -1 if target.headline in LOWER_IS_BETTER else 1, []
    for (name, kind), figures in jackknifed.items():
        code = (
            jackknifed.get(("code", config.probes[0] if kind == "none" else kind)) if name != "code" else None
        )
        lead = estimate(sign * (code[target.headline] - figures[target.headline])) if code else None
        found.append(ProbeRow(name, kind, {key: estimate(values) for key, values in figures.items()}, lead))
    return ProbeTable(
        target.name, target.labels, len(rows), len(set(questions)), target.headline, tuple(found)
    )
