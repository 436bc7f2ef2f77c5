"""`Mark`: a mark that is being taught on some traces."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from safetensors import safe_open

from ssae.console import log, progress
from ssae.errors import SSAEError, flag
from ssae.files import PathLike
from ssae.moves.teaching.audit import MarkAudit
from ssae.moves.teaching.learning import HeadTrial, Learner, picks
from ssae.moves.teaching.mark_file import MarkFile
from ssae.moves.teaching.session import LabelCounts, Labelling, LabelVerdict
from ssae.moves.teaching.sheets import TableAnswer, read_answers
from ssae.moves.teaching.steps import Ask, LoadedSteps, asks_at
from ssae.runs import MODEL
from ssae.sae import folders
from ssae.store.corpus import Data
from ssae.store.inputs import Inputs
from ssae.store.marks import MarkRecord, StepLabel
from ssae.store.selection import Selection

if TYPE_CHECKING:
    import pandas as pd

_MOST_STEPS = 200_000
"""Of more steps than this, a random sample of questions is asked about. Audits and scores take all."""
_DECODER = "concepts.dictionary.decoder"
_DIGITS = 5


class Reliance(NamedTuple):
    """A feature that a mark rests on."""

    feature: int
    group: str
    label: str | None
    share: float
    """Of all that features add to the logits of the true labelled steps, above what they add to any step."""


def _concept_decoder(inputs: Inputs) -> np.ndarray | None:
    """[concepts, width], read from the model's file, so that neither torch nor the backbone is loaded."""
    if not inputs.groups.get("concept"):
        log.warning("The model has no concept features, so marks learn slowly. think-small has them.")
        return None
    if inputs.model_folder and (config := folders.find_record(inputs.model_folder, MODEL, folders.CONFIG)):
        with safe_open(config.with_name("model.safetensors"), "numpy") as tensors:
            return tensors.get_tensor(_DECODER).astype(np.float32)
    return inputs.model.weights()[_DECODER].float().cpu().numpy()


def _identity(label: StepLabel | Ask) -> tuple[str | None, int | None, str]:
    return label.trace_id, label.step, label.text


