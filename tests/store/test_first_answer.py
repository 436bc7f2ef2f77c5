from dataclasses import replace

import pytest

from ssae import Step, Trace
from ssae.store.first_answer import first_answer, is_declined


def trace(question, answer, *texts):
    return Trace("t", question, tuple(Step(text, thinking=True) for text in texts), answer=answer)


@pytest.mark.parametrize(
    ("expected", "question", "answer", "steps"),
    [
        (2, "4 cats share 16 fish.", "4", ["There are 4 cats.", "So I take 16 / 4.", "That is 4.", "Wait."]),
        (2, "Ribbon: 144, 6, 6.", "12", ["6 + 6 = 12 gifts.", "Take 144 divided by 12.", "That gives 12."]),
        (0, "Add 5 and 7.", "12", ["5 + 7 = 12.", "Let me check.", "12 - 7 = 5.", "The answer is 12."]),
        (1, "Cost?", "2400", ["It is 24 each.", "In all $2,400.00.", "So 2400."]),
        (1, "Time?", r"53 \text{ minutes}", ["It is 530 seconds.", "48 + 5 = 53."]),
        (1, "Chance?", r"\dfrac{1}{4}", ["There is 1 way in 4.", "So it is 0.25."]),
        (1, "Solve.", "-3", ["We get 5 - 3 = 2.", "So x = -3."]),
        (1, "Side?", r"2\sqrt{3}", ["It is sqrt(12).", "That is 2√3."]),
        (1, "Which?", "B", ["B is about cats.", "I think the answer is (B)."]),
        (1, "Seeds?", None, ["Hmm.", "There is not enough information.", "It cannot be determined."]),
        (None, "Add 5 and 7.", "12", ["I will add them."]),
    ],
)
def test_the_first_arrival_is_found_and_other_mentions_are_not(expected, question, answer, steps):
    assert first_answer(trace(question, answer, *steps)) == expected


def test_the_write_up_and_a_trace_that_was_cut_off_have_no_first_answer():
    solved = trace("Add 5 and 7.", "12", "It is 12.")
    assert first_answer(replace(solved, steps=(Step("Add.", thinking=True), Step("It is 12.")))) is None
    assert first_answer(replace(solved, cut_off=True)) is None
    assert first_answer(replace(solved, steps=(Step("Add."), Step("It is 12.")))) == 1


@pytest.mark.parametrize(
    ("answer", "steps", "expected"),
    [
        ("234", ["There are 234 boys, but there is not enough information to count the peaches."], True),
        (None, ["**Answer:** The problem lacks sufficient information."], True),
        ("0", ["It cannot be determined, so I assume none.", r"\boxed{0}"], False),
        ("5", ["She has 5 left."], False),
    ],
)
def test_a_refusal_counts_though_it_mentions_a_number_unless_it_marks_one(answer, steps, expected):
    assert is_declined(answer, steps) == expected
