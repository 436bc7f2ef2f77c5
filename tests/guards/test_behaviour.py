"""The codes and loss curves of the first release stay as they were."""

import json

import pytest

from guards import behaviour


def released(name):
    return json.loads((behaviour.RELEASED / f"{name}.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", released("loss_curves"))
def test_seeded_training_follows_the_released_curve(sample, name):
    now = behaviour.loss_curve(sample, name)
    for figure, values in released("loss_curves")[name].items():
        assert now[figure] == pytest.approx(values, rel=1e-3), figure


def test_math_small_gives_its_released_codes():
    """Other CPUs add up floats in another order, which moves a value by far less than the tolerance."""
    now = behaviour.math_small_codes()
    for text, code in released("math_small").items():
        absent = dict.fromkeys(code | now[text], 0)
        assert absent | now[text] == pytest.approx(absent | code, abs=1e-3), text
