"""The report of a large run: its size, and how long Chromium takes to show each view.

python benchmarks/report_size.py OUT [STEPS | STORE] [--thinking DATA_FOLDER]

With --thinking, the report is of about STEPS steps of real thinking: random questions of thinking/*.jsonl.xz,
with all their traces. The backbone would take hours to read them, so `think-small` annotates a few of them,
and each trace borrows the codes and moves of consecutive steps of those. Texts, steps, answers and fields are
real. The findings of such a report mean nothing.

A STORE, such as `ssae annotate DATA -o STORE` writes, is reported as it is. Otherwise the traces are planted,
and the backbone is tiny and random, with as many features as the default one has.
"""

import argparse
import re
import sys
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa

import ssae
from browsing import browser
from measuring import seconds_of
from ssae.store.parts import Shard, write_part
from ssae.store.schema import NESTED, Fields
from ssae.traces import Trace, question_hash
from ssae.traces.planted import planted_traces
from thinking_sets import FILES

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import tiny

ANNOTATED_STEPS = 1000
TRACES_PER_GROUP = 8
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def first_steps(traces: list[Trace], steps: int) -> list[Trace]:
    before = accumulate((len(trace.steps) for trace in traces), initial=0)
    return [trace for trace, count in zip(traces, before, strict=False) if count < steps]


def borrowing(numbered: list[tuple[int, Trace]], lender: pa.Table, fields: Fields) -> pa.Table:
    """Rows of a store for these traces. A word stands for a token."""
    random = np.random.default_rng(numbered[0][0])
    lent = [(random.integers(len(lender)) + np.arange(len(t.steps))) % len(lender) for _, t in numbered]
    table = lender.take(np.concatenate(lent))
    rows = [
        {"trace": number, "trace_id": trace.id, "step": place, "step_metadata": None, "trace_metadata": None}
        | {name: getattr(trace, name) for name in ("question", "answer", "gold", "correct")}
        | {name: getattr(step, name) for name in ("text", "start", "end", "thinking", "label")}
        | {"tokens": re.findall(r"\s*\S+|\s+", step.text)}
        for number, trace in numbered
        for place, step in enumerate(trace.steps)
    ]
    for row, triggers in zip(rows, table["triggers"].to_pylist(), strict=True):
        row["token_ids"] = [0] * len(row["tokens"])
        row["triggers"] = triggers and [min(at, len(row["tokens"]) - 1) for at in triggers]
    columns = {name: pa.array([row[name] for row in rows], table[name].type) for name in rows[0]}
    firsts = np.cumsum([0, *(row["step"] == 0 for row in rows)], dtype=np.int32)
    columns[NESTED] = pa.ListArray.from_arrays(firsts, fields.rows(numbered, [0] * len(numbered)))
    return pa.table({name: columns.get(name, table[name]) for name in table.column_names})


def thinking_store(data: Path, out: Path, steps: int, annotated: Path | None) -> Path:
    files = [data / f"thinking/{name}.jsonl.xz" for name in FILES]
    rows_read = None if steps >= 100_000 else steps // 100  # A small trial need not read every file whole.
    traces = [trace for file in files for trace in ssae.read_traces(file, limit=rows_read) if trace.steps]
    traces = first_steps(sorted(traces, key=lambda trace: question_hash(trace.question)), steps)
    if annotated is None:
        short = [trace for trace in traces if len(trace.steps) < 200]
        ssae.annotate(
            first_steps(short, min(ANNOTATED_STEPS, steps // 10)), out=(annotated := out / "annotated")
        )
    lender, fields, numbered = ssae.CodeStore(annotated), Fields(), list(enumerate(traces))
    for trace in traces:
        fields.add(trace)
    sizes = {"traces": len(traces), "steps": sum(len(trace.steps) for trace in traces), "parts": 1}
    info = replace(lender.info, **sizes, traces_per_part=len(traces), cut_off=sum(t.cut_off for t in traces))
    rows = lender.table().combine_chunks()
    groups = (numbered[first : first + TRACES_PER_GROUP] for first in range(0, len(traces), TRACES_PER_GROUP))
    (out / "store").mkdir(parents=True, exist_ok=True)
    write_part(Shard().path(out / "store", 0), info, (borrowing(group, rows, fields) for group in groups))
    return out / "store"


def planted_report(out: Path, steps: int) -> tuple[Path, Path]:
    """The store and the report of a run on about this many planted steps."""
    per_trace = sum(len(trace.steps) for trace in planted_traces(200)) / 200
    traces = planted_traces(int(1.03 * steps / per_trace))
    if not (out / "model/config.json").exists():
        settings = {"backbone": tiny.backbone(), "expansion": 36, "width": 16, "epochs": 1, "min_updates": 0}
        ssae.train(traces[:300], out / "model", **settings)
    settings = {"backbone": tiny.backbone(), "evaluate": True, "explain_minutes": 0.1, "probe_steps": 600}
    return out / "run", Path(ssae.run(traces, out / "run", model=out / "model", **settings).report)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path)
parser.add_argument("given", nargs="?", default="100000", metavar="STEPS | STORE")
parser.add_argument("--thinking", type=Path, metavar="DATA_FOLDER")
parser.add_argument(
    "--annotated", type=Path, metavar="STORE", help="Borrow from this store, and annotate nothing."
)
args = parser.parse_args()
out, given = args.out, args.given
if given.isdigit() and not args.thinking:
    store, report = planted_report(out, int(given))
else:
    store = thinking_store(args.thinking, out, int(given), args.annotated) if args.thinking else Path(given)
    # Borrowed codes would decode to other steps.
    report, settings = out / "report.html", {"reconstructions": 0} if args.thinking else {}
    print(f"writing the report: {seconds_of(lambda: ssae.report(store, report, **settings)):.0f} s")
codes, report = ssae.CodeStore(store).info, report.resolve()
print(f"{codes.steps:,} steps, {codes.features:,} features: {report.stat().st_size / 1e6:.1f} MB")
lengths = ssae.CodeStore(store).trace_table(["trace", "steps"]).sort_by("steps")
longest = lengths["trace"][-1].as_py()

notes: set[str] = set()
with browser() as chromium:

    def opened(address: str) -> float:
        page = chromium.new_page()
        seconds = seconds_of(
            lambda: (page.goto(address), page.wait_for_selector("h1"), page.evaluate(PAINTED))
        )
        if page.locator("h1").text_content() == "Not here":
            sys.exit(f"{address} did not open: {page.locator('main p').text_content()}")
        notes.update(page.locator(".left-out").all_text_contents())
        page.close()
        return seconds

    print(f"an empty page: {opened('data:text/html,<h1>a</h1>'):.2f} s")
    lists = ("", "features", "feature/0", "traces", "steps", "compare")
    for view in (*lists, f"trace/{longest}", f"question/{longest}"):
        print(f"{view or 'overview'}: {opened(f'{report.as_uri()}#/{view}'):.2f} s")
print(f"The longest trace has {lengths['steps'][-1].as_py():,} steps.", *notes)
