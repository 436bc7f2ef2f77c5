import json
import shutil
import sys
from dataclasses import replace

import pytest

import ssae
import tiny
from ssae.checking.check import CheckedStep, Reason
from ssae.checking.checker.checker import TRAIN_ONE, Checker, Opinion
from ssae.checking.checker.concerns import concerns_of
from ssae.checking.false_calculations import REACH, slips
from ssae.checking.steps.readings import steps_with_text
from ssae.checking.verdicts import verdict_of
from ssae.cli.check import _what_lowered

SLIP = "That makes 44 + 6 = 48 people."
FILLER = ["They stand in rows."] * (REACH + 1)


def trace(*texts, thinking=True, **more):
    steps = tuple(ssae.Step(text, thinking=thinking) for text in texts)
    return ssae.Trace("t", "A choir has 44 singers, and 6 come late. How many?", steps, **more)


def fates(found):
    return [(slip.step, slip.fate, slip.corrected_at) for slip in found]


@pytest.mark.parametrize(
    ("later", "corrected_at"),
    [
        (["Wait, 6 + 44 = 50.", "The answer is 50."], 1),
        (["Hmm, not 48: it is 50.", "The answer is 50."], 1),
        (["No wait, that is wrong.", "Let me count the rows instead."], 1),
        (["So 48 * 2 = 96 shoes.", *FILLER, "But 96 is odd.", "I made a mistake.", "It is 100."], 10),
        (["So the answer is 48."], None),
        (["Then 48 + 2 = 50.", "The answer is 50."], None),
        (["Oops, I forgot the piano.", "Anyway, 48 * 2 = 96.", "The answer is 96."], None),
        (["Check: 44 + 6 = 50.", "The answer is 48."], None),
        ([*FILLER, "Oops, the rows are uneven."], None),
    ],
)
def test_a_slip_is_corrected_if_it_is_rejected_and_not_used_again(later, corrected_at):
    expected = (0, "stands" if corrected_at is None else "corrected", corrected_at)
    assert fates(slips(trace(SLIP, *later))) == [expected]


def test_a_tool_call_is_neither_scored_nor_searched_for_slips():
    run = replace(trace(), steps=(ssae.Step(f"note({SLIP})", kind="call"), ssae.Step("It is 48.")))
    assert (slips(run), steps_with_text(run)) == ((), [1])
    only_calls = replace(run, steps=run.steps[:1])
    assert verdict_of(only_calls, (), None).reasons == ("The trace has only tool calls.",)


def test_a_slip_may_be_corrected_within_its_step_and_may_be_a_fraction():
    (slip,) = slips(trace("So 1/2 + 1/3 = 2/5. Wait, it is 5/6.", "The answer is 5/6."))
    assert slip.sentence == "1/2 + 1/3 is 5/6, not 2/5, but the same step then mentions the right number."
    assert fates(slips(trace("So 1/2 + 1/3 = 2/5.", "Oops, a typo before.", "It is 2/5."))) == [
        (0, "stands", None)
    ]


@pytest.mark.parametrize(
    ("acts", "fate"),
    [
        ({2: {"monitor", "backtrack"}}, (0, "corrected", 2)),
        ({0: {"explore"}}, (0, "guess", None)),
        ({0: {"implement", "backtrack"}, 1: {"verify", "doubt"}}, (0, "stands", None)),
    ],
)
def test_moves_and_marks_decide_what_the_words_leave_open(acts, fate):
    assert fates(slips(trace(SLIP, "Hmm.", "Another way is to count.", "It is 51."), lambda _: acts)) == [
        fate
    ]


def test_moves_are_asked_for_only_around_a_slip_that_is_open():
    asked = []

    def acts(steps):
        asked.append(steps)
        return {}

    slips(trace(*FILLER, SLIP, *FILLER, "It is 51."), acts)
    slips(trace(SLIP, "Hmm.", "It is 48."), acts)
    slips(trace(SLIP, "It is 51.", thinking=False), acts)
    assert asked == [list(range(len(FILLER), len(FILLER) + REACH + 1))]


