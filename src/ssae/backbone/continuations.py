"""Many sequences continued token by token, with the keys and values of their contexts kept and shared."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ssae.backbone.key_values import Rows
from ssae.backbone.layout import by_length
from ssae.backbone.sharing import PADDING, Lineage, Prefixes

# Every branch pays for attention over all the others, so a trunk takes only so many.
_BRANCHES_PER_TRUNK = 32

ContextMemory = dict[tuple[bytes, ...], Prefixes]
"""The contexts that were read last, by their token ids."""


class Trunk(NamedTuple):
    ids: np.ndarray
    members: list[int]
    """The numbers of the contexts that are prefixes of `ids`, longest first."""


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


def _as_input(new: Tensor) -> dict[str, Tensor]:
    """Some architectures look a token up again in every layer, so ids are not embedded for them."""
    return {"inputs_embeds" if new.is_floating_point() else "input_ids": new}


class SharedContinuations:
    """Each trunk is one sequence, and its members' new tokens are appended to it as branches."""

    def __init__(
        self,
        model: Any,
        trunks: Sequence[Trunk],
        contexts: Sequence[np.ndarray],
        memory: ContextMemory | None,
    ) -> None:
        self._model = model
        shares = [[len(contexts[member]) for member in trunk.members] for trunk in trunks]
        places = [(number, *place) for number, row in enumerate(shares) for place in enumerate(row)]
        # For each member: its sequence, its branch in that sequence, and the position of its next token.
        self._sequence, self._branch, self._position = torch.tensor(places, device=model.device).T.clone()
        self._sequences = len(trunks)

        memory = {} if memory is None else memory
        key = tuple(contexts[member].tobytes() for trunk in trunks for member in trunk.members)
        if key not in memory:
            memory.clear()
            memory[key] = Prefixes.of_trunks(model, [trunk.ids for trunk in trunks], shares)
        self._prefixes = memory[key].fork()

    def feed(self, new: Tensor, live: Tensor) -> Tensor:
        """Append to the members numbered `live`, and return their last states [live, d].

        `new` is ids [live, tokens] or embeddings [live, tokens, d].
        """
        used, sequence, counts = self._sequence[live].unique_consecutive(
            return_inverse=True, return_counts=True
        )
        if len(used) < self._sequences:
            self._prefixes, self._sequences = self._prefixes.fork(used), len(used)
            self._sequence[live] = sequence
        slot = torch.arange(len(live), device=live.device) - (counts.cumsum(0) - counts)[sequence]
        tokens = new.shape[1]

        def spread(values: Tensor, padding: int) -> Tensor:
            """Lay [live, tokens or 1, ...] out as [sequences, slots x tokens, ...]."""
            grid = values.new_full((len(used), int(counts.max()), tokens, *values.shape[2:]), padding)
            grid[sequence, slot] = values
            return grid.flatten(1, 2)

        position = spread(self._position[live, None] + torch.arange(tokens, device=live.device), PADDING)
        branch = spread(self._branch[live, None], PADDING)
        self._position += tokens
        attention = self._prefixes.extend(Lineage(position, branch, branch), self._model.dtype)
        hidden = self._model(**_as_input(spread(new, 0)), **attention).last_hidden_state.to(live.device)
        return hidden[sequence, (slot + 1) * tokens - 1]


class SeparateContinuations:
    """Each member is continued alone, in the architecture's kind of cache. It is slow, and always exact."""

    def __init__(self, model: Any, trunks: Sequence[Trunk], contexts: Sequence[np.ndarray]) -> None:
        self._model = model
        self._contexts = [contexts[index] for trunk in trunks for index in trunk.members]
        self._rows: dict[int, Rows] = {}

    def feed(self, new: Tensor, live: Tensor) -> Tensor:
        states = []
        for member, fed in zip(live.tolist(), new, strict=True):
            if member not in self._rows:
                self._rows[member] = Rows(self._model)
                ids = torch.tensor(self._contexts[member], dtype=torch.long, device=fed.device)
                context = self._model.get_input_embeddings()(ids) if fed.is_floating_point() else ids
                fed = torch.cat([context, fed])
            states.append(self._rows[member].read(fed[None]).last_hidden_state[0, -1])
        return torch.stack(states).to(live.device)


Continuations = SharedContinuations | SeparateContinuations
