"""From labels to weights, and from weights to the steps that are worth asking about.

A new mark is rare, so a random sample of unlabelled steps stands in for the steps without it, each at a small
weight. A correction takes the head's own probabilities as the targets of that sample, so that it departs from
the head only where labels call for it.

Steps that a pattern or a feature picked are guesses. Together they weigh as much as a few answers, and they
fade as answers come in.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from ssae.moves.teaching.regression import CodeRegression, Lesson, LinearScore
from ssae.moves.teaching.steps import LoadedSteps
from ssae.store.marks import StepLabel
from ssae.traces import question_hash
from ssae.traces.questions import FOLDS

THRESHOLD = 0.25
"""The probability from which a step carries a new mark. About as many steps pass it as have the mark."""
FEWEST_TO_COMPARE = 20
"""With fewer labels, a correction may beat the head by luck."""
_BACKGROUND_STEPS = 1000
_BACKGROUND_WEIGHT = 100
"""The whole sample weighs as much as so many labels."""
_GUESS_WEIGHT, _GUESS_HALF_LIFE = 5, 5
"""All guesses weigh as much as five labels at first, and half as much after each five true answers."""
_PER_QUESTION = 0.2
"""The largest share of a round that one question may take, while others have steps left."""


class HeadTrial(NamedTuple):
    """A correction beside the head, on labels that the correction had not learned from."""

    labels: int
    mistakes: int
    head_mistakes: int
    log_loss: float
    head_log_loss: float

    @property
    def is_better(self) -> bool:
        wins = self.log_loss < self.head_log_loss and self.mistakes <= self.head_mistakes
        return wins and self.labels >= FEWEST_TO_COMPARE


def _lesson(labels: Sequence[StepLabel], features: int) -> Lesson:
    starts = np.cumsum([0, *(len(label.features) for label in labels)])
    values = np.array([value for label in labels for value in label.activations], np.float32)
    active = np.array([feature for label in labels for feature in label.features], np.int32)
    is_guess = np.array([label.is_guess for label in labels], bool)
    targets = np.array([label.label for label in labels], float)
    of_guesses = _GUESS_WEIGHT * 0.5 ** (targets[~is_guess].sum() / _GUESS_HALF_LIFE)
    return Lesson(
        sparse.csr_array((values, active, starts), (len(labels), features)),
        targets,
        np.where(is_guess, of_guesses / max(is_guess.sum(), 1), 1),
        np.array([label.head_logit for label in labels], float),
    )


def _errors(logits: np.ndarray, truth: np.ndarray, threshold: float) -> tuple[int, float]:
    """The number of mistakes, and the mean log loss."""
    losses = np.logaddexp(0, logits) - truth * logits
    return int(((logits >= logit(threshold)) != truth).sum()), float(losses.sum() / max(len(truth), 1))


def _calibrated(line: LinearScore, labels: int) -> LinearScore:
    """A regression on few labels is too timid, and they are too few to calibrate it.

    These curves follow the Platt scaling that six rare marks needed on other traces, from 5 to 400 labels.
    """
    slope, shift = 1 + 0.75 * 300 / (300 + labels), 1.7 * 20 / (20 + labels)
    return LinearScore(slope * line.weights, slope * line.bias + shift)


class Learner:
    """Fits marks against the `steps`, and picks among them. It needs no backbone."""

    def __init__(self, steps: LoadedSteps, groups: Mapping[str, range], decoder: np.ndarray | None) -> None:
        self.steps = steps
        usable = np.flatnonzero(np.isfinite(steps.offsets))
        self._sample = np.random.default_rng(0).permutation(usable)[:_BACKGROUND_STEPS]
        self._regression = CodeRegression.scaled_to(steps.activations[self._sample], groups, decoder)

    def rows_of(self, labels: Sequence[StepLabel]) -> list[int]:
        rows = (self.steps.find(label.trace_id, label.step, label.text) for label in labels)
        return [row for row in rows if row is not None]

    def _background(self, labels: Sequence[StepLabel]) -> Lesson:
        rows = np.setdiff1d(self._sample, self.rows_of(labels))
        offsets = self.steps.offsets[rows]
        targets = expit(offsets) if self.steps.head_name else np.zeros(len(rows))
        # With few steps, one that is merely unlabelled must still weigh well under a label.
        importance = np.full(len(rows), min(_BACKGROUND_WEIGHT / len(self._sample), 0.2))
        return Lesson(self.steps.activations[rows], targets, importance, offsets)

    def fit(self, labels: Sequence[StepLabel]) -> LinearScore:
        """Each of the `labels` must have an answer."""
        lesson = _lesson(labels, self.steps.activations.shape[1])
        background, answers = self._background(labels), sum(not label.is_guess for label in labels)
        if self.steps.head_name:
            return self._regression.fit(lesson.join(background))
        # True labels weigh up to double, to offset the true steps that the sample takes for false.
        lesson.importance[lesson.targets == 1] *= 1 + len(background.targets) / len(self._sample)
        return _calibrated(self._regression.fit(lesson.join(background)), max(answers, 5))

    def trial(self, labels: Sequence[StepLabel], threshold: float) -> HeadTrial:
        """Cross-validate a correction, with the labels of a question in one fold.

        It learns from all labels, and is scored on the fair ones. On steps that a user picked because the
        head was wrong there, any change would look like a gain.
        """
        lesson, background = _lesson(labels, self.steps.activations.shape[1]), self._background(labels)
        hashes = np.array([question_hash(label.question or label.text) for label in labels], np.uint64)
        folds = np.unique(hashes, return_inverse=True)[1] % FOLDS
        logits = lesson.offsets.copy()
        for fold in np.unique(folds):
            if (folds != fold).any():
                line = self._regression.fit(lesson.where(folds != fold).join(background))
                logits[folds == fold] += line.logits(lesson.activations[folds == fold])
        answers = np.array([label.is_fair and not label.is_guess for label in labels])
        truth = lesson.targets[answers]
        mistakes, loss = _errors(logits[answers], truth, threshold)
        head_mistakes, head_loss = _errors(lesson.offsets[answers], truth, threshold)
        return HeadTrial(len(truth), mistakes, head_mistakes, loss, head_loss)

    def excess(self, labels: Sequence[StepLabel]) -> np.ndarray:
        """[features]: how far the mean activations of some labelled steps lie above those of any step."""
        lesson = _lesson(labels, self.steps.activations.shape[1])
        return lesson.importance @ lesson.activations / lesson.importance.sum() - self._regression.centre


def picks(
    steps: LoadedSteps, logits: np.ndarray, threshold: float, known: Sequence[int], count: int
) -> list[int]:
    """The rows to ask about, of many questions, and without two of the same text.

    They are the steps that the mark is least sure of. While it is young, those are its highest-scored.
    """
    is_open = steps.is_judged.copy()
    is_open[list(known)] = False
    rows = np.flatnonzero(is_open)
    rows = rows[np.abs(logits[rows] - logit(threshold)).argsort(kind="stable")]
    texts = steps.table["text"]
    seen = {texts[row].as_py() for row in known}
    taken, chosen, put_off = Counter[int](), list[int](), list[int]()
    for row in map(int, rows):
        if len(chosen) == count:
            break
        text, question = texts[row].as_py(), steps.questions[row]
        if text in seen or taken[question] >= max(_PER_QUESTION * count, 1):
            put_off.append(row)
            continue
        chosen.append(row)
        seen.add(text)
        taken[question] += 1
    return [*chosen, *put_off][:count]
