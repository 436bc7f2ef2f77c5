import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

import ssae
import tiny
from ssae import CodeStore, SSAEError
from ssae.records import CODES_FORMAT
from ssae.store import writing

SAMPLES = Path(__file__).parents[1] / "samples"
TRACES = tiny.TRACES[:20]


@pytest.fixture(scope="module")
def model(with_head):
    loaded = ssae.SSAE.from_pretrained(with_head)
    loaded.backbone.chunk_tokens = 400
    return loaded


def encode(traces, model, folder, **settings):
    return ssae.encode(traces, model, folder, cache=False, **settings)


def assert_alike(store, expected):
    exact = ["trace", "trace_id", "step", "text", "tokens", "token_ids", "move", "traces"]
    assert store.table(exact) == expected.table(exact)
    np.testing.assert_allclose(store.matrix().toarray(), expected.matrix().toarray(), atol=1e-3)
    np.testing.assert_allclose(store.table()["logprob"], expected.table()["logprob"], atol=0.01)


def assert_tidy(store):
    assert sorted(store.folder.iterdir()) == sorted(store.paths)
    assert len(pl.read_parquet(store.folder)) == len(pd.read_parquet(store.folder)) == len(store)


def test_only_the_new_traces_of_a_grown_log_are_read(model, tmp_path, backbone_reads):
    encode(TRACES[2:8] + TRACES[10:15], model, tmp_path / "log")
    backbone_reads.clear()
    # A second file changes every id, and brings a field that the others lack.
    grown = [replace(trace, id=f"a:{trace.id}") for trace in TRACES]
    grown[-1] = replace(grown[-1], metadata={"new": 1})
    store = encode(grown, model, tmp_path / "log")
    assert len(backbone_reads) == 9
    assert_alike(store, encode(grown, model, tmp_path / "whole"))
    assert_tidy(store)


def test_a_trace_that_was_still_being_written_is_read_again(model, tmp_path, backbone_reads):
    first, second, *_ = TRACES[2].steps
    begun = replace(TRACES[2], steps=(first, replace(second, text=second.text[:5])))
    encode([*TRACES[:2], begun], model, tmp_path / "log")
    backbone_reads.clear()
    assert encode(TRACES[:3], model, tmp_path / "log").trace(2) == TRACES[2]
    assert len(backbone_reads) == 1


@pytest.mark.parametrize(
    "other",
    [
        TRACES[1:9],
        [replace(TRACES[0], steps=TRACES[0].steps[1:]), *TRACES[1:9]],
        [replace(trace, gold="other") for trace in TRACES[:3]],
    ],
    ids=["a trace is gone", "a trace has changed", "only fields have changed"],
)
def test_other_data_is_not_taken_for_growth(model, tmp_path, other):
    before = encode(TRACES[:3], model, tmp_path / "log").table()
    with pytest.raises(SSAEError, match="data was"):
        encode(other, model, tmp_path / "log")
    assert CodeStore(tmp_path / "log").table() == before


def stopped(traces, model, folder, monkeypatch, after):
    """Write so many files, and stop."""
    written, write = [], writing.write_part

    def stopping(path, *rest):
        if len(written) == after:
            raise KeyboardInterrupt
        written.append(write(path, *rest))

    with monkeypatch.context() as patches, pytest.raises(KeyboardInterrupt):
        patches.setattr(writing, "write_part", stopping)
        encode(traces, model, folder)


def test_a_job_on_a_live_log_reads_no_trace_twice_however_often_it_stops(
    model, tmp_path, monkeypatch, backbone_reads
):
    stopped(TRACES[:10], model, tmp_path / "log", monkeypatch, after=1)
    stopped(TRACES[:15], model, tmp_path / "log", monkeypatch, after=3)
    store = encode(TRACES, model, tmp_path / "log")
    assert len(backbone_reads) == len(TRACES)
    assert_alike(store, encode(TRACES, model, tmp_path / "whole"))
    assert_tidy(store)


def test_a_store_stays_whole_until_its_successor_is(model, tmp_path, monkeypatch, backbone_reads):
    before = encode(TRACES[:10], model, tmp_path / "log").table()
    stopped(TRACES, model, tmp_path / "log", monkeypatch, after=4)
    assert CodeStore(tmp_path / "log").table() == before
    assert len(pd.read_parquet(tmp_path / "log")) == len(before)
    with suppress(pl.exceptions.PolarsError):  # It may refuse the hidden files, but must not add their rows.
        assert len(pl.read_parquet(tmp_path / "log")) == len(before)
    rename = Path.replace

    def stopping_halfway(path, target):
        if target.name == "part-00001.parquet":
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patches, pytest.raises(KeyboardInterrupt):
        patches.setattr(Path, "replace", stopping_halfway)
        encode(TRACES, model, tmp_path / "log")
    store = encode(TRACES, model, tmp_path / "log")
    assert [trace for _, trace in store.traces()] == TRACES and len(backbone_reads) == len(TRACES)
    assert_tidy(store)


def test_shards_grow_one_by_one(model, tmp_path, backbone_reads):
    for traces in (TRACES[:6], TRACES[:7]):
        for shard in ("0/2", "1/2"):
            encode(traces, model, tmp_path / "log", shard=shard)
    assert len(backbone_reads) == 7
    assert_alike(CodeStore(tmp_path / "log"), encode(TRACES[:7], model, tmp_path / "whole"))


def test_a_store_keeps_its_log_probabilities_as_it_grows(model, tmp_path):
    encode(TRACES[:2], model, tmp_path / "log")
    store = encode(TRACES[:3], model, tmp_path / "log", codes_only=True)
    assert store.info.logprobs and store.table()["token_logprobs"].null_count == 0


def test_a_store_that_was_begun_in_version_1_is_rewritten_and_finished(tmp_path, backbone_reads):
    released = shutil.copytree(SAMPLES / "dad9b7b", tmp_path / "v1")
    folder = released / "frozen/codes"
    settings = {"backbone": released / "backbone", "dtype": "float32"}
    assert encode(released / "data.jsonl", released / "frozen", folder, **settings).info.version == 1
    whole = pq.read_table(folder / "part-00000.parquet")
    described = whole.schema.metadata[b"ssae"].replace(b'"parts": 1', b'"parts": 2')
    described = described.replace(b'"traces_per_part": 3', b'"traces_per_part": 2')
    begun = whole.filter(whole["trace"].to_numpy() < 2).replace_schema_metadata({"ssae": described})
    pq.write_table(begun, folder / "part-00000.parquet")
    for _ in range(2):
        store = encode(released / "data.jsonl", released / "frozen", folder, **settings)
    assert len(backbone_reads) == 1
    assert (store.info.version, store.info.logprobs) == (CODES_FORMAT.version, False)
    assert [trace for _, trace in store.traces()] == ssae.read_traces(released / "data.jsonl")
    copied = ["features", "values", "norm", "logprob"]
    assert store.table(copied)[: len(begun)].to_pylist() == begun.select(copied).to_pylist()
    assert_tidy(store)
