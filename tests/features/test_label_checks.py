"""Labels that were found on other traces are shown only where they hold."""

import base64
import gzip
import json
import re
from dataclasses import replace

import pytest

import ssae
from ssae.store.explanations.patterns import Pattern
from ssae.store.explanations.rule_labels import named_by, rule_label

MISNAMED = "the word “apples”"


@pytest.fixture
def known(explained):
    """On the traces that it was explained on, feature 1 followed "apples". Here it follows "to"."""
    features = list(explained[0])
    features[1] = replace(features[1], label=MISNAMED, patterns=(Pattern((" apples",)),), word="apples")
    return replace(explained[0], features=tuple(features))


def traces(step, side):
    made = (ssae.make_trace(f"Question {side} {n}?", [step, "x", "x"], id=f"{side}{n}") for n in range(12))
    return [replace(trace, metadata={"side": side}) for trace in made]


NEW = traces("go to the end", "a") + traces("x", "b")


def test_compare_drops_a_label_whose_feature_fires_on_something_else(lexical, known):
    rows = {row.feature: row for row in ssae.compare(NEW, lexical, by="side", explanation=known).differences}
    assert (rows[0].label, rows[1].label) == ("the word “the”", None)
    assert rows[0].shown_label == "the word “the” (fits 100% of its steps)"
    check = rows[1].label_check
    assert (check.label, check.holds, check.step_share, check.steps) == (MISNAMED, False, 0, 12)
    assert "apples" not in rows[1].shown_label


def test_a_label_is_checked_in_the_set_that_has_the_feature_more_often(lexical, known):
    fitting = [replace(trace, steps=trace.steps * 3) for trace in traces("go to apples", "a")]
    other = [replace(trace, steps=trace.steps[:1]) for trace in traces("go to x", "b")]
    (row,) = ssae.compare(fitting, lexical, against=other, explanation=known).differences
    assert (row.rate_b, row.label) == (1, None)


def test_a_label_that_fits_most_steps_anyway_must_do_better_than_that(lexical, known):
    steps = ["x to apples"] * 2 + ["x to"] + ["x apples"] * 6
    made = [replace(ssae.make_trace(f"Q{n}?", steps), metadata={"side": n % 2}) for n in range(6)]
    (row,) = ssae.compare(made, lexical, by="side", explanation=known).differences
    assert (row.label_check.activation_share, row.label) == (pytest.approx(2 / 3), None)


def test_a_rate_that_is_mostly_of_weak_firings_on_other_words_gets_no_label(lexical, known, monkeypatch):
    by_rule, (apples,) = lexical.activate_on, lexical.layout.tokenize([" apples"])[0]

    def stronger_with_apples(batch, states):
        found = by_rule(batch, states)
        has_apples = (batch.by_part(batch.tokens == apples) & batch.filled).any(1, keepdim=True)
        return found._replace(values=found.values * (1 + 20 * has_apples))

    monkeypatch.setattr(lexical, "activate_on", stronger_with_apples)
    steps = ["x to apples", "x to", "x to", "x"]
    made = [replace(ssae.make_trace(f"Q{n}?", steps), metadata={"side": n % 2}) for n in range(6)]
    (row,) = ssae.compare(made, lexical, by="side", explanation=known).differences
    assert (row.label_check.activation_share, row.label) == (pytest.approx(21 / 23), None)


@pytest.mark.parametrize(
    ("f1", "recall", "label"), [(0.9, 0.9, None), (0.4, 0.6, None), (0.1, 0.05, "talk of fruit")]
)
def test_a_models_label_fails_where_patterns_match_far_fewer_steps_than_before(
    lexical, known, f1, recall, label
):
    score = replace(known[1].score, f1=f1, recall=recall)
    written = replace(known[1], label="talk of fruit", label_source="model-labelled", score=score)
    known = replace(known, features=(known[0], written, *known.features[2:]))
    found = ssae.compare(NEW, lexical, by="side", explanation=known).differences
    assert [row.label for row in found if row.feature == 1] == [label]


def test_a_run_marks_the_label_and_its_report_leaves_it_out(lexical, known, tmp_path, monkeypatch):
    (folder := tmp_path / "model/explanation").mkdir(parents=True)
    known.save(folder)
    monkeypatch.setattr(lexical, "folder", folder.parent)
    ssae.run(NEW, run := tmp_path / "run", model=lexical, probe_steps=0)
    carried = ssae.Explanation.load(run)
    assert [feature.label_check and feature.label_check.holds for feature in carried][:3] == [
        True,
        False,
        None,
    ]
    assert carried[1].label == MISNAMED
    assert "does not hold" in carried[1]._repr_html_()
    assert carried.summary.taxonomy[-1].activation_share == pytest.approx(0.5)

    # A run that was stored before labels were checked has them checked for its report.
    unchecked = tuple(replace(feature, label_check=None) for feature in carried)
    replace(carried, features=unchecked).save(run / "explanation")
    for path in (run / "report.html", ssae.report(run, tmp_path / "again.html", reconstructions=0)):
        packed = re.search(r'type="application/gzip">([^<]*)<', path.read_text(encoding="utf-8"))[1]
        features = json.loads(gzip.decompress(base64.b64decode(packed)))["features"]
        assert [feature["label"] for feature in features[:3]] == ["the word “the”", None, "the word “is”"]


def test_a_label_is_checked_by_what_it_names_alone():
    patterns = [Pattern((word,)) for word in (" a", " b", " c", " d")]
    assert named_by(rule_label("content", patterns, []), patterns) == (patterns[:3], [])
    assert named_by(rule_label("role", patterns, [",", "”", "so"]), patterns) == ([], [",", "”", "so"])
