"""What `vote` finds, and how it is stored."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from ssae import notebook
from ssae.records import VOTING_FORMAT
from ssae.resampling import Estimate
from ssae.sae.model_record import ModelRecord

if TYPE_CHECKING:
    import pandas as pd

FOLDER = "voting"
RECORD = "voting.json"


@dataclass(frozen=True)
class Vote:
    """The answer that was chosen for one question, beside that of the majority."""

    question: str
    answer: str | None
    """None if no sample has one."""
    majority_answer: str | None
    gold: str | None
    correct: bool | None
    majority_correct: bool | None
    steps: tuple[str, ...] | None = None
    """The solution that voting step by step wrote."""


@dataclass(frozen=True)
class Method:
    """Figures are percentages of the questions that have a gold answer."""

    name: str
    accuracy: Estimate
    gain: Estimate
    """Over the majority vote, on the same questions."""
    settings: tuple[str, ...]
    """The settings that each fold used, or a single entry if all used the same."""
    by_k: tuple[float, ...]
    """The accuracy with each of `Accuracy.ks` samples, drawn at random."""


@dataclass(frozen=True)
class Accuracy:
    questions: int
    ks: tuple[int, ...]
    """The numbers of samples that `Method.by_k` refers to. The last is the size of the largest pool."""
    methods: tuple[Method, ...]

    def __getitem__(self, name: str) -> Method:
        return {method.name: method for method in self.methods}[name]


@dataclass(frozen=True, repr=False)
class Voting(ModelRecord, notebook.Tabular):
    """A vote for each question, in the order of the data."""

    FORMAT = VOTING_FORMAT
    FOLDER = FOLDER
    FILE = RECORD
    MISSING = "votes. Give the folder that `ssae vote -o` wrote."

    model: str | None
    """The model's identity. None if no vote needed one."""
    settings: dict[str, Any]
    ssae_version: str
    scored: int
    """How many samples the checker scored."""
    accuracy: Accuracy | None
    votes: tuple[Vote, ...]
    cut_off: int | None = None
    """How many samples abstain because they were cut off. None if they were not counted."""
    notes: tuple[str, ...] = ()
    """Sentences on where and why the vote fell back to the majority."""

    def __repr__(self) -> str:
        return f"Voting({len(self)} questions)"

    def __len__(self) -> int:
        return len(self.votes)

    def __iter__(self) -> Iterator[Vote]:
        return iter(self.votes)

    def _title(self) -> str:
        return " ".join([f"Votes on {len(self):,} questions.", *self.notes])

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each question."""
        import pandas as pd

        return pd.DataFrame(map(asdict, self))
