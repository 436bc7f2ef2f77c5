from dataclasses import replace

import pytest

from ssae import Step, Trace
from ssae.store import first_answer as rule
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
        (1, "Speed?", "6", ["She runs 2 * 3 = 6 miles.", "So her speed is 6 mph.", "Wait."]),
        (1, "Heat?", r"754 \text{ K}", ["It starts at 300 K.", "300 * 2.5119 = 753.57 K.", "Wait."]),
        (1, "Flux?", r"9.4 \times 10^{13}", ["It has 9.4 cm.", "That is 4.7e13 * 2 = 9.4 × 10¹³."]),
        (1, "Spin?", r"2\hbar^2", ["It is 2ħ²/3 + 1.", "That gives 2ħ²."]),
        (1, "Which?", "B", ["Maybe the answer is B.", "B is more probable.", "The answer is B."]),
        (1, "What melts?", "A candle", ["Maybe a candle?", "So it is a candle."]),
        (None, "Add 5 and 7.", "12", ["I will add them."]),
    ],
)
def test_the_first_arrival_is_found_and_other_mentions_are_not(expected, question, answer, steps):
    assert first_answer(trace(question, answer, *steps)) == expected


@pytest.mark.parametrize(
    ("answer", "steps"),
    [
        ("A candle", ["The answer is a candle.", "Maybe the answer is ice.", "Or the answer is snow."]),
        ("A wax candle", ["A candle of wax shrinks.", "It burns.", "So the answer is a wax candle."]),
        ("Yes", ["The answer is only Yes or No.", "I would pull it.", "The answer is Yes."]),
        ("0", ["It holds nothing.", "It leaks.", "So the answer is 0."]),
        (r"\frac{kT}{2}", ["It is half of k times T.", r"Final answer: \boxed{\frac{kT}{2}}"]),
    ],
    ids=["wavering", "said before", "yes or no", "nothing", "only in the box"],
)
def test_no_step_is_given_where_it_cannot_be_told(answer, steps):
    assert first_answer(trace("What is it?", answer, *steps)) is None


def test_moves_tell_what_the_words_do_not():
    decided = trace("Do you pull it?", "Yes", "It is hard.", "I would pull it.", "The answer is Yes.")
    assert first_answer(decided, ["monitor", "answer", "answer"]) == 1
    floated = trace("How many?", "120", "Say it is 120.", "So there are 120.")
    assert first_answer(floated) == 0
    assert first_answer(floated, ["explore", "analyze"]) == 1


def test_the_work_is_linear_in_a_trace_that_repeats_itself(monkeypatch):
    def texts_read(repeats):
        read = []
        with monkeypatch.context() as patch:
            for name in ("plain", "values", "mentions"):
                parse = getattr(rule, name)
                patch.setattr(rule, name, lambda text, parse=parse: read.append(text) or parse(text))
            loop = [text for n in range(repeats) for text in ("5 + 7 = 12.", f"And 1 + {n + 20} = {n + 21}.")]
            assert first_answer(trace("Add 5 and 7.", "12", *loop)) == 2 * repeats - 2
        return len(read)

    assert texts_read(2000) < 11 * texts_read(200)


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


def test_a_calculation_that_only_checks_the_answer_does_not_make_it_a_stage_on_the_way():
    checked, moves = trace("Add 5 and 7.", "12", "5 + 7 = 12.", "12 - 7 = 5.", "Hence 12."), ["implement"] * 3
    assert first_answer(checked, moves, [(), ("checking",), ()]) == 0 != first_answer(checked, moves)
