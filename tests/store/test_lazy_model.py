"""What a store gives once its model has another head, has changed, or is gone."""

import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest

import ssae
import tiny
from pages import data_of
from ssae import CodeStore, bundled
from ssae.settings import Use
from ssae.store.inputs import Inputs
from ssae.store.parts import read_explanation, write_part

TRACES = [replace(trace, metadata={"side": n % 2}) for n, trace in enumerate(tiny.TRACES[:8])]


@pytest.fixture(scope="module")
def explained_model(with_head, tmp_path_factory):
    folder = shutil.copytree(with_head, tmp_path_factory.mktemp("explained") / "model")
    ssae.explain(tiny.TRACES[20:], folder, minutes=0, cache=False)
    return folder


@pytest.fixture
def model(explained_model, tmp_path):
    return shutil.copytree(explained_model, tmp_path / "model")


def test_every_command_uses_a_refitted_head(model, tmp_path, backbone_reads):
    store = ssae.encode(TRACES, model, tmp_path / "codes").folder
    tiny.add_head(model, moves=("ponder", "muse"), marks=())
    backbone_reads.clear()
    commonest = int(CodeStore(store).matrix().sum(0).argmax())
    named = [
        set(ssae.stats(store).moves),
        {row.label for row in ssae.compare(store, by="side").moves},
        {step.move for step in ssae.find(store, feature=commonest)},
    ]
    assert all(names and names <= {"ponder", "muse"} for names in named)
    report = ssae.report(store, reconstructions=0)
    assert report == tmp_path / "codes-report.html" and "ponder" in str(data_of(report)["legend"])
    ssae.annotate(store, out=tmp_path / "kept")
    assert CodeStore(tmp_path / "kept").names == (("ponder", "muse"), ()) and not backbone_reads


def test_moves_that_are_named_from_stored_codes_are_those_of_a_new_reading(model, tmp_path, monkeypatch):
    store = ssae.encode(TRACES, model, tmp_path / "codes").folder
    tiny.add_head(model, moves=("ponder", "muse"), marks=("odd",))
    expected = ssae.annotate(TRACES, model).to_pandas()
    monkeypatch.setattr(ssae.SSAE, "from_pretrained", lambda *_, **__: pytest.fail("The model was loaded."))
    pd.testing.assert_frame_equal(ssae.annotate(store).to_pandas(), expected, atol=1e-3)


def results(store):
    feature = next(feature for feature in Inputs.open(store, None, Use()).explanation() if feature.label)
    found = ssae.find(store, feature=feature.number)
    behaviours = set(ssae.annotate(store).to_pandas()["behaviour"].dropna())
    return ssae.stats(store), ssae.compare(store, by="side"), list(found), behaviours


@pytest.mark.parametrize("fate", ["gone", "replaced"])
def test_a_store_keeps_its_moves_and_names_without_its_model(model, tmp_path, monkeypatch, caplog, fate):
    store = ssae.encode(TRACES, model, tmp_path / "codes").folder
    before = results(store)
    assert any(not name.startswith("feature ") for name in before[-1])
    shutil.rmtree(model)
    if fate == "replaced":
        tiny.model().save_pretrained(model)
        tiny.add_head(model, moves=("ponder", "muse"))
    monkeypatch.setattr(ssae.SSAE, "from_pretrained", None)
    assert results(store) == before
    report = data_of(ssae.report(store))
    assert "implement" in str(report["legend"]) and report["config"] == {}
    assert "other weights" not in caplog.text


def test_a_store_carries_no_step_of_the_data_that_explained_its_model(model, tmp_path):
    store = ssae.encode(TRACES, model, tmp_path / "codes")
    assert any(feature.examples for feature in ssae.Explanation.load(model))
    carried = read_explanation(store.paths[0])
    assert json.loads(carried)["features"] and b'"trace_id"' not in carried


def test_a_store_of_an_earlier_bundled_model_finds_its_names_in_the_package(model, tmp_path, monkeypatch):
    store = ssae.encode(TRACES, model, tmp_path / "codes")
    before = results(store.folder)
    released = replace(store.info, model_source="think-small", model_weights=None)
    write_part(store.paths[0], released, iter([store.table()]))
    shutil.copytree(model / "explanation", tmp_path / "earlier" / store.info.model)
    monkeypatch.setattr(bundled, "EARLIER", tmp_path / "earlier")
    monkeypatch.setattr(ssae.SSAE, "from_pretrained", None)
    assert results(store.folder) == before
    assert data_of(ssae.report(store.folder))["config"] == {}
