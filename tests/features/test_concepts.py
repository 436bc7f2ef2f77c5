"""A concept is named, counted and listed by its strong steps alone."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import ssae
import stores
from ssae.analysis.find import steps_like
from ssae.features.concept_names import with_cues
from ssae.records import EXPLANATION_FORMAT
from ssae.sae.redaction import copy_redacted
from ssae.store.explanations.checked_labels import CheckedLabels
from ssae.store.explanations.claims import Claims
from ssae.store.explanations.naming import cues, shared_name
from ssae.store.explanations.steps import Steps
from ssae.store.inputs import Inputs
from ssae.store.parts import Shard, write_part
from ssae.store.selection import Selection

TYPO, TWIN, MIXED = 3, 4, 5
WORDS = ["apples", "rain", "boats", "cards", "doors", "eggs", "farms", "gold"]


def write(folder, suspicion="Maybe there is a typo in {}", data="d"):
    """In traces of side a, step 0 is strong in two concepts. The first is weak in every other step."""
    traces, codes = [], []
    for n in range(80):
        first = suspicion.format(WORDS[n % 8]) if n % 2 else "Fine"
        lines = [f"check: {first}", f"work: {WORDS[n % 7]}", *["work: Some more"] * 10]
        traces.append(stores.trace(f"q{n}", lines, metadata={"side": "ab"[1 - n % 2]}))
        codes += [{TYPO: 7 + n / 100, TWIN: 6.5} if n % 2 else {TYPO: 2}, {MIXED: 6, TYPO: 2}]
        codes += [{2: 1, TYPO: 1}] * 10
    store = ssae.CodeStore(stores.write(folder, traces))
    table = store.table()
    columns = {
        "features": [list(code) for code in codes],
        "values": [[value / 10 for value in code.values()] for code in codes],
        "norm": [10.0] * len(codes),
        "tokens": [[f" {word}" for word in text.split()] for text in table["text"].to_pylist()],
        "drivers": [[TYPO]] * len(codes),
    }
    for name, values in columns.items():
        table = table.set_column(table.column_names.index(name), name, pa.array(values, table[name].type))
    info = replace(store.info, groups={"content": (0, 0), "role": (0, 3), "concept": (3, 6)}, data=data)
    store.paths[0].unlink()
    write_part(Shard().path(folder, 0), info, iter([table]))
    return folder


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return write(tmp_path_factory.mktemp("concepts") / "codes")


@pytest.fixture(scope="module")
def explanation(store):
    found = ssae.explain(store, out=store.parent / "explanation", minutes=0)
    # The weak steps have no stronger concept, so they would pull the level down to theirs.
    typo = replace(found[TYPO], concept=replace(found[TYPO].concept, level=5.0))
    steps = Steps(Selection.of(ssae.CodeStore(store)))
    typo = with_cues(replace(typo, label="suspects a typo", label_source="model-written"), steps)
    return replace(found, features=(*found.features[:TYPO], typo, *found.features[TWIN:]))


@pytest.fixture
def named(explanation, monkeypatch):
    monkeypatch.setattr(Inputs, "explanation", lambda *_: explanation)


def test_steps_are_named_by_what_they_share_across_questions():
    texts = ["Maybe it's a typo.", "A typo, perhaps?", "It has a typo"] * 2 + ["So 2 + 2 = 4.", "Yes"] * 30
    claims, rows = Claims(texts, [None] * 66, [()] * 66), np.arange(6)
    name = shared_name(claims, rows, questions=np.arange(66))
    assert "typo" in name.text
    assert (name.fit, name.usual_fit) == (1, 6 / 66)
    assert shared_name(claims, rows, questions=np.zeros(66, int)) is None
    assert shared_name(claims, np.arange(3, 12), questions=np.arange(66)) is None


def test_cues_cover_steps_that_share_no_one_word():
    texts = ["a typo here", "a misprint there"] * 4 + ["a thing here and there"] * 60
    found = cues(Claims(texts, [None] * 68, [()] * 68), np.arange(8), np.arange(68))
    assert (found.fit, found.usual_fit) == (1, 8 / 68)


def test_a_concept_has_typical_steps_of_different_questions_and_no_name_if_they_share_nothing(explanation):
    twin = explanation[TWIN]
    assert twin.concept.strong_rate == pytest.approx(1 / 24, rel=0.2)
    assert (twin.label_source, twin.concept.fit, twin.concept.moves) == ("rule-derived", 1, {"check": 1})
    assert len({example.trace_id for example in twin.examples}) == len(twin.examples) == 6
    assert explanation[MIXED].label is None
    assert list(explanation.to_pandas()["label"][TYPO:MIXED]) == ["suspects a typo", twin.label]


def test_find_lists_only_the_strong_steps(store, named):
    found = ssae.find(store, feature="suspects a typo")
    assert (found.matches, found.label, found.level) == (40, "suspects a typo", 5)
    assert found[0].score == pytest.approx(7.79)


def test_compare_counts_strong_steps_and_joins_concepts_of_the_same_steps(store, named, cli):
    typo, twin = sorted(ssae.compare(store, by="side").differences[:2], key=lambda row: row.feature)
    assert sorted([typo.rate_a, typo.rate_b]) == [0, pytest.approx(1 / 12)]
    assert (typo.same_as, twin.same_as) in [(None, TYPO), (TWIN, None)]
    assert "same steps" in " ".join(cli("compare", store, "--by", "side")[1].split())


def test_annotate_names_a_concept_only_where_it_is_strong(store, named):
    found = ssae.annotate(store)[1]
    assert (found.concepts[0], found.concepts[2]) == ((TYPO, TWIN), ())
    assert (found.driver_names(0), found.driver_names(2)) == (["3 suspects a typo"], ["3"])
    assert found.to_pandas()["concept"][0] == "suspects a typo"


def test_a_name_by_rule_is_not_shown_beside_a_step_that_belies_it(store, named, explanation):
    found = ssae.annotate(store)[1]
    assert found.description(0) == f"suspects a typo; {explanation[TWIN].label}"
    other = replace(found.trace, steps=(ssae.Step("Fine"), *found.trace.steps[1:]))
    assert replace(found, trace=other).description(0) == "suspects a typo"


def test_a_model_written_name_is_dropped_where_the_steps_are_others(named, tmp_path, caplog):
    other = write(tmp_path / "codes", "The {} are ripe", data="other")
    assert ssae.find(other, feature=TYPO).label is None
    assert "does not hold on these traces" in caplog.text
    assert ssae.annotate(other)[1].concept_names(0) == []
    assert [row.label for row in ssae.compare(other, by="side").differences if row.feature == TYPO] == [None]


def test_like_steps_come_with_the_features_that_they_share(store, explanation):
    codes = ssae.CodeStore(store)
    found = steps_like(Selection.of(codes), [codes.table()[12:13]], CheckedLabels(explanation), top=4)
    assert all("typo" in step.text for step in found)
    assert str(found[0].drivers[0]) == "3 suspects a typo"
    assert sum(driver.weight for driver in found[0].drivers) == pytest.approx(found[0].score)


def test_publishing_keeps_levels_and_no_word_of_the_steps(explanation, tmp_path):
    (tmp_path / "model/explanation").mkdir(parents=True)
    explanation.save(tmp_path / "model/explanation")
    copy_redacted(tmp_path / "model", tmp_path / "public")
    record = EXPLANATION_FORMAT.read(tmp_path / "public/explanation/explanation.json")
    assert "typo" not in json.dumps(record)
    assert ssae.Explanation.load(tmp_path / "public")[TYPO].level == 5
