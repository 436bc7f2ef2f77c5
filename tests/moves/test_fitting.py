import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from moves.labelled import labelled_rows

import ssae
import tiny
from ssae import SSAE, SSAEError
from ssae.moves.calibration import Calibration

FIELDS = {"move_field": "act", "marks": ["unsure"], "networks": 2}


@pytest.fixture(scope="module")
def taught(trained, tmp_path_factory):
    """A model whose head has learned `labelled_rows`, the fit, and its test data."""
    folder, test = tmp_path_factory.mktemp("taught") / "mine", list(labelled_rows(12, seed=1))
    return (
        folder,
        ssae.fit_moves(list(labelled_rows(60)), trained, folder, test=test, epochs=40, **FIELDS),
        test,
    )


def test_a_head_learns_moves_that_only_the_context_shows(trained, taught, tmp_path):
    mine, fit, test = taught
    head, words, commonest = (fit.scores.methods[name] for name in ("head", "words", "commonest"))
    assert fit.moves == ("ask", "check", "end", "state", "work")
    assert head.accuracy.value > 0.95 > words.accuracy.value > commonest.accuracy.value
    assert head.f1["check"] > 0.9 > words.f1["check"] and head.f1["unsure"] > 0.7
    assert list(fit.to_pandas()["method"]) == ["head", "dense", "words", "commonest"]

    # The saved head is the one that was scored, and it travels with its model.
    model = SSAE.from_pretrained(mine)
    model.save_pretrained(tmp_path / "copy")
    # The scores count unfamiliar steps too, to which `annotate` would give no move.
    replace(model.move_head.record, novelty_limit=None).save(tmp_path / "copy/moves")
    found = ssae.annotate(test, tmp_path / "copy")
    pairs = [pair for each in found for pair in zip(each.moves, each.trace.metadata["act"], strict=True)]
    assert np.mean([move == label for move, label in pairs]) == pytest.approx(head.accuracy.value, abs=0.03)
    assert not (trained / "moves").exists()


def test_a_few_corrections_build_on_the_head_and_lose_none_of_it(taught, tmp_path):
    mine, before, test = taught
    few = [
        row | {"act": [None, *row["act"][1:2], *[None] * (len(row["act"]) - 2)]}
        for row in labelled_rows(6, 2)
    ]
    fit = ssae.fit_moves(few, mine, tmp_path / "new", test=test, keep_worse=True, **FIELDS)
    assert fit.built_on_current and (fit.moves, fit.marks, fit.steps) == (before.moves, before.marks, 6)
    head, current, words = (fit.scores.methods[name].accuracy.value for name in ("head", "current", "words"))
    assert head > current - 0.03 and head > words + 0.3
    assert len(SSAE.from_pretrained(tmp_path / "new").move_head.record.questions) == 66


def test_a_worse_head_is_not_put_in_place(taught, tmp_path, caplog):
    mine, _, test = taught
    model = shutil.copytree(mine, tmp_path / "model")
    fit = ssae.fit_moves(list(labelled_rows(6, 2)), model, test=test, afresh=True, epochs=1, **FIELDS)
    assert fit.folder is None and "more mistakes" in caplog.text
    assert (model / "moves/head.json").read_bytes() == (mine / "moves/head.json").read_bytes()


def test_a_head_is_not_compared_on_the_questions_that_it_learned_from(taught):
    with pytest.raises(SSAEError, match="has learned from all of the questions"):
        ssae.fit_moves(list(labelled_rows(6)), taught[0], **FIELDS)


def test_a_move_names_the_features_that_speak_for_it(taught, tmp_path):
    model = SSAE.from_pretrained(taught[0])
    stored = next(ssae.encode(taught[2][:1], model, tmp_path / "codes").encoded())
    activations, head = torch.from_numpy(stored.activations.toarray()), model.move_head
    for step, (move, drivers) in enumerate(
        zip(*stored.rows.select(["move", "drivers"]).to_pydict().values(), strict=True)
    ):
        assert drivers and (activations[step, drivers] > 0).all()
        without = activations.clone()
        without[step, drivers] *= 0.8
        before, after = (head.ensemble(each)[step, :5].log_softmax(0) for each in (activations, without))
        assert after[head.record.moves.index(move)] < before[head.record.moves.index(move)]


