"""The bundled checker on questions that it has not seen, and what each input adds to a checker.

python benchmarks/checker.py DATA_FOLDER MODEL OUT [PART ...]

MODEL stands in for `math-small` in a quick run. With no part named, all are run. Finished work is kept.
"""

import sys
from collections import Counter
from pathlib import Path

import checker_sets
import numpy as np
from checker_making import SETTINGS, checker_in
from checker_sets import Traces, by_question, is_right, joined
from scipy import sparse

import sets
import ssae
from scale import sized
from ssae import resampling
from ssae.checking.checker.solution_probe import STEPS
from ssae.checking.false_calculations import slips
from ssae.checking.steps.readings import TraceReading, steps_with_text
from ssae.checking.steps.signals import SIGNALS
from ssae.checking.verdicts import verdict_of
from ssae.traces import question_hash
from ssae.traces.calculations.arithmetic import verify

DATA, MODEL, OUT = Path(sys.argv[1]), sized("math-small", sys.argv[2]), Path(sys.argv[3])
CHECKER = checker_in(None, MODEL)
MATH_READ = 200
"""So many of ProcessBench's MATH solutions are read by the backbone, for the first wrong step."""


def bench(name: str) -> Traces:
    return joined(by_question(sets.read(DATA / name)))


def unseen(traces: Traces) -> Traces:
    seen = set(CHECKER.questions)
    return [trace for trace in traces if f"{question_hash(trace.question):016x}" not in seen]


def verdict(trace: ssae.Trace) -> str:
    """As `ssae.check` gives it. That of the bundled checker owes nothing to the backbone, which is spared."""
    assert sized(CHECKER.probe.solutions.probe.weights[STEPS], 0) == 0
    if not (steps := steps_with_text(trace)):
        return "unknown"
    codes = sparse.csr_array((len(steps), len(CHECKER.probe.feature_weights)))
    blank = TraceReading(trace, steps, codes, [], [], np.zeros((len(steps), len(SIGNALS))))
    return verdict_of(trace, slips(trace), CHECKER.opinion(blank)).verdict


def percent(traces: Traces, hits: np.ndarray, among: np.ndarray) -> str:
    if not among.any():
        return ""
    questions = np.array([question_hash(trace.question) for trace in traces], np.uint64)
    share = resampling.jackknife(questions[among], resampling.share(hits[among]))
    return f"{resampling.estimate(100 * share):.1f}"


def show_verdicts(name: str, traces: Traces, by_length: bool = False) -> None:
    """The baseline calls the longest solutions wrong, with as many false alarms on these very ones."""
    if not traces:
        return
    found, right = np.array(list(map(verdict, traces))), np.array(list(map(is_right, traces)))
    lengths, is_alarm = np.array([sum(len(step.text) for step in t.steps) for t in traces]), found == "wrong"
    is_false = np.array([any(slip.fate == "stands" for slip in slips(trace)) for trace in traces])
    print(f"{name}: {right.sum()} right, {(~right).sum()} wrong; unknown {np.mean(found == 'unknown'):.1%}")
    rows = {
        "wrong": is_alarm,
        "wrong or suspect": is_alarm | (found == "suspect"),
        "false calculation": is_false,
    }
    if right.any():
        rows["length alone"] = lengths > np.quantile(lengths[right], 1 - is_alarm[right].mean())
    for row, hits in rows.items():
        print(f"  {row} | right {percent(traces, hits, right)} | wrong {percent(traces, hits, ~right)}")
    thirds = np.digitize(lengths, np.quantile(lengths[right], [1 / 3, 2 / 3])) if by_length else []
    for third in np.unique(thirds):
        shares = [percent(traces, is_alarm, (thirds == third) & kind) for kind in (right, ~right)]
        print(f"  from {lengths[thirds == third].min()} characters | right {shares[0]} | wrong {shares[1]}")


