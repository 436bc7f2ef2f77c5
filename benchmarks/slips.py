"""How often right and wrong solutions have a false calculation, and the verdicts on thinking.

python benchmarks/slips.py DATA_FOLDER {calculations,thinking,loop} [--half design|report|both] [--show]

A hash of its text puts each question in one half. The rules were designed on `design`.

`calculations` needs no model. Its baseline is a regular expression for `a + b = c`. With --released SRC, the
rule of the first release is run too. `thinking` gives the verdicts of `ssae check`.
`loop` times thinking that repeats a false calculation, at two lengths.
"""

import argparse
import operator
import re
import runpy
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from scipy.stats import binomtest

import ssae
from scale import sized
from ssae.checking.check import check_each
from ssae.checking.false_calculations import slips
from ssae.traces import FOLDS, Trace, question_hash
from ssae.traces.calculations.arithmetic import calculations

THINKING = ["thinking/maths.jsonl.xz"]
SETS = {
    "ProcessBench GSM8K": ["errors/processbench_gsm8k.json"],
    "ProcessBench MATH and OlympiadBench": [
        "errors/processbench_math_half.json",
        "errors/processbench_olympiadbench.json",
    ],
    "MR-GSM8K": ["errors/mr_gsm8k.json"],
    "PRMBench": ["errors/prmbench.jsonl.xz"],
    "Solutions by people": ["gsm8k/train.jsonl", "gsm8k/test.jsonl", "math500/test.json"],
    "Pools": [f"pools/{name}.jsonl" for name in ("gsm8k_12", "svamp_12_half", "multiarith_12", "math_8")],
    "Thinking": THINKING,
}
HALVES = {"design": {0}, "report": {1}, "both": {0, 1}}
_PLAIN = re.compile(r"(?<![\d.,])(?<![-+*/] )(\d+) ?([-+*/]) ?(\d+) ?= ?(\d+)(?![\d,]|\.\d| ?[-+*/])")
_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": lambda a, b: b and a / b}


def by_pattern(text: str, question: str) -> bool:
    found = _PLAIN.findall(text)
    return any(abs(_OPERATIONS[sign](float(a), float(b)) - float(c)) >= 1 for a, sign, b, c in found)


def by_rule(text: str, question: str) -> bool:
    return not all(found.holds for found in calculations(text, question))


def is_right(trace: Trace) -> bool | None:
    """By the labels of its steps, or else by its answer."""
    labels = [step.label for step in trace.steps if step.label is not None]
    return all(labels) if labels else trace.correct


def read(args: argparse.Namespace, files: list[str]) -> list[Trace]:
    traces = (trace for name in files for trace in ssae.read_traces(args.data / name, limit=sized(None, 12)))
    return [
        t
        for t in traces
        if question_hash(t.question) // FOLDS % 2 in HALVES[args.half] and is_right(t) is not None
    ]


def share(hits: int, total: int) -> str:
    if not total:
        return "none"
    low, high = binomtest(hits, total).proportion_ci(method="wilson")
    return f"{hits} of {total}, {hits / total:.2%} ({low:.1%} to {high:.1%})"


def false_calculations(args: argparse.Namespace) -> None:
    rules: dict[str, Callable[[str, str], bool]] = {"pattern": by_pattern, "rule": by_rule}
    if args.released:
        verify = runpy.run_path(str(args.released / "ssae/probing/arithmetic.py"))["verify"]
        rules["released"] = lambda text, _: bool(re.search("[0-9]", text)) and verify(text) is False
    for name, files in SETS.items():
        traces = read(args, files)
        for rule, is_false in rules.items():
            flagged = [t for t in traces if any(is_false(step.text, t.question) for step in t.steps)]
            hits, totals = Counter(map(is_right, flagged)), Counter(map(is_right, traces))
            right, wrong = (share(hits[side], totals[side]) for side in (True, False))
            print(f"{name}, {rule}: right {right}; wrong {wrong}", flush=True)
            if rule == "rule":  # Without moves and marks, which can only clear more slips.
                hits = Counter(is_right(t) for t in flagged if any(s.fate == "stands" for s in slips(t)))
                right, wrong = (share(hits[side], totals[side]) for side in (True, False))
                print(f"{name}, a slip that stands: right {right}; wrong {wrong}", flush=True)
            for trace in filter(is_right, flagged) if args.show and rule == "rule" else ():
                print(
                    " ", trace.id, repr(next(s.text for s in trace.steps if by_rule(s.text, trace.question)))
                )


def thinking(args: argparse.Namespace) -> None:
    results = list(check_each(read(args, THINKING), score_unknown=False))
    for side, name in ((True, "right"), (False, "wrong")):
        chosen = [result for result in results if result.trace.correct is side]
        for verdict in ("wrong", "suspect", "passed", "unknown"):
            print(
                f"{name} answer, {verdict}: {share(sum(r.verdict == verdict for r in chosen), len(chosen))}"
            )
        print(
            f"{name} answer, any false calculation: {share(sum(bool(r.slips) for r in chosen), len(chosen))}"
        )
        print(f"{name} answer, slips: {dict(Counter(slip.fate for r in chosen for slip in r.slips))}")
    for result in results if args.show else ():
        for slip in result.slips:
            print(result.trace.id, result.trace.correct, result.verdict, slip.step, slip.sentence)


def loop(_: argparse.Namespace) -> None:
    seconds = []
    for count in (500, 2000):
        steps = (ssae.Step(f"So 44 + 6 = 48. That was try {count + n}.", thinking=True) for n in range(count))
        trace, start = Trace("", "What is 44 + 6?", tuple(steps)), time.process_time()
        assert len(slips(trace)) == count
        seconds.append(time.process_time() - start)
    print(f"2,000 repeats take {seconds[1]:.1f} s, {seconds[1] / seconds[0]:.1f} times as long as 500.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=["calculations", "thinking", "loop"])
    parser.add_argument("--half", choices=HALVES, default="report")
    parser.add_argument("--released", type=Path, metavar="SRC")
    parser.add_argument("--show", action="store_true", help="List what is flagged.")
    args = parser.parse_args()
    {"calculations": false_calculations, "thinking": thinking, "loop": loop}[args.part](args)


if __name__ == "__main__":
    main()
