"""Training the checker, and scoring it beside the same regression on other inputs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from ssae import resampling
from ssae.checking.checker.checker import Checker
from ssae.checking.checker.familiarity import Familiarity
from ssae.checking.checker.first_errors import NONE, score_errors
from ssae.checking.checker.regression import LEAST_FOLDS, LabelledSteps, Regression
from ssae.checking.checker.verdict_training import VerdictTraining
from ssae.checking.probes.probe_config import ProbeConfig
from ssae.checking.probes.probing import CheckerScore, VerdictScore
from ssae.checking.probes.views import Views
from ssae.checking.steps.signals import POSITION, SIGNALS
from ssae.console import log, progress
from ssae.traces import FOLDS, Trace

_VARIANTS = {
    "naive": (None, 0),
    "position": (None, len(POSITION)),
    "words": ("words", 0),
    "dense": ("dense", 0),
    "code": ("code", 0),
    "signals": (None, len(SIGNALS)),
    "dense and signals": ("dense", len(SIGNALS)),
    "code and signals": ("code", len(SIGNALS)),
}
"""Each one's wide input, and how many of the signals it takes. The last is the checker."""


class Trained(NamedTuple):
    checker: Checker | None = None
    scores: tuple[CheckerScore, ...] = ()
    verdicts: tuple[VerdictScore, ...] = ()


def _score(name: str, regression: Regression, data: LabelledSteps) -> CheckerScore | None:
    """Score the held-out steps. There is no score unless some are right and some wrong."""
    partition, starts = data.partition, data.starts
    logits, thresholds = np.zeros((2, len(partition.questions)))
    for fold, is_out in partition.held_out().items():
        probe, probe_logits = regression.probe(fold)
        logits[is_out], thresholds[is_out] = probe_logits[is_out], probe.threshold
    traces = partition.is_scored[starts]
    if (data.evidence.labels[partition.is_scored] == 0).any():
        rows = partition.is_scored & ~np.isnan(data.evidence.labels)
        labels, probabilities = data.evidence.labels[rows], special.expit(logits[rows])
    else:  # No wrong step is known, so whole traces are scored, by the product of their steps' probabilities.
        known = traces & ~np.isnan(data.first_errors)
        rows, labels = starts[known], (data.first_errors[known] == NONE).astype(float)
        probabilities = np.exp(np.add.reduceat(special.log_expit(logits), starts))[known]
    if len(np.unique(labels)) < 2:
        return None
    # A constant differs between folds, which would rank the naive baseline below chance.
    auroc = resampling.auroc(labels, np.zeros(len(labels)) if name == "naive" else probabilities)
    steps, odds, _ = np.array(data.suspects(logits, traces)).T
    named = np.where(odds > thresholds[starts][traces], steps, NONE)
    return CheckerScore(
        name,
        auroc=resampling.estimate(resampling.jackknife(partition.questions[rows], auroc)),
        brier=float(np.mean((probabilities - labels) ** 2)),
        calibration_error=resampling.calibration_error(probabilities, labels),
        first_errors=score_errors(named, data.first_errors[traces], partition.questions[starts][traces]),
    )


def train_checker(
    identity: str,
    traces: Sequence[Trace],
    data: LabelledSteps,
    source: str,
    views: Views,
    config: ProbeConfig,
) -> Trained:
    """Train the checker of the model `identity`, on the labels that `source` names. Too few give a warning.

    A baseline whose costly input is not among the table's inputs is left out here too.
    """
    labels, partition = data.evidence.labels, data.partition
    kinds = (labels == 1, (labels == 0) | data.evidence.is_suspect)
    if min(len(np.unique(partition.folds[partition.may_train & kind])) for kind in kinds) < LEAST_FOLDS:
        log.warning("No checker is trained: too few questions have right steps and wrong ones (%s).", source)
        return Trained()
    variants = {
        name: parts for name, parts in _VARIANTS.items() if parts[0] in (None, "code", *config.inputs)
    }
    scores = []
    with progress("Training the checker", len(variants)) as advance:
        for name, (wide, signal_count) in variants.items():
            matrix = views[wide] if wide else sparse.csr_array((len(labels), 0), dtype=np.float32)
            regression = Regression(matrix, views["signals"][:, :signal_count], data)
            scores.append(_score(name, regression, data))
            advance(1, name)
    verdicts = VerdictTraining(traces, data, regression, config.false_alarms)
    probe, *by_fold = (
        replace(
            regression.probe(fold)[0], solutions=verdicts.solutions(fold) if verdicts.is_possible else None
        )
        for fold in (None, *range(FOLDS))
    )
    votes_by = verdicts.votes_by() if verdicts.is_possible else None
    familiarity = Familiarity.of(list(compress(traces, partition.may_train[data.starts])))
    seen = tuple(f"{asked:016x}" for asked in np.unique(partition.questions[partition.may_train]).tolist())
    return Trained(
        Checker(identity, source, SIGNALS, probe, tuple(by_fold), seen, familiarity, votes_by),
        tuple(filter(None, scores)),
        tuple(verdicts.scores()) if verdicts.is_possible else (),
    )
