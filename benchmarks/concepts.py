"""Whether single features pick out fine behaviours, beside single words.

python benchmarks/concepts.py STORE

STORE is `ssae annotate DATA_FOLDER/thinking/moves.jsonl -o STORE`. Each mark's best feature and its threshold
are chosen on half of the questions and scored on the others, both ways round.
"""

import sys

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

import ssae
from single_features import activations, scores
from ssae.traces import question_hash
from thinking_sets import FINE_MARKS

store = ssae.CodeStore(sys.argv[1])
steps = [(trace, step) for _, trace in store.traces() for step in trace.steps]
labels = np.array([[step.metadata[mark] for mark in FINE_MARKS] for _, step in steps])
in_half = np.array([question_hash(trace.question) % 2 == 0 for trace, _ in steps])
halves = np.flatnonzero(in_half), np.flatnonzero(~in_half)

code, concepts = activations(store), slice(*store.info.groups["concept"])
words = CountVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), binary=True, min_df=3)
inputs = {
    "words and word pairs": sparse.csr_array(
        words.fit_transform([step.text for _, step in steps]), dtype=np.float32
    ),
    "content and behaviour features": code[:, : concepts.start],
    "concept features": code[:, concepts],
    "the whole code": code,
}
print("input | mean F1 |", " | ".join(FINE_MARKS))
for name, values in inputs.items():
    f1, _ = scores(values, labels, [halves, halves[::-1]])
    print(name, *(f"{figure:.3f}" for figure in (f1.mean(), *f1)), sep=" | ", flush=True)
