"""What `settle` finds, and how it is stored."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ssae import notebook
from ssae.errors import SSAEError
from ssae.files import PathLike
from ssae.records import SETTLING_FORMAT, StoredRecord
from ssae.resampling import Estimate
from ssae.store.settled import Cut

if TYPE_CHECKING:
    import pandas as pd

RECORD = "settling.json"


@dataclass(frozen=True)
class SettledTrace:
    id: str
    cuts: tuple[Cut, ...]
    flips: tuple[int, ...]
    """The steps of the cuts whose answer is another than that of the cut before."""
    settled_step: int | None
    """The step of the first cut from which the answer no longer changes: -1 if it needs no thinking. None if
    the thinking was cut off or ended for the model, or if the model gives no answer at its end."""
    gold: str | None

    @property
    def tokens(self) -> int:
        """Those of all its thinking."""
        return self.cuts[-1].tokens

    @property
    def settled_tokens(self) -> int | None:
        """Those of its thinking up to the end of `settled_step`."""
        return next((cut.tokens for cut in self.cuts if cut.step == self.settled_step), None)


@dataclass(frozen=True)
class Budget:
    """What the answers are if every trace stops at its last cut within `limit` tokens."""

    limit: int
    tokens: float
    """The mean tokens of thinking that are then used."""
    accuracy: Estimate | None
    """Among the traces that have a gold answer."""
    agreement: Estimate
    """The share of answers that equal the one at the trace's last cut."""


@dataclass(frozen=True)
class FlipEvent:
    """How often a move, mark or feature is in the steps over which the answer flips, and in those over which
    it holds. Steps after a trace's last flip count in neither."""

    group: str | None
    feature: int | None
    label: str | None
    at_flips: float
    elsewhere: float
    difference: Estimate
    q: float
    """The false discovery rate at which it counts as a finding."""

    @property
    def name(self) -> str:
        return self.label or f"feature {self.feature}"


@dataclass(frozen=True, repr=False)
class Settling(StoredRecord, notebook.Tabular):
    """The forced answers of each trace, and what they add up to."""

    FORMAT = SETTLING_FORMAT
    FILE = RECORD

    llm: str
    settings: dict[str, Any]
    ssae_version: str
    traces: tuple[SettledTrace, ...]
    after_settling: Estimate | None
    """The share of thinking tokens that come after the settled step, in the traces that have one."""
    budgets: tuple[Budget, ...]
    with_flips: tuple[FlipEvent, ...]
    """Every move and mark, and the features that differ."""
    findings: tuple[str, ...]
    """What the figures show, in sentences."""
    data: str | None = None
    """The digest of the traces in the store beside this record, if there is one."""

    def __repr__(self) -> str:
        return f"<Settling of {len(self.traces):,} traces>"

    def __iter__(self) -> Iterator[SettledTrace]:
        return iter(self.traces)

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each cut."""
        import pandas as pd

        return pd.DataFrame(
            {"trace_id": trace.id, **asdict(cut), "flipped": cut.step in trace.flips}
            | {"settled_step": trace.settled_step, "gold": trace.gold}
            for trace in self
            for cut in trace.cuts
        )

    @staticmethod
    def load(folder: PathLike) -> "Settling":
        """Open the `folder` that `settle` wrote."""
        path = Path(folder).expanduser() / RECORD
        if not path.is_file():
            raise SSAEError(f"{folder} holds no {RECORD}. Give the folder that `ssae settle` wrote.")
        return Settling.read(path)

    def _title(self) -> str:
        return " ".join(self.findings)
