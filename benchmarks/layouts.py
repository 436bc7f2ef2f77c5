"""Behaviour features for a chat model from little data, as `--behaviours-only` fits them, in each layout.

python benchmarks/layouts.py DATA_FOLDER OUT

Features are fitted and matched to moves on some questions of labels/moves.jsonl, and scored on others.
"""

import random
import sys
from pathlib import Path

import numpy as np

import ssae
import thinking_sets
from scale import TRAINING, sized
from single_features import activations, scores
from ssae.traces import question_hash

DATA, OUT = Path(sys.argv[1]), Path(sys.argv[2])
BACKBONE = TRAINING.get("backbone", "HuggingFaceTB/SmolLM2-135M-Instruct")
FITTED, SCORED = sized(60, 4), sized(36, 2)

by_question = {question_hash(trace.question): trace for trace in thinking_sets.added(DATA, as_written=True)}
traces = random.Random(0).sample(list(by_question.values()), FITTED + SCORED)
moves = np.array([step.metadata["move"] for trace in traces for step in trace.steps])
labels = moves[:, None] == np.unique(moves)
fitted, scored = np.split(np.arange(len(moves)), [sum(len(trace.steps) for trace in traces[:FITTED])])

print(f"{len(fitted):,} steps are fitted and {len(scored):,} scored | best feature's F1 | naming")
for layout in ("native", "plain"):
    settings = {"backbone": BACKBONE, "layout": layout, "behaviours_only": True}
    model = ssae.train(traces[:FITTED], OUT / layout, **settings)
    store = ssae.encode(traces, model, OUT / f"{layout}-codes", codes_only=True)
    f1, naming = scores(activations(store), labels, [(fitted, scored)])
    print(f"{layout} | {f1.mean():.3f} | {naming:.3f}", flush=True)
commonest = labels[fitted].sum(0).argmax()
shares = labels[scored].mean(0)
print(f"always on | {np.mean(2 * shares / (1 + shares)):.3f} | {shares[commonest]:.3f}")
