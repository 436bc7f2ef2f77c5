"""The activations of many rewritings of steps, at the cost of the tokens that differ.

Contexts are read once and their keys and values kept. Rewritings are laid out as a forest, in which those
that start alike share their first tokens, and each token attends to its ancestors alone.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from ssae.model.base import SSAE
from ssae.model.batch import Batch
from ssae.model.bottleneck import to_codes
from ssae.model.layout import Window
from ssae.model.loading import cache_name
from ssae.model.sharing import additive, obstacle


class Variant(NamedTuple):
    context: int
    """Which of the reader's contexts it follows."""
    ids: tuple[int, ...]


class _Forest:
    """The distinct prefixes of some sequences, in depth-first order."""

    def __init__(self, sequences: Sequence[tuple[int, ...]]) -> None:
        self.paths: list[list[int]] = [[] for _ in sequences]
        nodes: list[tuple[int, int, int]] = []
        before: tuple[int, ...] = ()
        path: list[int] = []
        for index in sorted(range(len(sequences)), key=sequences.__getitem__):
            own = sequences[index]
            shared = next((n for n, (a, b) in enumerate(zip(before, own, strict=False)) if a != b), len(path))
            path = [*path[:shared], *range(len(nodes), len(nodes) + len(own) - shared)]
            nodes += [(own[depth], depth, own[0]) for depth in range(shared, len(own))]
            self.paths[index], before = path, own
        self.values, self.depths, self.roots = np.array(nodes, np.int64).reshape(-1, 3).T
        self._last = np.arange(len(nodes))
        for path in self.paths:
            self._last[path] = np.maximum(self._last[path], path[-1:] or 0)

    def __len__(self) -> int:
        return len(self.values)

    def ancestors(self, nodes: np.ndarray) -> np.ndarray:
        """[nodes, all nodes]: whether each is that node or comes before it. Node -1 has none."""
        return (np.arange(len(self)) <= nodes[:, None]) & (nodes[:, None] <= self._last)


class VariantReader:
    """`contexts` are token ids up to the token before the step, which is usually the separator."""

    @torch.no_grad()
    def __init__(self, model: SSAE, contexts: Sequence[np.ndarray]) -> None:
        self._model, self._contexts = model, contexts
        self._shares = (
            obstacle(model.backbone.config, max(map(len, contexts)) + model.layout.part_tokens) is None
        )
        if not self._shares:
            return
        self._trunks = trunks = _Forest([tuple(ids[:-1].tolist()) for ids in contexts])
        self._tips = np.array([path[-1] if path else -1 for path in trunks.paths])
        self._cache, self._cache_name = DynamicCache(), cache_name(model.backbone.lm.base_model)
        for start in range(0, len(trunks), model.backbone.batch_tokens):
            nodes = np.arange(start, min(start + model.backbone.batch_tokens, len(trunks)))
            self._feed(
                trunks.values[nodes], trunks.depths[nodes], trunks.ancestors(nodes)[:, : nodes[-1] + 1]
            )

    def _feed(self, ids: np.ndarray, positions: np.ndarray, visible: np.ndarray) -> Tensor:
        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(self._model.device)[None]

        return self._model.read_tokens(
            tensor(ids),
            position_ids=tensor(positions),
            attention_mask=additive(tensor(visible), self._model.attention_dtype),
            use_cache=True,
            **{self._cache_name: self._cache},
        )[0]

    @torch.no_grad()
    def read(self, variants: Sequence[Variant]) -> Tensor:
        """[variants, features] on the CPU: the code of each, before it is scaled to unit norm."""
        variants = [Variant(context, ids[: self._model.layout.part_tokens]) for context, ids in variants]
        distinct = sorted(set(variants))
        read = self._shared if self._shares else self._separate
        values = torch.cat([read(own) for own in self._passes(distinct)])
        codes, norms = to_codes(values, self._model.config)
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
        windows = []
        for context, ids in variants:
            before = self._contexts[context][context_from:]
            part = [len(before), len(before) + len(ids), 0, 0]
            windows.append(Window(np.array([*before, *ids], np.int32), np.array([part], np.int32)))
        return Batch(windows, self._model.device)

    def _shared(self, variants: Sequence[Variant]) -> Tensor:
        forest = _Forest([(context, *ids) for context, ids in variants])
        lengths, befores = np.array([(len(ids) - 1, ids[-1]) for ids in self._contexts])[forest.roots].T
        visible = [self._trunks.ancestors(self._tips[forest.roots]), forest.ancestors(np.arange(len(forest)))]
        ids = np.where(forest.depths == 0, befores, forest.values)
        states = self._feed(ids, lengths + forest.depths, np.concatenate(visible, 1))
        self._cache.crop(-len(forest))
        rows = [node for path in forest.paths for node in path]
        return self._model.activate_on(self._batch(variants, -1), states[rows]).values

    def _separate(self, variants: Sequence[Variant]) -> Tensor:
        batch = self._batch(variants, 0)
        states = self._model.read_tokens(batch.ids, use_cache=False)
        return self._model.activate_on(batch, states.flatten(0, 1)[batch.place]).values