def verdicts() -> None:
    show_verdicts("ProcessBench GSM8K", bench(sets.PROCESSBENCH_GSM8K), by_length=True)
    show_verdicts("ProcessBench MATH", bench(sets.PROCESSBENCH_MATH), by_length=True)
    asked = sets.questions_in(DATA, sets.PROCESSBENCH_GSM8K)
    pools = [t for t in sets.read(DATA / "pools/gsm8k_12.jsonl") if question_hash(t.question) in asked]
    for name, traces in {
        "GSM8K pools": pools,
        "SVAMP pools": sets.read(DATA / checker_sets.SVAMP_POOLS),
    }.items():
        show_verdicts(name, [trace for trace in unseen(traces)[::5] if trace.correct is not None])
    for name in ("gsm8k/test.jsonl", sets.MATH_500):
        show_verdicts(f"{name}, by people", checker_sets.taken_as_right(unseen(sets.read(DATA / name))))


def unknown() -> None:
    unlike = ssae.read_traces(Path(__file__).parent / "labels/unlike_solutions.jsonl")
    kinds = {"MBPP": sets.read(DATA / "code/mbpp.jsonl")}
    for trace in unlike:
        kinds.setdefault(f"model-written, {trace.metadata['kind']}", []).append(trace)
    thinking = unseen([trace for trace in sets.read(DATA / "thinking/maths.jsonl.xz") if trace.correct])
    for trace in thinking[:: sized(2, 100)]:
        kinds.setdefault(f"right thinking of {trace.metadata['model']}", []).append(trace)
    for name, traces in kinds.items():
        print(f"{name}: {len(traces)} traces | {dict(Counter(map(verdict, traces)))}")


def _errors(found: object) -> str:
    return (
        found and f"F1 {found.f1:.1f} | wrong {found.wrong_accuracy:.1f} | right {found.right_accuracy:.1f}"
    )


def first_errors() -> None:
    gsm8k, maths = bench(sets.PROCESSBENCH_GSM8K), bench(sets.PROCESSBENCH_MATH)[:MATH_READ]
    for name, traces in {"GSM8K": gsm8k, "MATH": maths}.items():
        false = [next((n for n, s in enumerate(t.steps) if verify(s.text) is False), -1) for t in traces]
        named = [ssae.Checked(trace, (), step, ()) for trace, step in zip(traces, false, strict=True)]
        print(f"{name}, the first false calculation: {_errors(ssae.first_errors(named))}")
        checked = ssae.check(traces, MODEL)
        print(f"{name}, the checker: {_errors(ssae.first_errors(checked))}")
        differing = sum(result.verdict != verdict(result.trace) for result in checked)
        print(f"{name}: verdicts that differ from those of the part `verdicts`: {differing}")


def probe(name: str, traces: Traces, model: str = MODEL, **settings: object) -> None:
    """Score on ProcessBench's GSM8K solutions."""
    folder, settings = OUT / name, SETTINGS | {"test": bench(sets.PROCESSBENCH_GSM8K)} | settings
    is_done = (folder / "probing.json").exists()
    found = ssae.Probing.load(folder) if is_done else ssae.probe(traces, model, folder, **settings)
    for row in found.checkers:
        print(f"{name}: {row.input} | step AUROC {row.auroc:.3f} | {_errors(row.first_errors)}")
    for row in found.verdicts:
        print(f"{name}: called wrong by {row.input} | right {row.false_alarms:.1f} | wrong {row.caught:.1f}")


def transfer() -> None:
    """It learns from no row and no question of ProcessBench."""
    probe("transfer", checker_sets.for_steps(DATA), inputs=["naive", "dense"], probes=["linear"])


def prmbench() -> None:
    probe("with PRMBench", checker_sets.for_steps(DATA) + checker_sets.prmbench(DATA))


def content() -> None:
    """The code of `think-small`, with its content features, in place of that of `math-small`."""
    probe("think-small", checker_sets.for_steps(DATA), sized("think-small", MODEL))


def folds() -> None:
    """Each fold of the solutions is scored by a checker that learned from the others, and from MR-GSM8K."""
    settings = {"test": None, "also_train": checker_sets.mr_gsm8k(DATA)}
    probe("folds", bench(sets.PROCESSBENCH_GSM8K), **settings)


PARTS = (verdicts, unknown, first_errors, transfer, prmbench, content, folds)
for name in sys.argv[4:] or [part.__name__ for part in PARTS]:
    {part.__name__: part for part in PARTS}[name]()
