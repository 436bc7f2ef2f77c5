"""What `probe` finds, and how it is stored."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from ssae import notebook
from ssae.records import PROBING_FORMAT
from ssae.resampling import Estimate
from ssae.sae.model_record import ModelRecord

if TYPE_CHECKING:
    import pandas as pd

FOLDER = "probe"
RECORD = "probing.json"

LOWER_IS_BETTER = ("rmse", "perplexity")


@dataclass(frozen=True)
class ProbeRow:
    input: str
    probe: str
    """linear or mlp; none for the naive baseline."""
    metrics: dict[str, Estimate]
    code_lead: Estimate | None
    """How much better the code is in the table's headline metric, with this kind of probe. Paired."""


@dataclass(frozen=True)
class ProbeTable:
    """One target under one source of labels, probed from each input."""

    target: str
    labels: str
    """Where the labels come from."""
    steps: int
    questions: int
    """The steps and the questions that were scored."""
    headline: str
    """The metric that rows are compared by."""
    rows: tuple[ProbeRow, ...]

    def better_than_code(self) -> list[ProbeRow]:
        """The baselines that beat the code, with an interval that leaves out zero."""
        return [row for row in self.rows if row.code_lead and row.code_lead.high < 0]


@dataclass(frozen=True)
class FirstErrors:
    """ProcessBench's figures, in percent."""

    f1: Estimate
    """The harmonic mean of the next two."""
    wrong_accuracy: float
    """Of the solutions with a wrong step, those where exactly the first one is named."""
    right_accuracy: float
    """Of the other solutions, those where no step is named."""
    wrong: int
    right: int


@dataclass(frozen=True)
class CheckerScore:
    """The figures of the checker, or of the same regression on other inputs."""

    input: str
    auroc: Estimate
    brier: float
    calibration_error: float
    """The mean gap between P(correct) and the share of right steps, in ten bins of equal size."""
    first_errors: FirstErrors | None


@dataclass(frozen=True)
class VerdictScore:
    """The percentages of right and of wrong solutions that the checker, or a baseline, calls wrong."""

    input: str
    false_alarms: Estimate
    caught: Estimate


@dataclass(frozen=True)
class Agreement:
    """How well a judge's verdicts on correctness agree with the data's own labels."""

    judge: str
    steps: int
    called_right: float
    accuracy: float
    majority_accuracy: float
    balanced_accuracy: float
    kappa: float


@dataclass(frozen=True)
class Probing(ModelRecord, notebook.Tabular):
    """How well each target is read from the codes and from their baselines, and the checker's scores."""

    FORMAT = PROBING_FORMAT
    FOLDER = FOLDER
    FILE = RECORD
    MISSING = "probes. Run `ssae probe`, and give the folder it wrote."

    model: str
    """The model's identity."""
    data: str
    """A digest of all the traces."""
    settings: dict[str, Any]
    ssae_version: str
    scored_on: str
    tables: tuple[ProbeTable, ...]
    checker_labels: str | None
    checkers: tuple[CheckerScore, ...]
    """The checker's baselines, and last the checker that was saved."""
    agreement: Agreement | None
    cut_off: int | None = None
    """How many of the probed traces were cut off. None if the record does not say."""
    verdicts: tuple[VerdictScore, ...] = ()
    """The baselines, and last the checker."""

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each target, input and probe. An estimate becomes columns such as `code_lead.low`."""
        import pandas as pd

        rows = []
        for table in map(asdict, self.tables):
            for row in table.pop("rows"):
                metrics, lead = row.pop("metrics"), row.pop("code_lead")
                rows.append(table | row | metrics | {"code_lead": lead or {}})
        return pd.json_normalize(rows)
