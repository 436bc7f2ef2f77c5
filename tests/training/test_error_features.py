"""Features that are learned from labels of right and wrong steps."""

import random

import pytest

import ssae
import tiny
from pages import data_of
from ssae import SSAEError, Step, Trace

SETTINGS = {"architecture": "features", "error_features": 2, "behaviours": 4, "concepts": 0, "layer": 0}
WORDS = "she has the and of to is gets now".split()  # noqa: SIM905


def marked_by_a_token(count, seed):
    """A step is wrong if one of its twenty words is "seeds" or "pencils"."""
    draw, traces = random.Random(seed), []
    for number in range(count):
        steps = [draw.choices(WORDS, k=20) for _ in range(2)]
        if is_wrong := number % 2 == 1:
            steps[1][draw.randrange(1, 20)] = draw.choice(["seeds", "pencils"])
        labelled = (Step(" ".join(words), label=not (n and is_wrong)) for n, words in enumerate(steps))
        traces.append(Trace(str(number), f"What is {seed} + {number}?", tuple(labelled)))
    return traces


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("errors")
    return ssae.train(marked_by_a_token(60, 0), folder, backbone=tiny.backbone(), cache=False, **SETTINGS)


def test_one_feature_for_each_kind_finds_its_token_from_labels_of_whole_steps(model):
    assert model.groups["error"] == range(2)
    feature_of = set()
    for encoded in ssae.SSAE.from_pretrained(model.folder).encode(marked_by_a_token(20, 1)):
        right, last = encoded.codes[:, :2]
        assert (last.sum() > right.sum() + 8) == (encoded.trace.steps[1].label is False)
        if encoded.trace.steps[1].label is False:
            (feature,) = last.nonzero()[:, 0].tolist()
            feature_of.add((encoded.tokens[1][encoded.triggers[1, feature]].strip(), feature))
    assert feature_of in ({("seeds", 0), ("pencils", 1)}, {("seeds", 1), ("pencils", 0)})


def test_check_quotes_the_token_as_its_reason(model, tmp_path):
    probing = {"targets": ["correctness"], "inputs": ["naive"], "codes_only": True}
    ssae.probe(marked_by_a_token(80, 2), model, tmp_path / "probe", **probing)
    for checked in ssae.check(marked_by_a_token(6, 3), model, probe=tmp_path / "probe"):
        text, reasons = checked.trace.steps[1].text, " ".join(checked.reasons)
        assert checked.first_error == (-1 if checked.trace.steps[1].label else 1)
        if checked.first_error == 1:
            quoted = reasons.partition('in step 1: "')[2].partition('"')[0]
            assert "»seeds«" in quoted or "»pencils«" in quoted
            assert quoted.translate(str.maketrans("", "", "»«…")).strip() in text
        else:
            assert "Error feature" not in reasons


def test_no_probe_is_scored_on_the_questions_that_the_features_learned_from(model, tmp_path):
    traces, learned = marked_by_a_token(60, 0), len(model.provenance["error_questions"])
    (table,) = ssae.probe(traces, model, tmp_path / "probe", targets=["length"], inputs=["naive"]).tables
    assert 30 < learned == 60 - table.questions


def test_a_report_shows_them_and_decodes_nothing(model, tmp_path):
    ssae.run(marked_by_a_token(6, 4), tmp_path / "run", model=model)
    page = data_of(ssae.report(tmp_path / "run"))
    assert not page["decodes"] and page["features"][0]["label"] == "the most suspect token, of kind 0"


def test_data_without_wrong_steps_is_refused_and_other_labels_do_not_resume(model, tmp_path):
    with pytest.raises(SSAEError, match="4 labelled wrong"):
        ssae.train(marked_by_a_token(1, 0), tmp_path / "new", backbone=tiny.backbone(), **SETTINGS)
    traces = marked_by_a_token(60, 0)
    traces[0] = Trace("0", traces[0].question, tuple(Step(step.text) for step in traces[0].steps))
    with pytest.raises(SSAEError, match="labels was"):
        ssae.train(traces, model.folder, backbone=tiny.backbone(), cache=False, **SETTINGS)
