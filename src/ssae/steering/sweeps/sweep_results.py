"""What `sweep` finds, and how it is stored."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ssae import notebook
from ssae.errors import SSAEError
from ssae.files import PathLike
from ssae.records import SWEEP_FORMAT, StoredRecord
from ssae.resampling import Estimate
from ssae.steering.sweeps.sweep_config import Method

if TYPE_CHECKING:
    import pandas as pd

RECORD = "sweep.json"


@dataclass(frozen=True)
class Measures:
    """Figures of one arm, or their differences between two arms. One that cannot be measured is None.

    The four rates of the move leave garbled solutions out, so a loop of "Let me check." raises none of them.
    """

    steps: Estimate | None
    """The share of steps that show the move, by the model that judges."""
    solutions: Estimate | None
    """The share of solutions with such a step."""
    steps_by_rules: Estimate | None
    solutions_by_rules: Estimate | None
    accuracy: Estimate | None
    """Among solutions that have a gold answer. One that was cut off is wrong."""
    tokens: Estimate | None
    """The mean length of a solution."""
    garbled: Estimate | None
    cut_off: Estimate | None


@dataclass(frozen=True)
class Arm:
    """One way of sampling the questions. All differences are paired by question."""

    move: str
    method: Method | Literal["unsteered"]
    strength: float
    """For `prompt` and `choice`, 1 or -1."""
    file: str
    """Its samples, within the sweep's folder."""
    measures: Measures
    change: Measures | None = None
    """This arm minus the unsteered one."""
    over_prompt: Measures | None = None
    """This arm minus the `prompt` arm of the same sign, if there is one."""
    over_random: Measures | None = None
    """This arm minus the `random` arm of the same strength, if there is one."""
    extra_tokens: float = 0.0
    """For `choice`: the tokens of the steps that were not chosen, for a solution on average."""

    @property
    def name(self) -> str:
        if self.method in ("vector", "random"):
            return f"{self.method} {self.strength:+g}"
        return self.method + ("" if not self.strength else " for more" if self.strength > 0 else " for less")


@dataclass(frozen=True, repr=False)
class Sweep(StoredRecord, notebook.Tabular):
    """The arms of a folder, by move. Each move begins with the unsteered arm."""

    FORMAT = SWEEP_FORMAT
    FILE = RECORD

    llm: str
    judge: str
    """The identity of the head for moves that judged."""
    questions: int
    settings: dict[str, Any]
    ssae_version: str
    arms: tuple[Arm, ...]
    findings: tuple[str, ...]
    """What the figures show, in sentences."""
    fitted_on: int = 0
    """How many of the questions went into the directions of some arm."""

    def __repr__(self) -> str:
        return f"<Sweep of {len(self.arms)} arms on {self.questions:,} questions>"

    def __iter__(self) -> Iterator[Arm]:
        return iter(self.arms)

    @property
    def moves(self) -> list[str]:
        return list(dict.fromkeys(arm.move for arm in self))

    def to_pandas(self, part: str = "measures") -> pd.DataFrame:
        """A row for each arm, with each figure and its interval, such as `steps`, `steps_low`, `steps_high`.

        Args:
            part: `measures`, or one of the differences `change`, `over_prompt` and `over_random`.
        """
        import pandas as pd

        if part not in (parts := ("measures", "change", "over_prompt", "over_random")):
            raise SSAEError(f"An arm has no part {part!r}. Choose from {', '.join(parts)}.")
        rows = []
        for arm in map(asdict, self):
            row = {name: value for name, value in arm.items() if name not in parts}
            for name, found in (arm[part] or {}).items():
                value, low, high = found.values() if found else [float("nan")] * 3
                row |= {name: value, f"{name}_low": low, f"{name}_high": high}
            rows.append(row)
        return pd.DataFrame(rows)

    @staticmethod
    def load(folder: PathLike) -> Sweep:
        """Open the `folder` that `sweep` wrote."""
        path = Path(folder).expanduser() / RECORD
        if not path.is_file():
            raise SSAEError(f"{folder} holds no finished sweep. Give the folder that `ssae sweep` wrote.")
        return Sweep.read(path)

    def _title(self) -> str:
        return " ".join(self.findings)
