"""Steps to look at: each feature's strongest, and reconstructions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ssae.codes.store import CodeStore
from ssae.model.base import SSAE
from ssae.traces import Trace


@dataclass(frozen=True)
class Example:
    trace_id: str
    step: int
    value: float
    before: str
    trigger: str
    """The token that set the feature off. With `before` and `after` it makes up the step."""
    after: str


@dataclass(frozen=True)
class FeatureExamples:
    feature: int
    rate: float
    """The share of steps that it fires in; 0 if it is dead."""
    examples: list[Example]


@dataclass(frozen=True)
class Reconstruction:
    question: str
    earlier_steps: Sequence[str]
    original: str
    decoded: str
    decoded_with_other_code: str


def top_steps(store: CodeStore, count: int = 5) -> list[FeatureExamples]:
    """For every feature, the `count` steps where it is strongest."""
    firings = np.zeros(store.info.features, np.int64)
    features, values, rows, first = np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, np.int64), 0
    for table in store.tables(["features", "values"]):
        codes = store.codes_of(table).tocoo()
        firings += np.bincount(codes.col, minlength=len(firings))
        features, values = np.append(features, codes.col), np.append(values, codes.data)
        rows, first = np.append(rows, codes.row.astype(np.int64) + first), first + len(table)
        order = np.lexsort((-values, features))
        kept = order[np.arange(len(order)) - np.searchsorted(features[order], features[order]) < count]
        features, values, rows = features[kept], values[kept], rows[kept]

    examples: list[list[Example]] = [[] for _ in firings]
    first = 0
    for table in store.tables(["trace_id", "step", "tokens", "features", "triggers"]):
        here = np.flatnonzero((first <= rows) & (rows < first + len(table)))
        for entry, row in zip(here, table.take(rows[here] - first).to_pylist(), strict=True):
            tokens = row["tokens"]
            at = row["triggers"][row["features"].index(features[entry])] if row["triggers"] else len(tokens)
            pieces = ("".join(piece) for piece in (tokens[:at], tokens[at : at + 1], tokens[at + 1 :]))
            examples[features[entry]].append(
                Example(row["trace_id"], row["step"], float(values[entry]), *pieces)
            )
        first += len(table)
    return [
        FeatureExamples(feature, float(firings[feature] / len(store)), sorted(own, key=lambda e: -e.value))
        for feature, own in enumerate(examples)
    ]


def reconstruct(model: SSAE, traces: Sequence[Trace]) -> list[Reconstruction]:
    """One step of each trace, drawn at random, decoded from its own code and from the next trace's."""
    random = np.random.default_rng(0)
    shortened = [Trace(t.id, t.question, t.steps[: random.integers(len(t.steps)) + 1]) for t in traces]
    encoded = model.encode(shortened)
    contexts, codes = [own.contexts[-1] for own in encoded], torch.stack([own.codes[-1] for own in encoded])
    decoded = model.decode(contexts * 2, torch.cat([codes, codes.roll(-1, 0)]), max_tokens=96)
    return [
        Reconstruction(context.question, context.steps, trace.steps[-1].text, own, other)
        for trace, context, own, other in zip(
            shortened, contexts, decoded, decoded[len(traces) :], strict=False
        )
    ]
