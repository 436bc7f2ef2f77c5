"""Whether features capture what a step does. Each model is trained without the questions it is scored on.

python benchmarks/roles.py planted OUT
python benchmarks/roles.py r1 OUT DATA_FOLDER
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

import ssae
from scale import TRAINING, sized
from ssae.explaining.scoring import f1_of
from ssae.traces.planted import planted_traces

RULES = ("best_feature", "five_features", "five_words", "five_token_features")
DESIGN_QUESTIONS = 2
"""The first so many questions of the R1 traces were used to choose the design, and are not scored."""


def score(folds: list[tuple[list, list]], column: str, out: Path) -> None:
    """Counts are pooled over the folds."""
    counts, steps = defaultdict(Counter), 0
    for number, (fitted, held_out) in enumerate(folds):
        model = ssae.train(fitted, out / f"fold-{number}", validation_share=0, **{"epochs": 2} | TRAINING)
        summary = ssae.explain(fitted, model, test=held_out, tags=column, minutes=0).summary
        steps += summary.held_out_steps
        for tracked in summary.tags:
            counts[tracked.tag]["steps"] += tracked.steps
            for rule in RULES:
                found = getattr(tracked, rule)
                counts[tracked.tag].update({(rule, "hits"): found.hits, (rule, "predicted"): found.predicted})
    table = {
        f"{tag} ({count['steps']})": [
            *(f1_of(count[rule, "hits"], count[rule, "predicted"], count["steps"]) for rule in RULES),
            f1_of(count["steps"], steps, count["steps"]),
        ]
        for tag, count in counts.items()
    }
    table["mean"] = [fmean(column) for column in zip(*table.values(), strict=True)]
    print("tag (steps)", *RULES, "always_on", sep=" | ")
    for name, row in table.items():
        print(name, *(f"{f1:.3f}" for f1 in row), sep=" | ")


if sys.argv[1] == "planted":
    score(
        [(planted_traces(sized(900, 30)), planted_traces(sized(150, 10), seed=1))], "kind", Path(sys.argv[2])
    )
else:
    traces = ssae.read_traces(Path(sys.argv[3]) / "long/r1_traces.jsonl")
    scored = list(dict.fromkeys(trace.question for trace in traces))[DESIGN_QUESTIONS:]
    split = [([t for t in traces if t.question != q], [t for t in traces if t.question == q]) for q in scored]
    score(split, "step_tags", Path(sys.argv[2]))
