"""Concerns, thresholds and familiarity: what a verdict on a whole solution rests on."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ssae
import tiny
from ssae.checking.checker.checker import require_checker
from ssae.checking.checker.concerns import KINDS, concerns_of
from ssae.checking.checker.familiarity import Familiarity
from ssae.checking.checker.solution_probe import (
    FALSE_CALCULATION,
    INPUTS,
    LENGTH,
    STEPS,
    SolutionProbe,
    Thresholds,
)
from ssae.checking.steps.signals import CLAIMS, claim_signals
from ssae.settings import Use
from ssae.store.inputs import Inputs
from ssae.traces.calculations.formulas import false_equations

SAMPLES = Path(__file__).parents[1] / "samples"
SHOP = "A shop has 8 boxes of 6 eggs and breaks 3. How many eggs are left?"


@pytest.mark.parametrize(
    ("text", "false"),
    [
        (r"So \[ \binom{8}{2} = 26 \]", [r"\binom{8}{2} = 26"]),
        (r"\( \frac{5!}{2!} = 60 \) and \( \sqrt{50} = 5\sqrt{2} \)", []),
        (r"\( \sqrt{50} = 2\sqrt{5} \)", [r"\sqrt{50} = 2\sqrt{5}"]),
        (r"\( \sqrt{2} = 1.41 \)", []),
        (r"$y = (x+1)^2 = x^2 + 1$", ["(x+1)^2 = x^2+1"]),
        (r"$y = (x+1)^2 = x^2 + 2x + 1$", []),
        (r"Solve $x^2 = 2x + 3$.", []),
        (r"$g = f(x+1) = f(x) + x$", []),
        (r"$2\frac{1}{2} \cdot 2 = 5$", []),
        (r"$9^{9^{9^9}} = 1$, $\frac{1}{0} = 2$ and $(((1 = 2$", []),
    ],
)
def test_an_equation_is_false_only_if_it_claims_what_does_not_hold(text, false):
    assert [found.text for found in false_equations(text)] == false


@pytest.mark.parametrize(
    ("solution", "kind", "words"),
    [
        ("8 * 6 = 48.\n48 - 3 = 45.\nThe answer is 45.", None, None),
        ("8 \\text{ boxes} \\times 6 = 48\n48 \\, \\text{eggs} - 3 = 45\nThe answer is 45.", None, None),
        ("8 * 6 = 48.\n48 - 3 = 44.\nThe answer is 44.", "false calculation", "48 - 3 is 45"),
        ("8 * 6 = 48.\nThe answer is 48.", "number left out", "gives 3"),
        ("It breaks 3.\n8 * 6 = 48.\nThe answer is 48.", "number not calculated with", "gives 3"),
        ("8 * 6 = 48.\n8 - 3 = 5.\nThe answer is 5.", "result unused", "Step 0 works out 48"),
        ("8 * 6 = 48.\n48 - 3 = 45.\nThe answer is 54.", "answer that is not the last result", "54"),
        ("8 * 6 = 48.\nHowever, 48 - 3 = 45.\nThe answer is 45.", "objection", 'Step 1 says "However"'),
        ("6 - 8 = -2.\n3 * 2 = 6 eggs.\nThat is all.", "negative result", "In step 0, 6 - 8 is -2"),
    ],
)
def test_a_concern_says_what_is_odd_and_where(solution, kind, words):
    found = concerns_of(ssae.make_trace(SHOP, solution.split("\n")))
    assert words in found[kind] if kind else not found
    assert set(found) <= set(KINDS)


def test_a_question_with_formulas_need_not_have_its_numbers_used():
    assert not concerns_of(ssae.make_trace("Find $x$ if $x^2 = 49$ and $x > 3$.", ["The answer is 7."]))


def test_no_text_makes_the_concerns_or_the_signals_fail():
    pieces = r"( ) { } | ^ ! = = - / \frac{ \sqrt{ \binom{ \boxed{ 0 7 .5 1e9 x i $ , % 答 \text{".split()  # noqa: SIM905
    pieces += ["9" * 400, "(" * 190, " ", "\n", " The answer is ", "{,}000"]
    random = np.random.default_rng(0)
    for _ in range(300):
        question, *steps = ("".join(random.choice(pieces, 9)) for _ in range(3))
        assert set(concerns_of(ssae.Trace("", question, tuple(map(ssae.Step, steps))))) <= set(KINDS)
        assert np.isfinite(claim_signals(question, steps)).all()


def test_a_number_follows_from_its_context_if_one_operation_gives_it():
    signals = claim_signals(SHOP, ["That makes 48 eggs.", "So 45 are left.", "So 977 are left."])
    assert signals[:, CLAIMS.index("number that does not follow")].tolist() == [0, 0, 1]


def made_up(count, seed):
    """Longer solutions score worse and scatter more, whether they are right or not."""
    random, inputs = np.random.default_rng(seed), np.zeros((count, len(INPUTS)))
    is_wrong, inputs[:, LENGTH] = random.random(count) < 0.4, random.uniform(5, 9, count)
    inputs[:, STEPS] = inputs[:, LENGTH] + random.normal(2.0 * is_wrong, inputs[:, LENGTH] / 5)
    return inputs, is_wrong


def test_the_rate_of_false_alarms_holds_for_new_solutions_of_every_length():
    (inputs, is_wrong), (new, is_new_wrong) = made_up(6000, 0), made_up(12000, 1)
    probe = SolutionProbe.fit(inputs, is_wrong)
    thresholds = Thresholds.fit(inputs[~is_wrong], probe.score(inputs[~is_wrong]), 0.07)
    levels = np.array([thresholds.level(row, probe.score(row))[0] for row in new])
    for shortest in (5, 6, 7, 8):
        band = (new[:, LENGTH] // 1 == shortest) & ~is_new_wrong
        assert 0.04 < np.mean(levels[band] == "wrong") < 0.1
        assert 0.16 < np.mean(levels[band] != "passed") < 0.26
    assert np.mean(levels[is_new_wrong] == "wrong") > 0.4


def test_right_solutions_with_a_false_calculation_use_up_the_rate():
    inputs, scores = np.zeros((99, len(INPUTS))), np.arange(99.0)
    assert Thresholds.fit(inputs, scores, 0.1).wrong == (89,)
    inputs[:4, FALSE_CALCULATION] = 1
    assert Thresholds.fit(inputs, scores, 0.1).wrong == (93,)


def test_too_few_right_solutions_never_give_the_verdict_wrong():
    thresholds = Thresholds.fit(np.zeros((10, len(INPUTS))), np.arange(10.0), 0.07)
    assert thresholds.level(np.zeros(len(INPUTS)), 99.0) == ("suspect", pytest.approx(0.21))


def test_a_concern_never_counts_in_a_solutions_favour():
    inputs, is_wrong = made_up(500, 0)
    inputs[:, INPUTS.index("objection")] = ~is_wrong
    assert SolutionProbe.fit(inputs, is_wrong).weights[INPUTS.index("objection")] == 0


def in_german(trace):
    steps = [step.text.replace("She has", "Insgesamt besitzt sie danach") for step in trace.steps]
    return ssae.make_trace(trace.question.replace("pens. She gets", "Stifte. Sie bekommt"), steps)


def test_what_is_familiar_is_learned_from_the_training_traces():
    english, new = tiny.sums(20), tiny.sums(1, seed=1)[0]
    of_english, of_german = Familiarity.of(english), Familiarity.of(list(map(in_german, english)))
    assert of_english.difference(new) is of_german.difference(in_german(new)) is None
    assert "another language" in of_english.difference(in_german(new))
    assert "another language" in of_german.difference(new)


def test_a_checker_of_a_language_without_spaces_knows_its_new_sentences_and_not_english():
    random = np.random.default_rng(0)

    def chinese():
        words = ("".join(random.choice(list("小明有支笔又得到一共多少"), 12)) for _ in range(2))
        return ssae.make_trace(next(words), [f"{next(words)} 3 + 4 = 7。"] * 3)

    familiarity = Familiarity.of([chinese() for _ in range(20)])
    assert familiarity.difference(chinese()) is None
    assert "another language" in familiarity.difference(tiny.sums(1)[0])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"text": "def total(pens):\n    return sum(pens)"}, "source code"),
        ({"steps": (ssae.Step("She has 1 + 2 = 3.", thinking=True),)}, "thinking"),
        ({"steps": (ssae.Step("Hmm, she has 1 + 2 = 3."),) * 3}, "thinks aloud"),
        ({"steps": (ssae.Step("She has 1 + 2 = 3."),) * 30}, "569 characters"),
        ({"steps": (ssae.Step("Ana has pens."),)}, "fewer numbers"),
    ],
)
def test_an_unfamiliar_trace_is_told_why(change, words):
    assert words in Familiarity.of(tiny.sums(20)).difference(replace(tiny.sums(1)[0], **change))


def test_probe_reports_the_verdicts_beside_their_baselines(probed):
    length, *_, checker = ssae.Probing.load(probed).verdicts
    assert (length.input, checker.caught.value) == ("length", 100)
    assert length.caught.value < 30 and checker.false_alarms.value < 15
    right = tiny.sums(1, seed=5, wrong_share=0)[0]
    assert [found.verdict == "unknown" for found in ssae.check([right, in_german(right)], probed)] == [
        False,
        True,
    ]


@pytest.fixture(scope="module")
def stored_model():
    folder = SAMPLES / "dad9b7b"
    return ssae.SSAE.from_pretrained(folder / "frozen", backbone=folder / "backbone", device="cpu")


def test_a_checker_of_version_1_gives_its_old_scores_and_a_cautious_verdict(stored_model):
    expected = json.loads((SAMPLES / "before-f09910a/checker-v2/version_1_scores.json").read_text())
    found = ssae.check(tiny.sums(len(expected)), stored_model, cache=False)
    for checked, (scores, first_error) in zip(found, expected, strict=True):
        assert checked.step_scores == pytest.approx(scores, abs=1e-3)
        assert checked.first_error == first_error
        assert (checked.verdict == "wrong") == (not checked.trace.correct)


def test_the_samples_of_the_newer_versions_open_and_a_damaged_one_is_refused(stored_model, tmp_path):
    inputs, sample = Inputs.open(tiny.sums(1), stored_model, Use()), SAMPLES / "before-f09910a/checker-v2"
    assert require_checker(inputs, sample).votes_by == "concerns"
    assert len(ssae.Probing.load(sample).verdicts) == 3
    assert "unlike" in ssae.Voting.load(sample).notes[0]
    record = json.loads(Path(shutil.copy(sample / "checker.json", tmp_path)).read_text())
    record["probe"]["solutions"]["thresholds"]["edges"].append(9.0)
    (tmp_path / "checker.json").write_text(json.dumps(record))
    with pytest.raises(ssae.SSAEError, match="damaged"):
        require_checker(inputs, tmp_path)
