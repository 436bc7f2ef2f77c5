import json
from dataclasses import replace

import numpy as np
import pytest

import ssae
import stores
import tiny
from ssae.settings import Use
from ssae.store.inputs import Inputs
from ssae.store.marks import MarkRecord
from ssae.store.tables import CodeStore

LINES = ["set up: Ana has pens", "work: Count the pens", "work: Is it 12?", "check: Yes"]
PENS = MarkRecord("pens", "m", weights=(1, 0, 0, 0, 0, 0), bias=-5)
"""Feature 0 goes with "pens", and its activation is the length of the step."""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    traces = [stores.trace(f"q{n}", LINES[n % 2 :], metadata={"side": n % 2}) for n in range(6)]
    return stores.write(tmp_path_factory.mktemp("store"), traces)


def test_every_command_treats_a_taught_mark_like_the_heads(store, cli, tmp_path):
    PENS.write(file := tmp_path / "pens.mark.json")
    assert ssae.annotate(store, marks=PENS)[0].marks == (("pens",), ("pens",), ("doubt",), ())
    assert len(ssae.find(store, mark="pens", marks=[file])) == 9
    assert list(ssae.table(store, marks=tmp_path).mark_pens[:2]) == pytest.approx([1 / 2, 1 / 3])
    (row,) = (row for row in ssae.compare(store, by="side", marks=PENS).moves if row.label == "pens")
    assert (row.group, row.rate_a, row.rate_b) == ("mark", 1 / 2, pytest.approx(1 / 3))
    status, found, _ = cli("stats", store, "--marks", file, "--json")
    assert status == 0 and [row["count"] for row in found["shares"] if row["name"] == "pens"] == [9]
    assert ssae.stats(store).marks == ("doubt",)


def test_a_corrected_mark_takes_the_place_of_the_heads(store):
    found = ssae.annotate(store, marks=replace(PENS, name="doubt"))
    assert found.names.marks == ("doubt",) and found[0].marks == (("doubt",), ("doubt",), (), ())


def test_a_corrected_move_takes_steps_and_gives_them_up(store):
    corrected = replace(PENS, name="work", head="h")
    found = ssae.annotate(store, marks=corrected)[0]
    assert found.moves == ("work", "work", "set up", "check")
    assert [sum(step.values()) for step in found.move_probabilities] == pytest.approx([1] * 4)


@pytest.mark.parametrize("change", [{"model": "other"}, {"name": "work", "head": "other"}])
def test_a_mark_of_another_model_or_head_says_how_it_is_fitted_again(store, change):
    with pytest.raises(ssae.SSAEError, match=r"ssae teach.*from its labels"):
        ssae.stats(store, marks=replace(PENS, **change))


def test_a_runs_marks_are_used_unasked_and_one_that_does_not_fit_is_left_out(tmp_path, caplog):
    stores.write(tmp_path / "codes", [stores.trace("q", LINES)])
    (tmp_path / "run.json").write_text(json.dumps({}))
    PENS.write(tmp_path / "marks/pens.mark.json")
    replace(PENS, name="old", model="other").write(tmp_path / "marks/old.mark.json")
    assert ssae.stats(tmp_path / "codes").marks == ("doubt", "pens")
    assert "The mark old was taught with another model" in caplog.text


def test_files_get_the_marks_that_their_store_gets_and_the_store_keeps_none(
    with_head, tmp_path, backbone_reads
):
    traces = tiny.TRACES[:6]
    store = ssae.encode(traces, with_head, tmp_path / "codes")
    weights = np.random.default_rng(0).normal(size=store.info.features)
    mark = MarkRecord("mine", store.info.model, weights=tuple(weights.tolist()))
    middle = np.median(mark.probabilities(store.table()))
    mark = replace(mark, threshold=float(middle) + 1e-4)
    backbone_reads.clear()
    expected = ssae.annotate(store.folder, marks=mark).to_pandas().mine
    assert not backbone_reads and 0 < expected.mean() < 1
    for out in (None, tmp_path / "again"):
        assert ssae.annotate(traces, with_head, out, marks=mark).to_pandas().mine.equals(expected)
    assert "mine" not in CodeStore(tmp_path / "again").names[1]
    assert ssae.stats(traces, with_head, marks=mark).marks[-1] == "mine"
    plain = Inputs.open(store, None, Use())
    assert plain.labeller == store.info.head != plain.marked(mark).of(traces).labeller
