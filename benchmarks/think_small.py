"""Makes think-small, with its head for moves and its explanation, in OUT/think-small. It can be resumed.

python benchmarks/think_small.py DATA_FOLDER OUT [--concept-steps N] [--dtype int8] [--keep-decoder]

The encoder of words, the behaviours and the decoder learn from the labelled steps, without their labels. The
concept features learn from all thinking but that of the scored questions, or from N steps of it. With
--keep-decoder, all but the concept features is that of the bundled model.

The model that ships is a copy of that folder, with a model card and the names of concept_names.py.
"""

import argparse
import hashlib
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import bundling
import ssae
import thinking_sets
from scale import TRAINING, sized
from ssae.backbone.batch import States
from ssae.backbone.layout import Window
from ssae.training.step_features import fit_step_features

SETTINGS = {
    "context_tokens": 1536,
    "carried_tokens": 128,
    "epochs": 3,
    "swap_share": 0.15,
    "sparsity_weight": 0.01,
    "validation_share": 0.03,
    "concepts": 0,
}
LEAST_F1 = 0.6
"""A fine mark is bundled only if it reaches this on the test split."""

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--concept-steps", type=int, default=sized(None, 500))
parser.add_argument("--dtype", default="auto", help="of the reading for the concept features")
parser.add_argument("--keep-decoder", action="store_true")
args = parser.parse_args()
BUNDLE = args.out / "think-small"


def with_concepts(base: ssae.SSAE) -> ssae.SSAE:
    """`base` with new concept features. Reading takes hours, so the states are kept in OUT/states: 14 GB."""
    model = ssae.SSAE.create(replace(base.config, concepts=None), dtype=args.dtype)
    model.load_state_dict({k: v for k, v in base.weights().items() if not k.startswith("concepts.")}, False)
    windows = [
        window for trace in thinking_sets.unlabelled(args.data) for window in model.layout.lay_out(trace)
    ]
    random.Random(0).shuffle(windows)
    if args.concept_steps:
        windows = windows[
            : np.searchsorted(np.cumsum([len(w.parts) for w in windows]), args.concept_steps) + 1
        ]
    (args.out / "states").mkdir(parents=True, exist_ok=True)

    def read(chunk: list[Window]) -> States:
        path = args.out / "states" / hashlib.sha256(b"".join(w.ids.tobytes() for w in chunk)).hexdigest()
        if not path.exists():
            torch.save(tuple(model.read_states(chunk, codes_only=True)), path.with_suffix(".draft"))
            path.with_suffix(".draft").rename(path)
        return States(*torch.load(path))

    steps = fit_step_features(model, lambda: windows, read, behaviours=False)
    model.provenance, model.folder = base.provenance | {"concepts": {"steps": steps}}, base.folder
    return model


traces = thinking_sets.training(args.data)
if not (BUNDLE / "config.json").exists():
    if args.keep_decoder:
        base = ssae.SSAE.from_pretrained("think-small")
    else:
        base = ssae.train(traces, args.out / "training", **SETTINGS | TRAINING)
    bundling.write_halved(with_concepts(base), BUNDLE)

if not (BUNDLE / "moves").exists():
    fit = ssae.fit_moves(
        traces, BUNDLE, test=thinking_sets.given(args.data, "test"), marks=thinking_sets.MARKS
    )
    print(fit.to_pandas().to_string(), flush=True)
    f1 = fit.scores.methods["head"].f1
    bundling.drop_marks(BUNDLE, [mark for mark in thinking_sets.FINE_MARKS if (f1[mark] or 0) < LEAST_F1])
model = ssae.SSAE.from_pretrained(BUNDLE)

if not (BUNDLE / "explanation").exists():
    found = ssae.explain(traces, model, args.out / "explanation", minutes=sized(2, 0.02))
    corpus = ssae.read_traces("thinking", limit=sized(None, 4))
    bundling.write_explanation(found, corpus, model, args.out / "examples")

print(
    model.provenance["summary"],
    ssae.Explanation.load(BUNDLE).summary.scores,
    bundling.megabytes(BUNDLE),
    sep="\n",
)
