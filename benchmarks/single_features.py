"""How well single features pick out the labels of steps."""

import numpy as np
from scipy import sparse

import ssae
from ssae.store.marks import activations_in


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
    return activations_in(store.table(["features", "values", "norm"]), store.info.features)
