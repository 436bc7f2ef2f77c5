import json
import re
import shutil
from dataclasses import replace

import pytest

import ssae
import tiny
from ssae import make_trace
from ssae.features.mining import Miner
from ssae.store.explanations.patterns import Pattern
from ssae.traces.planted import planted_traces


def test_known_features_get_their_patterns_labels_and_scores(explained):
    explanation, folder = explained
    the, digits = explanation[0], explanation[3]
    assert the.patterns == (Pattern((" the",)),)
    assert (the.label, the.label_source, the.lexical) == ("the word “the”", "rule-derived", True)
    assert {pattern.tokens for pattern in digits.patterns} == {("3",), ("7",)}
    assert (digits.category, digits.lexical) == ("Calculation & Derivation", False)
    assert digits.score.f1 == 1 > digits.score.word_f1
    assert digits.score.always_on_f1 == pytest.approx(2 * digits.score.rate / (1 + digits.score.rate))
    assert {example.trigger for example in digits.examples} <= {"3", "7"}
    steps = {(t.id, n): step.text for t in tiny.TRACES for n, step in enumerate(t.steps)}
    assert all(
        example.before + example.trigger + example.after == steps[example.trace_id, example.step]
        for example in the.examples
    )
    assert (explanation.summary.scores.f1, explanation.summary.scores.activation_share) == (1, 1)
    assert ssae.Explanation.load(folder) == explanation
    assert (folder / "taxonomy.svg").exists()


def test_a_dead_feature_has_no_label_and_no_score(explained):
    assert explained[0][9] == ssae.Feature(9, dead=True)
    assert explained[0].summary.dead == 60


def test_features_are_found_by_label(explained):
    explanation, _ = explained
    assert explanation.find('The word "to"') == explanation.find("to") == explanation[1]
    with pytest.raises(ssae.SSAEError, match="fits 3 features"):
        explanation.find("the word")
    with pytest.raises(ssae.SSAEError, match="The nearest are: the word “is”"):
        explanation.find("the wurd is")


def test_a_stopped_search_goes_on_where_it_was(trained, tmp_path, monkeypatch):
    model, search, searched = ssae.SSAE.from_pretrained(trained), Miner._search, []

    def counted(miner, jobs):
        searched.extend(jobs)
        return search(miner, jobs)

    monkeypatch.setattr(Miner, "_search", counted)
    whole = ssae.explain(tiny.TRACES[:12], model, tmp_path, examples=2)
    (journal,), jobs = tmp_path.glob("search-*"), list(searched)
    first, second, *_ = journal.read_text().splitlines(keepends=True)
    journal.write_text(first + second[:20])
    searched.clear()
    again = ssae.explain(tiny.TRACES[:12], model, tmp_path, examples=2)
    assert not {tuple(job[:2]) for job in json.loads(first)[1]} & set(searched)
    assert len(searched) < len(jobs)
    assert [feature.searched > 0 for feature in again] == [feature.searched > 0 for feature in whole]
    with pytest.raises(ssae.SSAEError, match="holds another explanation"):
        ssae.explain(tiny.TRACES[:5], model, tmp_path)


def test_test_questions_are_never_fitted_to(lexical, tmp_path, caplog):
    summary = ssae.explain(tiny.TRACES[:10], lexical, tmp_path, test=tiny.TRACES[6:14], minutes=0).summary
    steps = [len(trace.steps) for trace in tiny.TRACES]
    assert (summary.fitted_steps, summary.held_out_steps) == (sum(steps[:6]), sum(steps[6:14]))
    assert "--test has them too: 4" in caplog.text


@pytest.mark.parametrize(
    "settings",
    [{"recipe": "paper"}, {"step_tokens": 4}],
    ids=["paper", "steps in parts"],
)
def test_any_model_is_explained_on_odd_steps(settings, tmp_path):
    odd = make_trace("Odd?", ["", "é → 猫 * _", "7"], id="odd")
    explanation = ssae.explain([*tiny.TRACES[:3], odd], tiny.model(**settings), tmp_path, examples=1)
    live = [feature for feature in explanation if not feature.dead]
    assert all(feature.searched == (0 if feature.is_of_whole_steps else 1) for feature in live)
    assert any(feature.patterns and feature.examples[0].trigger for feature in live)
    assert all(feature.label for feature in live if feature.is_behaviour)
    labels = [feature.label for feature in live if feature.label and not feature.is_of_whole_steps]
    assert all(3 <= len(label.split()) <= 6 for label in labels)


