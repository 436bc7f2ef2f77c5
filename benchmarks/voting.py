"""Table 4: the vote of the bundled checker against the majority, as it is without gold answers.

python benchmarks/voting.py DATA_FOLDER MODEL OUT [POOL ...]

MODEL stands in for `math-small` in a quick run. With no pool named, all are run. The backbone reads nothing.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import checker_sets
from checker_making import checker_in

import sets
import ssae
from scale import sized
from ssae.checking.voting.vote_config import USUAL_TAU
from ssae.traces import question_hash

DATA, MODEL, OUT = Path(sys.argv[1]), sized("math-small", sys.argv[2]), Path(sys.argv[3])
BY_AUTHOR = {"author": ["model", "prompt"], "standardise": True}


def public(name: str) -> list[ssae.Trace]:
    return sets.read(DATA / f"pools/{name}.jsonl")


def gsm8k() -> list[ssae.Trace]:
    """The questions of ProcessBench, which were kept from the bundled model."""
    traces, unseen = public("gsm8k_12"), sets.questions_in(DATA, sets.PROCESSBENCH_GSM8K)
    return sized([trace for trace in traces if question_hash(trace.question) in unseen], traces)


def svamp() -> list[ssae.Trace]:
    return checker_sets.joined(
        checker_sets.by_question(public("svamp_12_half"))[checker_sets.SVAMP_LEARNED :]
    )


def oldest(traces: list[ssae.Trace]) -> list[ssae.Trace]:
    """Two weak models with two prompts each, whose answers often tie."""
    return [trace for trace in traces if trace.metadata["model"] in ("code001", "text002")]


def corpus() -> list[ssae.Trace]:
    traces = ssae.read_traces("word-problems", limit=sized(None, 160))
    return [trace for trace in traces if trace.metadata["sampling"]["samples"] > 1]


POOLS: dict[str, tuple[Callable[[], list[ssae.Trace]], dict]] = {
    "gsm8k": (gsm8k, BY_AUTHOR),
    "gsm8k-8": (lambda: sets.weak(gsm8k()), BY_AUTHOR),
    "gsm8k-4": (lambda: oldest(gsm8k()), BY_AUTHOR),
    "svamp": (svamp, BY_AUTHOR),
    "svamp-8": (lambda: sets.weak(svamp()), BY_AUTHOR),
    "svamp-4": (lambda: oldest(svamp()), BY_AUTHOR),
    "multiarith": (lambda: public("multiarith_12"), BY_AUTHOR),
    "multiarith-4": (lambda: oldest(public("multiarith_12")), BY_AUTHOR),
    "math": (lambda: public("math_8"), {"reward": "pred_score"}),
    "corpus": (corpus, {}),
}


def show(name: str, voting: ssae.Voting) -> None:
    print(f"{name}: {voting.accuracy.questions} questions, k = {voting.accuracy.ks[-1]}")
    for method in voting.accuracy.methods:
        settings = "; ".join(dict.fromkeys(method.settings))
        print(f"  {method.name} | {method.accuracy.value:.1f} | {method.gain:+.1f} | {settings}", flush=True)


assert sized(checker_in(None, MODEL).votes_by, "concerns") == "concerns"
model = ssae.SSAE.from_pretrained(MODEL)
for name in sys.argv[4:] or POOLS:
    make, settings = POOLS[name]
    traces, settings = make(), settings | {"aggregate": "concerns"}
    # Naming the default keeps the gold answers from changing it.
    show(name, ssae.vote(traces, model, OUT / name, tau=USUAL_TAU, **settings))
    tuned = ssae.vote(traces, model, **settings).accuracy["probe-guided"]
    print(f"  tau tuned on the other folds | {tuned.accuracy.value:.1f} | {tuned.gain:+.1f}")