class Mark(Labelling):
    """A behaviour that is learned from labels. `ssae.teach` makes one, and analyses take it in `marks`."""

    purpose = "teach"

    def __init__(
        self, file: MarkFile, inputs: Inputs, traces: Selection, is_filtered: bool, keep_worse: bool
    ) -> None:
        super().__init__(traces)
        self._file, self._inputs = file, inputs
        self._is_filtered, self._keep_worse = is_filtered, keep_worse
        self._head_name = file.record.name if file.record.head else None
        self._asked: set[tuple[str, int]] = set()

    def __repr__(self) -> str:
        return f"Mark({self.name!r}, {self.counts.yes} true and {self.counts.no} false labels)"

    @property
    def record(self) -> MarkRecord:
        """All that the mark's file holds."""
        return self._file.record

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def path(self) -> Path | None:
        """The file that follows every change, if it has one."""
        return self._file.path

    @property
    def counts(self) -> LabelCounts:
        return LabelCounts.of(label.label for label in self.record.labels if not label.is_guess)

    @property
    def trial(self) -> HeadTrial | None:
        """If the mark corrects the head: how the two compare on labels that it had not learned from."""
        fitting: dict[str, Any] = self.record.fitting
        return HeadTrial(**fitting) if fitting else None

    @cached_property
    def steps(self) -> LoadedSteps:
        """The steps that it asks about."""
        traces = self.traces if self.traces.lengths.sum() <= _MOST_STEPS else self.traces.sample(_MOST_STEPS)
        return LoadedSteps(traces, self._head_name)

    @cached_property
    def _learner(self) -> Learner:
        return Learner(self.steps, self._inputs.groups, _concept_decoder(self._inputs))

    @cached_property
    def _audit(self) -> MarkAudit:
        return MarkAudit(self._file, self.traces)

    def _audited(self) -> set[tuple[str | None, int | None, str]]:
        drawn = (step for draw in self.record.draws for step in draw.steps if not step.taught)
        return {(step.trace_id, step.step, step.text) for step in drawn}

    def _learnable(self) -> list[StepLabel]:
        audited = self._audited()
        answered = (label for label in self.record.labels if label.label is not None)
        usable = (label for label in answered if label.head_logit is not None)
        return [label for label in usable if label.is_guess or _identity(label) not in audited]

    def fit(self) -> None:
        """Fit the weights to the labels. Every answer does this by itself."""
        labels, fitting = self._learnable(), {}
        is_usable = any(label.label for label in labels)
        if self.record.head and labels:
            trial = self._learner.trial(labels, self.record.threshold)
            is_usable, fitting = trial.is_better or self._keep_worse, trial._asdict()
        if not is_usable:
            return self._file.change(weights=(), bias=0.0, fitting=fitting, is_stale=False)
        line = self._learner.fit(labels)
        weights = tuple(float(f"{weight:.{_DIGITS}g}") for weight in line.weights)
        self._file.change(weights=weights, bias=line.bias, fitting=fitting, is_stale=False)

    def learn(self, labels: Iterable[StepLabel]) -> None:
        """Add labels, save them, and fit again. Any but a guess replaces the label that its step had."""
        known = {_identity(label): label for label in self.record.labels}
        for label in labels:
            if not (label.is_guess and _identity(label) in known):
                known[_identity(label)] = label
        if (merged := tuple(known.values())) != self.record.labels:
            self._file.change(labels=merged, is_stale=True)
            self.fit()

    def take(self, verdicts: Sequence[LabelVerdict]) -> None:
        audited = self._audited()
        if count := sum(_identity(verdict.ask) in audited for verdict in verdicts):
            log.warning(
                "%d of the labelled steps are in an audit, so the mark does not learn from them.", count
            )
        self.learn(
            replace(ask.unanswered, label=label, source=source, labeller=labeller)
            for ask, label, source, labeller in verdicts
        )

    def _forget(self, ask: Ask) -> None:
        others = tuple(label for label in self.record.labels if _identity(label) != _identity(ask))
        self._file.change(labels=others, is_stale=True)
        self.fit()

    def asks(self, count: int) -> list[Ask]:
        record, steps = self.record, self.steps
        if not (record.weights or record.head):
            raise SSAEError(f"The mark {self.name} has no true label, so it cannot tell what to ask about.")
        logits = steps.offsets
        if record.weights:
            logits = logits + steps.activations @ np.array(record.weights, np.float32) + record.bias
        done = self._audited() | {_identity(label) for label in record.labels if not label.is_guess}
        known = [row for each in done if (row := steps.find(*each)) is not None]
        asks = list(map(steps.ask, picks(steps, logits, record.threshold, known, count)))
        self._asked.update((ask.trace_id, ask.step) for ask in asks)
        return asks

    def _fair(self, answers: Collection[TableAnswer]) -> set[tuple[str, int]]:
        """The steps that the user did not pick: those that were asked about, and those of whole traces."""
        labelled = Counter(answer.trace_id for answer in answers)
        lengths = zip(self.traces.ids, self.traces.lengths, strict=True)
        whole = {trace_id for trace_id, length in lengths if labelled[trace_id] == length}
        return self._asked | {answer[:2] for answer in answers if answer.purpose or answer.trace_id in whole}

    def take_answers(self, answers: Sequence[TableAnswer], is_audit: bool = False) -> None:
        """Record the rows of a table. A sheet's go to teaching or to the audit, as it was written for."""
        ids = set(self.traces.ids)
        if strays := [answer.trace_id for answer in answers if answer.trace_id not in ids]:
            if not self._is_filtered or len(strays) == len(answers):
                among = f"that meets {flag('where')} " if self._is_filtered else ""
                raise SSAEError(f"No trace {among}has the id {strays[0]!r}. One is {self.traces.ids[0]!r}.")
            log.warning(
                f"%d labels are of no trace that meets {flag('where')}, so they are left out.", len(strays)
            )
        by_place: dict[tuple[str, int], TableAnswer] = {}
        for answer in (answer for answer in answers if answer.trace_id in ids):
            if by_place.setdefault(answer[:2], answer).label != answer.label:
                raise SSAEError(f"Step {answer.step} of trace {answer.trace_id} is labelled true and false.")
        if is_audit and by_place and by_place.keys() >= set(drawn := self.audit().places):
            by_place = {place: by_place[place] for place in drawn}  # The table has other steps too.
        verdicts: dict[str, list[LabelVerdict]] = {"teach": [], "audit": []}
        asks = asks_at(self.traces, list(by_place), self._head_name)
        fair = self._fair(by_place.values())
        for ask, answer in zip(asks, by_place.values(), strict=True):
            ask = replace(ask, unanswered=replace(ask.unanswered, is_fair=answer[:2] in fair))
            verdict = LabelVerdict(
                ask, answer.label, "model" if answer.labeller else "given", answer.labeller
            )
            verdicts[answer.purpose or ("audit" if is_audit else "teach")].append(verdict)
        if verdicts["audit"]:
            self.audit().take(verdicts["audit"])
        if verdicts["teach"]:
            self.take(verdicts["teach"])

    def add_labels(self, labels: "pd.DataFrame | PathLike") -> None:
        """Learn from more `labels`: a table of `trace_id`, `step` and `label`, or a filled-in sheet."""
        self.take_answers(list(read_answers(labels, self.traces)))

    def audit(self, size: int | None = None) -> MarkAudit:
        """The audit of the mark on its traces. If none is begun, `size` steps are drawn, or 200."""
        self.record.require_fit(self.traces.store)
        self._audit.begin(size)
        return self._audit

    def begun_audit(self) -> MarkAudit | None:
        """The audit of the mark on its traces, if one has been drawn."""
        is_usable = self.record.weights or self.record.head
        return self._audit if is_usable and self.record.draws and self._audit.is_begun else None

    def score(self, data: "Data | None" = None) -> "pd.DataFrame":
        """`trace_id`, `step`, `probability` and `marked` for every step of `data`, or of the mark's own data.

        A tool call or an unfamiliar step is never `marked`. Files are read with the mark's model.
        """
        store, mark = (self._inputs if data is None else self._inputs.also(data)).store, self.record
        mark.require_fit(store)
        parts = []
        with progress("Scoring the steps", len(store)) as advance:
            for table in store.tables(["trace_id", "step", *mark.columns]):
                probabilities = mark.probabilities(table)
                scores = {"probability": probabilities, "marked": mark.shown(table, probabilities)}
                parts.append(pa.table({"trace_id": table["trace_id"], "step": table["step"], **scores}))
                advance(len(table))
        return pa.concat_tables(parts).to_pandas()

    def top_features(self, n: int = 10) -> list[Reliance]:
        """The `n` features that add most to the steps that are labelled true."""
        true = [label for label in self._learnable() if label.label]
        if not (true and self.record.weights):
            return []
        gains = self._learner.excess(true) * np.array(self.record.weights)
        gains = np.where(np.array(self.record.weights) > 0, gains.clip(min=0), 0)
        names, found = self._inputs.explanation(), []
        for feature in (feature for feature in np.argsort(-gains)[:n].tolist() if gains[feature]):
            group = next(name for name, group in self._inputs.groups.items() if feature in group)
            label = names[feature].as_shown().label if names else None
            found.append(Reliance(feature, group, label, float(gains[feature] / gains.sum())))
        return found

    def save(self, path: PathLike) -> None:
        """Write the mark to the file `path`, which from then on follows every change."""
        self._file.move_to(Path(path).expanduser())

    def to_pandas(self) -> "pd.DataFrame":
        """The labels that it was taught with, and where each came from."""
        import pandas as pd

        columns = ["trace_id", "step", "label", "source", "labeller", "text"]
        rows = [[getattr(label, column) for column in columns] for label in self.record.labels]
        return pd.DataFrame(rows, columns=columns).astype({"step": "Int64", "label": "boolean"})

    def _title(self) -> str:
        return repr(self)
