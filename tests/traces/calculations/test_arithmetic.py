import json
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ssae.checking.steps.signals import ARITHMETIC, arithmetic_signals
from ssae.traces.calculations.arithmetic import calculations, verify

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


def test_the_listed_cases():
    cases = map(json.loads, Path(__file__).with_name("calculations.jsonl").read_text("utf-8").splitlines())
    assert not [case for case in cases if (verify(*case["steps"]) is False) != case["expected_false"]]


NOT_FALSE = {
    "long division": [
        "45/7=6*7=42, remainder 3",
        "45 / 7 = 6 * 7 = 42",
        r"\frac{45}{7} = 3 \text{ is the remainder}",
        "45 / 7 = 3 left over",
        "10 + 5 leaves 1 when divided by 7.",
        "4 * 5 = 6 modulo the prime.",
    ],
    "other operations": [
        "5 ^ 3 = 6",
        "12 ^ 10 ^ 1 = 7",
        "In Boolean algebra, 1 + 1 = 1.",
        "Their nim-sum is 5 + 3 = 6.",
        "In GF(2), 1 + 1 = 0.",
        "By concatenation, 12 + 3 = 123.",
        "1 << 2 + 1 = 8",
    ],
    "labels": [
        "18 heartbeats in 15 seconds * 4 (to make a minute) = 72 heartbeats",
        "3 bags of 4 + 2 = 14",
        "2 (hours) + 30 (minutes) = 150",
        "4 (squared) + 3 = 19",
        "2(length) + 2(width) = 20",
        "2 (length) + 2 (width) = 20",
        "2 * (price) + 3 + 4 = 20",
        "10 (for 2 days) + 5 (for 1 day) = 25",
    ],
    "units with powers": [
        "The volume is 2 m × 3 m × 4 m = 24 m³.",
        "3 cm^2 * 4 cm = 12 cm^3",
        r"$6\,\mathrm{m}^{2} + 3\,\mathrm{m}^{2} = 9\,\mathrm{m}^{2}$",
        r"$\frac{1}{2}(3\text{ cm})(9\text{ cm}-5\text{ cm})=6\text{ cm}^2$",
        "9.8 m/s^2 * 2 s = 19.6 m/s",
        "1000 kg/m³ × 2 m³ = 2000 kg",
        "12 * 10 = 120 in^2, and 5 * 4 = 20 units^2, and 5 * 5 = 25 sq ft",
        "2 m × 3 m = 60,000 cm²",
        "10 * 3 = 30 m s^-1",
        "2 * 8 = 16 km^{2}",
        "4 * 5 = 20 N/m^2",
    ],
    "conversions": [
        "2 feet + 3 inches = 27 inches",
        "90 + 45 = 2 hours 15 minutes",
        "$2 + 50 cents = $2.50",
        "60 mph * 30 minutes = 30 miles",
        "1.5 million * 2 = 3,000,000",
        "3 * 8 = 2 dozen",
        "3 * 40 = $1.20",
        r"6 \mbox{ feet}^2 \frac{144 \mbox{ inches}^2}{1 \mbox{ foot}^2} = 864",
        "1 km / 2 hours = 1000 meters / 7200 seconds",
        "2 cows + 3 hens = 14 legs",
        r"\frac{1}{2} \text{ inch} = 20 \text{ miles}",
    ],
    "questions and guesses": [
        "Does 6 * 7 = 48 hold here?",
        "Hmm, 64*89=5,700? Let me see.",
        "Let me check whether 13 * 7 = 81.",
        "Suppose that $2 + 2 = 5$.",
        "If 9 * 9 = 80, the rest would follow.",
        "Maybe 14 * 12 = 158.",
        "So 3 * 4 = 6 + 7 = 13, right?",
    ],
    "denials": [
        "It is not true that 6 * 7 = 48.",
        "Then 2 + 3 = 6, a contradiction.",
        "This gives 2(3) + 1 = 9, which is impossible.",
        "We get 5 * 5 = 20. This is false.",
        "I mistakenly wrote 7 * 8 = 54.",
        "The student claims 12 + 9 = 22, but it is 21.",
        "3 + 4 = 8 (false)",
        "3 + 4 = 8 ✗",
        "7 * 8 = 54 is incorrect.",
        "7 * 8 = 54 doesn't hold.",
        r"7 \cdot 8 \neq 54",
    ],
    "rounding": [
        "2 / 3 = 0.67, or 2 / 3 = 66.7%",
        "98 * 51 ≈ 5000",
        "487 + 316 = 800, to the nearest hundred.",
        "3.14 * 25 = 78.54",
        "120 * 2/3 = 120 * 0.66",
        "10 - 6.666 * 1.5 = 10 - 10",
        "1,000,000 / 3 = 333,000",
        "6.67 × 10^-11 × 5.97 × 10^24 = 3.98 × 10^14",
        "6 × 10^8 / 3 × 10^2 = 2 × 10^6",
        r"1/6 = 0.1\overline{6}",
    ],
    "remainders": [
        "17 ÷ 5 = 3 R 2",
        "49/2 = 24*2 + 1",
        "17 / 5 = 3 with a remainder of 2",
        "The remainder when 17 divided by 5 is 2.",
        "17 % 5 = 2, and 17 // 5 = 3",
        "53 divided by 7 is 7*7=49 and 4 more",
        "9 / 4 = 2 and 1/4",
    ],
    "clocks and other cycles": [
        "11 + 3 = 2 pm",
        "0900-0130 = 0730 hours",
        "On a clock, $11 + 3 = 2$.",
        "9 a.m. + 5 hours = 2 p.m.",
        "On a clock, 10 + 5 = 3.",
        "10:30 + 45 minutes = 11:15",
        "5 + 4 = 2 (mod 7)",
        r"$3 \cdot 5 = 1 \pmod{7}$",
        "Modulo 7, we have 5 + 4 = 2.",
        "The last digit of 7 * 8 is 6.",
        "350° + 20° = 10°",
    ],
    "bases": [
        "In binary, 1 + 1 = 10.",
        "In base 8, 17 + 5 = 24.",
        "12 + 4 = 21 (base 5)",
        "101₂ + 11₂ = 1000₂",
        "0x1F + 1 = 32",
        "$7_{8} + 1_{8} = 10_{8}$",
    ],
    "algebra": [
        "49 - 3ab = 6",
        "65 + 2xy = 105",
        "5 m + 3 = 13",
        "36x2 - 4 = 0",
        "b2 - 4ac = 32 - 4*1*2 = 1",
        "3Ana + 30 = 45",
        "4s + 16 = 2s + 32",
        "sqrt(2)/2 ≈ 0.7071",
        "7 @ 2 + 1 = 50",
    ],
    "numbers": [
        r"500 \times \$80 = \$40,\!000",
        "2,5 * 2 = 5",
        "14 400 / 80 = 180",
        "1.000 + 500 = 1.500",
        "62 + 82 = 100",
    ],
    "parts of more": [
        "   - 31 + 2 = 33",
        "Day 2 - 5 * 3 = 15",
        "half of 10 + 2 = 7",
        "10% of (3*80) = 10% of 240 = 24",
        "2**3 + 1 = 9",
        "7.5/1/2 = 15, and 7×6×5 / 3×2×1 = 35",
        "90 + year2 + 45 = 200",
        "The hour (6-7) is $15.",
        "32 * $0.25 = $8 + 95 * $0.10 = $9.50 + 120 * $0.05 = $6",
        "- (2)^3 + 6 = -2",
        "7*21=147,147+53=200",
        "-64 + 32 + 12 = (-64 + 32) = -32 + 12 = -20",
        "289*10 = 2890 + 289*3 = 867",
        "27 + 18 - 9 = 27 + 18 = 45 - 9 = 36",
        r"x = 2 + 3 \\ x = 7",
        "3/3 - 2/3 = 1/3 of $150",
        "241*79 = 241*70 = 16,870 and 241*9 = 2,169",
        "Months 15-24 is 10 months.",
        r"\[ c + s = \frac{1}{2} \] \[ cs = -\frac{3}{8} \]",
    ],
}


