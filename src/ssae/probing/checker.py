"""The saved probe of correctness: linear in a step's code and signals, so that its reasons can be read."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ssae.errors import SSAEError
from ssae.files import Format, PathLike
from ssae.model.base import SSAE
from ssae.model.folders import find_record
from ssae.probing.results import FOLDER
from ssae.probing.signals import ARITHMETIC, LOGPROBS, POSITION
from ssae.traces import FOLDS, question_hash
from ssae.validation import checked

FORMAT = Format("ssae-checker", 1)
RECORD = "checker.json"
SIGNALS = POSITION + LOGPROBS + ARITHMETIC


@dataclass(frozen=True)
class Linear:
    """The log-odds that a step is right."""

    feature_weights: tuple[float, ...]
    signal_weights: tuple[float, ...]
    signal_means: tuple[float, ...]
    bias: float
    threshold: float
    """The log-odds of a first wrong step, against none, above which it is named."""

    def terms(self, codes: Any, signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What each feature and each signal adds: [steps, features] and [steps, signals]."""
        return codes.toarray() * self.feature_weights, (signals - self.signal_means) * self.signal_weights

    def logits(self, codes: Any, signals: np.ndarray) -> np.ndarray:
        return (
            codes @ np.array(self.feature_weights)
            + (signals - self.signal_means) @ self.signal_weights
            + self.bias
        )


@dataclass(frozen=True, repr=False)
class Checker:
    model: str
    """The model's identity."""
    labels: str
    """Where its training labels came from."""
    signals: tuple[str, ...]
    probe: Linear
    fold_probes: tuple[Linear, ...]
    """Each has seen no question of its fold."""
    questions: tuple[str, ...]
    """The hashes of the questions it was trained on, in hexadecimal."""

    @cached_property
    def _seen(self) -> frozenset[int]:
        return frozenset(int(digits, 16) for digits in self.questions)

    def probe_for(self, question: str) -> Linear:
        """A probe that has not learned from `question`."""
        asked = question_hash(question)
        return self.fold_probes[asked % FOLDS] if asked in self._seen else self.probe

    def save(self, folder: Path) -> None:
        FORMAT.write(folder / RECORD, asdict(self), indent=None)


def find_checker(model: SSAE, given: PathLike | None = None) -> Checker | None:
    """The one in the folder that is `given`, or else the one beside `model`, if there is one."""
    folder = model.beside(FOLDER) if given is None else given
    if given is None and not (folder and Path(folder).exists()):
        return None
    if folder is None or not (path := find_record(folder, FOLDER, RECORD)):
        if given is not None:
            raise SSAEError(f"{given} holds no {RECORD}. Give the folder that `ssae probe` wrote.")
        return None
    checker = checked(Checker, FORMAT.read(path), str(path))
    if checker.model != model.identity():
        raise SSAEError(
            f"{path} is for model {checker.model}, not {model.identity()}. Run `ssae probe` again."
        )
    shapes = {(len(p.feature_weights), len(p.signal_weights)) for p in (checker.probe, *checker.fold_probes)}
    if (checker.signals, len(checker.fold_probes), shapes) != (
        SIGNALS,
        FOLDS,
        {(model.features, len(SIGNALS))},
    ):
        raise SSAEError(f"{path} is damaged: its weights do not fit. Run `ssae probe` again.")
    return checker


def require_checker(model: SSAE, given: PathLike | None = None) -> Checker:
    if checker := find_checker(model, given):
        return checker
    raise SSAEError(
        "The model has no probe of correctness. Train one with `ssae probe DATA -m MODEL`, or give --probe."
    )
