"""How well a head labels the steps of questions that it has not seen, beside its baselines."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.svm import LinearSVC

from ssae import notebook, resampling
from ssae.errors import SSAEError, flag
from ssae.moves.calibration import Prediction
from ssae.moves.fitting import Fitted
from ssae.moves.labels import UNLABELLED, LabelledTrace, Scheme, all_labels
from ssae.resampling import Estimate

if TYPE_CHECKING:
    import pandas as pd

_WORD = r"\w+|[^\w\s]"
"""Signs count as words, since a question mark or an equals sign says much of a step."""
_WORDS_C = 0.3
"""The inverse of the penalty on the baseline's weights."""


@dataclass(frozen=True)
class MethodScore:
    """The figures of one way to label the steps."""

    accuracy: Estimate
    f1: dict[str, float | None]
    """Of each move and mark. None where it is neither in the labels nor predicted."""
    mistakes: int
    """How many of the labels, of moves and of marks, it gets wrong."""


@dataclass(frozen=True)
class HeadScores:
    """The head and its baselines on the same steps."""

    scored_on: str
    steps: int
    questions: int
    labelled: dict[str, int]
    """How many of the steps have each move and mark."""
    methods: dict[str, MethodScore]
    """Of the new `head`; of the model's `current` head, if they can be compared; of a new head on the
    `dense` vector, if the model has one; of TF-IDF `words`; and of the `commonest` move."""
    calibration_error: float
    """The mean gap between the probability of the chosen move and how often it is right."""
    mark_calibration_errors: dict[str, float | None]


@dataclass(frozen=True)
class MoveFit(notebook.Tabular):
    """A head that was fitted, and its scores."""

    folder: str | None
    """Where it is. None if it was not put in place, since the model's current head is better."""
    built_on_current: bool
    """Whether it started from the model's current head."""
    moves: tuple[str, ...]
    marks: dict[str, float]
    """Each mark with the probability from which a step carries it."""
    steps: int
    """The labelled steps that it was fitted on."""
    scores: HeadScores
    held_out: tuple[HeadScores, ...]
    """For each value of `hold_out`, those of another head, which has not seen that value."""

    def _rows(self) -> Iterator[dict[str, Any]]:
        for scores in (self.scores, *self.held_out):
            for method, score in scores.methods.items():
                accuracy = score.accuracy
                row = {"scored_on": scores.scored_on, "method": method, "steps": scores.steps}
                row |= {"accuracy": accuracy.value, "low": accuracy.low, "high": accuracy.high}
                yield row | {f"f1_{name}": f1 for name, f1 in score.f1.items()}

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each method on each set of steps."""
        import pandas as pd

        return pd.DataFrame(self._rows())


def _texts(examples: Sequence[LabelledTrace]) -> list[str]:
    return [step.text for example in examples for step in example.trace.steps]


def _baselines(seen: Sequence[LabelledTrace], scored: Sequence[LabelledTrace]) -> dict[str, np.ndarray]:
    """The labels that each baseline gives the steps of `scored`."""
    vectorizer = TfidfVectorizer(token_pattern=_WORD, ngram_range=(1, 2), sublinear_tf=True)
    learned, asked = vectorizer.fit_transform(_texts(seen)), vectorizer.transform(_texts(scored))
    labels = all_labels(seen)
    commonest = np.zeros((asked.shape[0], labels.shape[1]), int)
    words = commonest.copy()
    for place, column in enumerate(labels.T):
        known = column != UNLABELLED
        commonest[:, place] = words[:, place] = np.bincount(column[known], minlength=1).argmax()
        if len(np.unique(column[known])) > 1:
            # A rare mark would hardly ever be predicted unless it weighed as much as its absence.
            machine = LinearSVC(C=_WORDS_C, class_weight="balanced" if place else None, random_state=0)
            words[:, place] = machine.fit(learned[known], column[known]).predict(asked)
    return {"words": words, "commonest": commonest}


def _by_name(labels: np.ndarray, truth: np.ndarray, scheme: Scheme) -> dict[str, np.ndarray]:
    """For each move and mark: whether `labels` give it to each step whose `truth` about it is known."""
    columns = [column[known] for column, known in zip(labels.T, truth.T != UNLABELLED, strict=True)]
    moves = {move: columns[0] == number for number, move in enumerate(scheme.moves)}
    return moves | {mark: column == 1 for mark, column in zip(scheme.marks, columns[1:], strict=True)}


def _f1(predicted: np.ndarray, truth: np.ndarray) -> float | None:
    return float(f1_score(truth, predicted)) if predicted.any() or truth.any() else None


def _scores(
    title: str,
    examples: Sequence[LabelledTrace],
    head: Prediction,
    others: dict[str, np.ndarray],
    scheme: Scheme,
) -> HeadScores:
    truth = all_labels(examples)
    wanted, known = _by_name(truth, truth, scheme), truth[:, 0] != UNLABELLED
    questions = np.concatenate([np.full(len(e.labels), e.question, np.uint64) for e in examples])[known]

    def score(labels: np.ndarray) -> MethodScore:
        accuracy = resampling.jackknife(questions, resampling.mean((labels == truth)[known, 0]))
        f1 = {name: _f1(given, wanted[name]) for name, given in _by_name(labels, truth, scheme).items()}
        return MethodScore(
            resampling.estimate(accuracy), f1, int(((labels != truth) & (truth != UNLABELLED)).sum())
        )

    marks = zip(scheme.marks, head.mark_probabilities.T, truth.T[1:] != UNLABELLED, strict=True)
    return HeadScores(
        scored_on=title,
        steps=int(known.sum()),
        questions=len(np.unique(questions)),
        labelled={name: int(has.sum()) for name, has in wanted.items()},
        methods={name: score(labels) for name, labels in ({"head": head.labels} | others).items()},
        calibration_error=resampling.calibration_error(
            head.probabilities.max(1)[known], (head.labels == truth)[known, 0]
        ),
        mark_calibration_errors={
            mark: resampling.calibration_error(probabilities[has], wanted[mark]) if has.any() else None
            for mark, probabilities, has in marks
        },
    )


@dataclass(frozen=True)
class Rivals:
    """What a head is scored beside, apart from the words and the commonest move."""

    dense: Fitted | None
    current: bool
    """Whether the model's current head is one."""

    def of_current(self, scored: Sequence[LabelledTrace]) -> dict[str, np.ndarray]:
        said = [example.current for example in scored if example.current is not None]
        return {"current": np.concatenate(said)} if self.current else {}


