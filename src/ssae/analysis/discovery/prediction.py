"""How well a target can be told from a few features, beside length, moves and words.

Each is a logistic regression on traces, scored on other questions than it learned from. The features that it
reads are chosen within the questions that it learns from, among the fitted ones and the model's behaviour and
content features. The model's concepts would add nothing to the fitted ones.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression, lars_path_gram
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ssae import resampling
from ssae.analysis.discovery.directions import COMMON_FEATURES
from ssae.analysis.discovery.record import TargetPrediction
from ssae.analysis.discovery.sides import TargetValues, TwoSides, dealt, has_questions
from ssae.analysis.discovery.step_vectors import CentredVectors, one_hot
from ssae.console import log, progress
from ssae.errors import SSAEError, flag
from ssae.store.events import Events, probabilities
from ssae.store.explanations.record import CONCEPT
from ssae.store.filters import selected_fields
from ssae.store.selection import Selection
from ssae.traces.questions import FOLDS

_MOST_FEATURES = 50
_CONSIDERED = 400
"""So many features, those that correlate most with the target, are offered to the elastic net."""
_RIDGE = 2.0
_LOOSENESS = 8.0
"""The inverse of the regression's penalty on the features' weights, beside a mean loss."""
_MOST_STEPS = 200_000
"""Of more steps, a sample of questions is used. It bounds the time and the memory that words take."""
_FAINT = 0.2
"""A feature's strength in a step is its cosine above this."""
_WORDS = HashingVectorizer(n_features=2**18, ngram_range=(1, 2), alternate_sign=False, norm=None)


class _Rows(NamedTuple):
    """Some traces, as the regressions read them."""

    inputs: dict[str, Any]
    """By name, [traces, columns]."""
    questions: np.ndarray
    divisions: list[TwoSides]


def _rows(vectors: CentredVectors, directions: np.ndarray, divisions: Sequence[TwoSides]) -> _Rows:
    traces = vectors.traces
    among = np.isin(traces.numbers, traces.sample(_MOST_STEPS).numbers) & (vectors.steps > 0)
    named = Events.of(traces.store, with_features=False)
    strengths, moves, letters, words = [], [], list[int](), []
    of_model = np.setdiff1d(range(traces.store.info.features), range(*traces.store.info.groups[CONCEPT]))
    columns = ["features", "values", "norm", "move_probabilities", "mark_probabilities"]
    for batch in vectors.batches("Reading words", columns, among):
        met, starts, trace = np.unique(batch.places, return_index=True, return_inverse=True)
        by_trace = one_hot(trace, len(met))
        fitted = by_trace @ (batch.centred @ directions.T - _FAINT).clip(min=0)
        activations = by_trace @ Events.of(traces.store, with_moves=False).strengths(batch.rows)
        strengths.append(np.hstack([fitted, activations[:, of_model].toarray().clip(min=0)]))
        moves += [by_trace @ probabilities(batch.rows)] if named.moves else []
        texts = [" ".join(steps) for steps in np.split(batch.rows["text"].to_numpy(), starts[1:])]
        letters += map(len, texts)
        words.append(_WORDS.transform(texts))
    steps = vectors.steps[among, None]
    inputs = {
        "features": np.sqrt(np.concatenate(strengths) / steps, dtype=np.float32),
        "length": np.log(np.column_stack([steps, np.array(letters)])),
        **({"moves": np.sqrt(np.concatenate(moves) / steps)} if moves else {}),
        "words": sparse.vstack(words, "csr"),
    }
    return _Rows(inputs, traces.hashes[among], [TwoSides(names, side[among]) for names, side in divisions])


