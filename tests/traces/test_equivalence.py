from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from ssae.traces import group_answers, same_answer
from ssae.traces.answers import equivalence


@pytest.mark.parametrize(
    ("gold", "answer", "same"),
    [
        ("1200", "$1,200.00", True),
        ("10{,}000", "10\\,000", True),
        ("\\dfrac12", ".5", True),
        ("1\\frac{1}{4}", "5/4", True),
        ("-\\frac{1}{3}", "−0.333333", True),
        ("1/3", "0.33", False),
        ("0.30000000000000004", "0.3", True),
        ("25\\%", "25", True),
        ("25%", "0.25", True),
        ("25%", "0.25%", False),
        ("48^\\circ", "48 degrees", True),
        ("100\\text{ square units}", "100", True),
        ("2.5 million", "2500000", True),
        ("1e-9", "0", False),
        ("0.0000001", "0.0000002", False),
        ("123456789012345678", "123456789012345679", False),
        ("\\text{(B)}", "b", True),
        ("no", "on", False),
        ("\\text{4:30 p.m.}", "4:30 \\text{ p.m.}", True),
    ],
)
def test_plain_answers_are_compared_exactly_and_without_math_verify(gold, answer, same, monkeypatch):
    monkeypatch.delattr(equivalence, "symbolically_equal")
    assert same_answer(gold, answer) is same_answer(answer, gold) is same


@pytest.mark.parametrize(
    ("gold", "answer", "same"),
    [
        ("2\\sqrt{3}", "\\sqrt{12}", True),
        ("2\\sqrt{3}", "2", False),
        ("2", "2x", False),
        ("3", "3 \\pi", False),
        ("(x+1)^2", "x^2+2x+1", True),
        ("5", "x = 5", True),
        ("\\left(1, 2\\right)", "(2,1)", False),
        ("1, -2", "-2, 1", True),
        ("[0, 1)", "[0, 1]", False),
        ("2^{-60}", "\\frac{1}{2^{60}}", True),
        ("2^{-60}", "2^{-61}", False),
        ("2^{-600}", "0", False),
        ("\\begin{pmatrix} 1/2 \\\\ 2 \\end{pmatrix}", "\\begin{pmatrix}\\frac12\\\\2\\end{pmatrix}", True),
        ("1", "\\frac{", False),
        ("1", "1/0", False),
        ("1", None, False),
    ],
)
def test_other_answers_are_compared_as_maths(gold, answer, same):
    assert same_answer(gold, answer) is same


def test_a_comparison_that_never_ends_is_given_up_in_any_thread():
    pairs = [("\\sqrt{8}", "2\\sqrt{2}"), ("1", "9^{9^{9^{9}}} - 1"), ("\\sqrt{18}", "3\\sqrt{2}")]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(equivalence.compare_answers, *zip(*pairs, strict=True))) == [True, None, True]


@pytest.mark.parametrize(
    ("answers", "sizes"),
    [(["$1,200.00", "1200", "1200.", "7", "7"], [2, 3]), (["50%", "50", "0.5", None], [1, 1, 2])],
)
def test_groups_do_not_depend_on_order(answers, sizes):
    expected = dict(zip(answers, group_answers(answers), strict=True))
    for order in permutations(answers):
        groups = group_answers(order)
        assert groups == [expected[answer] for answer in order]
        assert sorted(map(groups.count, set(groups))) == sizes


@pytest.mark.parametrize("form", ["{}", "1000000{}", "0.{}1", "{}\\sqrt{{2}}", "name {}x"])
def test_distinct_answers_are_not_all_compared_with_each_other(form, monkeypatch):
    compared = []
    monkeypatch.setattr(equivalence, "same_answer", lambda *pair: compared.append(pair))
    assert len(set(group_answers([form.format(number) for number in range(10, 50)]))) == 40
    assert len(compared) < 40


def test_groups_join_every_spelling_of_one_answer():
    groups = [
        ["2\\sqrt{3}", "\\sqrt{12}", "3.464102"],
        ["5", "x = 5", "\\frac{10}{2}", "5 cm"],
        ["(x+1)^2", "x^2+2x+1"],
        ["1, -2", "-2, 1"],
        ["1/3", "0.333333"],
        ["\\text{(B)}", "b"],
        ["Carbon dioxide", "carbon dioxide"],
        ["0", "\\sin(0)"],
    ]
    leaders = iter(group_answers([answer for group in groups for answer in group]))
    found = [{next(leaders) for _ in group} for group in groups]
    assert [len(group) for group in found] == [1] * len(groups) and len(set.union(*found)) == len(groups)
