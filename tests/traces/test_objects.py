"""Data that is given from Python is read like a file."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ssae
from ssae.errors import SSAEError
from ssae.traces import ReadOptions, TraceReader, make_trace, read_traces

ROWS = [
    {"question": "Q?", "steps": ["Add.", "It is 2."], "labels": [True, False], "gold": 2, "model": "a"},
    {"question": "P?", "steps": ["It is 3."], "labels": [True], "gold": None, "model": None},
]


def dataset():
    import datasets

    return datasets.Dataset.from_list(ROWS)


def splits():
    import datasets

    return datasets.DatasetDict(train=dataset(), test=dataset().select([0]))


FORMS = {
    "dicts": lambda: ROWS,
    "generator": lambda: (row for row in ROWS),
    "columns": lambda: {key: tuple(row[key] for row in ROWS) for key in ROWS[0]},
    "pandas": lambda: pd.DataFrame(ROWS, index=[7, 3]),
    "pandas with arrays": lambda: pa.Table.from_pylist(ROWS).to_pandas(),
    "pandas with NA": lambda: pd.DataFrame(ROWS).convert_dtypes(),
    "pandas with a named index": lambda: pd.DataFrame(ROWS).set_index("question"),
    "pandas rows": lambda: (row for _, row in pd.DataFrame(ROWS).iterrows()),
    "polars": lambda: pl.DataFrame(ROWS),
    "arrow": lambda: pa.Table.from_pylist(ROWS),
    "dataset": lambda: dataset().with_format("pandas"),
    "streamed dataset": lambda: dataset().to_iterable_dataset(),
    "splits": splits,
}


@pytest.mark.parametrize("form", FORMS)
def test_rows_in_any_form_give_the_traces_of_a_file_in_every_pass(form, read):
    reader = TraceReader(FORMS[form]()).checked()
    assert list(reader) == list(TraceReader(reader)) == read(*ROWS)


def test_one_row_or_one_chat_is_one_trace(read):
    assert read_traces(ROWS[0]) == read_traces(pd.DataFrame(ROWS).iloc[0]) == read(ROWS[0])
    chat = [{"role": "user", "content": "Q?"}, {"role": "assistant", "content": "It is 2."}]
    assert read_traces(chat) == read_traces([chat]) == read({"messages": chat})


def test_numpy_s_values_become_plain_ones():
    (trace,) = read_traces({"question": np.str_("Q?"), "response": "A.", "n": np.int64(3), "x": np.nan})
    assert (repr(trace.question), repr(trace.metadata)) == ("'Q?'", "{'n': 3, 'x': None}")


def test_traces_are_taken_as_they_are():
    traces = [make_trace("Q?", "It is 2."), make_trace("P?", "It is 3.")]
    reader = TraceReader(iter(traces))
    assert list(reader) == list(reader) == traces
    assert read_traces(traces[0]) == read_traces(traces, limit=1) == traces[:1]


def test_an_endless_generator_is_read_only_as_far_as_needed():
    assert len(list(TraceReader(iter(lambda: ROWS[0], None), ReadOptions(limit=3)))) == 3


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "is empty"),
        (pd.DataFrame(ROWS)[:0], "is empty"),
        (None, "row 1: The row is a NoneType"),
        ([ROWS[0], "a.jsonl"], "The list, row 2: The row is a str"),
        (["word-problems", ROWS[0]], "both names of files and a dict"),
        ([make_trace("Q?", "A."), ROWS[0]], "both traces and a dict"),
        (pd.DataFrame([["Q?", "P?"]], columns=["question"] * 2), "Several columns are named 'question'"),
        (pd.DataFrame({"x": [1]}), "The DataFrame: No field looks like the question"),
        (["word-problems", "First add them."], "both names of files and a text"),
        ("x" * 300, "is no name of a file"),
        ("my traces", "no such file.*If it is a text"),
        ("the traces of last week, all.jsonl", "no such file"),
        ("/data/the traces of last week", "no such file"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else type(value).__name__,
)
def test_other_objects_are_refused_with_the_cause(data, message):
    with pytest.raises(SSAEError, match=message):
        read_traces(data)


@pytest.mark.parametrize(
    "text",
    ["Add them.\nIt is 2.", "Add them. " * 40, "Wait, no", "so x is 3/4", "~5 is near.", "让我检查一下。"],
)
def test_a_string_that_is_plainly_text_is_a_trace_without_a_question(text):
    first, second = read_traces([text, "Wait"])
    assert read_traces(text) == [first] == [make_trace("", text)]
    assert (first.question, first.text.strip(), second.text) == ("", text.strip(), "Wait")


def test_a_folder_whose_name_reads_as_a_sentence_is_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "Monday, all of the runs").mkdir()
    pd.DataFrame(ROWS).to_json(folder / "rows.jsonl", orient="records", lines=True)
    assert read_traces(folder.name) == read_traces(folder)


def test_a_data_frame_is_encoded_like_its_file(trained, jsonl, tmp_path):
    from_frame = ssae.encode(pd.DataFrame(ROWS), trained, tmp_path / "frame")
    from_file = ssae.encode(jsonl(*ROWS), trained, tmp_path / "file")
    assert list(from_frame.traces()) == list(from_file.traces()) != []
