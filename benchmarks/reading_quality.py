"""How well steps and final answers are found, against what each data set's publishers give.

python benchmarks/reading_quality.py DATA_FOLDER
"""

import argparse
import logging
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from ssae.traces import Trace, TraceReader, question_hash, read_traces, same_answer, split_steps

SPLITTERS: dict[str, Callable[[str], set]] = {
    "auto": lambda text: {step.end for step in split_steps(text)},
    "sentence": lambda text: {step.end for step in split_steps(text, "sentence")},
    "baseline: every line": lambda text: {line.end() for line in re.finditer(r"\S(?=[ \t]*\n)", text)},
    "baseline: every stop": lambda text: {stop.end() for stop in re.finditer(r"[.?!](?=\s)", text)},
}


def boundaries(traces: list[Trace]) -> None:
    print("\nBoundaries within the thinking of long/r1_traces.jsonl")
    for name, splitter in SPLITTERS.items():
        by_question: dict[str, Counter] = {}
        for trace in traces:
            given = {step.end for step in trace.steps if step.end}
            found = {end for end in splitter(trace.text) if end <= trace.text.index("</think>")}
            # A given step that cannot be placed in the text counts as missed.
            counts = Counter(both=len(given & found), found=len(found), given=len(trace.steps))
            by_question.setdefault(trace.question, Counter()).update(counts)
        total = sum(by_question.values(), Counter())
        each = [2 * it["both"] / (it["found"] + it["given"]) for it in (total, *by_question.values())]
        print(
            f"  {name:<22} F1 {each[0]:.3f}  precision {total['both'] / total['found']:.3f}  "
            f"recall {total['both'] / total['given']:.3f}  "
            f"by question {min(each[1:]):.3f} to {max(each[1:]):.3f}"
        )


def last_number_is_gold(trace: Trace) -> bool:
    numbers = re.findall(r"-?\d+(?:\.\d+)?", trace.text.replace(",", ""))
    return bool(numbers) and same_answer(trace.gold, numbers[-1])


def share(name: str, hits: list[bool]) -> None:
    print(f"  {name:<34} {sum(hits):,} of {len(hits):,} ({sum(hits) / len(hits):.1%})")


def verdicts(path: Path, field: str, show: bool) -> None:
    traces = read_traces(path)
    print(f"\nAgreement of `correct` with `{field}` in {path.parent.name}/{path.name}")
    share("ssae", [trace.correct == trace.metadata[field] for trace in traces])
    # A trace with no answer keeps the file's own verdict, so it agrees by construction.
    answered = [trace for trace in traces if trace.answer is not None]
    share("  traces with an answer", [trace.answer is not None for trace in traces])
    share("  of those, agreeing", [trace.correct == trace.metadata[field] for trace in answered])
    share("baseline: last number", [last_number_is_gold(trace) == trace.metadata[field] for trace in traces])
    share("baseline: always correct", [trace.metadata[field] for trace in traces])
    for trace in traces:
        if show and trace.correct != trace.metadata[field]:
            print(
                f"    {trace.id}: gold {trace.gold}, answer {trace.answer}, {field} {trace.metadata[field]}"
            )


def extraction(traces: list[Trace]) -> None:
    print("\nThe answer extracted from `solution` against `answer` in math500/test.json")
    share("equivalent", [bool(trace.correct) for trace in traces])
    share("the same string", [trace.answer == trace.gold for trace in traces])
    share("baseline: last number, equivalent", [last_number_is_gold(trace) for trace in traces])


def inventory(data: Path) -> None:
    def hashes(name: str) -> set[int]:
        return {question_hash(trace.question) for trace in TraceReader(data / name, answers=False)}

    gsm8k = hashes("gsm8k/train.jsonl") | hashes("gsm8k/test.jsonl")
    print(
        f"{'File':<40}"
        + "".join(f"{it:>9}" for it in ("rows", "traces", "steps", "wrong", "gold", "in GSM8K"))
    )
    for path in sorted(data.glob("*/*")):
        reader = TraceReader(path)
        shared = sum(question_hash(trace.question) in gsm8k for trace in reader)
        it = reader.summary
        counts = (it.rows, it.traces, it.steps, it.wrong_steps, it.with_gold, shared)
        print(f"{path.relative_to(data)!s:<40}" + "".join(f"{count:>9,}" for count in counts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds gsm8k/, long/, math500/ and pools/")
    data = parser.parse_args().data
    logging.disable(logging.WARNING)
    inventory(data)
    boundaries(read_traces(data / "long/r1_traces.jsonl"))
    verdicts(data / "pools/math_8.jsonl", "score", show=True)
    for pool in ("gsm8k_12", "multiarith_12", "svamp_12_half"):
        verdicts(data / f"pools/{pool}.jsonl", "correct", show=False)
    extraction(read_traces(data / "math500/test.json"))
