from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ssae.probing.arithmetic import calculations, verify
from ssae.probing.signals import ARITHMETIC, arithmetic_signals

HOLDING = [
    "She pays 6 toy cars * $2 = $12 in all.",
    "It takes 1,200 miles / 60 miles/hour = 20 hours",
    r"\[ \frac{3}{4} \times 20 \text{ pens} = \frac{60}{4} = 15 \]",
    "20% of 50 = 10",
    "3 x 4 = 12 and 3x4=12",
    "10 / 3 = 3.33, or 10 / 3 = 3 with 1 left",
    "2 * 0.33 = 0.66",
    "3 + 4 = 7 * 2 = 14",
    "6 / 1/2 = 12",
    "1 1/2 * 4 = 6",
    "15 / 60 = 25%",
    "2(3 + 4) = 14",
    "2^10 - 24 = 1000",
    "- 5 + 3 = 8",
    "He has 5 bags holding 5 * 3 = 15 pens (3 each)",
    "5 − 8 = -3",
    "12 divided by 4 is 3, and 3 plus 2 makes 5.",
]
FALSE = [
    "So (6 feet + 2 feet) * (8 feet + 2 feet) = 14 square feet.",
    r"$\frac{1}{2} + \frac{1}{3} = \frac{2}{5}$",
    "3 + 4 = 7, and 7 * 2 = 15",
    "10 / 4 = 2.7",
    "12 / 4 = 4",
    "6 times 7 is 41.",
    "25% of 80 = 25",
    "9007199254740992 + 1 = 9007199254740992",
]
UNREAD = [
    "The answer is 12.",
    "1 hour = 60 minutes",
    "x + 9 - 2 = 27",
    "3 + 4 = 2x",
    "81n' - 1 = 3",
    "3:30 - 1:00 = 2:30",
    "Cubes + 5 * 3 = 116",
    "50 + 20% = 60",
    "So 1/2 is 5.",
    "2 * 30 minutes = 1 hour",
    "12 x 1 and 1/4 = 15",
    "5 / 0 = 1",
    "9^9^9^9 = 1",
    "if 3 + 4 == 8:",
    "__import__('os').getpid() + 1 = 2",
    "(" * 500 + "1 + 1" + ")" * 500 + " = 3",
]


@pytest.mark.parametrize(("texts", "verdict"), [(HOLDING, True), (FALSE, False), (UNREAD, None)])
def test_a_calculation_is_false_only_if_no_reading_holds(texts, verdict):
    assert {text[:80]: verify(text) for text in texts} == {text[:80]: verdict for text in texts}


def test_a_calculation_knows_its_place_and_value():
    text = "Then he has $1,000 / 8 = 120 dollars."
    (found,) = calculations(text)
    assert (text[found.span], found.value) == ("1,000 / 8 = 120", Fraction(125))


PIECES = [*"0123456789+-*/^=(){}%.,$ x", r"\frac", r"\text{m}", " of ", " pens", "1/2", "9" * 29, "٣", "\n"]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=16).map("".join))
def test_any_text_gives_finite_signals(text):
    assert (arithmetic_signals(text, [text, f"1 + {text} = 2", f"1 + 1 = {text}"]) < 10).all()


def test_signals_follow_the_numbers_and_never_look_ahead():
    question, steps = "Ana has 3 bags of four pens, and loses 5.", ["3 * 4 = 12", "12 - 9 = 4", "So 4."]
    found = dict(zip(ARITHMETIC, arithmetic_signals(question, steps).T.tolist(), strict=True))
    assert found["false calculation"] == found["operand from nowhere"] == [0, 1, 0]
    assert found["false calculation earlier"] == found["no new number"] == [0, 0, 1]
    assert (arithmetic_signals(question, steps[:1]) == arithmetic_signals(question, steps)[:1]).all()
