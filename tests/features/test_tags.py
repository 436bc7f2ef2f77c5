import numpy as np
from scipy import sparse

from ssae.features.tags import Columns, score_tags


def columns(fitted, held_out):
    return Columns(*(sparse.csc_array(np.array(side, np.float32).T) for side in (fitted, held_out)), "abc")


def test_rules_are_chosen_on_the_fitted_steps_and_scored_on_the_others():
    tags = [{"x"}] * 6 + [set()] * 6 + [None]
    # Above 2, `a` has four of the six. `b` has the other two. `c` is perfect on the held-out steps alone.
    features = columns(
        [[3] * 4 + [0] * 2 + [1] * 7, [0] * 4 + [1] * 2 + [0] * 6 + [9], [0] * 6 + [1] * 7],
        [[2.5, 0, 1.5, 0], [0, 1, 0, 1], [1, 1, 0, 0]],
    )
    tied = columns([[1] * 13], [[1] * 4])
    (score,) = score_tags(tags, [{"x"}, {"x"}, set(), set()], features, tied, columns([[0] * 13], [[0] * 4]))
    assert (score.best_feature.chosen, score.best_feature.f1) == (("a",), 2 / 3)
    assert (score.five_features.chosen, score.five_features.f1) == (("a", "b"), 0.8)
    assert score.five_words.f1 == score.always_on_f1 == 2 / 3
    assert (score.five_token_features.chosen, score.five_token_features.f1) == ((), 0)
