"""A taught mark as it is stored, and what it says of a store's steps. It needs no model, and no torch.

A mark is a logistic regression on a step's activations. One that corrects a move or a mark of the model's
head adds to the head's stored logit. The file also holds the labels, and any audits.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.special import expit, logit

from ssae.errors import SSAEError
from ssae.files import PathLike, digest, output_file
from ssae.records import MARK_FORMAT
from ssae.runs import MARKS, RUN
from ssae.store.audits import Audit, AuditedStep
from ssae.store.schema import codes_in
from ssae.store.tables import CodeStore
from ssae.validation import checked

SUFFIX = ".mark.json"
CODE_COLUMNS = ("features", "values", "norm")
HEAD_COLUMNS = ("move", "move_probabilities", "marks", "mark_probabilities")
_SUREST = 1e-4
"""The head's probabilities are kept this far from 0 and 1, so that a correction can outweigh them."""

LabelSource = Literal["example", "pattern", "feature", "given", "user", "model"]


@dataclass(frozen=True)
class StepLabel:
    """A step that a mark was taught with. Its text is kept, so that another model can read it again."""

    trace_id: str | None
    """None for an example sentence, which is in no trace."""
    step: int | None
    text: str
    label: bool | None
    """None if the step was skipped."""
    source: LabelSource
    question: str = ""
    before: tuple[str, ...] = ()
    """The last few steps before it."""
    labeller: str | None = None
    """The language model, if one gave the label."""
    features: tuple[int, ...] = ()
    activations: tuple[float, ...] = ()
    """Its code under the mark's model, so that learning needs neither its store nor the backbone."""
    head_logit: float | None = 0.0
    """What a correction adds to. None if the head gives the step no move."""
    is_fair: bool = False
    """Whether the step was picked before its label was known. Only such labels can test a correction."""

    @property
    def is_guess(self) -> bool:
        """Whether a pattern or a feature picked it, and nobody has confirmed it."""
        return self.source in ("pattern", "feature")


@dataclass(frozen=True)
class DrawnStep:
    """A step of an audit's sample."""

    trace: int
    """Its trace's fingerprint."""
    trace_id: str
    step: int
    text: str
    inclusion: float
    """The probability that it had of being drawn."""
    taught: bool = False
    """Such a step was not drawn. Its label was known, and its `inclusion` is 1."""
    label: bool | None = None
    source: LabelSource | None = None
    """None until the step is answered. A step that was skipped has a source and no label."""
    labeller: str | None = None


@dataclass(frozen=True)
class Draw:
    """An audit's sample, as far as it is labelled. The mark never learns from it."""

    frame: tuple[int, ...]
    """The fingerprints of the traces that it was drawn from, sorted."""
    steps: tuple[DrawnStep, ...]
    """In the order in which they are asked about, which is random."""
    mark: str = ""
    """The identity of the mark whose probabilities weighted the draw."""

    @property
    def audit(self) -> Audit:
        """The steps that have a label. Those without one are taken to be missing by chance."""
        drawn = [step for step in self.steps if not step.taught]
        answered = [step for step in drawn if step.label is not None]
        share = len(answered) / max(len(drawn), 1)
        steps = (
            AuditedStep(
                one.trace, one.step, one.label, 1 if one.taught else one.inclusion * share, one.taught
            )
            for one in self.steps
            if one.label is not None
        )
        labellers = dict.fromkeys(step.labeller or str(step.source) for step in answered)
        return Audit(self.frame, tuple(steps), ", ".join(labellers) or None)


def activations_in(table: pa.Table, features: int) -> sparse.csr_array:
    """[rows, features], from `CODE_COLUMNS` of the table of steps."""
    codes = codes_in(table, features)
    codes.data *= np.repeat(table["norm"].to_numpy(), np.diff(codes.indptr))
    return codes


def head_probabilities(table: pa.Table, name: str) -> np.ndarray:
    """[rows]: the head's probability of a move or a mark, from `HEAD_COLUMNS`. NaN without a move."""
    for column in ("move_probabilities", "mark_probabilities"):
        if column in table.column_names and name in table[column].type.names:
            return pc.struct_field(table[column], name).to_numpy()
    raise SSAEError(f"The model's head has no move or mark {name!r}.")


def head_logits(table: pa.Table, name: str) -> np.ndarray:
    return logit(head_probabilities(table, name).clip(_SUREST, 1 - _SUREST))


def shown_by_head(table: pa.Table, name: str) -> np.ndarray:
    """[rows]: whether the head gives each step this move or mark."""
    shown = pc.equal(table["move"], name).fill_null(False).to_numpy().copy()
    marks = table["marks"].combine_chunks()
    shown[pc.list_parent_indices(marks).filter(pc.equal(marks.flatten(), name)).to_numpy()] = True
    return shown


def is_judged(table: pa.Table) -> np.ndarray:
    """[rows]: false for tool calls, and for empty and unfamiliar steps. These have no move and no marks."""
    if "move" in table.column_names:
        return table["move"].is_valid().to_numpy()
    return pc.not_equal(table["kind"], "call").fill_null(True).to_numpy()


