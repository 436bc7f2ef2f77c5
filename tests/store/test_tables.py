import json
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import ssae
import tiny
from ssae import CodeStore, SSAEError, Trace
from ssae.store import writing

TRACES = [
    *tiny.TRACES[:20],
    Trace("none", "No solution?", ()),
    replace(tiny.TRACES[20], metadata={"by": "m"}),
]


@pytest.fixture(scope="module", params=["frozen", "paper"])
def model(request):
    made = tiny.model(recipe=request.param)
    made.backbone.chunk_tokens = 600
    return made


@pytest.fixture
def store(model, tmp_path):
    return ssae.encode(TRACES, model, tmp_path / "codes")


def test_pandas_polars_and_duckdb_open_the_folder_as_it_is(store):
    expected = [(trace.id, number, step.text) for trace in TRACES for number, step in enumerate(trace.steps)]
    columns = ["trace_id", "step", "text"]
    assert store.info.parts > 2
    assert list(pd.read_parquet(store.folder)[columns].itertuples(index=False, name=None)) == expected
    assert pl.read_parquet(store.folder).select(columns).rows() == expected
    assert duckdb.read_parquet(f"{store.folder}/*.parquet").select(*columns).fetchall() == expected


def test_the_store_holds_what_the_model_encodes(model, store):
    encoded, rows = model.encode(TRACES, logprobs=True), store.table().to_pylist()
    np.testing.assert_allclose(store.matrix().toarray(), torch.cat([own.codes for own in encoded]), atol=2e-4)
    assert [row["logprob"] for row in rows] == pytest.approx(
        torch.cat([e.logprobs for e in encoded]).tolist(), abs=0.01
    )
    assert [row["trace"] for row in rows] == [n for n, trace in enumerate(TRACES) for _ in trace.steps]
    last = rows[-len(TRACES[-1].steps)]
    assert json.loads(last["trace_metadata"]) == {"by": "m"}
    assert json.loads(last["step_metadata"]) == TRACES[-1].steps[0].metadata
    assert last["values"] == sorted(last["values"], reverse=True)
    assert "".join(last["tokens"]) == last["text"]
    triggers = encoded[-1].triggers
    assert last["triggers"] == (None if triggers is None else triggers[0, last["features"]].tolist())


def test_a_stopped_job_writes_only_the_files_it_lacks(model, store, tmp_path, monkeypatch):
    written, write = [], writing.write_part

    def failing_once(path, info, tables):
        written.append(path.name)
        write(path, info, (1 / 0 for _ in tables) if len(written) == 2 else tables)

    monkeypatch.setattr(writing, "write_part", failing_once)
    with pytest.raises(ZeroDivisionError):
        ssae.encode(TRACES, model, tmp_path / "broken")
    with pytest.raises(SSAEError, match=r"has 1 of its \d files"):
        CodeStore(tmp_path / "broken")
    assert ssae.encode(TRACES, model, tmp_path / "broken").table() == store.table()
    assert written.count("part-00000.parquet") == 1


def test_a_store_of_other_data_or_another_model_is_left_alone(model, store):
    before = store.table()
    with pytest.raises(SSAEError, match="data was"):
        ssae.encode(TRACES[1:], model, store.folder)
    with pytest.raises(SSAEError, match=f"model was {model.identity()}, is"):
        ssae.encode(TRACES, tiny.model(width=8), store.folder)
    assert CodeStore(store.folder).table() == before


def test_traces_without_steps_may_fill_whole_files(model, tmp_path):
    traces = [*(Trace(str(n), "No solution?", ()) for n in range(50)), *tiny.TRACES[:20]]
    store = ssae.encode(traces, model, tmp_path / "codes")
    assert store.matrix().shape[0] == len(store) == len(pd.read_parquet(store.folder))


def test_the_traces_come_back_with_their_numbers(store):
    assert dict(store.traces()) == {
        number: replace(own, text="", steps=tuple(replace(step, start=None, end=None) for step in own.steps))
        for number, own in enumerate(TRACES)
        if own.steps
    }
