"""Table 4. A pool's checker learns from its final answers, and no fold is scored by one that saw it.

python benchmarks/voting.py DATA_FOLDER MODEL OUT [POOL ...]

MODEL is the GSM8K run. With no pool named, all are run. Finished work is not done again.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import sets
import ssae
from scale import BACKBONE, sized
from ssae.traces import group_answers, question_hash, question_key

DATA, MODEL, OUT = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
BUNDLED = sized("math-small", MODEL)
BY_AUTHOR = {"author": ["model", "prompt"], "standardise": True}


def public(name: str) -> list[ssae.Trace]:
    return sets.read(DATA / f"pools/{name}.jsonl")


def unseen_gsm8k() -> list[ssae.Trace]:
    """The questions of ProcessBench, which were kept from the bundled model."""
    traces, unseen = public("gsm8k_12"), sets.questions_in(DATA, sets.PROCESSBENCH_GSM8K)
    return sized([trace for trace in traces if question_hash(trace.question) in unseen], traces)


def corpus() -> list[ssae.Trace]:
    traces = ssae.read_traces("word-problems", limit=sized(None, 160))
    return [trace for trace in traces if trace.metadata["sampling"]["samples"] > 1]


def backbone_samples() -> list[ssae.Trace]:
    asked, out = DATA / "questions/multiarith.jsonl", OUT / "backbone.jsonl"
    OUT.mkdir(parents=True, exist_ok=True)
    sizes = {"samples": sized(16, 2), "max_tokens": sized(128, 8), "llm_batch_size": 64}
    ssae.sample(asked, out, llm=BACKBONE, limit=50, **sizes)
    return ssae.read_traces(out)


POOLS: dict[str, tuple[Callable[[], list[ssae.Trace]], str, dict]] = {
    "gsm8k-8": (lambda: sets.weak(public("gsm8k_12")), MODEL, BY_AUTHOR),
    "svamp": (lambda: public("svamp_12_half"), MODEL, BY_AUTHOR),
    "gsm8k": (unseen_gsm8k, BUNDLED, BY_AUTHOR),
    "multiarith": (lambda: public("multiarith_12"), BUNDLED, BY_AUTHOR),
    "math": (lambda: public("math_8"), BUNDLED, {"reward": "pred_score"}),
    "corpus": (corpus, BUNDLED, {}),
    "backbone": (backbone_samples, BUNDLED, {}),
}
UNSEEN_BY_THE_BUNDLED_MODEL = ("svamp", "math")


def contested(traces: list[ssae.Trace]) -> list[ssae.Trace]:
    """The samples that give an answer, in pools with several answers."""
    pools: dict[int, list[ssae.Trace]] = {}
    for trace in traces:
        if trace.answer:
            pools.setdefault(question_key(trace.question), []).append(trace)
    mixed = (pool for pool in pools.values() if len(set(group_answers([t.answer for t in pool]))) > 1)
    return [trace for pool in mixed for trace in pool]


def show(name: str, voting: ssae.Voting) -> None:
    print(f"{name}: {voting.accuracy.questions} questions, k = {voting.accuracy.ks[-1]}")
    for method in voting.accuracy.methods:
        settings = "; ".join(dict.fromkeys(method.settings))
        print(f"  {method.name} | {method.accuracy.value:.1f} | {method.gain:+.1f} | {settings}", flush=True)


def voted(folder: Path, vote: Callable[[], ssae.Voting]) -> ssae.Voting:
    return ssae.Voting.load(folder) if (folder / "voting.json").exists() else vote()


def run(name: str) -> None:
    make, model, settings = POOLS[name]
    traces, probe, votes, bundled = make(), *(OUT / name / part for part in ("probe", "votes", "bundled"))
    if not (probe / "probing.json").exists():
        # A pool with one answer is never read for a vote, and is not read for the probe.
        learning = {"targets": ["correctness"], "labels": ["answer"], "inputs": ["naive"], "max_steps": 10**6}
        ssae.probe(contested(traces) or traces, model, probe, **learning)
    if (probe / "checker.json").exists():
        for checker in ssae.Probing.load(probe).checkers:
            print(f"{name}: AUROC of whole solutions from {checker.input}: {checker.auroc:.3f}")
        show(name, voted(votes, lambda: ssae.vote(traces, model, votes, probe=probe, **settings)))
    else:
        print(f"{name}: too few right and wrong answers to train a checker")
    if name in UNSEEN_BY_THE_BUNDLED_MODEL and sized(True, False):
        show(f"{name}, math-small", voted(bundled, lambda: ssae.vote(traces, None, bundled, **settings)))


for name in sys.argv[4:] or POOLS:
    run(name)
