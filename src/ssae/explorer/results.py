"""Everything that a run's folder holds."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from matplotlib.figure import Figure

from ssae.codes import evaluation as evaluations
from ssae.codes.evaluation import Evaluation
from ssae.errors import SSAEError
from ssae.explaining.carrying import carried
from ssae.explaining.figure import taxonomy_figure
from ssae.explaining.results import Explanation
from ssae.explorer.curves import training_curves
from ssae.files import PathLike
from ssae.model.base import SSAE
from ssae.probing import checker as checkers
from ssae.probing import results as probings
from ssae.probing.figure import probe_figure
from ssae.runs import RUN, RUN_FORMAT, read_metrics
from ssae.settings import Loading
from ssae.store.inputs import Inputs, open_model
from ssae.store.states import StateSource
from ssae.store.tables import CodeStore
from ssae.voting import results as votings
from ssae.voting.figure import voting_figure


@dataclass(frozen=True)
class RunResults:
    """Each part is read when it is first used."""

    folder: Path
    model: SSAE
    states: StateSource
    evaluated_on: str

    @staticmethod
    def open(folder: PathLike, loading: Loading) -> "RunResults":
        if not (path := Path(folder) / RUN).is_file():
            raise SSAEError(f"{folder} is no run's folder: it has no {RUN}. Make one with `ssae run`.")
        if not (evaluated_on := RUN_FORMAT.read(path).get("evaluated_on")):
            raise SSAEError(f"The run in {folder} has not finished. Give the same `ssae run` again.")
        model = open_model(Path(folder), loading)
        results = RunResults(Path(folder), model, StateSource(model, loading.runtime), evaluated_on)
        if {results.store.info.model, results.explanation.model} != {model.identity()}:
            raise SSAEError(
                f"The results in {folder} are of another model than its own. Give `ssae run` again."
            )
        return results

    @cached_property
    def store(self) -> CodeStore:
        return CodeStore(self.folder)

    @cached_property
    def evaluation(self) -> Evaluation:
        return evaluations.read_evaluation(self.folder / evaluations.RECORD)[0]

    @cached_property
    def explanation(self) -> Explanation:
        """The run's explanation. Labels that were found on other traces are checked on those of the store."""
        explanation, store = Explanation.load(self.folder), self.store
        is_checked = explanation.data == store.info.data and any(
            feature.label_check for feature in explanation
        )
        if is_checked or explanation.is_made_from(store.info.data) or explanation.model != store.info.model:
            return explanation
        return carried(explanation, store)

    @cached_property
    def probing(self) -> probings.Probing | None:
        exists = (self.folder / probings.FOLDER / probings.RECORD).exists()
        return probings.Probing.load(self.folder) if exists else None

    @cached_property
    def checker(self) -> checkers.Checker | None:
        exists = (self.folder / probings.FOLDER / checkers.RECORD).exists()
        return checkers.find_checker(Inputs.read_by(self.states, []), self.folder) if exists else None

    @cached_property
    def voting(self) -> votings.Voting | None:
        exists = (self.folder / votings.FOLDER / votings.RECORD).exists()
        return votings.Voting.load(self.folder) if exists else None

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """By the stem of the file that each is exported to."""
        metrics = read_metrics(self.folder / "model")
        target = self.model.provenance.get("inputs", {}).get("l1_target")
        curves = training_curves(metrics, target) if metrics else {}
        drawn = {f"training-{name}": figure for name, figure in curves.items()}
        drawn["taxonomy"] = taxonomy_figure({"": self.explanation.summary.taxonomy})
        if self.probing and self.probing.tables:
            drawn["probes"] = probe_figure(self.probing.tables)
        if self.voting and self.voting.accuracy:
            drawn["voting"] = voting_figure(self.voting.accuracy)
        return drawn
