"""Answers that are not numbers. What cannot be told is unknown, and never wrong."""

import pytest

GASES = ["oxygen", "carbon dioxide", "neon"]


@pytest.mark.parametrize(
    "fields",
    [
        {"choices": GASES, "answer": 1},
        {"choices": GASES, "label": "1"},
        {"choices": GASES, "answer": "Carbon dioxide"},
        {"choices": {"text": GASES, "label": ["A", "B", "C"]}, "answerKey": "B"},
        {"options": ["A)oxygen", "B)carbon dioxide", "C)neon"], "correct": "B"},
        {"A": "oxygen", "B": "carbon dioxide", "C": "neon", "answer": "B"},
        {"question": "Which?\nA. oxygen\nB. carbon dioxide\nC. neon", "answer": "carbon dioxide"},
        {"question": "Which? (A) oxygen (B) carbon dioxide (C) neon", "answer": "(B)"},
    ],
    ids=lambda fields: str(fields)[-40:],
)
def test_a_choice_may_be_a_letter_an_index_or_the_option_s_text(fields, read):
    replies = ["Plants use it. The answer is (B).", "The answer is carbon dioxide.", "The answer is neon."]
    traces = read({"question": "Which?", "responses": replies} | fields)
    assert [(trace.answer, trace.correct) for trace in traces] == [("B", True), ("B", True), ("C", False)]


def test_the_whole_file_says_how_indices_count_and_whether_numbers_are_indices(read):
    def golds(options, answers):
        rows = ({"question": "Q?", "options": options, "answer": answer} for answer in answers)
        return "".join(trace.gold for trace in read(*rows))

    assert golds(GASES, [1, 3]) == "AC"
    assert golds(["2", "1", "5"], [0, 1, 2]) == "ABC"
    assert golds(["2", "1", "5"], [5, 1, 2]) == "CBA"


@pytest.mark.parametrize(
    ("response", "gold", "correct"),
    [
        ("The answer is the Eiffel Tower.", "Eiffel tower", True),
        ("The answer is London.", "Paris", False),
        ("The answer is CO2.", "carbon dioxide", None),
        ("The answer is Lincoln.", "Abraham Lincoln", None),
        ("The answer is Voyager 1.", "Voyager 2", False),
        ("It was written in 1603. Most scholars name Shakespeare as its author.", "Shakespeare", None),
        ("So the answer is ant cat bee dog.", "ant bee cat dog", False),
        ("No, 2 of them sink.", False, True),
        ("The answer is no.", "Yes", False),
        ("The answer is invalid.", "valid", False),
        ("The answer is 12.", "C", None),
        ("The answer is (C).", "12", None),
        ("So \\boxed{\\textbf{(C) } 18}.", "18", True),
        ("The answer is A and C.", "AC", True),
        ("The answer is A prime number, 7.", "7", True),
        ("The answer is B.", "C", False),
        ("The answer is twelve.", "12", True),
        ("The answer is 0.5 or 1/2.", "0.5", True),
        ("The answer is 2 and 1/2.", "2.5", True),
        ("The answer is not 6, it is 8.", "8", True),
        ("The answer is 4:15 PM.", "4:15 AM", False),
        ("答案是3万。", "30000", True),
        ("The answer is 6.02 × 10²³.", "6.02e23", True),
        ("It is -7.", "7-", True),
        ("It is -7.", "(7)", None),
        ("So \\boxed{\\textbf{(A)}\\ \\frac{10}{3}}.", "10/3", True),
        ("So \\boxed{\\textbf{(A)}\\ \\frac{10}{3}}.", "A", True),
        ("The answer is not B. It is C.", "C", True),
        ("所以选择 D 选项。", "D", True),
        ("The answer is either 4 or 9.", "4", False),
        ("The answer is not 6.", "6", None),
        ("So x = 2 or x = 3.", "2, 3", True),
        ("She has **52 shells** in 3 boxes.", "52", True),
        ("The answer is 12 (since 2 + 2 = 4).", "12", True),
        ("The answer is ≈ 1½.", "1.5", True),
        ("答案是十五。", "15", None),
        ("It is 4.5.", "4,5", None),
        ("It is 1350.", "1.350", None),
        ("It is 1125.", "1.125", False),
        ("I cannot tell.", "12", None),
    ],
)
def test_the_verdict_is_right_wrong_or_unknown(response, gold, correct, read):
    assert read({"question": "Q?", "response": response, "gold": gold})[0].correct is correct
