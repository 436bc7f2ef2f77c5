from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure

from ssae.figures import rendered


@pytest.mark.filterwarnings("error")
@pytest.mark.draws
def test_a_users_text_is_drawn_as_text_wherever_it_stands():
    name, figure = "a\x1b $x^$", Figure()
    bars, curve = figure.subplots(2)
    bars.barh([f"bar {name}"], [1])
    bars.set_xticks([0], [f"tick {name}"])
    curve.semilogx([1, 1000], [1, 2], label=f"key {name}")
    curve.set_title(f"title {name}", loc="left")
    curve.legend()
    svg = rendered(figure).decode()
    ElementTree.fromstring(svg)
    for place in ("bar", "tick", "key", "title"):
        assert f"{place} a\\x1b $x^$" in svg
    assert curve.get_xticklabels()[1].get_parse_math()
