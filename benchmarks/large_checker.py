"""`math-large` on questions that it has not seen, beside `math-small`, and the paper's Tables 1 and 4 on it.

python benchmarks/large_checker.py DATA_FOLDER MODEL OUT [PART ...]

With no part named, all are run. Finished probes are kept.
"""

import sys
from pathlib import Path

import checker_sets
import error_sets
import numpy as np

import ssae
from scale import sized
from ssae import resampling
from ssae.checking.voting.vote_config import USUAL_TAU
from ssae.sae.error_features import ERROR_QUESTIONS
from ssae.traces import question_hash

DATA, MODEL, OUT = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
SHALLOW = {"codes_only": True, "max_steps": 10**6}


def _errors(found: object) -> str:
    return (
        found and f"F1 {found.f1:.1f} | wrong {found.wrong_accuracy:.1f} | right {found.right_accuracy:.1f}"
    )


def _checked(traces: checker_sets.Traces, model: str) -> None:
    checked = ssae.check(traces, model)
    is_right = np.array(list(map(checker_sets.is_right, traces)))
    print(
        f"{model}: {is_right.sum()} right, {(~is_right).sum()} wrong | {_errors(ssae.first_errors(checked))}"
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
    _checked(error_sets.gsm8k(DATA), MODEL)


def maths() -> None:
    _checked(error_sets.maths(DATA), MODEL)


def small() -> None:
    """`math-small` on the same solutions."""
    _checked(error_sets.gsm8k(DATA), sized("math-small", MODEL))


def _probed(name: str, traces: checker_sets.Traces, **settings: object) -> ssae.Probing:
    if (OUT / name / "probing.json").exists():
        return ssae.Probing.load(OUT / name)
    model = ssae.SSAE.from_pretrained(MODEL)
    del model.provenance[ERROR_QUESTIONS]  # Only test questions are scored, so the baselines may see these.
    return ssae.probe(traces, model, OUT / name, test=error_sets.gsm8k(DATA), **SHALLOW | settings)


def inputs() -> None:
    """The code's error features have learned from more steps, so the dense states learn from those too."""
    for_features, for_checker = error_sets.for_training(DATA)
    settings = {"targets": ["correctness"], "probes": ["linear"]}
    of_code = _probed("code", for_checker, inputs=["naive"], **settings).checkers
    of_states = _probed("dense", for_features + for_checker, inputs=["naive", "dense"], **settings).checkers
    for row in [*of_code, *(row for row in of_states if "dense" in row.input)]:
        print(f"{row.input} | step AUROC {row.auroc:.3f} | {_errors(row.first_errors)}")


def table_1() -> None:
    shown = ["naive", "dense", "token_sae_pooled", "code"]
    found = _probed(
        "table-1", checker_sets.joined(error_sets.for_training(DATA)), inputs=shown, probes=["mlp"]
    )
    print(found.to_pandas().filter(regex=r"^(target|input)$|\.value$").to_string())


def table_4() -> None:
    """The default vote, and the paper's mean of the steps' scores. No gold answer tunes either."""
    by_author = {"author": ["model", "prompt"], "standardise": True, "tau": USUAL_TAU}
    for aggregate in ("solution", "mean"):
        voting = ssae.vote(error_sets.pools(DATA), MODEL, aggregate=aggregate, **by_author)
        for method in voting.accuracy.methods:
            print(
                f"{aggregate} | {method.name} | {method.accuracy.value:.1f} | {method.gain:+.1f}", flush=True
            )


def judge() -> None:
    """The paper's judge, on as many right steps as wrong ones."""
    judging = {"llm": ssae.SSAE.from_pretrained(MODEL).config.backbone, "judge_steps": sized(100, 4)}
    judging |= sized({"llm_int8": True, "enable_thinking": False}, {})
    settings = {"targets": ["correctness"], "labels": ["data", "judge"], "inputs": ["naive"]}
    print(
        ssae.probe(error_sets.gsm8k(DATA), MODEL, OUT / "judge", **SHALLOW, **settings, **judging).agreement
    )


PARTS = (gsm8k, maths, small, inputs, table_1, table_4, *sized([judge], []))
for name in sys.argv[4:] or [part.__name__ for part in PARTS]:
    {part.__name__: part for part in PARTS}[name]()
