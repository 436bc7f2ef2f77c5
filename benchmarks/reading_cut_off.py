"""How well a trace that was cut off is recognised from its text alone.

python benchmarks/reading_cut_off.py DATA_FOLDER [--show]
"""

import argparse
import json
import logging
import lzma
import tempfile
from pathlib import Path

from ssae.traces import Trace, read_traces


def show(traces: list[Trace]) -> None:
    for trace in traces:
        print(f"    {trace.id} {trace.metadata.get('model')}, cut off: {trace.cut_off}: {trace.text[-90:]!r}")


def physics(path: Path, scratch: Path, hidden: tuple[str, ...], shown: bool) -> None:
    with lzma.open(path, "rt", encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    with (copy := scratch / "physics.jsonl").open("w", encoding="utf-8") as file:
        for row in rows:
            bare = {name: value for name, value in row.items() if name not in hidden}
            print(
                json.dumps(bare | {"response": row["response"].removeprefix("<think>").lstrip()}), file=file
            )
    pairs = [
        (trace, not row["finished"])
        for trace, row in zip(read_traces(copy), rows, strict=True)
        if "finished" in row
    ]
    differing = [trace for trace, is_cut in pairs if trace.cut_off != is_cut]
    unfinished = [trace for trace, is_cut in pairs if is_cut]
    agreeing = len(pairs) - len(differing)
    print(f"physics without its opening <think> and {', '.join(hidden)}")
    print(f"  agrees with `finished`: {agreeing} of {len(pairs)} ({agreeing / len(pairs):.1%})")
    print(
        f"  unfinished traces recognised: {sum(trace.cut_off for trace in unfinished)} of {len(unfinished)}"
    )
    print(f"  unfinished traces given an answer: {sum(trace.answer is not None for trace in unfinished)}")
    show(differing if shown else [])


def counts(path: Path, shown: bool) -> None:
    traces = read_traces(path, answers=False)
    cut_off = [trace for trace in traces if trace.cut_off]
    looping = [trace for trace in traces if getattr(trace, "loops", False)]
    share = len(cut_off) / len(traces)
    print(f"{path.name}: {len(cut_off)} of {len(traces):,} cut off ({share:.2%}), {len(looping)} loop")
    show(cut_off + looping if shown else [])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds thinking/")
    parser.add_argument("--show", action="store_true", help="print the ends of the traces in question")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        for hidden in (("finished",), ("finished", "model")):
            physics(given.data / "thinking/physics.jsonl.xz", Path(folder), hidden, given.show)
    for name in ("maths", "puzzles", "blocksworld"):
        counts(given.data / f"thinking/{name}.jsonl.xz", given.show)
