"""Whether single features say what a step does, beside baselines that learn from the same thinking.

python benchmarks/behaviours.py DATA_FOLDER OUT [MODEL]

Features are matched to labels on some questions and scored on others: on the test split of
thinking/moves.jsonl, and on each question of long/ in turn. MODEL is think-small by default.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import sparse

import ssae
import thinking_sets
from single_features import activations, scores
from ssae.sae.token_sae import token_codes, train_token_sae
from ssae.settings import Use
from ssae.store.inputs import Inputs

DATA, OUT, MODEL = Path(sys.argv[1]), Path(sys.argv[2]), (sys.argv[3:] or ["think-small"])[0]
LEAST_STEPS = 20


def words(store: ssae.CodeStore, size: int, steps: int) -> sparse.csr_array:
    """The `size` commonest tokens of the first `steps`. A step's first such token counts as its strongest."""
    ids = store.table(["token_ids"])["token_ids"].to_pylist()
    common = np.argsort(-np.bincount(np.concatenate(ids[:steps]).astype(int)))[:size].tolist()
    columns = {token: column for column, token in enumerate(common)}
    bags = sparse.lil_array((len(ids), size), dtype=np.float32)
    for row, tokens in enumerate(ids):
        known = [columns[token] for token in tokens if token in columns]
        bags[row, known] = 1
        bags[row, known[:1]] = 2
    return bags.tocsr()


training, test, tagged = (
    thinking_sets.training(DATA),
    thinking_sets.given(DATA, "test"),
    thinking_sets.tagged(DATA),
)
traces = training + test + tagged
model = ssae.SSAE.from_pretrained(MODEL)
store = ssae.encode(traces, model, OUT / "codes", codes_only=True)
steps = [step for trace in traces for step in trace.steps]
rows = np.split(
    np.arange(len(steps)), np.cumsum([sum(len(t.steps) for t in part) for part in (training, test)])
)
inputs = Inputs.open(traces, model, Use())
token_sae = train_token_sae(inputs, range(len(training)))
features = {
    "always on": sparse.csr_array(np.ones((len(steps), 1))),
    "bag of tokens": words(store, model.features, len(rows[0])),
    "token SAE": token_codes(token_sae, inputs, range(len(traces))).pooled,
    "behaviour features": activations(store)[:, model.groups["behaviour"]],
}

questions = np.array([trace.question for trace in tagged for _ in trace.steps])
tasks = {
    "moves": (lambda step: [step.metadata.get("move")], [rows[:2]]),
    "tags": (
        lambda step: step.metadata.get("tags", []),
        [(rows[2][questions != question], rows[2][questions == question]) for question in set(questions)],
    ),
}
for task, (labels_of, folds) in tasks.items():
    names, counts = np.unique(
        [n for _, scored in folds for row in scored for n in labels_of(steps[row])], return_counts=True
    )
    names = names[counts >= LEAST_STEPS]
    labels = np.array([[name in labels_of(step) for name in names] for step in steps])
    print(f"\n{task} | active | best feature's F1 | naming |", " | ".join(names))
    for name, values in features.items():
        f1, naming = scores(values, labels, folds)
        figures = [values.nnz / len(steps), f1.mean(), naming, *f1]
        print(name, *(f"{figure:.3f}" for figure in figures), sep=" | ", flush=True)
