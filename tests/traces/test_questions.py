import pytest

from ssae.traces import question_hash, question_key


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Find gcd(12, 345).", "Find gcd(123, 45)."),
        ("Add 1 1/2 and 2.", "Add 11/2 and 2."),
        ("Find f'(2).", "Find f(2)."),
        ("What is 2³?", "What is 23?"),
        ("Find the mass of CO.", "Find the mass of Co."),
        ("for x in y:\n  f()\n  g()", "for x in y:\n  f()\ng()"),
    ],
)
def test_different_questions_have_different_keys(first, second):
    assert question_key(first) != question_key(second)


def test_retyping_a_question_keeps_its_key_and_its_fold():
    spellings = ["How old is Ann's cat?", "Question: How  old is\r\nAnn’s cat ?\n", "How old is Ann's cat"]
    assert len({question_key(text) for text in spellings}) == 1
    assert len({question_hash(text) for text in spellings}) == 1