def test_a_step_unlike_all_that_the_head_knows_gets_no_move(taught, tmp_path):
    model = shutil.copytree(taught[0], tmp_path / "model")
    rows = ssae.encode(taught[2], model, tmp_path / "codes").table()
    limit = float(np.median(rows["novelty"]))
    record = SSAE.from_pretrained(model).move_head.record
    replace(record, novelty_limit=limit).save(model / "moves")
    rows = ssae.encode(taught[2], model, tmp_path / "again").table().to_pandas()
    assert rows["unfamiliar"].tolist() == (rows["novelty"] > limit).tolist() == rows["move"].isna().tolist()
    assert not rows["marks"][rows["unfamiliar"]].map(len).any()


def test_the_command_scores_folds_and_held_out_values(with_head, labelled, tmp_path, cli):
    model = shutil.copytree(with_head, tmp_path / "model")
    flags = ["--move-field", "act", "--networks", 2, "--epochs", 1, "--hold-out", "by=a"]
    status, shown, _ = cli("fit-moves", labelled(12), "-m", model, *flags)
    assert status == 0 and "F1 of check" in shown and "by = a" in shown and "Calibration error" in shown
    assert (model / "replaced" / "moves-1" / "head.json").exists()
    assert SSAE.from_pretrained(model).move_head.record.fitting["held_out"][0]["questions"] == 6


def test_a_new_folder_gets_the_new_head_and_nothing_is_set_aside(with_head, labelled, tmp_path, caplog):
    ssae.fit_moves(labelled(8), with_head, tmp_path / "new", move_field="act", networks=2, epochs=1)
    assert "have changed" not in caplog.text and not (tmp_path / "new/replaced").exists()
    old, new = (SSAE.from_pretrained(folder).move_head.record for folder in (with_head, tmp_path / "new"))
    assert old.moves == tiny.MOVES != new.moves


def test_no_question_of_the_test_data_is_fitted_on(labelled, tmp_path):
    rows = [
        {"question": f"Q{n}", "steps": ["a", "", "b", "c"], "act": ["x", "x", "y", None]} for n in range(8)
    ]
    model = tiny.model(recipe="paper")  # It has no concept features, and no dense vector.
    settings = {"test": labelled(rows[:2], seed=1), "move_field": "act", "networks": 2, "epochs": 1}
    fit = ssae.fit_moves(labelled(rows), model, tmp_path / "mine", **settings)
    assert (fit.steps, fit.scores.steps, fit.marks) == (12, 4, {})
    moves = ssae.annotate(labelled(rows[:1]), tmp_path / "mine")[0].moves
    assert [move in ("x", "y") for move in moves] == [True, False, True, True]


def test_calibration_mends_logits_that_are_too_sure():
    rng = np.random.default_rng(0)
    true = torch.tensor(rng.normal(size=(4000, 3))).float()
    labels = (
        rng.random((4000, 2)) < torch.stack([true[:, :2].softmax(1)[:, 1], true[:, 2].sigmoid()], 1).numpy()
    )
    calibration = Calibration.fit(3 * true + torch.tensor([0, 0, 3]), labels.astype(int))
    assert calibration.slopes.tolist() == pytest.approx([1 / 3] * 3, abs=0.04)
    assert calibration.shifts.tolist() == pytest.approx([0, 0, -1], abs=0.15)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({}, {"move_field": "kind"}, "No step has the field 'kind'.*act, unsure"),
        ({"act": ["x", "x"]}, {}, "1 different moves"),
        ({"act": ["x", ["x", "y"]]}, {}, "Step 1 of trace 0 .* one move"),
        ({"unsure": [False, "no"]}, {}, "true or false"),
        ({"act": ["x", "unsure"]}, {}, "cannot be called 'unsure'"),
        ({"act": ["x", "y", "x"]}, {}, "Trace 0 has 2 steps, but 3 entries in 'act'"),
        ({"unsure": [True]}, {}, "Trace 0 has 2 steps, but 1 entries in 'unsure'"),
        ({"act": "x"}, {}, "Trace 0 has 2 steps, but the one value 'x' in 'act'"),
        ({"question": "One?"}, {}, "at least 5 questions"),
        ({}, {"hold_out": ["topic"]}, "--hold-out is 'topic'"),
    ],
)
def test_bad_labels_are_named(trained, labelled, change, settings, message):
    row = {"steps": ["a", "b"], "act": ["x", "y"], "unsure": [True, False]}
    data = labelled([{"question": f"Q{number}"} | row | change for number in range(6)])
    with pytest.raises(SSAEError, match=message):
        ssae.fit_moves(data, trained, **FIELDS | settings)


def test_another_model_is_not_overwritten(trained, labelled, tmp_path):
    tiny.model().save_pretrained(tmp_path / "other")
    with pytest.raises(SSAEError, match="another model"):
        ssae.fit_moves(labelled(6), trained, tmp_path / "other", **FIELDS)
