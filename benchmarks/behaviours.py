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
from scale import TRAINING
from ssae.codes.token_sae import token_codes, train_token_sae
from ssae.settings import Use
from ssae.store.inputs import Inputs

DATA, OUT, MODEL = Path(sys.argv[1]), Path(sys.argv[2]), (sys.argv[3:] or ["think-small"])[0]
LEAST_STEPS = 20


def best_rule(values: sparse.csc_array, has_label: np.ndarray) -> tuple[int, float]:
    """The feature, and the least value of it, that pick out the label with the highest F1."""
    best = (0.0, 0, np.inf)
    for feature in np.flatnonzero(np.diff(values.indptr)):
        cells = slice(*values.indptr[feature : feature + 2])
        order = np.argsort(-values.data[cells])
        bounds, hits = values.data[cells][order], has_label[values.indices[cells]][order].cumsum()
        f1 = 2 * hits / (np.arange(1, len(hits) + 1) + has_label.sum()) * (bounds > np.append(bounds[1:], 0))
        best = max(best, (f1.max(), feature, bounds[f1.argmax()]))
    return best[1:]


def scores(values: sparse.csr_array, labels: np.ndarray, folds: list) -> tuple[np.ndarray, float]:
    """Each label's F1 from its best feature, and the accuracy of naming a step from its strongest."""
    hits, counts, named = np.zeros(labels.shape[1]), np.zeros(labels.shape[1]), []
    strongest = values.argmax(1)
    for fitted, scored in folds:
        columns = values[fitted].tocsc()
        for label, has_label in enumerate(labels.T):
            feature, bound = best_rule(columns, has_label[fitted])
            said = values[scored][:, [feature]].toarray()[:, 0] >= bound
            hits[label] += (said & has_label[scored]).sum()
            counts[label] += said.sum() + has_label[scored].sum()
        table = np.tile(labels[fitted].mean(0), (values.shape[1], 1))  # Ties go to the commonest label.
        np.add.at(table, strongest[fitted], labels[fitted])
        named += labels[scored, table.argmax(1)[strongest[scored]]].tolist()
    return 2 * hits / counts, float(np.mean(named))


def activations(store: ssae.CodeStore) -> sparse.csr_array:
    return (store.matrix() * store.table(["norm"])["norm"].to_numpy()[:, None]).tocsr()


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
windows = {name: getattr(model.config, name) for name in ("backbone", "context_tokens", "carried_tokens")}
older = ssae.train(training, OUT / "older", role_clusters=16, **windows | {"epochs": 1} | TRAINING)
store, older_store = (
    ssae.encode(traces, each, OUT / name, codes_only=True)
    for name, each in (("codes", model), ("older-codes", older))
)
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
    "older design": activations(older_store),
    "its role features": activations(older_store)[:, older.groups["role"]],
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