def score_on(
    title: str,
    fitted: Fitted,
    rivals: Rivals,
    seen: Sequence[LabelledTrace],
    scored: Sequence[LabelledTrace],
    scheme: Scheme,
) -> HeadScores:
    """Score a head that was fitted on `seen`."""
    dense = {"dense": rivals.dense.predict(scored).labels} if rivals.dense else {}
    others = rivals.of_current(scored) | dense | _baselines(seen, scored)
    return _scores(title, scored, fitted.predict(scored), others, scheme)


def score_on_folds(
    fitted: Fitted,
    rivals: Rivals,
    examples: Sequence[LabelledTrace],
    scheme: Scheme,
    spoiled: Collection[int],
) -> HeadScores:
    """Score each network alone on the fold that it left out. Their average tends to do a little better.

    The `spoiled` questions are not scored.
    """
    predictions, by_fold = [], []
    for network, fold in enumerate(fitted.left_out):
        predictions.append(fitted.predict_left_out(network))
        dense = {"dense": rivals.dense.predict_left_out(network).labels} if rivals.dense else {}
        by_fold.append(
            rivals.of_current(fold) | dense | _baselines([e for e in examples if e not in fold], fold)
        )
    left_out = [example for fold in fitted.left_out for example in fold]
    is_fair = np.concatenate([np.full(len(e.labels), e.question not in spoiled) for e in left_out])
    if not is_fair.any():
        raise SSAEError(f"No question is left to score the head on. Give {flag('test')}, or more questions.")
    return _scores(
        "the fold that each network left out",
        [example for example in left_out if example.question not in spoiled],
        Prediction(*(np.concatenate(column)[is_fair] for column in zip(*predictions, strict=True))),
        {name: np.concatenate([others[name] for others in by_fold])[is_fair] for name in by_fold[0]},
        scheme,
    )
