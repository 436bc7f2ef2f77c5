"""`math-large` on questions that it has not seen, and the paper's Tables 1 and 4 on it.

python benchmarks/large_checker.py DATA_FOLDER MODEL OUT [PART ...]

With no part named, all are run. Finished probes are kept.
"""

import sys
from pathlib import Path
from typing import get_args

import checker_sets
import error_sets
import numpy as np

import ssae
from scale import sized
from ssae import resampling
from ssae.checking.voting.vote_config import USUAL_TAU, Aggregate
from ssae.sae.error_features import ERROR_QUESTIONS
from ssae.traces import question_hash

DATA, MODEL, OUT = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
SHALLOW = {"codes_only": True, "max_steps": 10**6}
FIRST_SCORED = 200
"""So many questions of GSM8K had been scored once, when the training sets were chosen."""


def _errors(found: object) -> str:
    return (
        found and f"F1 {found.f1:.1f} | wrong {found.wrong_accuracy:.1f} | right {found.right_accuracy:.1f}"
    )


def _report(title: str, checked: list[ssae.Checked]) -> None:
    traces = [result.trace for result in checked]
    is_right = np.array(list(map(checker_sets.is_right, traces)))
    print(
        f"{title}: {is_right.sum()} right, {(~is_right).sum()} wrong | {_errors(ssae.first_errors(checked))}"
    )
    verdicts = np.array([result.verdict for result in checked])
    questions = np.array([question_hash(trace.question) for trace in traces], np.uint64)
    lengths = np.array([sum(len(step.text) for step in trace.steps) for trace in traces])
    rows = {name: verdicts == name for name in ("wrong", "suspect", "unknown")}
    rows["wrong by length alone"] = lengths > np.quantile(
        lengths[is_right], 1 - rows["wrong"][is_right].mean()
    )
    for name, hits in rows.items():
        right, wrong = (
            resampling.estimate(100 * resampling.jackknife(questions, resampling.share(hits, among)))
            for among in (is_right, ~is_right)
        )
        print(f"  {name} | right {right:.1f} | wrong {wrong:.1f}", flush=True)


def gsm8k() -> None:
    checked = ssae.check(
        checker_sets.joined(pools := checker_sets.by_question(error_sets.gsm8k(DATA))), MODEL
    )
    _report("GSM8K", checked)
    _report("Its later questions", checked[sum(map(len, pools[: sized(FIRST_SCORED, 0)])) :])


def maths() -> None:
    _report("MATH", ssae.check(error_sets.maths(DATA), MODEL))


def _probed(
    name: str, test: str, from_all: bool = False, errors: bool = True, **settings: object
) -> ssae.Probing:
    """The error features have learned from more labels than the checker. `from_all` gives those to the
    baselines too. Without `errors` those features are off, so that the code is learned without labels."""
    if ((out := OUT / f"{name}-{test}") / "probing.json").exists():
        return ssae.Probing.load(out)
    model = ssae.SSAE.from_pretrained(MODEL)
    for_features, for_checker, also = error_sets.for_training(DATA)
    if from_all:
        del model.provenance[ERROR_QUESTIONS]
        also = also + for_features
    if not errors:
        model.errors.bias.fill_(-1e6)
    tested = getattr(error_sets, test)(DATA)
    return ssae.probe(for_checker, model, out, test=tested, also_train=also, **SHALLOW | settings)


def inputs() -> None:
    settings = {"targets": ["correctness"], "probes": ["linear"]}
    for test in ("gsm8k", "maths"):
        of_code = _probed("code", test, inputs=["naive"], **settings)
        of_states = _probed("dense", test, from_all=True, errors=False, inputs=["naive", "dense"], **settings)
        for title, found in (("with error features", of_code), ("without", of_states)):
            for row in found.checkers:
                print(f"{test} | {title} | {row.input} | AUROC {row.auroc:.3f} | {_errors(row.first_errors)}")


def table_1() -> None:
    baselines = ["naive", "context", "dense", "token_sae_pooled", "code"]
    for title, found in {
        "without error features": _probed("table-1", "gsm8k", errors=False, inputs=baselines, probes=["mlp"]),
        "with them": _probed("table-1-errors", "gsm8k", inputs=["code"], probes=["mlp"]),
    }.items():
        print(title, found.to_pandas().drop(columns=["labels", "probe"]).round(3).to_csv(), sep="\n")


def table_4() -> None:
    """Each aggregate at the paper's tau, and then as gold answers of other folds tune both."""
    by_author, traces = {"author": ["model", "prompt"], "standardise": True}, error_sets.pools(DATA)
    model = ssae.SSAE.from_pretrained(MODEL)
    for aggregate in get_args(Aggregate):
        voting = ssae.vote(traces, model, aggregate=aggregate, tau=USUAL_TAU, **by_author)
        guided = voting.accuracy["probe-guided"]
        print(f"{aggregate} | {guided.accuracy.value:.1f} | {guided.gain:+.1f}", flush=True)
    for method in ssae.vote(traces, model, **by_author).accuracy.methods:
        print(f"tuned | {method.name} | {method.accuracy.value:.1f} | {method.gain:+.1f} | {method.settings}")


def judge() -> None:
    """The paper's judge, on as many right steps as wrong ones."""
    judging = {"llm": ssae.SSAE.from_pretrained(MODEL).config.backbone, "judge_steps": sized(50, 4)}
    judging |= sized({"llm_int8": True, "enable_thinking": False}, {})
    settings = {"targets": ["correctness"], "labels": ["data", "judge"], "inputs": ["naive"]}
    print(
        ssae.probe(error_sets.gsm8k(DATA), MODEL, OUT / "judge", **SHALLOW, **settings, **judging).agreement
    )


PARTS = (gsm8k, maths, inputs, table_1, table_4, *sized([judge], []))
for name in sys.argv[4:] or [part.__name__ for part in PARTS]:
    {part.__name__: part for part in PARTS}[name]()
