"""What `discover` finds, and where it is kept."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from urllib.parse import quote

from ssae.analysis.differences import ExampleStep, Matched
from ssae.errors import SSAEError
from ssae.files import PathLike
from ssae.notebook import Tabular
from ssae.records import DISCOVERY_FORMAT
from ssae.resampling import Estimate
from ssae.runs import CODES, DISCOVERIES, RUN
from ssae.store.tables import CodeStore
from ssae.validation import checked

if TYPE_CHECKING:
    import pandas as pd

NameSource = Literal["model-labelled", "concept", "rule-derived", "quoted"]


@dataclass(frozen=True)
class Contrast:
    """How much more often a kind of step occurs on one `side` of the target than on the `other`."""

    side: str
    """Such as "swayed=true"."""
    other: str
    rate: float
    """The share of the side's steps that are of this kind."""
    other_rate: float
    trace_rate: float
    """The share of the side's traces that have such a step."""
    other_trace_rate: float
    q: float
    """The lowest false discovery rate at which it is confirmed, on other questions than it was chosen on."""
    length_matched: Matched | None
    """The difference between traces of like length. None if the sides share too few lengths."""
    paired: Matched | None
    """The difference between traces of the same question. None if the sides share too few questions."""


@dataclass(frozen=True)
class DiscoveredFeature:
    """A kind of step."""

    number: int
    """Its place in the list, from 1."""
    name: str
    name_source: NameSource
    """A language model, the nearest concept's label, what the steps share, or else the most typical step."""
    name_fit: float | None
    """The share of its steps that bear out a rule-derived name, or in which the concept is strong."""
    rate: float
    """The share of all steps that are of this kind."""
    questions: int
    """How many questions have such a step."""
    concept: int | None
    """The model's concept feature that is nearest to it. None if the steps have none in common."""
    similarity: float
    """The cosine of the mean of its steps to that concept."""
    typical_steps: tuple[ExampleStep, ...]
    """Each is from another question."""
    steps: tuple[tuple[str, int], ...]
    """The trace's id and the place of up to 200 of its steps, spread over questions, the strongest first."""
    contrast: Contrast | None = None


@dataclass(frozen=True)
class TargetPrediction:
    """How well logistic regression tells the target, on questions that it did not learn from."""

    scored_on: str
    traces: int
    features: int
    """The most features that a regression read."""
    aurocs: dict[str, Estimate]
    """From the features, and from the baselines: length, moves and words."""


@dataclass(frozen=True)
class StrangeStep:
    step: ExampleStep
    novelty: float
    """Above 1, a step is less familiar to the model than nearly all that it was fitted to."""
    reason: str


@dataclass(frozen=True)
class StrangeTrace:
    trace: int
    trace_id: str
    strangeness: float
    """The share of its steps whose novelty is above 1."""
    reason: str
    """What sets apart `step`, which is its strangest."""
    step: ExampleStep


@dataclass(frozen=True, repr=False)
class Discovery(Tabular):
    """The result of `discover`."""

    target: str | None
    features: tuple[DiscoveredFeature, ...]
    """With a target, the findings. Without one, kinds of step for which the model has no concept feature."""
    auroc: float | None
    """Of the target, on held-out questions. For a target of several values, the mean over them."""
    prediction: TargetPrediction | None
    strange_traces: tuple[StrangeTrace, ...]
    strange_steps: tuple[StrangeStep, ...]
    traces: int
    steps: int
    questions: int
    fitted_features: int
    """How many features were fitted to the traces, from which `features` were chosen."""
    where: tuple[str, ...]
    thinking_only: bool
    model: str
    """The model's identity."""
    data: str
    """A digest of the traces."""
    ssae_version: str

    def __repr__(self) -> str:
        return f"Discovery({self.headline!r})"

    @property
    def headline(self) -> str:
        """The result in a sentence or two."""
        count = len(self.features)
        kinds = {0: "No kind of step", 1: "One kind of step"}.get(count, f"{count} kinds of step")
        among = f"{self.traces:,} traces" + (f" with {' and '.join(self.where)}" if self.where else "")
        verb = "were" if count > 1 else "was"
        if self.target is None:
            return f"{kinds} for which the model has no feature {verb} found in {among}."
        found = f"{kinds} {verb} found to go with {self.target} in {among}."
        if self.prediction is None:
            return found
        baselines = (
            f"{name} {auroc.value:.2f}"
            for name, auroc in self.prediction.aurocs.items()
            if name != "features"
        )
        return f"{found} Features predict it at an AUROC of {self.auroc:.2f} ({', '.join(baselines)})."

    def _title(self) -> str:
        return self.headline

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each feature, with its most typical step."""
        import pandas as pd

        rows = []
        for feature in self.features:
            row = asdict(feature) | {"typical_step": feature.typical_steps[0].text}
            del row["typical_steps"], row["steps"]
            rows.append(row)
        return pd.json_normalize(rows)

    def labels(self, number: int) -> "pd.DataFrame":
        """The steps of the feature with this `number`, as the table of labels that `teach` takes."""
        import pandas as pd

        if not 1 <= number <= len(self.features):
            raise SSAEError(f"There is no feature {number}. The discovery has {len(self.features)}.")
        return pd.DataFrame(self.features[number - 1].steps, columns=["trace_id", "step"]).assign(label=True)

    def save(self, path: PathLike) -> None:
        """Write it as a JSON file."""
        file = Path(path).expanduser()
        file.parent.mkdir(parents=True, exist_ok=True)
        DISCOVERY_FORMAT.write(file, asdict(self))

    @classmethod
    def read(cls, path: PathLike) -> "Discovery":
        """The discovery that was saved in a file."""
        return checked(cls, DISCOVERY_FORMAT.read(Path(path).expanduser()), str(path))


def _folder_of(store: CodeStore) -> Path:
    """Not inside the store, since Polars reads every file there as a part of the table."""
    folder = store.folder.resolve()
    is_in_run = folder.name == CODES and (folder.parent / RUN).exists()
    return folder.with_name(DISCOVERIES if is_in_run else f"{folder.name}-{DISCOVERIES}")


def usual_path(store: CodeStore, target: str | None) -> Path:
    """Where a store's discovery for this target is kept."""
    return _folder_of(store) / ("new.json" if target is None else f"by-{quote(target, safe='')}.json")


def stored_discoveries(store: CodeStore) -> list[Discovery]:
    """Those that were made from the store as it is now: with a target first, and the newest first."""
    folder = _folder_of(store)
    paths = sorted(folder.glob("by-*.json"), key=lambda path: -path.stat().st_mtime)
    found = map(Discovery.read, [*paths, *folder.glob("new.json")])
    return [each for each in found if (each.model, each.data) == (store.info.model, store.info.data)]
