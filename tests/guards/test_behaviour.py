"""The keys, codes and loss curves of the first release stay as they were."""

import pytest

from guards import behaviour
from guards.surface import released


@pytest.mark.parametrize("command", released("json_keys"))
def test_json_keeps_its_released_keys(sample, command):
    assert not set(released("json_keys")[command]) - set(behaviour.json_keys(sample, command))


def test_the_server_keeps_its_released_routes_and_their_keys(sample):
    now = behaviour.routes(sample)
    assert not [
        (route, key) for route, keys in released("routes").items() for key in keys if key not in now[route]
    ]


def test_objects_keep_their_released_attributes(sample):
    objects, before = behaviour.objects(sample), released("attributes")
    assert not [(kind, name) for kind in before for name in before[kind] if not hasattr(objects[kind], name)]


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
