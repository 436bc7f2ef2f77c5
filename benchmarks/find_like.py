"""How many of the first 20 steps that `find --like` ranks have the example's fine mark, beside baselines.

    python benchmarks/find_like.py STORE

STORE holds think-small's codes of thinking/moves.jsonl, with its labels and the field `split`. Examples are
stored steps of the `test` split, and steps of their own questions are not ranked. The ranking was chosen on
the `train` split.
"""

import json
import sys

import numpy as np
from safetensors.numpy import load_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

import ssae
from ssae import bundled
from ssae.analysis.likeness import Likeness
from ssae.store.events import probabilities

TOP, DRAWS = 20, 30
NOT_FINE = ("move", "doubt", "backtrack", "checking")

store = ssae.CodeStore(sys.argv[1])
traces = store.trace_table(["trace", "split"])
tested = traces["trace"].to_numpy()[traces["split"].to_numpy() == "test"]
rows = store.table(
    [
        "trace",
        "question",
        "text",
        "features",
        "values",
        "step_metadata",
        "move_probabilities",
        "mark_probabilities",
    ]
)
rows = rows.filter(np.isin(rows["trace"], tested)).combine_chunks()
labels = list(map(json.loads, rows["step_metadata"].to_pylist()))
questions = np.unique(rows["question"].to_pylist(), return_inverse=True)[1]

codes = store.codes_of(rows)
behaviours, concepts = (
    codes[:, slice(*store.info.groups[name])].toarray() for name in ("behaviour", "concept")
)
decoder = load_file(bundled.THINKING_MODEL / "model.safetensors")["concepts.dictionary.decoder"]
moves, _ = store.names
# The released head knew the moves, doubt and backtrack. Today's has learned the fine marks themselves.
roots = np.sqrt(probabilities(rows)[:, : len(moves) + 2])
words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(rows["text"].to_pylist())


def cosines(*views):
    views = list(map(normalize, views))
    return lambda examples: sum(
        view @ normalize(np.asarray(view[examples].mean(0)).reshape(1, -1))[0] for view in views
    )


RANKINGS = {
    "find --like": lambda examples: Likeness(store, [rows[at : at + 1] for at in examples])(rows),
    "concepts through the decoder": cosines(concepts @ decoder.astype(np.float32)),
    "behaviours and moves, as released": cosines(behaviours, roots),
    "words and word pairs": cosines(words),
}

for count in (1, 3):
    precisions = {name: [] for name in [*RANKINGS, "chance"]}
    for mark in [name for name in labels[0] if name not in NOT_FINE]:
        has, random = np.array([bool(label[mark]) for label in labels]), np.random.default_rng(0)
        for _ in range(DRAWS):
            examples = random.choice(np.flatnonzero(has), count, replace=False)
            others = np.flatnonzero(~np.isin(questions, questions[examples]))
            precisions["chance"].append(has[others].mean())
            for name, ranking in RANKINGS.items():
                precisions[name].append(has[others[np.argsort(-ranking(examples)[others])[:TOP]]].mean())
    print(f"Precision of the first {TOP} of {len(rows):,} steps, from {count} example(s):")
    for name, found in precisions.items():
        print(f"  {np.mean(found):.3f}  {name}")