@pytest.mark.parametrize("kind", NOT_FALSE)
def test_what_may_be_right_or_is_not_claimed_is_not_false(kind):
    assert not [text for text in NOT_FALSE[kind] if verify(text) is False]


CORRECTIONS = {
    "64 (total) - 27 (videos) - 19 (photos) = 0": "64 - 27 - 19 is 18, not 0",
    "64 GB (total space) - 27 GB (Ana's videos) = 47 GB (left)": "64 - 27 is 37, not 47",
    "118 (tickets) * $12 (price per ticket) = $1456": "118 × 12 is 1416, not 1456",
    r"$8 (\text{cats}) + 5 (\text{dogs}) = 14$": "8 + 5 is 13, not 14",
    "5 ^ 3 = 15": "5^3 is 125, not 15",
    "45 / 7 = 5 * 7": "45 / 7 is about 6.42857, not 5 × 7",
    "There are 44 singers + 6 latecomers = 48 people.": "44 + 6 is 50, not 48",
    "The floor is 4 m × 5 m = 24 m².": "4 × 5 is 20, not 24",
    "Area = 6 * 7 = 48 cm^2.": "6 × 7 is 42, not 48",
    r"$2 \cdot 3 \cdot 4 = 26 \text{ cm}^3$": "2 × 3 × 4 is 24, not 26",
    "It costs 27 m² × $10/m² = $290.": "27 × 10 is 270, not 290",
    r"$\frac{9}{12} + \frac{10}{12} = \frac{19}{24}$": "9/12 + 10/12 is 19/12, not 19/24",
    r"\[ \text{Sum} = 52 + 24 \] \[ \text{Sum} = 78 \]": "52 + 24 is 76, not 78",
    "x &= 52 + 24 \\\\\n &= 78": "52 + 24 is 76, not 78",
    "He must carry 42 * 75 = 3300 pounds.": "42 × 75 is 3150, not 3300",
    r"\[ -24 + 16 = 0.\]": "-24 + 16 is -8, not 0",
    "They wrote 100 + 200 + 4000 = 4200 in 1 week.": "100 + 200 + 4000 is 4300, not 4200",
    "5000 * 2% + 8000 * 1% = 200": "5000 × 2% + 8000 × 1% is 180, not 200",
    "1/2 + 1/2 = 1/4": "1/2 + 1/2 is 1, not 1/4",
    "25% of 80 = 30 dollars.": "25% of 80 is 20, not 30",
    "So 15 percent of 200 is 35.": "15% of 200 is 30, not 35",
    r"$20\% \text{ of } 50 = 15$": "20% of 50 is 10, not 15",
    "30% + 20% = 60%": "30% + 20% is 50%, not 60%",
    "If she buys 3 boxes, she would need 3 * 4 = 13 dollars.": "3 × 4 is 12, not 13",
    "He got 20 - 3 = 16 wrong, which is not enough. Is that all?": "20 - 3 is 17, not 16",
    "The base is 6, so the area is 6 * 4 / 2 = 14.": "6 × 4 / 2 is 12, not 14",
    "2 hours * 60 = 130 minutes": "2 × 60 is 120, not 130",
    r"3² + 4² = \boxed{24}": "3² + 4² is 25, not 24",
    "180° - 30° = **140**°": "180 - 30 is 150, not 140",
    "100 / 3 = 35.5": "100 / 3 is about 33.3333, not 35.5",
    "$12.99 * 3 = $38.99": "12.99 × 3 is 38.97, not 38.99",
    "7 * 8 = 54. Wait, that is wrong.": "7 × 8 is 56, not 54",
    "1,200 * 3 = 3,500 and no more": "1,200 × 3 is 3,600, not 3,500",
}


