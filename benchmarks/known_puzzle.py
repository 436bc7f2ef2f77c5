"""The mark of docs/teach.md again, from its labels, on a store of thinking/moves.jsonl.

python benchmarks/known_puzzle.py STORE OUT.mark.json

The labels in labels/known_puzzle.csv are model-labelled. Those of the two audits keep the probabilities with
which they were drawn, so they measure the mark whichever model reads the traces.
"""

import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import ssae
from ssae import auditing
from ssae.store.audits import fingerprint
from ssae.store.marks import Draw, DrawnStep

NAME, LABELLER = "known_puzzle", "a language model"
DESCRIPTION = (
    "Likens the question to a known puzzle, riddle or standard problem, or recalls its usual answer."
)
EXAMPLES = [
    "This looks like the classic river crossing puzzle.",
    "I remember that the usual answer to this riddle is a candle.",
    "Wait, I think I have seen this problem before, and the answer was 42.",
]
THREE_MODELS = ["qwen3-235b-a22b-think", "phi-4-reasoning-plus", "deepseek-r1-0528"]
PATTERN = re.compile(
    r"I recall|I remember|classic|well-known|famous|seen this|I've heard|standard (problem|result)"
    r"|known (problem|result|puzzle)",
    re.IGNORECASE,
)
"""The baseline. It was written before any step was labelled."""


def main(store: str, out: Path) -> None:
    labels = pd.read_csv(Path(__file__).with_name("labels") / "known_puzzle.csv")
    teaching = labels[labels.use == "teach"].assign(labeller=LABELLER)
    mark = ssae.teach(store, NAME, labels=teaching, examples=EXAMPLES, description=DESCRIPTION)
    traces = {trace.id: trace for _, trace in ssae.CodeStore(store).traces()}
    prints = {
        id_: fingerprint(trace.question, (step.text for step in trace.steps)) for id_, trace in traces.items()
    }
    steps = mark.score()
    steps["text"] = [step.text for trace in traces.values() for step in trace.steps]
    three = [id_ for id_, trace in traces.items() if trace.metadata["model"] in THREE_MODELS]

    draws = []
    for use, ids in {"audit of all": list(traces), "audit of three": three}.items():
        frame = steps[steps.trace_id.isin(ids)].merge(labels[labels.use.isin(["teach", use])], how="left")
        is_taught = frame.use == "teach"
        drawn = (
            DrawnStep(
                prints[row.trace_id],
                row.trace_id,
                row.step,
                row.text,
                row.inclusion,
                row.use == "teach",
                bool(row.label),
                "model",
                LABELLER,
            )
            for row in frame.dropna(subset="use").fillna({"inclusion": 1.0}).itertuples()
        )
        draws.append(Draw(tuple(sorted(prints[id_] for id_ in ids)), tuple(drawn)))
        rest = frame[~is_taught]
        rows = np.flatnonzero(rest.use == use)
        audited = rows, rest.label.to_numpy()[rows] == 1, rest.inclusion.to_numpy()[rows]
        for method, flagged in {
            "mark": rest.marked,
            "pattern": rest.text.map(PATTERN.search).notna(),
        }.items():
            precision, recall = auditing.accuracy(flagged.to_numpy(), *audited)
            print(f"{use}, {method}: precision {precision:.2f}, recall {recall:.2f}")
    replace(mark.record, draws=tuple(draws)).write(out)

    for share in ssae.stats(store, by="model", marks=out).shares:
        if (share.name, share.part) == (NAME, "thinking"):
            plain = f", uncorrected {share.uncorrected:.1%}" if share.uncorrected else " (not corrected)"
            print(f"{share.group}: {share.steps:.1%}{plain}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
