"""Table 1, and finding the first wrong step.

python benchmarks/probing.py DATA_FOLDER MODEL OUT [PART ...]

MODEL is the GSM8K run. With no part named, all are run. Finished tables are not made again.
"""

import sys
from pathlib import Path

import sets
import ssae
from scale import WRITER, sized
from ssae.traces.calculations.arithmetic import verify

DATA, MODEL, OUT = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
BUNDLED = sized("math-small", MODEL)
BENCH, MR = DATA / sets.PROCESSBENCH_GSM8K, DATA / "errors/mr_gsm8k.json"
RECALL = {"targets": ["length", "first_token"]}
ERRORS = {"targets": ["correctness"], "probes": ["linear"], "max_steps": 10**6}


def probe(name: str, data: object, model: str = MODEL, **settings: object) -> None:
    is_done = (OUT / name / "probing.json").exists()
    found = ssae.Probing.load(OUT / name) if is_done else ssae.probe(data, model, OUT / name, **settings)
    for table in found.tables:
        print(f"{name}: {table.target}, from {table.labels}: {table.steps} steps, {table.headline}")
        for row in table.rows:
            verdict = "better than the code" * (row in table.better_than_code())
            print(f"  {row.input} | {row.probe} | {row.metrics[table.headline]:.3f} | {verdict}")
    for checker in found.checkers:
        errors = _errors(checker.first_errors)
        print(f"{name}: checker on {checker.input} | AUROC {checker.auroc:.3f} | {errors}")
    if found.agreement:
        print(found.agreement)


def _errors(found: object) -> str:
    return (
        found and f"F1 {found.f1:.1f} | wrong {found.wrong_accuracy:.1f} | right {found.right_accuracy:.1f}"
    )


def check(path: Path, model: str) -> None:
    traces = sets.read(path)
    false = [next((n for n, step in enumerate(t.steps) if verify(step.text) is False), -1) for t in traces]
    named = [ssae.Checked(trace, (), step, ()) for trace, step in zip(traces, false, strict=True)]
    print(f"{path.name}, the first false calculation: {_errors(ssae.first_errors(named))}")
    print(f"{path.name}, {Path(model).name}: {_errors(ssae.first_errors(ssae.check(traces, model)))}")


def recall() -> None:
    probe("recall", DATA / "gsm8k/train.jsonl", test=DATA / "gsm8k/test.jsonl", max_steps=12_000, **RECALL)


def errors() -> None:
    probe("errors", BENCH, also_train=MR, **ERRORS)


def corruptions() -> None:
    """The checker that `ssae run` trained."""
    check(BENCH, MODEL)


def maths() -> None:
    problems = sets.read(DATA / sets.MATH_500)[:300]
    cut = 3 * len(problems) // 5
    probe(
        "maths-recall",
        problems[cut:] + sets.split_again(sets.olympiad(DATA, 200)),
        BUNDLED,
        test=problems[:cut],
        **RECALL,
    )


def judge() -> None:
    traces = sets.read(MR)[::8]
    judging = {
        "llm": WRITER[1],
        "llm_int8": len(WRITER) > 2,
        "judge_steps": 200,
        "labels": ["judge"],
    }
    probe("judge", traces, **ERRORS | {"targets": ["correctness", "logicality"]}, **judging)


def reconstructed() -> None:
    traces = sets.read(DATA / "gsm8k/test.jsonl")[: sized(100, 10)]
    probe("reconstructed", traces, targets=["reconstructed"], probes=["linear"])


# The random backbone of a quick run gives no verdicts, so it is refused as a judge.
PARTS = (recall, errors, corruptions, maths, *sized([judge], []), reconstructed)
for name in sys.argv[4:] or [part.__name__ for part in PARTS]:
    {part.__name__: part for part in PARTS}[name]()
