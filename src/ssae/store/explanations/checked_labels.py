"""The labels that may be shown beside some traces: those that do not fail on them."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

from ssae.store.explanations.label_checks import check_label
from ssae.store.explanations.record import Explanation, LabelCheck
from ssae.store.explanations.steps import Steps, StepsOfTraces
from ssae.store.schema import StoredTrace
from ssae.store.selection import Selection

CHECKED_STEPS = 20_000
"""Of more steps than this, labels are checked on a sample of questions, which bounds memory."""


def sampled_steps(traces: Selection) -> Steps:
    return Steps(traces.sample(CHECKED_STEPS))


class CheckedLabels:
    """Each label is checked when it is first asked for. Make one with `on` or `on_traces`."""

    def __init__(
        self,
        explanation: Explanation | None,
        read_steps: Callable[[], Steps] | None = None,
        least_step_share: float = 0,
    ) -> None:
        self.explanation, self._read_steps, self._least_step_share = explanation, read_steps, least_step_share
        self._checks: dict[int, LabelCheck | None] = {}

    @staticmethod
    def on(explanation: Explanation | None, traces: Selection) -> "CheckedLabels":
        """For traces of a store. Labels that were found on that store are not checked."""
        if explanation is None or explanation.is_made_from(traces.store.info.data):
            return CheckedLabels(explanation)
        return CheckedLabels(explanation, partial(sampled_steps, traces))

    @staticmethod
    def on_traces(explanation: Explanation | None, traces: Sequence[StoredTrace]) -> "CheckedLabels":
        """For traces that are in memory."""
        with_steps = [stored for stored in traces if stored.trace.steps]
        if explanation is None or not with_steps:
            return CheckedLabels(explanation)
        return CheckedLabels(explanation, partial(StepsOfTraces, with_steps, explanation.groups))

    @cached_property
    def _steps(self) -> Steps:
        assert self._read_steps is not None
        return self._read_steps()

    def check(self, number: int) -> LabelCheck | None:
        """How a feature's label fares here. None if it has none, or that cannot or need not be told."""
        if self.explanation is None or self._read_steps is None or not self.explanation[number].label:
            return None
        if number not in self._checks:
            feature, threshold = self.explanation[number], self.explanation.summary.threshold
            self._checks[number] = check_label(feature, self._steps, threshold, self._least_step_share)
        return self._checks[number]

    def label(self, number: int) -> str | None:
        check = self.check(number)
        return self.explanation[number].label if self.explanation and (not check or check.holds) else None

    def label_at(self, number: int, activation: float) -> str | None:
        """The label, for a step in which the feature has this activation. It does not speak of weak ones."""
        if self.explanation is None:
            return None
        feature = self.explanation[number]
        least = feature.level
        if feature.behaviour:
            least = self.explanation.summary.threshold * feature.maximum
        return self.label(number) if activation >= least else None
