"""Many sequences continued token by token, with the keys and values of their contexts kept and shared."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from ssae.model.layout import by_length
from ssae.model.loading import cache_name
from ssae.model.sharing import PADDING, TRUNK, branch_mask

_BRANCHES_PER_TRUNK = 32

ContextMemory = dict[tuple[bytes, ...], list[tuple[Tensor, Tensor]]]
"""Each layer's keys and values for the trunks that were read last."""


class Trunk(NamedTuple):
    ids: np.ndarray
    members: list[int]
    """Which contexts are prefixes of `ids`."""


def group_contexts(contexts: Sequence[np.ndarray], tokens: int, new_tokens: int) -> Iterator[list[Trunk]]:
    """Batches of trunks that hold about `tokens` once each member has grown by `new_tokens`."""
    trunks: list[Trunk] = []
    # In descending order, a prefix comes soon after the longest sequence that it starts.
    for index in sorted(range(len(contexts)), key=lambda i: contexts[i].tolist(), reverse=True):
        ids = contexts[index]
        last = trunks[-1] if trunks and len(trunks[-1].members) < _BRANCHES_PER_TRUNK else None
        if last and np.array_equal(last.ids[: len(ids)], ids):
            last.members.append(index)
        else:
            trunks.append(Trunk(ids, [index]))
    for chosen in by_length([len(t.ids) + new_tokens * len(t.members) for t in trunks], tokens):
        yield [trunks[index] for index in chosen]


class SharedContinuations:
    """Each trunk is one sequence, and its members' new tokens are appended to it as branches."""

    def __init__(
        self,
        model: Any,
        trunks: Sequence[Trunk],
        contexts: Sequence[np.ndarray],
        memory: ContextMemory | None,
    ) -> None:
        device = model.device
        self._model = model
        self._cache = DynamicCache()
        self._line = torch.tensor([line for line, t in enumerate(trunks) for _ in t.members], device=device)
        self._shares = torch.tensor([len(contexts[i]) for t in trunks for i in t.members], device=device)
        self._fed = 0
        ids = pad_sequence([torch.tensor(t.ids, dtype=torch.long) for t in trunks], batch_first=True)
        self._owners = torch.full(ids.shape, TRUNK, device=device)
        key = tuple(trunk.ids.tobytes() for trunk in trunks)
        if memory and key in memory:
            for layer, (keys, values) in enumerate(memory[key]):
                self._cache.update(keys, values, layer)
        elif ids.numel():
            model(input_ids=ids.to(device), use_cache=True, **{cache_name(model): self._cache})
            if memory is not None:
                memory.clear()
                memory[key] = [(layer.keys, layer.values) for layer in self._cache.layers]  # type: ignore[union-attr, misc]

    def feed(self, embeddings: Tensor, live: Tensor) -> Tensor:
        """Append [live, tokens, d] to the members numbered `live`; return their last states [live, d]."""
        used, line, counts = self._line[live].unique_consecutive(return_inverse=True, return_counts=True)
        if len(used) < len(self._owners):
            self._cache.batch_select_indices(used)
            self._owners = self._owners[used]
            self._line[live] = line
        slot = torch.arange(len(live), device=live.device) - (counts.cumsum(0) - counts)[line]
        tokens = embeddings.shape[1]

        def spread(values: Tensor, padding: int) -> Tensor:
            """[live, tokens or 1, ...] to [sequences, slots x tokens, ...]."""
            grid = values.new_full((len(used), int(counts.max()), tokens, *values.shape[2:]), padding)
            grid[line, slot] = values
            return grid.flatten(1, 2)

        shares = self._shares[live, None]
        self._owners = torch.cat([self._owners, spread(live[:, None], PADDING)], 1)
        hidden = self._model(
            inputs_embeds=spread(embeddings, 0),
            attention_mask=branch_mask(self._owners, spread(shares, 0), self._model.dtype),
            position_ids=spread(shares + self._fed + torch.arange(tokens, device=live.device), 0),
            use_cache=True,
            **{cache_name(self._model): self._cache},
        ).last_hidden_state
        self._fed += tokens
        return hidden[line, (slot + 1) * tokens - 1]


class SeparateContinuations:
    """One sequence at a time, in the architecture's own kind of cache. Slower, and exact for all."""

    def __init__(self, model: Any, trunks: Sequence[Trunk], contexts: Sequence[np.ndarray]) -> None:
        self._model = model
        self._contexts = [contexts[index] for trunk in trunks for index in trunk.members]
        self._caches: dict[int, Any] = {}

    def feed(self, embeddings: Tensor, live: Tensor) -> Tensor:
        name, states = cache_name(self._model), []
        for member, new in zip(live.tolist(), embeddings, strict=True):
            if member not in self._caches:
                ids = torch.tensor(self._contexts[member], dtype=torch.long, device=new.device)
                new = torch.cat([self._model.get_input_embeddings()(ids), new])
            read = self._model(inputs_embeds=new[None], use_cache=True, **{name: self._caches.get(member)})
            self._caches[member] = getattr(read, name)
            states.append(read.last_hidden_state[0, -1])
        return torch.stack(states)


Continuations = SharedContinuations | SeparateContinuations
