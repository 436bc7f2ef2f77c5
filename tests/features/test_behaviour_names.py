import json
from pathlib import Path

import numpy as np
import pytest
import torch

import ssae
import tiny
from ssae.backbone.layout import all_parts
from ssae.features.behaviour_names import layout_dependence, question_dependence
from ssae.features.explain import carry_over
from ssae.sae.network import Activations
from ssae.settings import Use
from ssae.store.inputs import Inputs
from ssae.training.settings import resolve

SAMPLE = Path(__file__).parents[1] / "samples" / "before-f09910a/explanation-v2"
KINDS = [
    ("Let me double-check the {n}.", "verify"),
    ("Hmm.", "monitor"),
    ("So {n} + 2 = 9.", "implement"),
    ("Then {n} * 3 = 6.", "implement"),
    ("- {n} cats", "read"),
]


def thinking(kinds=KINDS, moves=True):
    """Sixty traces with a step of each kind. Only eight of them go on, to talk of the moon."""

    def step(text, move, n):
        columns = {"move": move, "doubt": text == "Hmm."} if moves else {}
        return ssae.Step(text.format(n=n), metadata=columns)

    more = [("The moon.", "analyze")] * 8
    return [
        ssae.Trace(str(n), f"Is it {n}?", tuple(step(*kind, n) for kind in kinds + more * (n < 8)))
        for n in range(60)
    ]


@pytest.fixture(scope="module")
def by_place():
    """A model of behaviours alone. Step n has behaviour n, and all after the fifth have behaviour 5."""
    settings = {"backbone": tiny.backbone(), "architecture": "features", "behaviours": 8, "concepts": 0}
    model = ssae.SSAE.create(resolve(settings).model, "cpu")

    def activate(batch):
        values = torch.eye(8)[np.minimum(all_parts(batch.windows).step, 5)]
        return Activations(values, torch.full_like(values, -1, dtype=torch.long))

    model.activate = activate
    return model


@pytest.fixture(scope="module")
def named(by_place, tmp_path_factory):
    return ssae.explain(thinking(), by_place, tmp_path_factory.mktemp("named"), tags="move", cache=False)


def test_behaviours_get_distinct_names_that_say_what_their_steps_do(named):
    labels = [feature.label for feature in named.behaviours]
    assert labels[0] == "announces a check"
    assert labels[4:] == [
        "restates a given (follows layout)",
        "reasons about the problem (follows topic)",
    ]
    assert len(set(labels)) == 6
    check, pause = named[0].behaviour, named[1].behaviour
    assert (check.fit, check.held_out_fit, check.moves) == (1, 1, {"verify": 1})
    assert check.openings == {"let": 1, "let me": 1}
    assert check.usual_fit < 0.2
    assert pause.marks == {"doubt": 1}
    assert len({example.trace_id for example in named[5].behaviour.typical_steps}) == len(
        named[5].behaviour.typical_steps
    )


def test_behaviours_stay_out_of_patterns_and_their_scores(named):
    assert not any(feature.patterns or feature.score or feature.category for feature in named)
    assert (named.summary.scores, named.summary.paper_protocol, named.summary.unsearched) == (None, None, 0)


def test_a_step_is_named_from_its_strongest_behaviour_beside_the_commonest_tag(named):
    assert named.summary.naming.strongest_behaviour == 1
    assert named.summary.naming.commonest_tag < 0.5
    assert named.move_behaviours["verify"] == (1, 0, 0, 0, 0, 0, 0, 0)


def test_without_moves_names_come_from_wording_and_claim_no_more_than_it_shows(by_place, tmp_path):
    found = ssae.explain(thinking(moves=False), by_place, tmp_path, minutes=0)
    assert [found[0].label, found[1].label] == ["announces a check", "hesitates"]
    assert found[5].behaviour.name.startswith("does various things, ")
    assert (found[0].behaviour.moves, found.move_behaviours) == ({}, {})


def test_a_carried_name_fails_where_the_steps_do_something_else(named, by_place, tmp_path):
    other = thinking([("The cat sat.", "read"), *KINDS[1:]], moves=False)
    found = carry_over(named, Inputs.open(other, by_place, Use()), tmp_path)
    assert (found[0].label_check.holds, found[0].as_shown().label) == (False, None)
    assert {example.after for example in found[0].behaviour.typical_steps} == {"The cat sat."}
    assert found[2].label_check.holds
    assert found[4].label_check is None  # Its name rests on moves, which these traces lack.


def test_a_carried_name_does_not_fail_by_chance(named, by_place, tmp_path):
    other = thinking()[:6] + thinking([("The cat sat.", "read"), *KINDS[1:]])[6:12]
    assert carry_over(named, Inputs.open(other, by_place, Use()), tmp_path)[0].label_check is None


def test_a_carried_name_is_not_tested_on_steps_where_others_lead(named, by_place, tmp_path, monkeypatch):
    def everywhere(batch, activate=by_place.activate):
        values, triggers = activate(batch)
        values[:, 0].clamp_(min=0.6)
        return Activations(values, triggers)

    monkeypatch.setattr(by_place, "activate", everywhere)
    found = carry_over(named, Inputs.open(thinking()[:5], by_place, Use()), tmp_path)
    assert (found[0].rate, found[0].as_shown().label) == (1, "announces a check")


def test_dependence_is_the_share_of_variance_that_questions_or_formats_explain():
    on = np.array([1, 1, 1, 0, 0, 0], bool)
    assert question_dependence(on, np.array([7, 7, 8, 8, 9, 9])) == pytest.approx(1 - (0.5 / 3) / 0.3)
    assert question_dependence(on, np.arange(6)) is None
    formats = np.array([[1, 1, 0, 0, 0, 0], [0] * 6], np.float32).T
    assert layout_dependence(on, formats) == pytest.approx(0.5)


def test_digits_take_their_built_in_labels_and_behaviours_are_shown_first(data, tmp_path, cli):
    model = tiny.model(numbers=1, behaviours=8, expansion=4)
    model.save_pretrained(tmp_path / "model")
    tiny.add_head(tmp_path / "model")
    status, out, _ = cli("explain", data, "-m", tmp_path / "model", "--minutes", 0, "--limit", 10)
    assert status == 0
    assert out.index("Behaviours") < out.index("Drawn at random")
    found, labels = ssae.Explanation.load(tmp_path / "model"), model.built_in_labels()
    assert len(labels) == 40
    assert {each.number: each.label for each in found if each.label_source == "built-in"} == labels
    assert all(feature.behaviour.moves for feature in found.behaviours)  # They are the head's.


def test_the_second_version_of_the_format_opens():
    assert json.loads((SAMPLE / "explanation.json").read_text())["format_version"] == 2
    found = ssae.Explanation.load(SAMPLE)
    assert found.find("announces a check").behaviour.typical_steps[0].after.startswith("Let me")
    assert found.move_behaviours["monitor"][1] == 1
