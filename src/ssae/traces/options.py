"""How data is read. Every option is a flag of every command that takes DATA."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass

from ssae.errors import SSAEError, flag
from ssae.traces.steps.splitting import SplitMode, split_steps

NO_FIELD = "none"


@dataclass(frozen=True)
class ReadOptions:
    """How to read the data. Formats and fields are told from content, so most files need none of these."""

    limit: int | None = None
    """Read only the first N traces."""
    skip_bad_rows: bool = False
    """Skip malformed rows and count them, instead of stopping at the first."""
    split_by: SplitMode = "auto"
    """How a solution is cut into steps. Steps that the file gives are kept as they are."""
    step_separator: str | None = None
    """Cut a solution at this text instead. A backslash with n or t stands for a new line or a tab."""
    question_field: str | None = None
    """The field that holds the question. In any field name, a dot reaches into a nested object."""
    solution_field: str | None = None
    """The field that holds the solution: text, a chat or a list of samples. 'none' reads questions alone."""
    steps_field: str | None = None
    """The field that holds the solution as a list of steps."""
    labels_field: str | None = None
    """The field that holds a label per step, or the 0-based first wrong step. 'none' reads no labels."""
    gold_field: str | None = None
    """The field that holds the gold answer, or a solution that ends in it. 'none' reads no gold answer."""
    id_field: str | None = None
    """The field that holds the row's id. 'none' numbers the rows from 0."""
    rows_field: str | None = None
    """The key that holds the rows, in a JSON file that has several lists; or a workbook's sheet."""
    text_encoding: str | None = None
    """The encoding of text files that are not UTF-8 and have no byte-order mark, such as cp1252 or gbk."""
    hub_split: str | None = None
    """The split of a Hub data set. Without it: train, or the only split."""
    hub_config: str | None = None
    """The config (subset) of a Hub data set."""
    thinking_field: str | None = None
    """The field that holds the thinking, if it is kept beside the reply. 'none' reads no such field."""

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 1:
            raise SSAEError(f"{flag('limit')} is {self.limit}. It must be at least 1.")
        if self.solution_field and self.steps_field:
            raise SSAEError(
                f"{flag('solution_field')} and {flag('steps_field')} both name the solution. Give one of "
                "them."
            )
        if self.step_separator and self.split_by != "auto":
            raise SSAEError(
                f"{flag('split_by')} and {flag('step_separator')} both say where steps end. Give one of them."
            )
        split_steps("", self.split_by, self.step_separator)  # Refuses bad values before any file is opened.
        try:
            "".encode(codecs.lookup(self.text_encoding or "utf-8").name)
        except LookupError:
            raise SSAEError(
                f"{flag('text_encoding', self.text_encoding)} is unknown. Use a name such as gbk or cp1251."
            ) from None

    @property
    def named_fields(self) -> list[str]:
        """The fields of a row that these options name."""
        solution = (self.solution_field, self.thinking_field, self.steps_field, self.labels_field)
        named = (self.question_field, *solution, self.gold_field, self.id_field)
        return [name for name in named if name and name != NO_FIELD]

    def report_unused(self, notice: Callable[[str], None], *unused: str) -> None:
        """Says which of these options were given for a file that has no use for them. Another file may."""
        for name in unused:
            if getattr(self, name):
                notice(f"files on which {flag(name)} has no effect")

    @property
    def separator(self) -> str | None:
        """`step_separator` with its escapes resolved, since a shell passes them on as typed."""
        if not self.step_separator:
            return None
        return self.step_separator.replace("\\n", "\n").replace("\\t", "\t")
