"""What the explorer shows. Free of torch, so that `--help` is quick."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Interval

from ssae.errors import SSAEError, flag
from ssae.validation import Count, Whole


@dataclass(frozen=True)
class PageConfig:
    """The pages."""

    max_steps: Count = 4000
    """How many steps are shown with all their features. With moves, more traces are shown with fewer."""
    by: str | None = None
    """Compare the traces by this field. By default: with moves, by each field that has few values; without
    them, right with wrong."""
    groups: tuple[str, ...] | None = None
    """The field's two values to compare, if it has more; or one, to set against the rest."""

    def __post_init__(self) -> None:
        if self.groups is not None and self.by is None:
            raise SSAEError(f"{flag('groups')} needs {flag('by')}, the field whose values they are.")


@dataclass(frozen=True)
class ReportConfig(PageConfig):
    """The report."""

    reconstructions: Whole = 48
    """How many steps come with their reconstruction."""
    figures: Literal["svg", "pdf"] | None = None
    """Also write each figure in this format, to figures/ in a run's folder, or STORE-figures/."""


@dataclass(frozen=True)
class ServeConfig(PageConfig):
    """The server."""

    port: Annotated[int, Interval(ge=0, le=65535)] = 8765
    """On the loopback interface; 0 takes a free one."""
