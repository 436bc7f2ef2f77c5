"""Everything that the explorer shows of a run or a store."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from ssae import bundled
from ssae.checking.checker import checker as checkers
from ssae.checking.probes import probing as probings
from ssae.checking.probes.probes_plot import probe_figure
from ssae.checking.step_moves import StepMoveReader
from ssae.checking.voting import votes as votings
from ssae.checking.voting.votes_plot import voting_figure
from ssae.errors import SSAEError
from ssae.explorer.curves import training_curves
from ssae.explorer.occurrences import Occurrences, occurrences
from ssae.features.carrying import carried
from ssae.features.taxonomy_plot import taxonomy_figure
from ssae.files import PathLike
from ssae.moves.ribbon import Legend
from ssae.records import MODEL_FORMAT, RUN_FORMAT
from ssae.runs import CODES, MODEL, RUN, read_metrics
from ssae.sae import folders
from ssae.settings import Loading, Use
from ssae.steering.settling import settling as settlings
from ssae.steering.settling.settling_plot import settling_figure
from ssae.store.events import Events
from ssae.store.explanations.record import BEHAVIOUR, CONCEPT, Explanation
from ssae.store.inputs import Inputs
from ssae.store.lazy_model import saved_weights
from ssae.store.marks import Marks
from ssae.store.parts import PARTS
from ssae.store.selection import Selection
from ssae.store.tables import CodeStore
from ssae.training import evaluation as evaluations


@dataclass(frozen=True)
class Run:
    """What a run has beside its store."""

    folder: Path
    evaluation: evaluations.Evaluation | None
    evaluated_on: str

    @staticmethod
    def read(folder: Path) -> "Run":
        if not (evaluated_on := RUN_FORMAT.read(folder / RUN).get("evaluated_on")):
            raise SSAEError(f"The run in {folder} has not finished. Give the same `ssae run` again.")
        record = folder / evaluations.RECORD  # A model without a decoder is not evaluated.
        return Run(folder, evaluations.read_evaluation(record)[0] if record.exists() else None, evaluated_on)


class Results:
    """The store of `inputs`, an explanation of its model, and its run if it has one. No model is loaded."""

    def __init__(self, inputs: Inputs, explanation: Explanation, run: Run | None, marks: Marks = ()) -> None:
        self.untaught, self.given_marks = inputs, marks
        """The inputs without any taught mark, and the marks that the user gave."""
        inputs = inputs.marked(marks)
        self.inputs, self.store, self.run = inputs, inputs.store, run
        self._given, self.step_moves = explanation, StepMoveReader(inputs)

    @staticmethod
    def open(folder: PathLike, loading: Loading, marks: Marks = ()) -> "Results":
        path = Path(folder).expanduser()
        if path.resolve().name == CODES and (path.resolve().parent / RUN).is_file():
            path = path.resolve().parent
        run = Run.read(path) if (path / RUN).is_file() else None
        if not run and not any(path.glob(PARTS)):
            raise SSAEError(f"{folder} is no run's folder and no store. Make one with `ssae run`.")
        inputs = Inputs.open(CodeStore(path), None, Use(loading.runtime, loading.backbone))
        explanation = inputs.explanation()
        if explanation is None:
            raise SSAEError(f"The model of {folder} has no explanation. Run `ssae explain {folder}` first.")
        return Results(inputs, explanation, run, marks)

    @cached_property
    def explanation(self) -> Explanation:
        """Labels from other traces are checked on these, unless the run has done that."""
        given, data = self._given, self.store.info.data
        is_checked = given.data == data and any(feature.label_check for feature in given)
        return given if is_checked or given.is_made_from(data) else carried(given, self.traces)

    @cached_property
    def shown_labels(self) -> Explanation:
        """The labels that hold here, as if found here. No analysis checks them again, so all pages agree."""
        features = tuple(feature.as_shown() for feature in self.explanation)
        return replace(self.explanation, data=self.store.info.data, settings={}, features=features)

    @property
    def folder(self) -> Path:
        # Where a newer head has named the moves, `store` is a temporary one.
        return self.run.folder if self.run else (self.inputs.given_store or self.store).folder

    def output_path(self, name: str) -> Path:
        """A place in the run's folder; or beside a store's, which may hold nothing but its Parquet files."""
        folder = self.folder.resolve()
        return self.folder / name if self.run else folder.with_name(f"{folder.name}-{name}")

    @cached_property
    def traces(self) -> Selection:
        return Selection.of(self.store)

    @cached_property
    def occurrences(self) -> list[Occurrences]:
        """Where each feature is active."""
        return occurrences(self.traces, Events.of(self.store).as_named_by(self._given))

    @cached_property
    def levels(self) -> np.ndarray:
        """[features]: the activation from which each is counted and listed. Only a concept's is above 0."""
        return self._given.levels

    def legend_of(self, steps: pa.Table) -> Legend | None:
        """The legend of the moves and marks in some rows of a store. None if it has none."""

        def names(column: str) -> list[str]:
            return steps.schema.field(column).type.names if column in steps.column_names else []

        moves, marks = names("move_probabilities"), names("mark_probabilities")
        taught = {name: mark.description for name, mark in self.inputs.marks.items()}
        return Legend.of(moves, marks, taught) if moves else None

    @cached_property
    def legend(self) -> Legend | None:
        return self.legend_of(next(self.store.tables()))

    @property
    def behaviours(self) -> range:
        return range(*self.store.info.groups.get(BEHAVIOUR, (0, 0)))

    @property
    def concepts(self) -> range:
        return range(*self.store.info.groups.get(CONCEPT, (0, 0)))

    @property
    def decodes(self) -> bool:
        """A model that has nothing but behaviour, concept and error features has no decoder."""
        errors = range(*self.store.info.groups.get("error", (0, 0)))
        return len(self.behaviours) + len(self.concepts) + len(errors) < self.store.info.features

    @cached_property
    def _model_file(self) -> Path | None:
        folder = self.run.folder if self.run else self.inputs.model_folder
        return folder and folders.find_record(folder, MODEL, folders.CONFIG)

    @cached_property
    def model_record(self) -> dict[str, Any]:
        """The model's settings under `model`, and how it was trained under `provenance`."""
        return MODEL_FORMAT.read(self._model_file) if self._model_file else {"model": {}, "provenance": {}}

    @cached_property
    def bundled_name(self) -> str | None:
        """The model's name, if it came with the package."""
        weights = self.store.info.model_weights or self.model_record.get("weights_sha256")
        return next((name for name, path in bundled.MODELS.items() if saved_weights(path) == weights), None)

    def _has(self, part: str, record: str) -> bool:
        return (self.folder / part / record).exists()

    @cached_property
    def probing(self) -> probings.Probing | None:
        """Without the targets for which only the naive baseline was scored."""
        if not self._has(probings.FOLDER, probings.RECORD):
            return None
        probing = probings.Probing.load(self.folder)
        probed = (table for table in probing.tables if any(row.probe != "none" for row in table.rows))
        return replace(probing, tables=tuple(probed))

    @cached_property
    def voting(self) -> votings.Voting | None:
        return votings.Voting.load(self.folder) if self._has(votings.FOLDER, votings.RECORD) else None

    @cached_property
    def settling(self) -> settlings.Settling | None:
        """What `settle` found, if it wrote this store."""
        beside = self.folder.resolve().parent
        found = settlings.Settling.load(beside) if (beside / settlings.RECORD).is_file() else None
        return found if found and found.data == self.store.info.data else None

    @cached_property
    def checker(self) -> checkers.Checker | None:
        """A run's, or for a store its model's."""
        if not self.run:
            return checkers.find_checker(self.inputs)
        return (
            checkers.find_checker(self.inputs, self.folder)
            if self._has(probings.FOLDER, checkers.RECORD)
            else None
        )

    @cached_property
    def needs_logprobs(self) -> bool:
        """A store of version 1 also lacks the ids of its tokens, which come with them."""
        return self.checker is not None and (self.checker.reads_logprobs or not self.store.has_token_ids)

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """Each figure, by the stem of its file. The training of a bundled model is not drawn."""
        metrics = read_metrics(self._model_file.parent) if self._model_file and not self.bundled_name else []
        target = self.model_record["provenance"].get("inputs", {}).get("l1_target")
        curves = training_curves(metrics, target) if metrics else {}
        drawn = {f"training-{name}": figure for name, figure in curves.items()}
        if taxonomy := self.explanation.summary.taxonomy:
            drawn["taxonomy"] = taxonomy_figure({"": taxonomy})
        if self.probing and self.probing.tables:
            drawn["probes"] = probe_figure(self.probing.tables)
        if self.voting and self.voting.accuracy:
            drawn["voting"] = voting_figure(self.voting.accuracy)
        if self.settling:
            drawn["settling"] = settling_figure(self.settling)
        return drawn