def test_a_false_calculation_is_corrected_in_a_sentence():
    found = {text: [c.correction for c in calculations(text) if not c.holds] for text in CORRECTIONS}
    assert found == {text: [sentence] for text, sentence in CORRECTIONS.items()}


def test_the_question_may_name_the_base():
    assert not calculations("5 + 3 = 12")[0].holds
    assert not calculations("5 + 3 = 12", "Add 45 and 13 in base 6.")


@pytest.mark.parametrize(
    ("question", "text"),
    [
        ("What is the XOR of 5 and 3, plus 1?", "5 ^ 3 + 1 = 7"),
        ("Define a * b = a + 2b. What is 3 * 4?", "3 * 4 = 11"),
        ("If 1 + 4 = 5 and 2 + 5 = 12, what is 3 + 6?", "3 + 6 = 21"),
    ],
)
def test_the_question_may_give_an_operator_another_meaning(question, text):
    assert not calculations(text)[0].holds
    assert not calculations(text, question)


def test_a_calculation_knows_its_place_and_value():
    text = "Then he has $1,000 / 8 = 120 dollars."
    (found,) = calculations(text)
    assert (text[found.span], found.value) == ("1,000 / 8 = 120", Fraction(125))


PIECES = [*"0123456789+-*/^=(){}%.,$ x", r"\frac", r"\text{m}", " of ", " pens", "1/2", "9" * 29, "٣", "\n"]
PIECES += ["²", "≈", " is ", " m", " hours", "**", r"\]", "0.00", " mod ", " base 2", "°"]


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
