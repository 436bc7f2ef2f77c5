from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import average_precision_score

import ssae
from ssae.moves.teaching.learning import HeadTrial, Learner
from ssae.moves.teaching.regression import CodeRegression, Lesson
from ssae.store.marks import MarkRecord, head_probabilities


def precision(mark, truth):
    return average_precision_score(truth.label, mark.score().probability)


def places(table):
    return set(zip(table.trace_id, table.step, strict=True))


def test_rounds_teach_a_mark_that_holds_on_other_traces_with_no_backbone(
    store, truth, answers, backbone_reads
):
    labels = truth[truth.label & (truth.half == 0)].head(2)
    for _ in range(6):
        asked = ssae.teach(store, "checks", labels=labels, where=["half=0"]).to_label(5)
        assert len(asked) == 5
        assert places(asked) <= places(truth[truth.half == 0]) - places(labels)
        assert list(asked.text) == list(answers(asked).text)
        labels = pd.concat([labels, answers(asked)])
    scores = ssae.teach(store, "checks", labels=labels, where=["half=0"]).score(store)
    assert scores[["trace_id", "step"]].equals(truth[["trace_id", "step"]].astype({"step": "int32"}))
    other = truth.half == 1
    assert truth.label[other].mean() < 0.2
    assert average_precision_score(truth.label[other], scores.probability[other]) > 0.8
    assert not backbone_reads


def test_labels_outside_where_are_not_learned_from(store, truth, caplog):
    true = truth[truth.label]
    given = ssae.teach(store, "checks", labels=true, where="half=0")
    assert "left out" in caplog.text
    assert given.record == ssae.teach(store, "checks", labels=true[true.half == 0], where="half=0").record


def test_the_head_plays_no_part_in_a_new_mark_of_the_same_name(store, truth, mark):
    namesake = ssae.teach(store, "doubt", labels=truth[truth.label].head(3))
    pd.testing.assert_frame_equal(namesake.score(), mark.score())


def test_a_feature_shares_the_evidence_of_one_that_decodes_alike():
    decoder = np.array([[1, 0], [1, 0], [0, 1], [0, 1]], np.float32)
    sample = sparse.csr_array(np.eye(4, dtype=np.float32))
    lesson = Lesson(sample[[0, 2]], np.array([1.0, 0.0]), np.ones(2), np.zeros(2))
    shared, apart = (
        CodeRegression.scaled_to(sample, {"concept": range(4)}, given).fit(lesson).logits(sample)
        for given in (decoder, None)
    )
    assert shared[1] - shared[3] > 1
    assert apart[1] == pytest.approx(apart[3])


def test_example_sentences_start_a_mark_and_are_read_only_once(store, truth, path, backbone_reads):
    examples = list(truth[truth.label].text[:2])
    mark = ssae.teach(store, "checks", examples=examples, out=path)
    assert precision(mark, truth) > 0.7
    backbone_reads.clear()
    assert ssae.teach(store, "checks", examples=examples, out=path).record == mark.record
    assert not backbone_reads


def test_a_pattern_and_a_feature_give_guesses_that_can_still_be_asked_about(store, truth, mark):
    by_pattern = ssae.teach(store, "checks", pattern="CHECK")
    assert precision(by_pattern, truth) > 0.8
    assert by_pattern.counts == (0, 0, 0)
    assert set(by_pattern.to_pandas().source) == {"pattern"}
    assert places(by_pattern.to_pandas()) <= places(by_pattern.to_label(len(truth)))
    strongest = mark.top_features(1)[0].feature
    by_feature = ssae.teach(store, "checks", features=strongest).record.labels
    assert by_feature
    assert all(strongest in label.features and label.source == "feature" for label in by_feature)


def test_the_steps_of_a_finding_are_guesses_and_so_no_audit_takes_them_for_true(store, truth):
    mark = ssae.teach(store, "checks", guesses=truth[truth.label][["trace_id", "step"]])
    assert precision(mark, truth) > 0.8
    assert not mark.audit(10).draw.audit.steps


def test_a_field_of_the_data_gives_its_labels(store, truth):
    assert ssae.teach(store, "checks", label_field="checks").counts == (
        truth.label.sum(),
        (~truth.label).sum(),
        0,
    )


def test_an_answer_is_in_the_file_at_once_and_undo_takes_it_out(mark, path):
    before, ask = mark.record, mark.next_step()
    mark.answer(ask, False)
    last = MarkRecord.read(path).labels[-1]
    assert (last.text, last.label, last.source) == (ask.text, False, "user")
    assert mark.next_step() != ask
    assert mark.undo() == ask
    assert MarkRecord.read(path) == before
    assert mark.undo() is None


def test_an_answer_outlives_ctrl_c_in_the_fit(store, mark, path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "fit", interrupt)
        mark.answer(mark.next_step(), True)
    resumed = ssae.teach(store, "checks", out=path)
    assert resumed.counts == (4, 0, 0)
    assert resumed.record.weights != mark.record.weights


def test_two_teachers_do_not_write_over_each_other(store, mark, path):
    other = ssae.teach(store, "checks", out=path)
    other.answer(other.next_step(), True)
    with pytest.raises(ssae.SSAEError, match="Another process"):
        mark.answer(mark.next_step(), False)
    assert MarkRecord.read(path) == other.record


