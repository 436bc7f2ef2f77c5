"""The activations of many rewritings of steps, at the cost of the tokens that differ.

Contexts are read once and their keys and values kept. Both contexts and rewritings are laid out as trees
(see `sharing`), in which those that start alike share their first tokens.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ssae.backbone.batch import Batch
from ssae.backbone.layout import Window
from ssae.backbone.sharing import Lineage, Prefixes, obstacle
from ssae.sae.network import Network

# Each context owns this many branch numbers, which is more than any pass has rewritings.
_BRANCHES_PER_CONTEXT = 2**32


class Variant(NamedTuple):
    context: int
    """Which of the reader's contexts it follows."""
    ids: tuple[int, ...]


class _Forest:
    """A node for each distinct prefix of some sequences, in depth-first order."""

    def __init__(self, sequences: Sequence[tuple[int, ...]]) -> None:
        order = sorted(range(len(sequences)), key=sequences.__getitem__)
        self.ranks = np.argsort(order)
        """Each sequence's place in sorted order."""
        self.paths: list[list[int]] = [[] for _ in sequences]
        """Each sequence's nodes."""
        nodes: list[tuple[int, int, int, int]] = []
        before: tuple[int, ...] = ()
        path: list[int] = []
        for rank, index in enumerate(order):
            values = sequences[index]
            pairs = enumerate(zip(before, values, strict=False))
            shared = next((depth for depth, (old, new) in pairs if old != new), len(path))
            path = [*path[:shared], *range(len(nodes), len(nodes) + len(values) - shared)]
            nodes += [(values[depth], depth, values[0], rank) for depth in range(shared, len(values))]
            self.paths[index], before = path, values
        self.values, self.depths, self.roots, self.first_ranks = np.array(nodes, np.int64).reshape(-1, 4).T
        self.last_ranks = self.first_ranks.copy()
        """The sequences that pass through a node are those from its first rank to its last."""
        for rank, index in enumerate(order):
            self.last_ranks[self.paths[index]] = rank


class VariantReader:
    """`contexts` are token ids up to the token before the step, which is usually the separator."""

    @torch.no_grad()
    def __init__(self, model: Network, contexts: Sequence[np.ndarray]) -> None:
        self._model, self._contexts = model, contexts
        longest = max(map(len, contexts)) + model.layout.part_tokens
        self._shares = obstacle(model.backbone.config, longest) is None
        if not self._shares:
            return
        # A context's last token is read with the step, since the encoder needs its state.
        trunks = _Forest([tuple(ids[:-1].tolist()) for ids in contexts])
        self._first_branches = trunks.ranks * _BRANCHES_PER_CONTEXT
        self._prefixes = Prefixes(model.backbone.body(model.layer))
        first = trunks.first_ranks * _BRANCHES_PER_CONTEXT
        last = (trunks.last_ranks + 1) * _BRANCHES_PER_CONTEXT - 1
        tokens = np.stack([trunks.values, trunks.depths, first, last])
        for start in range(0, tokens.shape[1], model.backbone.batch_tokens):
            self._feed(self._prefixes, tokens[:, start : start + model.backbone.batch_tokens])

    def _feed(self, prefixes: Prefixes, tokens: np.ndarray) -> Tensor:
        """The states [tokens, d] of [4, tokens]: ids, and the fields of their `Lineage`."""
        ids, *lineage = torch.from_numpy(tokens).to(self._model.device)[:, None]
        attention = prefixes.extend(Lineage(*lineage), self._model.attention_dtype)
        return self._model.read_tokens(ids, **attention)[0]

    @torch.no_grad()
    def read(self, variants: Sequence[Variant]) -> Tensor:
        """[variants, features] on the CPU: the activations of each, without the concept features."""
        variants = [Variant(context, ids[: self._model.layout.part_tokens]) for context, ids in variants]
        distinct = sorted(set(variants))
        read = self._shared if self._shares else self._separate
        values = torch.cat([read(chosen) for chosen in self._passes(distinct)])
        codes, norms = self._model.bottleneck.to_codes(values)
        places = {variant: place for place, variant in enumerate(distinct)}
        return (codes * norms[:, None]).cpu()[[places[variant] for variant in variants]]

    def _passes(self, variants: list[Variant]) -> Iterator[list[Variant]]:
        first = tokens = 0
        for index, variant in enumerate(variants, 1):
            tokens += len(variant.ids) + (1 if self._shares else len(self._contexts[variant.context]))
            if tokens >= self._model.backbone.batch_tokens // 2 or index == len(variants):
                yield variants[first:index]
                first, tokens = index, 0

    def _batch(self, variants: Sequence[Variant], context_from: int) -> Batch:
        windows = [Window.of_step(self._contexts[context][context_from:], ids) for context, ids in variants]
        return Batch(windows, self._model.device)

    def _shared(self, variants: Sequence[Variant]) -> Tensor:
        forest = _Forest([(context, *ids) for context, ids in variants])
        shares, last_ids = np.array([(len(ids) - 1, ids[-1]) for ids in self._contexts])[forest.roots].T
        ids = np.where(forest.depths == 0, last_ids, forest.values)
        branches = self._first_branches[forest.roots] + np.stack([forest.first_ranks, forest.last_ranks])
        states = self._feed(self._prefixes.fork(), np.stack([ids, shares + forest.depths, *branches]))
        rows = [node for path in forest.paths for node in path]
        return self._model.activate_on(self._batch(variants, -1), states[rows]).values

    def _separate(self, variants: Sequence[Variant]) -> Tensor:
        batch = self._batch(variants, 0)
        states = self._model.read_tokens(batch.ids, use_cache=False)
        return self._model.activate_on(batch, states.flatten(0, 1)[batch.place]).values
