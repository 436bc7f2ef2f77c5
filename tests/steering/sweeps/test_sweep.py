import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

import ssae
import tiny
from mock_server import started
from ssae.errors import OutdatedError, SSAEError
from ssae.steering.sweeps.instructions import INSTRUCTIONS
from ssae.steering.sweeps.measuring import JudgedSolution, Key, finished_changes, measured
from ssae.steering.sweeps.sweep_findings import findings
from ssae.steering.sweeps.sweep_plot import sweep_figure
from ssae.store.marks import MarkRecord
from ssae.traces import question_hash

QUESTIONS = [
    ssae.Trace(str(n), f"Ana has {n} bags of 4 pens. How many?", (), gold=str(4 * n)) for n in (2, 3)
]


def solutions(checks, by_rules=None, garbled=0):
    """Forty solutions of ten steps, of which about `checks` verify."""

    def steps(count, number):
        return [{"verify"} if at < count + number % 2 else {"plan"} for at in range(10)]

    by_rules = checks if by_rules is None else by_rules
    return [
        JudgedSolution(n, steps(checks, n), steps(by_rules, n), n % 4 == 0, 100 + n, 0, n < garbled, False)
        for n in range(40)
    ]


def arms_of(sign=1, **by_method):
    keys = {Key("verify", method, 0 if method == "unsteered" else sign): method for method in by_method}
    return measured(keys, by_method)


def finding_of(sign=1, **by_method):
    keys = {Key("verify", method, 0 if method == "unsteered" else sign): method for method in by_method}
    return list(findings(measured(keys, by_method), 40, 0, finished_changes(keys, by_method)))[-1]


def test_a_change_of_length_is_not_told_as_one_of_accuracy():
    right = [replace(one, is_correct=True) for one in solutions(0)]
    wrong = [replace(one, is_correct=one.question % 3 > 0) for one in right]
    longer = [one if one.is_correct else replace(one, is_cut_off=True, tokens=999) for one in wrong]
    for arms in ({"unsteered": right, "vector": longer}, {"unsteered": longer, "vector": right}):
        assert re.search("Length changes.*cut off.*no change of accuracy is shown", finding_of(**arms))
    assert "Accuracy changes: -35.0 points" in finding_of(unsteered=right, vector=wrong)
    both = [replace(wrong[0], is_cut_off=True), *wrong[1:]]
    assert "Accuracy changes, on the questions that both" in finding_of(unsteered=right, vector=both)


def test_figures_are_paired_by_question_and_garbled_solutions_raise_no_rate():
    looping = [
        replace(one, by_model=[{"verify"}] * 90) if one.is_garbled else one for one in solutions(0, 0, 10)
    ]
    plain, vector, random = arms_of(unsteered=solutions(0), vector=solutions(3), random=looping)
    assert (plain.measures.steps.value, plain.measures.solutions.value) == pytest.approx((0.05, 0.5))
    assert (plain.measures.accuracy.value, plain.measures.tokens.value) == pytest.approx((0.25, 119.5))
    assert plain.measures.steps.low < 0.04 and plain.change is None
    assert (vector.change.steps.low, vector.change.steps.high) == pytest.approx((0.3, 0.3))
    assert (random.measures.steps.value, random.measures.garbled.value) == pytest.approx((0.05, 0.25))


@pytest.mark.parametrize(
    ("arms", "said"),
    [
        ({"prompt": solutions(3)}, "The prompt does as well"),
        ({"prompt": solutions(5)}, "The prompt does better"),
        (
            {"prompt": solutions(1), "random": solutions(0)},
            "rules agree.*beats a random vector.*beats the prompt",
        ),
        ({"prompt": solutions(1, by_rules=3)}, "beats the prompt, but by the rules that is not shown"),
        ({"random": solutions(3)}, "not shown to beat a random vector"),
        ({"vector": solutions(3, by_rules=0)}, "may be wording alone"),
        ({"vector": solutions(0)}, "is not shown to change"),
        ({"vector": solutions(3, garbled=10)}, r"More solutions are garbled: \+25.0"),
        ({"vector": solutions(3, garbled=40)}, "Every solution"),
        ({"sign": -1}, "the wrong way"),
        ({"sign": -1, "unsteered": solutions(6), "prompt": solutions(1)}, "The prompt does better"),
    ],
)
def test_findings_say_what_the_controls_show(arms, said):
    assert re.search(said, finding_of(**{"unsteered": solutions(0), "vector": solutions(3)} | arms))


