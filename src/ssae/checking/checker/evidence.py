"""What labels say of steps, and how likely that is under a probe's log-odds."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from ssae.checking.probes.probe_config import Source

_NO_TRACE = -1


@dataclass(frozen=True)
class Evidence:
    """An entry per step. A wrong final answer says that some step is wrong, and not which."""

    labels: np.ndarray
    """1, 0 or NaN."""
    suspects: np.ndarray
    """If the step may be the one that spoiled its trace's answer, the trace's number."""

    @staticmethod
    def of(verdicts: Mapping[Source, np.ndarray], counts: np.ndarray) -> "Evidence":
        """Give each step the first label that `verdicts` have for it. `counts` are the traces' steps."""
        traces = np.arange(len(counts)).repeat(counts)
        labels, suspects = np.full(len(traces), np.nan), np.full(len(traces), _NO_TRACE)
        for source, values in verdicts.items():
            if source != "answer":
                labels = np.where(np.isnan(labels), values, labels)
        if (by_answer := verdicts.get("answer")) is not None:
            is_open = np.isnan(labels) & ~np.isin(traces, traces[labels == 0])
            labels[is_open & (by_answer == 1)] = 1
            suspects = np.where(is_open & (by_answer == 0), traces, _NO_TRACE)
        return Evidence(labels, suspects)

    def __getitem__(self, rows: np.ndarray) -> "Evidence":
        return Evidence(self.labels[rows], self.suspects[rows])

    @property
    def is_suspect(self) -> np.ndarray:
        return self.suspects != _NO_TRACE

    @property
    def is_known(self) -> np.ndarray:
        return ~np.isnan(self.labels) | self.is_suspect

    def loss(self, logits: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log-likelihood, and its gradient. Every step must be `is_known`."""
        rows = self.is_suspect
        labels, traces = np.where(rows, 0, self.labels), self.suspects[rows]
        wrong = special.expit(-logits)
        gradient = 1 - wrong - labels
        value = (np.logaddexp(0, logits) - logits * labels)[~rows].sum()
        # Minus the log of the probability that all of a trace's suspects are right.
        surprise = np.bincount(traces, np.logaddexp(0, -logits[rows])).clip(1e-12, 500)
        gradient[rows] = wrong[rows] / np.expm1(surprise[traces])
        return float(value - np.log(-np.expm1(-surprise[np.bincount(traces) > 0])).sum()), gradient
