"""Makes think-small, with its head for moves and its explanation, in OUT/think-small. It can be resumed.

python benchmarks/think_small.py DATA_FOLDER OUT

The model that ships is a copy of that folder, with a model card added, and with the model-written names
that concept_names.py gives its concepts and behaviours.
"""

import sys
from pathlib import Path

import bundling
import ssae
import thinking_sets
from scale import TRAINING, sized

DATA, OUT = Path(sys.argv[1]), Path(sys.argv[2])
BUNDLE = OUT / "think-small"
SETTINGS = {
    "context_tokens": 1536,
    "carried_tokens": 128,
    "epochs": 3,
    "swap_share": 0.15,
    "sparsity_weight": 0.01,
    "validation_share": 0.03,
}

traces = thinking_sets.training(DATA)
if not (BUNDLE / "config.json").exists():
    bundling.write_halved(ssae.train(traces, OUT / "training", **SETTINGS | TRAINING), BUNDLE)

if not (BUNDLE / "moves").exists():
    print(ssae.fit_moves(traces, BUNDLE, test=thinking_sets.given(DATA, "test")).scores, flush=True)
model = ssae.SSAE.from_pretrained(BUNDLE)

if not (BUNDLE / "explanation").exists():
    found = ssae.explain(traces, model, OUT / "explanation", minutes=sized(2, 0.02))
    corpus = ssae.read_traces("thinking", limit=sized(None, 4))
    bundling.write_explanation(found, corpus, model, OUT / "examples")

print(
    model.provenance["summary"],
    ssae.Explanation.load(BUNDLE).summary.scores,
    bundling.megabytes(BUNDLE),
    sep="\n",
)
