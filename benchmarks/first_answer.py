"""How often the first appearance of the final answer is found within one step, beside a plain string search.

python benchmarks/first_answer.py DATA_FOLDER [--show]

labels/first_answers.jsonl is model-labelled. A line has a `row` of thinking/maths.jsonl.xz, counted from 0,
and the `span` of the step in the trace's text, or null if the thinking never arrives at the answer. The rows
were shuffled by `random.Random(0)`. In that order, each model got its first 24 responses of at most 7,000
characters whose question was not taken yet: 8 to design the rule on, and 16 to report.
"""

import argparse
import json
import lzma
import tempfile
from pathlib import Path

from scipy.stats import binomtest

from ssae.store.first_answer import first_answer
from ssae.traces import Trace, read_traces

LABELS = Path(__file__).parent / "labels/first_answers.jsonl"


def string_search(trace: Trace) -> int | None:
    """The first step of the thinking that holds the text of the answer."""
    is_marked = any(step.thinking for step in trace.steps)
    for place, step in enumerate(trace.steps):
        if trace.answer and trace.answer in step.text and (step.thinking or not is_marked):
            return place
    return None


def labelled_step(trace: Trace, span: list[int] | None) -> int | None:
    return span and next(place for place, step in enumerate(trace.steps) if step.end > span[0])


def is_near(found: int | None, label: int | None) -> bool:
    return found == label if None in (found, label) else abs(found - label) <= 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--show", action="store_true", help="List the rule's misses.")
    args = parser.parse_args()
    labels = list(map(json.loads, LABELS.read_text(encoding="utf-8").splitlines()))
    with lzma.open(args.data / "thinking/maths.jsonl.xz") as file, tempfile.TemporaryDirectory() as scratch:
        lines, copy = file.readlines(), Path(scratch) / "labelled.jsonl"
        copy.write_bytes(b"".join(lines[label["row"]] for label in labels))
        traces = list(zip(labels, read_traces(copy), strict=True))
    for split in ("design", "report"):
        for rule in (first_answer, string_search):
            results = [
                (label["row"], rule(trace), labelled_step(trace, label["span"]), trace.metadata["domain"])
                for label, trace in traces
                if label["split"] == split
            ]
            misses = [result for result in results if not is_near(*result[1:3])]
            hits = binomtest(len(results) - len(misses), len(results))
            low, high = hits.proportion_ci(method="wilson")
            exact = sum(found == label for _, found, label, _ in results)
            share = f"{hits.statistic:.0%} ({low:.0%} to {high:.0%})"
            print(f"{split}, {rule.__name__}: {hits.k} of {hits.n}, {share}; exactly {exact}")
            for miss in misses if args.show and rule is first_answer else ():
                print("  row {}: found {}, labelled {}, in {}".format(*miss))


if __name__ == "__main__":
    main()