def lines_run(job):
    """A measure of work that does not depend on the machine."""
    count, earlier, source = 0, sys.gettrace(), ssae.__path__[0]

    def count_line(frame, event, argument):
        nonlocal count
        count += 1
        return count_line

    sys.settrace(lambda frame, *_: count_line if frame.f_code.co_filename.startswith(source) else None)
    try:
        job()
    finally:
        sys.settrace(earlier)
    return count


LOOPS = {
    "the same": lambda n: [SLIP] * n,
    "within one step": lambda n: [" ".join([SLIP] * n)],
    "each from the last": lambda n: [f"So {900 + 7 * k} + 2 = {907 + 7 * k}." for k in range(n)],
    "taken back each time": lambda n: [SLIP, "Wait, no."] * n,
    "each one new": lambda n: [f"So {900 + 20 * k} + 2 = {907 + 20 * k}." for k in range(n)],
}


@pytest.mark.parametrize("kind", LOOPS)
def test_the_work_on_thinking_that_loops_grows_with_its_length_and_no_faster(kind):
    def work(count):
        # A question of its own keeps one run from reusing the steps that another has read.
        looping, found = replace(trace(*LOOPS[kind](count)), question=f"{kind}, {count}?"), []
        lines = lines_run(lambda: (found.extend(slips(looping)), concerns_of(looping)))
        assert len(found) == count
        return lines

    assert work(160) < 5 * work(40)


def test_the_thinking_model_reads_only_the_start_of_a_loop_that_stands():
    asked = []
    found = slips(trace(*[SLIP] * 500, "It is 51."), lambda steps: asked.extend(steps) or {})
    assert [slip.fate for slip in found] == ["stands"] * 500 and 0 < len(asked) < 50


def test_a_loop_of_guesses_is_cleared_to_its_end():
    found = slips(trace(*[SLIP] * 50, "It is 51."), lambda steps: dict.fromkeys(steps, ("explore",)))
    assert {slip.fate for slip in found} == {"guess"}


def test_a_result_is_followed_however_long_it_is_used():
    found = slips(trace(SLIP, *["There are 48."] * 500, "Oops.", "It is 51."))
    assert found[0].sentence == '44 + 6 is 50, not 48, but step 501 says "Oops".'


def opinion(level, unfamiliar=None, concerns=()):
    return Opinion(level, 0.07, 1, unfamiliar, concerns)


CLEAN = trace("That makes 44 + 6 = 50.", "It is 50.")
CORRECTED = trace(SLIP, "Wait, 44 + 6 = 50.", "It is 50.")


@pytest.mark.parametrize(
    ("given", "said", "verdict", "step", "words"),
    [
        (CLEAN, opinion("passed"), "passed", None, "does not prove"),
        (CLEAN, opinion("suspect"), "suspect", 1, "The only reason is the checker's score"),
        (CLEAN, opinion("wrong", concerns=("It is odd.",)), "wrong", 1, "It is odd. Up to 7% of the"),
        (CLEAN, opinion("wrong", "It is French."), "unknown", None, f"It is French. {TRAIN_ONE}"),
        (CLEAN, None, "unknown", None, "no checker"),
        (replace(CLEAN, cut_off=True), opinion("wrong"), "unknown", None, "cut off"),
        (trace(SLIP), opinion("passed", "It is French."), "wrong", 0, "In step 0, 44 + 6 is 50, not 48."),
        (trace(SLIP, *FILLER, cut_off=True), None, "wrong", 0, "not 48."),
        (trace(SLIP, "So", cut_off=True), None, "unknown", None, "not 48."),
        (trace(SLIP, "So", cut_off=True, thinking=False), None, "wrong", 0, "not 48."),
        (CORRECTED, opinion("passed"), "passed", None, "but step 1 calculates it rightly."),
        (CORRECTED, opinion("wrong"), "suspect", 1, "calculates it rightly"),
        (trace(*[SLIP] * 5), None, "wrong", 0, "It has 2 more such calculations."),
    ],
)
def test_the_verdict_and_its_sentences(given, said, verdict, step, words):
    found = verdict_of(given, slips(given), said)
    assert (found.verdict, found.step) == (verdict, step)
    assert words in " ".join(found.reasons)


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """A right trace, and two that the checker finds unfamiliar, of which one has a slip."""
    monkeypatch.setattr(
        Checker, "unfamiliar", lambda _, t: "It is French." if "Combien" in t.question else None
    )
    right = tiny.sums(1, wrong_share=0)[0]
    lines = [{"question": "Combien?", "steps": [text, "Donc 48."]} for text in (SLIP, "Il y a 42 + 6 = 48.")]
    lines.insert(1, {"question": right.question, "steps": [step.text for step in right.steps]})
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return path


