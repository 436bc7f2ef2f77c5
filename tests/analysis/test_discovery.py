"""Stores of made-up vectors, in which each kind of step is a direction with some wordings of its own."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ssae
import stores
from guards.stand_ins import SAMPLES
from ssae.analysis.discovery import strange
from ssae.analysis.discovery.contrasts import find_contrasts
from ssae.analysis.discovery.record import stored_discoveries
from ssae.analysis.discovery.sides import TargetValues, TwoSides
from ssae.store.schema import vector_column

KINDS = ["adds", "halves", "counts", "guesses", "sighs", "boasts"]
"""The model has a concept for each but "sighs"."""
WIDTH = 48


def subject(question):
    return np.random.default_rng(int(question[1:])).normal(size=WIDTH)


def columns(traces):
    random, steps = np.random.default_rng(0), [step for trace in traces for step in trace.steps]
    kinds = np.array([KINDS.index(step.text.split()[1]) for step in steps])
    subjects = [subject(trace.question) for trace in traces for _ in trace.steps]
    vectors = np.eye(WIDTH)[kinds] + 0.1 * np.array(subjects) + 0.08 * random.normal(size=(len(steps), WIDTH))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return {
        "vector": vector_column(vectors),
        "novelty": [3.0 if "思" in step.text else 0.5 for step in steps],
        "features": [[kind] for kind in kinds.tolist()],
        "values": [[10.0 * vectors[row, kind] * (KINDS[kind] != "sighs")] for row, kind in enumerate(kinds)],
        "norm": [1.0] * len(steps),
    }


def write(folder, questions):
    """Wrong traces boast. Long traces are wrong, and only they guess. One trace turns to Chinese."""
    random, traces = np.random.default_rng(0), []
    for question in questions:
        for sample, is_wrong in enumerate([False, False, True, True]):
            is_long = random.random() < (0.85 if is_wrong else 0.15)
            kinds = [
                *random.choice(["adds", "halves", "counts", "sighs"], 6),
                "boasts" if is_wrong else "adds",
            ]
            kinds += ["guesses"] * 3 * is_long
            ending = "思考一下这个问题" if (question, sample) == (3, 1) else ""
            lines = [f"work: It {kind} {random.integers(99)} {ending}" for kind in kinds]
            fields = {
                "wrong": is_wrong,
                "loss": is_wrong + random.random() / 2,
                "coin": random.random() < 0.5,
            }
            fields |= {"writer": "abcc"[sample], "name": f"{question}-{sample}", "rare": question == 1}
            trace = stores.trace(f"q{question}", lines, metadata=fields)
            traces.append(ssae.Trace(fields["name"], trace.question, trace.steps, metadata=fields))
    return stores.write(folder, traces, columns(traces), groups={"concept": (0, 6)})


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return write(tmp_path_factory.mktemp("discovery") / "codes", range(60))


@pytest.fixture(scope="module")
def found(store):
    return ssae.discover(store, target="wrong")


def named(found, word):
    (feature,) = [feature for feature in found.features if word in feature.name]
    return feature


def test_a_finding_has_a_true_name_rates_and_steps_from_different_questions(found):
    boasts = named(found, "boasts")
    contrast = boasts.contrast
    assert (contrast.side, contrast.other) == ("wrong=true", "wrong=false")
    assert (contrast.trace_rate, contrast.other_trace_rate, contrast.other_rate) == (1, 0, 0)
    assert contrast.paired.survives
    assert contrast.length_matched.survives
    assert all("boasts" in step.text for step in boasts.typical_steps)
    assert len({step.trace_id.split("-")[0] for step in boasts.typical_steps}) == 8


def test_a_kind_that_only_goes_with_length_does_not_survive_matching_on_it(found):
    contrast = named(found, "guesses").contrast
    assert contrast.paired.survives
    assert not contrast.length_matched.survives
    holding = [feature.contrast.length_matched.survives for feature in found.features]
    assert holding == sorted(holding, reverse=True)


def test_the_target_is_predicted_beside_baselines(found):
    aurocs = {name: auroc.value for name, auroc in found.prediction.aurocs.items()}
    assert found.auroc == aurocs["features"] > 0.97
    assert aurocs["words"] > 0.95
    assert 0.75 < aurocs["length"] < 0.93
    assert 0.3 < aurocs["moves"] < 0.7


def test_a_field_drawn_by_chance_has_no_finding_and_is_not_predicted(store, tmp_path):
    found = ssae.discover(store, target="coin", out=tmp_path / "coin.json")
    assert not found.features
    assert found.prediction.aurocs["features"].low < 0.5
    assert found.headline.startswith("No kind of step was found to go with coin in 240 traces.")


def test_an_effect_that_only_the_choosing_questions_show_is_no_finding():
    """Questions are dealt to the halves in turn."""
    questions, side = np.arange(200).repeat(2), np.tile([0, 1], 200)

    def findings(shown):
        counts = sparse.csr_array((shown & (side == 0)).astype(float)[:, None])
        divisions = [TwoSides(("a", "b"), side)]
        return list(find_contrasts(counts, np.full(400, 10), questions, divisions, np.ones((1, 1)), 5))

    assert findings(questions < 40) == [0]
    assert findings((questions < 80) & (questions % 2 == 0)) == []


@pytest.mark.parametrize(("target", "side"), [("loss", "loss>0.4"), ("writer", "writer=c")])
def test_a_target_may_be_a_number_or_have_several_values(store, tmp_path, target, side):
    found = ssae.discover(store, target=target, out=tmp_path / "found.json")
    assert named(found, "boasts").contrast.side.startswith(side)
    assert found.auroc > 0.8


def test_numbers_have_two_sides_even_if_most_are_the_highest():
    fields = [{"score": score} for score in (0, 0.5, 1, 1, 1, None)]
    (sides,) = TargetValues(fields, "score", None).sides(fields)
    assert (sides.names, sides.side.tolist()) == (("score>0.5", "score<=0.5"), [1, 1, 0, 0, 0, -1])


def test_test_traces_count_only_if_their_questions_are_new(store, tmp_path, cli):
    test = write(tmp_path / "test", range(55, 70))
    status, result, err = cli(
        "discover", store, "--target", "wrong", "--test", test, "-o", tmp_path / "found.json", "--json"
    )
    assert (status, result["prediction"]["traces"]) == (0, 40)
    assert result["auroc"] > 0.97
    assert result["features"][0]["typical_steps"]
    assert "in the data too: 20" in err


def test_without_a_target_it_shows_what_has_no_concept_and_what_is_strange(store, cli):
    status, out, _ = cli("discover", store)
    (found,) = [each for each in stored_discoveries(ssae.CodeStore(store)) if each.target is None]
    assert [feature.name for feature in found.features] == ["steps with “sighs”"]
    assert [(trace.trace_id, trace.strangeness) for trace in found.strange_traces] == [("3-1", 1)]
    assert status == 0
    assert "1. steps with “sighs”" in out
    assert "of its letters are CJK" in out
    assert ssae.table(store).set_index("trace_id")["strangeness"].nlargest(2).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("so " + "wait, " * 9, "it repeats “wait,”"),
        ("x=12+(34*5)", "91% of it is digits and signs"),
        ("The quokka naps", "it has words that are rare here: “quokka”"),
        ("The naps", "its words and signs do not show why"),
    ],
)
def test_the_reason_for_a_strange_step_is_true_of_its_text(text, reason):
    assert strange.reason(text, {"the", "naps"}) == reason


def test_it_is_kept_beside_the_store_until_the_store_changes(store, found, tmp_path):
    assert stored_discoveries(ssae.CodeStore(store))[0] == found
    assert {path.suffix for path in store.iterdir()} == {".parquet"}
    path = store.with_name("codes-discoveries") / "by-wrong.json"
    replace(ssae.Discovery.read(path), data="other").save(tmp_path / "codes-discoveries/by-wrong.json")
    assert stored_discoveries(ssae.CodeStore(write(tmp_path / "codes", range(2)))) == []


def test_a_finding_gives_the_labels_that_teach_takes(store, found):
    labels = found.labels(named(found, "boasts").number)
    texts = ssae.CodeStore(store).table(["trace_id", "step", "text"]).to_pandas().merge(labels)
    assert len(texts) == 120
    assert texts["text"].str.contains("boasts").all()
    assert isinstance(found.to_pandas(), pd.DataFrame)
    assert "boasts" in found._repr_html_()


def test_a_language_model_writes_the_names_and_is_not_told_the_target(store, server, tmp_path):
    server.answer = lambda body: server.says("Brags of its work" if "boasts" in str(body) else "Sure:")
    found = ssae.discover(store, target="wrong", llm="mock", llm_url=server.url, out=tmp_path / "found.json")
    assert named(found, "Brags of its work").name_source == "model-labelled"
    assert named(found, "guesses").name_source == "rule-derived"
    assert "wrong" not in str(server.bodies)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--target", "wron"], "no trace has that field"),
        (["--target", "name"], "name has 240 values"),
        (["--target", "rare"], "fewer than 4 questions"),
        (["--target", "wrong", "--where", "wrong=true"], "only the value true"),
        (["--groups", "a"], "need --target"),
    ],
)
def test_a_target_that_cannot_be_used_is_refused_with_the_cause(store, cli, flags, cause):
    status, _, err = cli("discover", store, *flags)
    assert status == 2
    assert cause in err


def test_a_store_without_vectors_is_refused_with_the_mend(tmp_path):
    with pytest.raises(ssae.SSAEError, match="think-small"):
        ssae.discover(stores.write(tmp_path / "old", [stores.trace("q", ["work: One"])]))


def test_one_short_trace_has_no_features_and_no_error(tmp_path):
    found = ssae.discover(write(tmp_path / "codes", [3]), where="name=3-1")
    assert (found.features, found.fitted_features, len(found.strange_traces)) == ((), 0, 1)


def test_files_are_read_once_and_a_store_never(trained, tmp_path, backbone_reads):
    pools = SAMPLES / "dad9b7b/pools.jsonl"
    with pytest.raises(ssae.SSAEError, match="no trace has that field"):
        ssae.discover(pools, trained, target="corect")
    assert not backbone_reads
    from_files = ssae.discover(pools, trained, target="correct")
    ssae.encode(pools, trained, tmp_path / "codes", codes_only=True)
    backbone_reads.clear()
    assert ssae.discover(tmp_path / "codes", target="correct").auroc == from_files.auroc
    assert list(from_files.prediction.aurocs) == ["features", "length", "words"]
    assert not backbone_reads