def test_labels_outlive_a_change_of_model_and_of_data(store, truth, mark, path, thinker):
    kept = [
        trace for _, trace in ssae.CodeStore(store).traces() if trace.id != mark.record.labels[0].trace_id
    ]
    with pytest.raises(ssae.SSAEError, match="another model"):
        ssae.stats(kept, thinker, marks=path)
    again = ssae.teach(kept, "checks", thinker, out=path)
    assert again.record.model != mark.record.model
    assert again.to_pandas().equals(mark.to_pandas())
    assert all(
        label.features and max(label.features) < len(again.record.weights) for label in again.record.labels
    )
    assert average_precision_score(truth.label, again.score(store).probability) > 2 * truth.label.mean()


def test_a_correction_that_wins_on_unseen_labels_is_put_in_place(store, truth):
    labels = truth[truth.half == 0]
    mark = ssae.teach(store, "doubt", labels=labels, correct=True)
    of_head = head_probabilities(ssae.CodeStore(store).table(["mark_probabilities"]), "doubt")
    assert mark.trial.head_mistakes == ((of_head >= 0.6) != truth.label)[labels.index].sum()
    assert mark.trial.mistakes < mark.trial.head_mistakes
    assert precision(mark, truth) > average_precision_score(truth.label, np.nan_to_num(of_head)) + 0.2


def test_a_correction_that_does_no_better_leaves_the_head_unless_asked(store, truth):
    """The labels of a single question leave nothing to learn from once that is held out."""
    labels = truth[truth.trace_id == "000"]
    of_head = ssae.teach(store, "doubt", correct=True).score()
    mark = ssae.teach(store, "doubt", labels=labels, correct=True)
    assert not mark.trial.is_better
    pd.testing.assert_frame_equal(mark.score(), of_head)
    assert (
        not ssae.teach(store, "doubt", labels=labels, correct=True, keep_worse=True).score().equals(of_head)
    )


def test_a_correction_must_beat_the_head_in_mistakes_and_in_log_loss():
    better = HeadTrial(labels=40, mistakes=5, head_mistakes=9, log_loss=0.4, head_log_loss=0.6)
    assert better.is_better
    assert not better._replace(mistakes=10).is_better
    assert not better._replace(log_loss=0.7).is_better


def test_steps_that_the_user_picked_cannot_put_a_correction_in_place(store, truth, answers):
    wrong = truth[ssae.teach(store, "doubt", correct=True).score().marked != truth.label]
    mark = ssae.teach(store, "doubt", labels=wrong.groupby("trace_id").head(2), correct=True)
    assert sum(mark.counts) > 20
    assert (mark.trial.labels, mark.record.weights) == (0, ())
    mark.add_labels(answers(mark.to_label(20)))
    assert mark.trial.labels == 20


def test_a_language_model_labels_in_rounds_that_are_recorded_as_its_own(store, truth, mark, path, server):
    def answer(body):
        step = body["messages"][0]["content"].partition("\nStep: ")[2].partition("\n")[0]
        return server.says("Yes." if "check" in step.lower() else "no")

    server.answer = answer
    asking = {"llm": "judge", "llm_url": server.url, "description": 'Checks "work".', "count": 25}
    labels = ssae.teach(store, "checks", out=path, **asking).to_pandas()[3:]
    assert len(labels) == 25
    assert {*labels.source, *labels.labeller} == {"model", "judge"}
    assert list(labels.label) == list(labels.text.str.contains("check", case=False))
    assert r'"Checks \"work\"."' in server.bodies[0]["messages"][0]["content"]
    server.bodies.clear()
    ssae.teach(store, "checks", out=path, **asking)
    assert not server.bodies


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "Start checks with"),
        ({"pattern": "("}, "no regular expression"),
        ({"pattern": "zebra crossing"}, "matches none"),
        ({"examples": [" "]}, "empty"),
        ({"correct": True}, "no move or mark 'checks'"),
        ({"pattern": "a", "llm": "x"}, "description"),
        ({"labels": [("000", 0, False)]}, "None of the labels is true"),
        ({"labels": [("0", 0, True)]}, "No trace has the id '0'"),
        ({"labels": [("000", 99, True)]}, "no step 99"),
        ({"labels": [("000", -1, True)]}, "counts from 0"),
        ({"labels": [("000", 0, "maybe")]}, "label 'maybe'"),
        ({"labels": [("000", 0, True), ("000", 0, False)]}, "true and false"),
    ],
)
def test_a_bad_start_is_refused_with_its_cause_and_writes_nothing(store, path, given, cause):
    if "labels" in given:
        given = {"labels": pd.DataFrame(given["labels"], columns=["trace_id", "step", "label"])}
    with pytest.raises(ssae.SSAEError, match=cause):
        ssae.teach(store, "checks", out=path, **given)
    assert not path.exists()


def test_no_other_file_or_mark_is_written_over(store, mark, path, tmp_path):
    (tmp_path / "notes.json").write_text("{}")
    replace(mark.record, labels=()).write(tmp_path / "other.json")
    for attempt in (
        lambda: ssae.teach(store, "other", pattern="a", out=path),
        lambda: ssae.teach(store, "checks", pattern="a", out=tmp_path / "notes.json"),
        lambda: mark.save(tmp_path / "other.json"),
    ):
        with pytest.raises(ssae.SSAEError, match="holds"):
            attempt()