def test_the_terminal_leads_with_the_verdict_and_gives_no_weights(rows, probed, cli):
    out = " ".join(cli("check", rows, "-m", probed)[1].split())
    assert ": wrong at step 0 In step 0, 44 + 6 is 50, not 48. Combien?" in out
    assert ": unknown It is French. Combien?" in out
    assert out.count("To train a checker") == 1 and "Of 3 traces: 1 wrong," in out
    assert out.count("P(correct)") == 1
    out = cli("check", rows, "-m", probed, "--reasons")[1]
    assert out.count("P(correct)") == 3 and "(-0." not in out


@pytest.mark.parametrize(("score", "is_shown"), [(0.6, True), (0.99, False)])
def test_features_are_given_as_reasons_only_for_a_step_in_doubt(score, is_shown):
    step = CheckedStep((Reason(7, "adds", -0.3), Reason(8, "plans", 0.2)), (), ())
    assert list(_what_lowered(step, score)) == ["These features lowered its score: 7 adds."] * is_shown


def test_json_has_the_verdict_beside_the_released_keys(rows, probed, cli):
    line = cli("check", rows, "-m", probed, "--json", "--limit=1")[1]
    assert (line["verdict"], line["verdict_step"], line["slips"][0]["fate"]) == ("wrong", 0, "stands")
    assert line["reasons"] == ["In step 0, 44 + 6 is 50, not 48."] and all(line["step_scores"])
    quick = cli("check", rows, "-m", probed, "--json", "--limit=1", "--skip-unknown")[1]
    assert quick == line | {"step_scores": [None, None], "first_error": -1}


def test_sparing_the_backbone_changes_no_verdict(rows, probed):
    scored, spared = (ssae.check(rows, probed, score_unknown=on) for on in (True, False))
    assert [(r.verdict, r.reasons) for r in spared] == [(r.verdict, r.reasons) for r in scored]
    assert [r.step_scores[0] is None for r in spared] == [True, False, True]
    assert spared[1].step_scores == pytest.approx(scored[1].step_scores, abs=1e-4)


@pytest.fixture
def backtracking(trained, tmp_path):
    """A model whose head marks every step as a backtrack."""
    folder = shutil.copytree(trained, tmp_path / "backtracking")
    tiny.add_head(folder)
    record = next(folder.rglob("head.json"))
    record.write_text(json.dumps(json.loads(record.read_text()) | {"marks": {"doubt": 0, "backtrack": 0}}))
    return folder


OPEN = trace(SLIP, "Another way is to count.", "It is 51.")


def test_a_store_without_a_checker_lends_its_marks_to_the_default_one(
    backtracking, probed, tmp_path, monkeypatch
):
    monkeypatch.setattr("ssae.bundled.MODEL", probed)
    monkeypatch.setattr("ssae.bundled.THINKING_MODEL", tmp_path / "never loaded")
    ssae.annotate([CLEAN, OPEN], backtracking, tmp_path / "store")
    monkeypatch.setattr("ssae.checking.check.find_checker", lambda _: None)
    assert fates(ssae.check(tmp_path / "store")[1].slips) == [(0, "corrected", 1)]


def test_the_thinking_model_marks_the_steps_after_a_slip(backtracking, probed, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("ssae.bundled.THINKING_MODEL", backtracking)
    late = replace(OPEN, steps=(*trace(*FILLER).steps, *OPEN.steps))
    assert fates(ssae.check(late, probed)[0].slips) == [(len(FILLER), "corrected", len(FILLER) + 1)]
    monkeypatch.setattr("ssae.bundled.THINKING_MODEL", tmp_path / "missing")
    assert ssae.check(late, probed)[0].verdict == "wrong" and "words alone" in caplog.text
