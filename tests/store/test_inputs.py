import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ssae
import tiny
from ssae import CodeStore, SSAEError
from ssae.records import RUN_FORMAT
from ssae.runs import RUN
from ssae.settings import Use
from ssae.store.inputs import Inputs
from ssae.traces import ReadOptions

SAMPLES = Path(__file__).parents[1] / "samples"
TRACES = [*tiny.TRACES[:2], ssae.Trace("none", "No solution?", ()), tiny.TRACES[2]]


@pytest.fixture
def folder(trained, tmp_path):
    return ssae.encode(TRACES, shutil.copytree(trained, tmp_path / "model"), tmp_path / "store").folder


def same(first, second):
    for one, other in zip(first, second, strict=True):
        assert (one.number, one.trace, one.tokens) == (other.number, other.trace, other.tokens)
        np.testing.assert_allclose(one.codes.toarray(), other.codes.toarray(), atol=1e-3)


def test_a_store_is_read_without_torch(folder):
    program = f"""
import sys
from ssae.records import RUN_FORMAT
from ssae.runs import RUN
from ssae.settings import Use
from ssae.store.inputs import Inputs
inputs = Inputs.open([{str(folder)!r}], None, Use())
assert inputs.identity and inputs.digest and inputs.groups and inputs.model_folder.name == "model"
assert inputs.explanation() is None
assert len(list(inputs.encoded(logprobs=True))) == len(inputs.store.trace_table()) == 4
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_files_and_their_store_give_the_same(folder, trained):
    stored, fresh = Inputs.open(folder, None, Use()), Inputs.open(TRACES, trained, Use())
    assert (stored.is_stored, fresh.is_stored) == (True, False)
    assert list(stored.traces) == TRACES
    for name in ("identity", "digest", "features", "groups"):
        assert getattr(stored, name) == getattr(fresh, name)
    same(stored.encoded([2, 3]), fresh.encoded([2, 3]))
    same(stored.encoded(), fresh.store.encoded())
    temporary = fresh.store.folder
    del fresh
    assert not temporary.exists()


def test_the_model_is_found_from_the_stores_record_and_checked(folder, tmp_path):
    assert Inputs.open(folder, None, Use()).model.identity() == CodeStore(folder).info.model
    tiny.model().save_pretrained(tmp_path / "model")
    with pytest.raises(SSAEError, match="holds another now"):
        Inputs.open(folder, None, Use()).model  # noqa: B018
    shutil.rmtree(tmp_path / "model")
    with pytest.raises(SSAEError, match="no longer at"):
        Inputs.open(folder, None, Use()).model  # noqa: B018


def test_another_model_encodes_a_stores_traces_again(folder):
    other = tiny.model()
    same(Inputs.open(folder, other, Use()).encoded(), Inputs.open(TRACES, other, Use()).encoded())


def test_what_does_not_apply_is_refused(folder, data):
    with pytest.raises(SSAEError, match="--limit applies to files"):
        Inputs.open(folder, None, Use(reading=ReadOptions(limit=1)))
    with pytest.raises(SSAEError, match="cannot be joined"):
        Inputs.open([folder, data], None, Use())
    with pytest.raises(SSAEError, match="needs a model"):
        Inputs.open(data, None, Use())


def test_a_run_that_has_no_codes_yet_is_not_taken_for_files(tmp_path):
    RUN_FORMAT.write(tmp_path / RUN, {})
    with pytest.raises(SSAEError, match="holds no store of codes"):
        Inputs.open(tmp_path, None, Use())


def test_a_folder_that_spark_wrote_is_data(trained, tmp_path):
    pd.DataFrame({"question": ["1 + 1?"], "solution": ["It is 2."]}).to_parquet(
        tmp_path / "part-00000.parquet"
    )
    assert not Inputs.open(tmp_path, trained, Use()).is_stored


def test_a_store_of_codes_only_computes_log_probabilities_when_asked(folder, trained, tmp_path):
    bare = ssae.encode(TRACES, trained, tmp_path / "bare", codes_only=True, cache=False)
    assert bare.table()["logprob"].null_count == len(bare)
    same(bare.encoded(), CodeStore(folder).encoded())
    (computed,), (kept,) = (Inputs.open(s, None, Use()).encoded([3], logprobs=True) for s in (bare, folder))
    np.testing.assert_allclose(computed.token_logprobs[1], kept.token_logprobs[1], atol=1e-2)


@pytest.fixture
def released(tmp_path):
    return Path(shutil.copytree(SAMPLES / "dad9b7b", tmp_path / "v1"))


def test_a_run_of_version_1_opens_whole(released):
    traces = ssae.read_traces(released / "data.jsonl")
    inputs = Inputs.open(released / "frozen", None, Use(backbone=str(released / "backbone")))
    table = inputs.store.trace_table()
    assert table["answer"].to_pylist() == [trace.answer for trace in traces]
    assert table["steps"].to_pylist() == [len(trace.steps) for trace in traces]
    assert table["cut_off"].null_count == len(traces)
    assert sum(map(len, inputs.groups.values())) == inputs.features
    assert all(stored.token_logprobs is None for stored in inputs.encoded())
    sums = [step.sum() for stored in inputs.encoded(logprobs=True) for step in stored.token_logprobs]
    assert sums == pytest.approx(inputs.store.table()["logprob"].to_pylist(), abs=0.05)


def test_a_store_of_version_2_opens_whole():
    """`ssae encode` wrote the sample, in two shards, from the data and the `frozen` model of version 1."""
    store, released = CodeStore(SAMPLES / "before-f09910a/codes-v2"), CodeStore(SAMPLES / "dad9b7b/frozen")
    assert (store.info.version, store.info.model, store.info.parts) == (2, released.info.model, 2)
    assert store.table(["trace", "text", "tokens"]) == released.table(["trace", "text", "tokens"])
    np.testing.assert_allclose(store.matrix().toarray(), released.matrix().toarray(), atol=2e-3)
    traces = list(store.encoded())
    sums = [step.sum() for stored in traces for step in stored.token_logprobs]
    assert sums == pytest.approx(released.table()["logprob"].to_pylist(), abs=0.05)
    assert all(s.trace.text[step.start : step.end] == step.text for s in traces for step in s.trace.steps)


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"device": "cuda", "dtype": "float16"}, "despite device='cuda' and dtype='float16'"),
        ({"cache": False, "cache_dir": "unused"}, "With --no-cache no states are kept"),
        ({"device": "cpu", "dtype": "float32", "cache": False}, None),
    ],
)
def test_settings_that_can_have_no_effect_are_named(trained, tmp_path, caplog, settings, warning):
    model = ssae.SSAE.from_pretrained(trained, device="cpu", dtype="float32")
    ssae.encode(TRACES[:1], model, tmp_path / "store", **settings)
    warnings = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert [warning in message for message in warnings] == ([True] if warning else [])
