"""Searches against features whose rule is known."""

import re

import numpy as np
import pytest

from ssae.features.ablation import Search, Token
from ssae.store.explanations.patterns import ANY, END, START

MARKS = {ANY: "_", START: "^", END: "$"}


def search(rule, text, trigger, substitutes=""):
    """Each letter is a token. Returns the patterns, and how many rewritings it took."""
    step = [Token(START, None), *(Token(ord(c), ord(c)) for c in text), Token(END, None)]
    proposed = [Token(ord(c), ord(c)) for c in substitutes]
    running = Search(step, 1.0, ord("~"), lambda *_: proposed).run(trigger and text.index(trigger) + 1)
    asked, count = next(running), 0
    while True:
        count += len(asked)
        try:
            asked = running.send(
                np.array([float(bool(re.search(rule, "".join(map(chr, ids))))) for ids in asked])
            )
        except StopIteration as ended:
            return {"".join(MARKS.get(n) or chr(n) for n in shape) for shape in ended.value}, count


@pytest.mark.parametrize(
    ("rule", "trigger", "pattern"),
    [
        ("e", "e", "e"),
        ("c.e", "e", "c_e"),
        ("e.g", "e", "e_g"),
        ("^a", "a", "^a"),
        ("l$", "l", "l$"),
        ("^.b", "b", "^_b"),
        ("d.", "e", "d"),
        ("e", None, "e"),
    ],
)
def test_the_rule_is_among_the_patterns(rule, trigger, pattern):
    assert pattern in search(rule, "abcdefghijkl", trigger)[0]


def test_a_lexical_feature_costs_one_rewriting():
    assert search("e", "abcdefghijkl", "e") == ({"e", "de", "ef"}, 1)


def test_only_substitutes_that_keep_the_activation_widen_a_pattern():
    found, _ = search("[dx][ey]", "abcdefg", "e", substitutes="xyz")
    assert {"de", "xe", "dy"} <= found
    assert not any("z" in pattern or "dx" in pattern for pattern in found)
