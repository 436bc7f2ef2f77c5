"""Labels in tables: a sheet that goes out to be filled in, and whatever table comes back.

A spreadsheet may sort the rows, change the delimiter and the encoding, and turn an id such as 007 or 1/2 into
a number or a date. So a sheet names each step by a key that it leaves alone, and only that is read back.
"""

import csv
import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from zipfile import BadZipFile

from ssae.errors import SSAEError, first_line, flag
from ssae.files import PathLike, digest, output_file
from ssae.moves.teaching.steps import Ask
from ssae.store.selection import Selection
from ssae.store.spreadsheets import as_csv
from ssae.traces.files.decoding import read_lines

if TYPE_CHECKING:
    import pandas as pd

Purpose = Literal["teach", "audit"]

_ANSWERS = dict.fromkeys(["y", "yes", "true", "1", "1.0"], True)
_ANSWERS |= dict.fromkeys(["n", "no", "false", "0", "0.0"], False)


class TableAnswer(NamedTuple):
    trace_id: str
    step: int
    label: bool
    purpose: Purpose | None = None
    """What its sheet was written for. None in a table of the user's own."""
    labeller: str | None = None
    """The language model that gave it."""


def _trace_keys(traces: Selection) -> dict[str, str]:
    """By trace id. Ids such as line numbers recur in other data, so the question and length count too."""
    described = zip(traces.ids, traces.keys.tolist(), traces.lengths.tolist(), strict=True)
    return {each[0]: digest(each)[:10] for each in described}


def require_sheet_name(path: Path) -> None:
    """Refuse to write over any file: an earlier sheet may hold answers that were never read."""
    if path.suffix.lower() != ".csv":
        raise SSAEError(f"{flag('sheet')} is {path}. Its name must end in .csv.")
    if path.exists():
        raise SSAEError(f"{path} exists already, and may hold answers. Give a new file, or remove this one.")


def write_sheet(path: Path, asks: Sequence[Ask], traces: Selection, purpose: Purpose) -> None:
    import pandas as pd

    require_sheet_name(path)
    keys = _trace_keys(traces)
    columns = ["label", "text", "before", "after", "question", "trace_id", "step", "key"]
    rows = []
    for ask in asks:
        context = "\n".join(ask.before), "\n".join(ask.after), ask.unanswered.question
        key = f"{purpose}_{keys[ask.trace_id]}_{ask.step}"
        rows.append(("", ask.text, *context, ask.trace_id, ask.step, key))
    with output_file(path) as draft:
        # Excel needs the byte-order mark to read UTF-8.
        draft.write_bytes(as_csv(pd.DataFrame(rows, columns=columns)).encode("utf-8-sig"))


def _read_table(path: Path) -> "pd.DataFrame":
    import pandas as pd

    if not path.is_file():
        raise SSAEError(f"There is no file of labels at {path}.")
    try:
        if path.suffix.lower() == ".xlsx":
            return pd.read_excel(path, dtype=str, keep_default_na=False)
        with path.open("rb") as stream:
            text = "".join(line.text for line in read_lines(stream, None))
        delimiter = max(",;\t", key=text.partition("\n")[0].count)
        return pd.DataFrame(csv.DictReader(io.StringIO(text), delimiter=delimiter), dtype=object)
    except (ValueError, csv.Error, BadZipFile) as error:
        raise SSAEError(f"{path} cannot be read as a table ({first_line(error)}).") from error


def _cell(value: Any) -> str:
    import pandas as pd

    return "" if pd.isna(value) is True else str(value).strip()


def _place(row: dict[str, str], id_of_key: dict[str, str], origin: str) -> tuple[str, int, Purpose | None]:
    if row.get("key", "").startswith(("teach_", "audit_")):
        purpose, key, step = (*row["key"].split("_"), "")[:3]
        if key not in id_of_key or not step.isdecimal():
            raise SSAEError(
                f"{origin} is of a trace that is not here. Give the sheet's own data and {flag('where')}."
            )
        return id_of_key[key], int(step), "teach" if purpose == "teach" else "audit"
    if not row.get("trace_id") or not (step := row.get("step", "").removesuffix(".0")).isdecimal():
        raise SSAEError(f"{origin} needs a trace_id, and a step that counts from 0.")
    return row["trace_id"], int(step), None


def read_answers(table: "pd.DataFrame | PathLike", traces: Selection) -> Iterator[TableAnswer]:
    """The rows that have a label, of a DataFrame, a CSV file or a workbook."""
    import pandas as pd

    if isinstance(table, str | os.PathLike):
        name, first_row, table = str(table), 2, _read_table(Path(table).expanduser())
    elif isinstance(table, pd.DataFrame):
        name, first_row = "the labels", 0
    else:
        raise SSAEError("labels must be a DataFrame or a file, with the columns trace_id, step and label.")
    table = table.rename(columns=lambda column: str(column).strip().lower())
    if "label" not in table or not ("key" in table or {"trace_id", "step"} <= {*table.columns}):
        found = ", ".join(table.columns)[:200] or "none"
        raise SSAEError(f"The columns of {name} must include trace_id, step and label. They are: {found}.")
    id_of_key = {key: trace_id for trace_id, key in _trace_keys(traces).items()} if "key" in table else {}
    for number, cells in enumerate(table.to_dict("records"), first_row):
        row, origin = (
            {str(column): _cell(value) for column, value in cells.items()},
            f"Row {number} of {name}",
        )
        if not row["label"]:
            continue
        if (label := _ANSWERS.get(row["label"].lower())) is None:
            raise SSAEError(f"{origin} has the label {row['label']!r:.40}. Write y or n, or leave it empty.")
        trace_id, step, purpose = _place(row, id_of_key, origin)
        yield TableAnswer(trace_id, step, label, purpose, row.get("labeller") or None)
