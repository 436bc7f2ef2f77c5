import shutil

import numpy as np
import pytest
import torch

import ssae
import tiny
from ssae import SSAE, SSAEError
from ssae.moves.fitting import Calibration

FIELDS = {"move_field": "act", "marks": ["unsure"], "networks": 2}


def test_a_head_learns_moves_that_only_the_context_shows(trained, labelled, tmp_path):
    test = labelled(12, seed=1)
    fit = ssae.fit_moves(labelled(60), trained, tmp_path / "mine", test=test, epochs=60, **FIELDS)
    head, words, commonest = (fit.scores.methods[name] for name in ("head", "words", "commonest"))
    assert fit.moves == ("ask", "check", "end", "state", "work")
    assert head.accuracy.value > 0.95 > words.accuracy.value > commonest.accuracy.value
    assert head.f1["check"] > 0.9 > words.f1["check"] and head.f1["unsure"] > 0.9
    assert list(fit.to_pandas()["method"]) == ["head", "words", "commonest"]

    # The saved head is the one that was scored, and it travels with its model.
    SSAE.from_pretrained(tmp_path / "mine").save_pretrained(tmp_path / "copy")
    found = ssae.annotate(test, tmp_path / "copy")
    hits = [a == b for each in found for a, b in zip(each.moves, each.trace.metadata["act"], strict=True)]
    assert np.mean(hits) == pytest.approx(head.accuracy.value)
    assert not (trained / "moves").exists()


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
    model = tiny.model(recipe="paper")  # Its codes need no states, but its head does.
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