@pytest.mark.draws
def test_sweeps_over_one_folder_share_their_unsteered_arm_and_add_up(with_head, tmp_path, caplog):
    directions = replace(tiny.directions(), fitting={"questions": [question_hash(QUESTIONS[0].question)]})
    usual = {
        "llm": tiny.backbone(),
        "judge": with_head,
        "max_tokens": 12,
        "shots": 0,
        "directions": directions,
    }
    first = ssae.sweep(QUESTIONS, tmp_path, moves="verify", strengths=[0, 1], **usual)
    assert [arm.name for arm in first] == ["unsteered", "vector +1", "random +1", "prompt for more"]
    assert "fitted on 1 of these questions" in caplog.text and "flatters" in first.findings[1]
    texts = [[trace.text for trace in ssae.read_traces(tmp_path / arm.file)] for arm in first]
    assert len({tuple(one) for one in texts}) == 4
    ssae.sample(QUESTIONS, tmp_path / "plain", llm=usual["llm"], max_tokens=12, shots=0, samples=1)
    assert (tmp_path / "plain").read_bytes() == (tmp_path / first.arms[0].file).read_bytes()

    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("samples/*")}
    usual["directions"] = tiny.directions()
    both = ssae.sweep(QUESTIONS, tmp_path, moves="plan", strengths=-2, arms="vector", **usual)
    assert both.findings[:-1] == first.findings and "cut off" in first.findings[2]
    assert both.arms[:4] == first.arms and [arm.name for arm in both][4:] == ["unsteered", "vector -2"]
    assert written.items() < {path: path.stat().st_mtime_ns for path in tmp_path.glob("samples/*")}.items()
    assert ssae.Sweep.load(tmp_path) == both and "<svg" in (tmp_path / "sweep.svg").read_text()
    assert both.to_pandas().tokens_low.tolist() == [arm.measures.tokens.low for arm in both]
    assert both.to_pandas("change").tokens.isna().tolist() == [arm.method == "unsteered" for arm in both]

    with pytest.raises(OutdatedError, match=r"max_tokens was 12.*new folder"):
        ssae.sweep(QUESTIONS, tmp_path, moves="plan", **usual | {"max_tokens": 9})
    assert len(list(tmp_path.glob("samples/*"))) == 5


def test_the_command_compares_the_prompt_with_choice_on_a_served_model(server, cli, with_head, tmp_path):
    def answer(body):
        lines = ["She has 2 * 4 = 8 pens.", "Let me check.", "So 8 / 4 = 2 bags.", "The answer is 8."]
        if INSTRUCTIONS["verify"].more not in body["prompt"]:
            del lines[1:3]
        text = "\n".join(lines).removeprefix(started(body))
        return {"choices": [{"text": text}] * body.get("n", 1)}

    server.pose_as("vLLM")
    server.answer = answer
    data = tmp_path / "questions.jsonl"
    data.write_text("".join(json.dumps({"question": t.question, "gold": t.gold}) + "\n" for t in QUESTIONS))
    command = ["sweep", data, "-o", tmp_path / "out", "--llm=mock", "--llm-url", server.url]
    command += ["--judge", with_head, "--moves", "verify", "--strengths", "1"]
    status, found, _ = cli(*command, "--json")
    assert status == 0 and [arm["method"] for arm in found["arms"]] == ["unsteered", "prompt", "choice"]
    assert [arm["measures"]["solutions_by_rules"]["value"] for arm in found["arms"]] == [0, 1, 0]
    assert [arm["measures"]["accuracy"]["value"] for arm in found["arms"]] == [0.5] * 3
    assert [arm["extra_tokens"] > 0 for arm in found["arms"]] == [False, False, True]
    requests = len(server.bodies)
    assert "prompt for more" in cli(*command)[1] and len(server.bodies) == requests


def test_a_taught_mark_judges_the_solutions(server, with_head, tmp_path):
    model = ssae.SSAE.from_pretrained(with_head)
    always = MarkRecord("mine", model.identity(), weights=(0.0,) * model.features, bias=9)
    server.pose_as("vLLM")
    server.answer = lambda body: {"choices": [{"text": "It is 8."}] * body.get("n", 1)}
    settings = {"llm": "mock", "llm_url": server.url, "judge": with_head, "arms": "prompt", "strengths": 1}
    found = ssae.sweep(QUESTIONS, tmp_path, moves="mine", ask="Do it.", marks=always, **settings)
    assert [arm.measures.steps.value for arm in found] == [1, 1]


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({}, "Name the moves"),
        ({"moves": "verfy"}, "knows no move or mark 'verfy'"),
        ({"moves": "verify", "arms": "random"}, "random arm needs --directions"),
        ({"moves": "verify", "ask": "Check."}, "one sign"),
        ({"moves": "verify", "strengths": [float("nan")]}, "strengths is nan"),
        ({"moves": "verify"}, "cannot go on exactly.*--arms prompt"),
        ({"directions": True}, "only a local model"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(server, with_head, tmp_path, settings, fault):
    settings = settings | ({"directions": tiny.directions()} if "directions" in settings else {})
    with pytest.raises(SSAEError, match=fault):
        ssae.sweep(QUESTIONS, tmp_path / "out", llm="mock", llm_url=server.url, judge=with_head, **settings)
    assert not server.bodies and not (tmp_path / "out").exists()


@pytest.mark.filterwarnings("error")
def test_a_panel_stays_empty_where_nothing_can_be_measured():
    without_gold = [replace(one, is_correct=None) for one in solutions(1)]
    arms = arms_of(unsteered=without_gold, vector=without_gold)
    figure = sweep_figure(ssae.Sweep("", "", 40, {}, "", arms, ()))
    assert [bool(axes.containers) for axes in figure.axes] == [True, True, True, False, True, True, True]


def test_version_1_opens():
    sweep = ssae.Sweep.load(Path(__file__).parents[2] / "samples/before-f09910a/sweep-v1")
    assert [arm.name for arm in sweep] == ["unsteered", "prompt for more"]
    assert sweep.arms[1].change.steps_by_rules.value == 0.5
