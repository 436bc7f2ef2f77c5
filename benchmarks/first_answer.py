"""How often a step is given for the first appearance of the answer, and is right within one step.

python benchmarks/first_answer.py DATA_FOLDER [--moves] [--split design] [--show]

labels/first_answers.jsonl is model-labelled. A line has a `file` of thinking/, a `row` of it, counted from 0,
and the `span` of the step in the trace's text. That is the first step that states the final answer as a
conclusion, in any words; of an answer in parts, the step that reaches the last. It is null if there is none.

The traces were drawn at random from short ones: at most 7,000 characters in maths, and 9,000 in the others.
In maths each model has 24 traces, of which 16 are reported. In puzzles and physics the rule was designed on
56 traces each, and 40 others were labelled afterwards. Of their questions, 4 of 33 and 33 of 40 were new.
"""

import argparse
import json
import lzma
import tempfile
from dataclasses import replace
from pathlib import Path

from scipy.stats import binomtest

import ssae
from ssae.store.first_answer import Moves, first_answer, is_declined
from ssae.traces import Trace, read_traces

LABELS = Path(__file__).parent / "labels/first_answers.jsonl"
FILES = ("maths", "puzzles", "physics")


def string_search(trace: Trace) -> int | None:
    """The first step of the thinking that holds the text of the answer."""
    is_marked = any(step.thinking for step in trace.steps)
    for place, step in enumerate(trace.steps):
        if trace.answer and trace.answer in step.text and (step.thinking or not is_marked):
            return place
    return None


def read_rows(path: Path, rows: list[int]) -> list[Trace]:
    with lzma.open(path) as file, tempfile.TemporaryDirectory() as scratch:
        lines, copy = file.readlines(), Path(scratch) / "labelled.jsonl"
        copy.write_bytes(b"".join(lines[row] for row in rows))
        return read_traces(copy)


def labelled_step(trace: Trace, span: list[int] | None) -> int | None:
    return span and next(place for place, step in enumerate(trace.steps) if step.end > span[0])


def needing_moves(traces: list[Trace]) -> dict[int, Trace]:
    """The traces for which the rule reads moves, by their place, each cut after its thinking."""
    needed = {}
    for place, trace in enumerate(traces):
        if trace.cut_off or trace.answer is None or is_declined(trace.answer, [s.text for s in trace.steps]):
            continue
        end = max((n + 1 for n, step in enumerate(trace.steps) if step.thinking), default=len(trace.steps))
        needed[place] = replace(trace, steps=trace.steps[:end])
    return needed


def moves_of(traces: list[Trace]) -> list[Moves]:
    """Each step's move according to think-small, or None where it is not needed."""
    needed = needing_moves(traces)
    moves = [[None] * len(trace.steps) for trace in traces]
    for place, annotated in zip(needed, ssae.annotate(list(needed.values())), strict=True):
        moves[place][: len(annotated.moves)] = annotated.moves
    return moves


def is_near(found: int | None, label: int | None) -> bool:
    return found is not None and label is not None and abs(found - label) <= 1


def summary(found: list[int | None], labelled: list[int | None]) -> str:
    given = sum(step is not None for step in found)
    right = sum(map(is_near, found, labelled))
    text = f"a step for {given} of {len(found)}"
    if not given:
        return text
    low, high = binomtest(right, given).proportion_ci(method="wilson")
    return f"{text}, right for {right}: {right / given:.0%} ({low:.0%} to {high:.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--moves", action="store_true", help="Also run the rule with think-small's moves.")
    parser.add_argument("--split", choices=("design", "report"), default="report")
    parser.add_argument("--show", action="store_true", help="List the wrong steps.")
    args = parser.parse_args()
    all_labels = list(map(json.loads, LABELS.read_text(encoding="utf-8").splitlines()))
    for name in FILES:
        labels = [label for label in all_labels if (label["file"], label["split"]) == (name, args.split)]
        traces = read_rows(args.data / f"thinking/{name}.jsonl.xz", [label["row"] for label in labels])
        labelled = [labelled_step(trace, label["span"]) for trace, label in zip(traces, labels, strict=True)]
        results = {"string search": list(map(string_search, traces)), "text": list(map(first_answer, traces))}
        if args.moves:
            results["text and moves"] = list(map(first_answer, traces, moves_of(traces)))
        for rule, found in results.items():
            print(f"{name}, {rule}: {summary(found, labelled)}")
            for label, step, right in zip(labels, found, labelled, strict=True):
                if args.show and step is not None and not is_near(step, right):
                    print(f"  row {label['row']}: found {step}, labelled {right}")


if __name__ == "__main__":
    main()