class Oracle:
    """Labels the first two features truly, and then judges by the label."""

    name = "oracle"

    def ask(self, prompts, **_):
        return list(map(self.reply, prompts))

    def end_job(self):
        pass

    def reply(self, prompt):
        if test := re.search(r'Description: "has token (\w+)"\nStep: (.*)', prompt):
            return "Yes" if re.search(rf" {test[1]}\b", test[2]) else "No"
        if "Which category" in prompt:
            return "syntax and structure." if "token the" in prompt else "Reasoning or Syntax & Structure"
        return next((f"has token{word}" for word in (" the", " to") if f"<<{word}>>" in prompt), "")


def test_a_language_models_labels_are_scored_against_shuffled_ones(lexical, explained, tmp_path, monkeypatch):
    monkeypatch.setattr("ssae.llm.open_llm", lambda *_, **__: Oracle())
    folder = shutil.copytree(explained[1], tmp_path / "copy")
    url = "http://127.0.0.1:9/v1?key=secret"
    explanation = ssae.explain(
        tiny.TRACES, lexical, folder, held_out_share=0.4, llm="m", llm_url=url, label_tests=10
    )
    sources = [feature.label_source for feature in explanation][:4]
    assert sources == ["model-labelled"] * 2 + ["unlabelled"] * 2
    assert explanation[2].label is None
    assert explanation[0].category == "Syntax & Structure"
    assert explanation[2].category == "unclassified"
    score = explanation.summary.label_score
    assert score.accuracy == 1 > 0.8 > score.shuffled_accuracy
    assert "secret" not in (folder / "explanation.json").read_text()


def test_the_command_scores_tags_and_keeps_its_result_beside_the_model(data, trained, tmp_path, cli):
    folder = shutil.copytree(trained, tmp_path / "model")
    status, out, _ = cli("explain", data, "-m", folder, "--minutes", 0, "--tags", "kind")
    assert status == 0
    assert "five token features" in out
    tags = {score.tag: score for score in ssae.Explanation.load(folder).summary.tags}
    assert tags["plan"].five_words.f1 > tags["plan"].always_on_f1
    assert tags["plan"].five_token_features.chosen
    status, _, err = cli("explain", data, "-m", folder, "--tags", "kinds")
    assert status == 2
    assert "The steps' columns: kind" in err


def test_companions_and_successors_follow_the_data(lexical, tmp_path):
    steps = ["go the way to x", "x is x", "x", "x"]
    traces = [replace(make_trace(t.question, steps), id=t.id) for t in planted_traces(8)]
    the = ssae.explain(traces, lexical, tmp_path, minutes=0)[0]
    assert [(related.feature, related.share) for related in the.companions] == [(1, 1)]
    assert [(related.feature, related.share) for related in the.successors] == [(2, 1)]


def test_a_store_is_explained_as_its_files_are_and_needs_its_model_only_to_search(trained, tmp_path):
    model = shutil.copytree(trained, tmp_path / "model")
    store = ssae.encode(tiny.TRACES[:8], model, tmp_path / "codes")
    from_traces = ssae.explain(tiny.TRACES[:8], model, tmp_path / "a", minutes=0)
    shutil.rmtree(model)
    assert ssae.explain(store.folder, out=tmp_path / "b", minutes=0) == from_traces
    kinds = {(feature.group, feature.is_behaviour) for feature in from_traces}
    assert kinds == {("content", False), ("behaviour", True), ("concept", False)}
    with pytest.raises(ssae.SSAEError, match="needs the model"):
        ssae.explain(store.folder, out=tmp_path / "b", minutes=1)


@pytest.mark.parametrize(
    "settings", [{"llm_features": 5}, {"label_tests": 1}, {"held_out_share": 0.5, "test": tiny.TRACES}]
)
def test_a_setting_that_would_change_nothing_is_refused(settings, lexical, tmp_path):
    with pytest.raises(ssae.SSAEError, match=next(iter(settings)).replace("_", "-")):
        ssae.explain(tiny.TRACES, lexical, tmp_path, **settings)
