"""The two judges of a sweep that need no model: the rules for moves, and the test for garbled text.

python benchmarks/sweep_judges.py DATA_FOLDER
"""

import random
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import ssae
import thinking_sets
from ssae import Step, Trace
from ssae.steering.sweeps.rules import NAMES, shown_by_rules
from ssae.traces.steps.garbling import garbling

DATA = Path(sys.argv[1])
WORDS = re.compile(r"check|verif|confirm|make sure|correct", re.I)
HOLLOW = ("Let me double-check that.", "Yes, that is correct.")


def agreement(found: list[bool], labelled: list[bool]) -> str:
    both = np.sum(np.array(found) & labelled)
    return f"precision {both / max(sum(found), 1):.2f} | recall {both / max(sum(labelled), 1):.2f}"


def with_inserted(trace: Trace, texts: tuple[str, ...], rng: random.Random) -> Trace:
    place = rng.randint(1, len(trace.steps))
    return replace(trace, steps=(*trace.steps[:place], *map(Step, texts), *trace.steps[place:]))


test = thinking_sets.given(DATA, "test")
steps = [step for trace in test for step in trace.steps]
shown = [names for trace in test for names in shown_by_rules(trace)]
print(f"The rules on {len(steps)} labelled test steps")
rows = [row for row in thinking_sets.rows(DATA / "thinking/moves.jsonl") if row["split"] == "test"]
for name in NAMES:
    labelled = [has for row in rows for has in row.get(name) or (move == name for move in row["move"])]
    print(name, f"share {np.mean(labelled):.3f}", agreement([name in s for s in shown], labelled), sep=" | ")
verifies = [step.metadata["move"] == "verify" for step in steps]
print("verify, by its words alone |", agreement([bool(WORDS.search(step.text)) for step in steps], verifies))

solved, rng = ssae.read_traces(DATA / "errors/processbench_gsm8k.json"), random.Random(0)
print(f"\nShare of {len(solved)} solutions that show checking")
for title, count in {"as written": 0, "a check announced": 1, "announced and passed": 2}.items():
    traces = [with_inserted(trace, HOLLOW[:count], rng) for trace in solved]
    by_rules = np.mean([any("checking" in names for names in shown_by_rules(trace)) for trace in traces])
    by_words = np.mean([any(WORDS.search(step.text) for step in trace.steps) for trace in traces])
    print(title, f"by the rules {by_rules:.3f}", f"by words {by_words:.3f}", sep=" | ")

print("\nTexts called garbled")
for file in ("gsm8k/test.jsonl", "errors/processbench_olympiadbench.json", "long/r1_traces.jsonl"):
    texts = [trace.text or "\n".join(s.text for s in trace.steps) for trace in ssae.read_traces(DATA / file)]
    print(file, f"{sum(garbling(text) is not None for text in texts)} of {len(texts)}", sep=" | ")
for name in ("physics", "puzzles"):
    texts = [row["response"] for row in thinking_sets.rows(DATA / f"thinking/{name}.jsonl.xz")]
    print(name, f"{sum(garbling(text) is not None for text in texts)} of {len(texts)}", sep=" | ")
