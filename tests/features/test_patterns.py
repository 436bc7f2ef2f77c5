import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ssae.store.explanations.patterns import ANY, END, START, Pattern, TokenIndex, trimmed


def predict(patterns, steps):
    return TokenIndex(steps).predict(patterns)


def test_a_literal_star_is_no_wildcard():
    steps = [["2", "*", "3"], ["2", "+", "3"], ["2", "_", "3"]]
    assert predict([Pattern(("2", "*", "3"))], steps).tolist() == [1, 0, 0]
    assert predict([Pattern(("2", None, "3"))], steps).tolist() == [1, 1, 1]
    assert str(Pattern(("_", None, "$"), at_end=True)) == '"_" _ "$" $'


def test_no_pattern_reaches_into_the_next_step():
    assert not predict([Pattern(("a", None, None, "b")), Pattern(("a", "b"))], [["a"], ["b"]]).any()


def test_patterns_of_wildcards_alone_are_dropped():
    assert trimmed([ANY, ANY]) == trimmed([START, ANY, END]) == ()
    assert trimmed([ANY, 3, ANY, END]) == (3, ANY, END)


def plainly(pattern, step):
    size = len(pattern.tokens)
    return any(
        all(wanted in (None, token) for wanted, token in zip(pattern.tokens, step[at:], strict=False))
        for at in range(len(step) - size + 1)
        if (at == 0 or not pattern.at_start) and (at + size == len(step) or not pattern.at_end)
    )


TOKENS = st.lists(st.sampled_from(["a", "b", "z", None]), min_size=1, max_size=3).map(tuple)
PATTERNS = st.builds(Pattern, TOKENS, st.booleans(), st.booleans(), st.floats(0.1, 1))


@settings(derandomize=True, deadline=None)
@given(
    st.lists(PATTERNS, max_size=5, unique_by=str),
    st.lists(st.lists(st.sampled_from("abc"), max_size=5), min_size=1, max_size=5),
)
def test_the_strongest_pattern_that_matches_predicts(patterns, steps):
    expected = [
        max((pattern.activation for pattern in patterns if plainly(pattern, step)), default=0)
        for step in steps
    ]
    assert predict(patterns, steps).tolist() == expected
    index = TokenIndex(steps)
    for pattern in patterns:
        found = np.unique(index.step_at[index.matches(index.shape_of(pattern))]).tolist()
        assert found == [row for row, step in enumerate(steps) if plainly(pattern, step)]
