import ast
import json
import operator
from fractions import Fraction

import ssae
from ssae.bundled import QUESTIONS
from ssae.traces import question_hash

ROWS = [json.loads(line) for line in QUESTIONS.read_text(encoding="utf-8").splitlines()]
OPERATIONS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


def value(node):
    match node:
        case ast.Constant(number):
            return Fraction(str(number))
        case ast.UnaryOp(ast.USub(), operand):
            return -value(operand)
        case ast.BinOp(left, operation, right):
            return OPERATIONS[type(operation)](value(left), value(right))
    raise ValueError(f"{ast.unparse(node)} is not arithmetic")


def test_every_gold_answer_is_what_its_expression_computes():
    computed = {row["id"]: value(ast.parse(row["expression"], mode="eval").body) for row in ROWS}
    assert computed == {row["id"]: Fraction(row["gold"]) for row in ROWS}


def test_the_corpus_is_read_as_distinct_questions_with_gold_answers():
    traces = ssae.read_traces(QUESTIONS)
    assert [(t.id, t.gold, t.steps) for t in traces] == [(row["id"], row["gold"], ()) for row in ROWS]
    assert len({question_hash(trace.question) for trace in traces}) == len(ROWS) >= 120
