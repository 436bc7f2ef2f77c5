"""Rows from data that is given as Python objects: a data frame, a `datasets.Dataset`, or dicts."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from itertools import tee
from typing import Any

from ssae.errors import SSAEError, flag
from ssae.traces.files import names
from ssae.traces.files.documents import as_row, unwrapped
from ssae.traces.files.rows import Notice, Row
from ssae.traces.options import ReadOptions


class Replay:
    """The items of an iterable, read once and only as far as needed, to be given any number of times."""

    def __init__(self, items: Iterable[Any]) -> None:
        (self._start,) = tee(items, 1)

    def __iter__(self) -> Iterator[Any]:
        return copy(self._start)


def _is_a(value: Any, library: str, *classes: str) -> bool:
    """`isinstance`, without the time that it takes to import a library which the user has not imported."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in classes))


def items_of(data: Any, options: ReadOptions) -> Iterable[Any]:
    """The paths, rows or traces that `data` holds, to be read any number of times."""
    if _is_a(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        data = data[chosen_split(data, options)]
    if _is_a(data, "datasets", "Dataset", "IterableDataset"):
        return data.with_format(None)
    if _is_a(data, "pandas", "DataFrame"):
        return Replay(_frame_records(data.copy()))
    if _is_a(data, "polars", "DataFrame"):
        return Replay(data.iter_rows(named=True))
    if _is_a(data, "pyarrow", "Table"):
        return Replay(record for batch in data.to_batches(64) for record in batch.to_pylist())
    if _is_a(data, "pandas", "Series") and all(isinstance(name, str) for name in data.index):
        return [data]  # One row of a data frame.
    if isinstance(data, str | bytes | Mapping) or not isinstance(data, Iterable):
        return [data]
    return list(data) if isinstance(data, list) else Replay(data)


def chosen_split(splits: Mapping[Any, Any], options: ReadOptions) -> str:
    split = options.hub_split or (next(iter(splits)) if len(splits) == 1 else "train")
    if split not in splits:
        choices = names.listed(map(str, splits))
        raise SSAEError(f"There is no split {split!r}. Choose from {choices} with {flag('hub_split')}.")
    return split


def _frame_records(frame: Any) -> Iterator[dict[Any, Any]]:
    if repeated := list(frame.columns[frame.columns.duplicated()]):
        raise SSAEError(f"Several columns are named {names.listed(map(str, repeated))}. Rename them.")
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    return (dict(zip(frame.columns, row, strict=True)) for row in frame.itertuples(index=False, name=None))


def _plain(value: Any) -> Any:
    """`value` as a file would give it: with lists for arrays and tuples, and None for what is missing."""
    if type(value) in (str, int, bool) or value is None:
        return value
    if isinstance(value, float):
        return None if value != value else float(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):  # The arrays and numbers of NumPy and torch.
        return _plain(value.tolist())
    if hasattr(value, "model_dump"):  # The replies of an API's client.
        return _plain(value.model_dump())
    pandas = sys.modules.get("pandas")
    return None if pandas and (value is pandas.NA or value is pandas.NaT) else value


def _row(place: str, item: Any) -> Row:
    try:
        row = as_row(place, _plain(item.to_dict() if _is_a(item, "pandas", "Series") else item))
    except RecursionError:
        return Row(place, {}, "The row is nested too deeply, or holds itself. Flatten it.")
    if row.fault:
        return Row(place, {}, f"The row is a {type(item).__name__}, and not a dict or a list of messages.")
    return row


def object_rows(
    items: Iterable[Any], is_one_dict: bool, options: ReadOptions, notice: Notice
) -> Iterator[Row]:
    """A row for each item. One dict is read like a JSON file, so it may also hold rows or columns."""
    options.report_unused(notice, "text_encoding", "hub_config", *([] if is_one_dict else ["rows_field"]))
    for number, item in enumerate(items, 1):
        row = _row(f"row {number}", item)
        yield from unwrapped(row, options) if is_one_dict and not row.fault else [row]