@dataclass(frozen=True, repr=False)
class MarkRecord:
    """What a mark's file says."""

    name: str
    model: str
    """The identity of the model whose features the weights are for."""
    description: str = ""
    weights: tuple[float, ...] = ()
    """One for each feature. Empty before the mark is fitted, and where the head's own answer stands."""
    bias: float = 0.0
    threshold: float = 0.5
    """The probability from which a step carries the mark."""
    head: str | None = None
    """If the mark corrects or audits the head's move or mark of the same name, the head's identity."""
    labels: tuple[StepLabel, ...] = ()
    draws: tuple[Draw, ...] = ()
    """The audits: at most one for each set of traces, the latest last."""
    fitting: dict[str, int | float] = field(default_factory=dict)
    """How a correction compared with the head."""
    is_stale: bool = False
    """Whether the labels have changed since the weights were fitted."""

    @staticmethod
    def read(path: PathLike) -> "MarkRecord":
        file = Path(path).expanduser()
        return checked(MarkRecord, MARK_FORMAT.read(file), str(file))

    def write(self, path: Path) -> None:
        with output_file(path) as draft:
            draft.write_text(MARK_FORMAT.dumps(asdict(self)), encoding="utf-8")

    @property
    def identity(self) -> str:
        """A name for what the mark computes."""
        return digest([self.name, self.model, self.weights, self.bias, self.threshold, self.head])

    @property
    def audits(self) -> list[Audit]:
        return [draw.audit for draw in self.draws]

    @property
    def columns(self) -> list[str]:
        """The columns of the table of steps that `probabilities` and `shown` need."""
        return [*CODE_COLUMNS, "kind", *(HEAD_COLUMNS if self.head else ["move"])]

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.array(self.weights, np.float32)

    def probabilities(self, table: pa.Table) -> np.ndarray:
        """[rows] of the table of steps. If the mark builds on the head, NaN for a step without a move."""
        if not self.weights:
            return head_probabilities(table, self.name)
        logits = activations_in(table, len(self.weights)) @ self._weights + self.bias
        return expit(logits + head_logits(table, self.name) if self.head else logits)

    def shown(self, table: pa.Table, probabilities: np.ndarray | None = None) -> np.ndarray:
        """[rows]: whether each step carries the mark. Give its `probabilities` if they are at hand."""
        if not self.weights:
            return shown_by_head(table, self.name)
        probabilities = self.probabilities(table) if probabilities is None else probabilities
        return (probabilities >= self.threshold) & is_judged(table)

    def misfit(self, model: str, head: str | None) -> str | None:
        """Why the mark cannot be applied to the steps of this model and head, if it cannot."""
        mend = "Run `ssae teach` with this data and the mark's file, which fits it again from its labels."
        if not self.weights and not self.head:
            return f"The mark {self.name} has no true label yet. Go on with `ssae teach`."
        if self.weights and self.model != model:
            return f"The mark {self.name} was taught with another model than read the data. {mend}"
        if self.weights and self.head and self.head != head:
            return f"The mark {self.name} corrects another head than the model has now. {mend}"
        return None

    def require_fit(self, store: CodeStore) -> None:
        """Refuse a store that the mark cannot be applied to."""
        if cause := self.misfit(store.info.model, store.info.head):
            raise SSAEError(cause)


class HoldsMark(Protocol):
    """What `ssae.teach` returns."""

    @property
    def record(self) -> MarkRecord: ...


Marks = HoldsMark | MarkRecord | PathLike | Sequence[HoldsMark | MarkRecord | PathLike]
"""Taught marks, their files, or folders of such files."""


def run_marks_folder(store: CodeStore) -> Path | None:
    """Where the marks of the store's run are kept. A bare store has none: Polars wants only Parquet in it."""
    run = store.folder.resolve().parent
    return run / MARKS if (run / RUN).exists() else None


def default_path(store: CodeStore | None, name: str) -> Path:
    """Where a mark is kept unless the user says otherwise: in the store's run, or in the working folder."""
    folder = None if store is None else run_marks_folder(store)
    return (folder or Path()) / f"{name}{SUFFIX}"


def _files(paths: Iterable[PathLike]) -> Iterable[Path]:
    for path in (Path(path).expanduser() for path in paths):
        found = sorted(path.glob(f"*{SUFFIX}")) if path.is_dir() else [path]
        if not found:
            raise SSAEError(f"{path} holds no marks (*{SUFFIX}).")
        yield from found


def given_marks(given: Marks) -> dict[str, MarkRecord]:
    """By name, the marks that a user gave."""
    marks: dict[str, MarkRecord] = {}
    for entry in given if isinstance(given, list | tuple) else [given]:
        entry = getattr(entry, "record", entry)
        if not isinstance(entry, MarkRecord | str | os.PathLike):
            raise SSAEError(f"marks holds {entry!r:.60}. Give what `ssae.teach` returned, or its file.")
        for mark in [entry] if isinstance(entry, MarkRecord) else map(MarkRecord.read, _files([entry])):
            if marks.setdefault(mark.name, mark) != mark:
                raise SSAEError(f"Two of the marks are named {mark.name}. Give one of them.")
    return marks


def mark_files(given: Marks) -> dict[str, Path]:
    """By name, the file of each of the `given` marks that has one."""
    entries = (
        getattr(entry, "path", entry) for entry in (given if isinstance(given, list | tuple) else [given])
    )
    paths = _files(entry for entry in entries if isinstance(entry, str | os.PathLike))
    return {MarkRecord.read(path).name: path for path in paths}


def run_marks(store: CodeStore) -> list[MarkRecord]:
    """The marks that were taught on a store's run, but for those that are only begun."""
    folder = run_marks_folder(store)
    found = map(MarkRecord.read, sorted(folder.glob(f"*{SUFFIX}"))) if folder else ()
    return [mark for mark in found if mark.weights or mark.head]