def _chosen(strengths: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The first features to enter an elastic net, which keeps more of those that agree than a lasso does."""
    scaled = StandardScaler().fit_transform(strengths)
    products = scaled.T @ (truth - truth.mean())
    likely = np.argsort(-np.abs(products), kind="stable")[: min(_CONSIDERED, np.count_nonzero(products))]
    if len(likely) <= _MOST_FEATURES:
        return likely
    scaled = scaled[:, likely].astype(float)
    gram = scaled.T @ scaled + _RIDGE * len(truth) * np.eye(len(likely))
    return likely[lars_path_gram(products[likely], gram, n_samples=len(truth), max_iter=_MOST_FEATURES)[1]]


def _scores(name: str, seen: Any, truth: np.ndarray, unseen: Any) -> tuple[np.ndarray, int]:
    """The log-odds of the `unseen` traces with equal priors, and how many columns the regression read."""
    if name == "words":
        columns = np.flatnonzero(np.bincount(seen.indices) > 1)
        scaler, strength = TfidfTransformer(sublinear_tf=True), 10.0
    else:
        columns = _chosen(seen, truth) if name == "features" else np.arange(seen.shape[1])
        scaler, strength = StandardScaler(), _LOOSENESS / len(truth) if name == "features" else 0.1
    if not len(columns):
        return np.zeros(unseen.shape[0]), 0
    model = make_pipeline(scaler, LogisticRegression(C=strength, class_weight="balanced", max_iter=1000))
    return model.fit(seen[:, columns], truth).decision_function(unseen[:, columns]), len(columns)


def _held_out(name: str, rows: _Rows, division: int, test: _Rows | None) -> tuple[np.ndarray, int]:
    """As `_scores`, for each trace of `test`, or else for each of `rows` from the other folds."""
    inputs, side = rows.inputs[name], rows.divisions[division].side
    if test is not None:
        return _scores(name, inputs[side >= 0], side[side >= 0] == 0, test.inputs[name])
    folds = np.full(len(side), -1)
    folds[side >= 0] = dealt(rows.questions[side >= 0], side[side >= 0] == 0, FOLDS)
    scores, most = np.zeros(len(side)), 0
    for fold in np.unique(folds[side >= 0]):
        seen = (folds != fold) & (side >= 0)
        if len(set(side[seen])) == 2:
            scores[folds == fold], read = _scores(name, inputs[seen], side[seen] == 0, inputs[folds == fold])
            most = max(most, read)
    return scores, most


def _among(side: np.ndarray, scores: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The AUROC of the traces that are on a side, for any weighting of all traces."""
    auroc = resampling.auroc(side[side >= 0] == 0, scores[side >= 0])
    return lambda counts: auroc.of(counts[:, side >= 0])


def _test_rows(
    test: Selection, vectors: CentredVectors, directions: np.ndarray, values: TargetValues, rows: _Rows
) -> _Rows:
    is_new = ~np.isin(test.hashes, vectors.traces.hashes)
    if not is_new.any():
        raise SSAEError(f"Every question of {flag('test')} is in the data too, so none is held out.")
    if not is_new.all():
        log.warning("Test traces left out, since their question is in the data too: %d.", (~is_new).sum())
    test = test.where(is_new)
    by_names = {sides.names: sides for sides in values.sides(list(selected_fields(test, values.name)))}
    divisions = [by_names[sides.names] for sides in rows.divisions]
    return _rows(CentredVectors(test, vectors.thinking_only), directions, divisions)


def predict(
    vectors: CentredVectors,
    directions: np.ndarray,
    divisions: Sequence[TwoSides],
    values: TargetValues,
    test: Selection | None,
) -> TargetPrediction | None:
    """The mean AUROC over `divisions`, on `test` or in folds. None if no division has both sides there."""
    directions = directions[:COMMON_FEATURES]  # A rare kind of step cannot tell most traces apart.
    rows = _rows(vectors, directions, divisions)
    held_out = None if test is None else _test_rows(test, vectors, directions, values, rows)
    scored = held_out or rows
    usable = [
        number
        for number in range(len(divisions))
        if all(has_questions(each.divisions[number], each.questions, 2) for each in (rows, scored))
    ]
    if not usable:
        log.warning("%s is not predicted, since a side has fewer than 2 questions to score on.", values.name)
        return None
    names, aurocs, features = [name for name in rows.inputs if name in scored.inputs], {}, 0
    with progress("Predicting", len(names) * len(usable)) as advance:
        for name in names:
            parts = []
            for division in usable:
                scores, read = _held_out(name, rows, division, held_out)
                parts.append(_among(scored.divisions[division].side, scores))
                features = max(features, read) if name == "features" else features
                advance(1)
            aurocs[name] = _mean(parts, [scored.divisions[number] for number in usable], scored.questions)
    traces = int(np.any([sides.side >= 0 for sides in scored.divisions], axis=0).sum())
    scored_on = f"{FOLDS} folds by question" if test is None else "the test traces"
    return TargetPrediction(scored_on, traces, features, aurocs)


def _mean(
    aurocs: Sequence[Callable[[np.ndarray], np.ndarray]], divisions: Sequence[TwoSides], questions: np.ndarray
) -> resampling.Estimate:
    """It is as certain as the smallest side allows."""
    smallest = min((sides.side == side for sides in divisions for side in (0, 1)), key=np.sum)
    mean = resampling.Metric(
        lambda counts: np.mean([auroc(counts) for auroc in aurocs], axis=0), smallest, (0, 1), is_share=True
    )
    return resampling.estimate(resampling.jackknife(questions, mean))
