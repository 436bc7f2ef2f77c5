import ast
import json
import operator
import shutil
from collections import Counter
from fractions import Fraction
from pathlib import Path

import ssae
from ssae import bundled
from ssae.bundled import QUESTIONS
from ssae.sae.checkpoint import locate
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


def test_the_corpus_has_solutions_to_every_question_and_pools_of_sixteen():
    traces = ssae.read_traces("word-problems")
    sizes = Counter(trace.question for trace in traces if trace.steps)
    assert set(sizes) == {row["question"] for row in ROWS}
    assert sizes.total() >= 500
    assert list(sizes.values()).count(16) >= 20
    assert {trace.metadata["model"] for trace in traces} == {"HuggingFaceTB/SmolLM2-1.7B-Instruct"}
    unknown = [trace.id for trace in traces if trace.correct is None and not trace.cut_off]
    # The box of q097/0 holds a sentence with three numbers. Those of q099 end on hours and minutes, which
    # are not one number. The others end on two answers, or on none.
    assert unknown == ["q034/10", "q034/12", "q089/10", "q097/0", "q099/3", "q099/11", "q104/11", "q119/8"]
    assert {trace.correct for trace in traces} >= {True, False}


def test_a_file_or_folder_of_a_bundled_name_comes_first(data, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert locate("math-small").folder == bundled.MODEL
    shutil.copy(data, "word-problems")
    shutil.copytree(trained, "math-small")
    assert ssae.read_traces("word-problems")[0].id.startswith("planted")
    assert locate("math-small").folder.resolve() == tmp_path.resolve() / "math-small"


def test_the_package_stays_under_30_megabytes():
    files = (path for path in Path(ssae.__file__).parent.rglob("*") if "__pycache__" not in path.parts)
    assert sum(path.stat().st_size for path in files if path.is_file()) < 30e6


def test_the_model_is_small_and_quotes_only_the_corpus():
    assert sum(path.stat().st_size for path in bundled.MODEL.rglob("*") if path.is_file()) < 15e6
    steps = {step.text for trace in ssae.read_traces("word-problems") for step in trace.steps}
    examples = [example for feature in ssae.Explanation.load(bundled.MODEL) for example in feature.examples]
    assert examples and {example.before + example.trigger + example.after for example in examples} <= steps


def test_the_large_model_opens_without_its_backbone_and_quotes_only_model_written_steps():
    folder = locate("math-large").folder
    assert sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) < 2e6
    explanation = ssae.Explanation.load(folder)
    assert Counter(feature.group for feature in explanation) == {"error": 8, "behaviour": 16, "concept": 256}
    written = (Path(__file__).parents[1] / "benchmarks/labels/written_errors.jsonl").read_text(
        encoding="utf-8"
    )
    rows = list(map(json.loads, written.splitlines()))
    steps = {text.strip() for row in rows for text in row["steps"] + [e["text"] for e in row["errors"]]}
    quoted = {e.before + e.trigger + e.after for feature in explanation for e in feature.examples}
    assert quoted and quoted <= steps
    assert all(e.activation >= feature.typical / 2 for feature in explanation for e in feature.examples)
    assert "code and signals" in [row.input for row in ssae.Probing.load(folder).checkers]


def test_the_model_checks_votes_and_steers_without_training(tmp_path, cli):
    question = "A shelf holds 6 rows of 7 jars. Mira takes 5 jars. How many are left?"
    right, wrong = (
        f"The shelf holds 6 * 7 = {n} jars.\nThen {n} - 5 = {n - 5} jars are left.\nThe answer is {n - 5}."
        for n in (42, 48)
    )
    (path := tmp_path / "pool.jsonl").write_text(
        json.dumps({"question": question, "samples": [wrong, right]})
    )
    assert [checked.first_error for checked in ssae.check(path)] == [0, -1]
    assert ssae.check(Path(__file__).parents[1] / "examples/trace.json")[0].first_error == 1
    assert cli("vote", path, "--json")[1]["answer"] == "37"
    (steered,) = ssae.steer(path, "math-small", step=1, on="total", limit=1)
    assert "total" in steered.steered.lower() and "total" not in steered.reconstruction.lower()
    status, _, err = cli("probe", path, "-m", "math-small")
    assert status == 2 and "Give one with -o" in err


def test_the_bundled_thinking_has_each_question_in_two_styles_and_says_who_wrote_it():
    traces = ssae.read_traces("thinking")
    assert len({(trace.question, trace.metadata["style"]) for trace in traces}) == len(traces) == 24
    assert Counter(trace.correct for trace in traces) == {True: 21, False: 3}
    assert all(trace.steps[0].thinking and not trace.steps[-1].thinking for trace in traces)
    assert all("model-written" in trace.metadata["author"] for trace in traces)


def test_think_small_knows_a_boxed_answer_but_not_chinese_or_tool_output():
    fence = next(trace for trace in ssae.read_traces("thinking") if trace.id == "fence-doubting")
    chinese = ssae.make_trace(
        "1 加 2 是多少？", ["让我想一想这个问题。", "等等，我是不是理解错了？", "答案是三。"]
    )
    output = ssae.make_trace("Book a flight.", ["<tool_response>", '{"status": "ok"}', "</tool_response>"])
    found = ssae.annotate([fence, chinese, output], device="cpu", dtype="float32")
    assert found[0].moves[-1] == "answer" and None not in found[0].moves
    assert found[1].moves == (None,) * 3 and found[2].moves[-1] is None
