import pytest

import ssae
from ssae.steering.sweeps.rules import shown_by_rules

QUESTION = "Ana has 3 bags of 4 pens. She gives 5 pens to Bo. How many pens does she have left?"
WORK = ["She has 3 * 4 = 12 pens.", "Then 12 - 5 = 7 are left."]


def shown(name, *steps):
    found = shown_by_rules(ssae.make_trace(QUESTION, [*WORK, *steps]))
    return [name in names for names in found[len(WORK) :]]


def test_a_check_that_works_a_result_out_again_counts_with_its_announcement_and_verdict():
    steps = ["Let me check.", "Adding back, 7 + 5 = 12.", "That matches.", "The answer is 7."]
    assert shown("checking", *steps) == [True, True, True, False]
    assert shown("checking", *steps[1:3]) == [True, True]


def test_only_the_steps_of_a_check_that_announce_or_judge_are_verify():
    steps = ["Let me check.", "Adding back, 7 + 5 = 12.", "That matches."]
    assert shown("verify", *steps) == [True, False, True]
    assert shown("implement", *steps) == [False, True, False]


@pytest.mark.parametrize(
    "steps",
    [
        ["Let me check.", "Yes, that is correct.", "Let me verify again.", "It checks out."],
        ["Let me check.", WORK[1], "That is correct."],
        ["Let me check.", "We get 7 * 9 = 63.", "That is correct."],
        ["Let me check.", "We know that 2 + 2 = 4.", "That is correct."],
        ["So 7 + 5 = 12."],
        ["Let me check.", "Next, 12 / 2 = 6 and 6 - 1 = 5."],
        ["Let me check.", "Then x + 5 - 7 = 12.", "That is correct."],
    ],
    ids=["words alone", "a copy", "new work", "other numbers", "no check", "a given by chance", "algebra"],
)
def test_the_wording_of_a_check_is_not_enough(steps):
    assert not any(shown("verify", *steps) + shown("checking", *steps))


@pytest.mark.parametrize(
    ("name", "real", "hollow"),
    [
        ("read", ["Ana gives Bo 5 pens."], ["The question says that Ana has 9 pens."]),
        ("analyze", ["Because the bags are equal, the total is a product."], ["So it must."]),
        ("plan", ["Next I will subtract the gift from the total."], ["Next I will find it."]),
        ("implement", ["Twice that is 2 * 7 = 14."], ["It is 14."]),
        ("explore", ["Maybe Bo returns the pens later."], ["Maybe, maybe."]),
        ("monitor", ["Hmm, let me think."], ["Wait, 7 pens."]),
        ("answer", ["The answer is 7."], ["I have an answer."]),
        ("doubt", ["I am not sure.", "Does Bo get 5 pens?"], ["I am not sure.", "Hmm."]),
        ("backtrack", ["No, that is wrong.", "She has 8."], ["No, that is wrong.", WORK[1]]),
    ],
)
def test_each_rule_asks_for_substance(name, real, hollow):
    assert shown(name, *real)[0] and not shown(name, *hollow)[0]
