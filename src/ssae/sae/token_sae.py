"""The baseline: a token-level TopK SAE on the backbone states that the `frozen` encoder reads."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor, nn

from ssae.backbone.batch import States
from ssae.backbone.layout import Window
from ssae.console import log, progress
from ssae.sae.blocks import Standardiser
from ssae.sae.encoding import step_numbers
from ssae.sae.model import SSAE

_ACTIVE = 32  # k, a usual choice for a TopK SAE.
_BATCH = 512
_EPOCHS, _LEAST_UPDATES, _MOST_UPDATES = 4, 200, 4000
_LEARNING_RATE, _WARMUP_UPDATES = 3e-3, 20
_SAMPLE_BYTES = 2**29  # The states that it trains on are held in memory.
_STANDARDISED_TOKENS = 20_000
_IDLE_UPDATES = 40
_AUXILIARY_WEIGHT = 1 / 32  # That of the AuxK loss in the TopK recipe.


class StateReader(Protocol):
    """Numbered traces, and a model whose backbone reads them."""

    @property
    def model(self) -> SSAE: ...

    def read_states(
        self, numbers: Iterable[int], title: str
    ) -> Iterator[tuple[Sequence[Sequence[Window]], Sequence[Window], States]]:
        """A chunk at a time: each trace's windows, all of them in order, and their states."""


class TokenSAE(nn.Module):
    """One linear layer each way, of which the `active` largest features are kept."""

    def __init__(self, width: int, features: int, generator: torch.Generator) -> None:
        super().__init__()
        self.active = min(_ACTIVE, max(width // 4, 1))
        self.standard = Standardiser(width)
        self.decoder = nn.Parameter(F.normalize(torch.randn(features, width, generator=generator)))
        self.encoder = nn.Parameter(self.decoder.detach() / 2)
        self.bias = nn.Parameter(torch.zeros(features))

    def scores(self, states: Tensor) -> Tensor:
        return F.linear(self.standard(states), self.encoder, self.bias).relu()

    def forward(self, states: Tensor) -> Tensor:
        """[tokens, d] to codes [tokens, features]."""
        values, chosen = (scores := self.scores(states)).topk(self.active)
        return torch.zeros_like(scores).scatter(1, chosen, values)

    def _decode(self, values: Tensor, chosen: Tensor) -> Tensor:
        return F.embedding_bag(chosen, F.normalize(self.decoder), per_sample_weights=values, mode="sum")

    def losses(self, states: Tensor, idle: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The share of variance left, the same once `idle` features have had a go at it, and what fired."""
        scores = self.scores(states)
        values, chosen = scores.topk(self.active)
        left = self.standard(states) - self._decode(values, chosen)
        revived = self._decode(*(scores * idle).topk(self.active)) if idle.any() else 0
        rest = left.detach() - revived
        return left.square().mean(), rest.square().mean(), chosen[values > 0]


class TokenCodes(NamedTuple):
    """[steps, features]."""

    pooled: sparse.csr_array
    """Each feature's largest activation on any token of the step."""
    last: sparse.csr_array


def _token_states(inputs: StateReader, traces: Sequence[int]) -> Iterator[tuple[Tensor, Tensor, int]]:
    """A chunk at a time: the states [tokens, d] in order, the step of each, and the number of steps."""
    for by_trace, windows, states in inputs.read_states(traces, "Reading states"):
        lengths = np.concatenate([window.lengths for window in windows]).astype(np.int64)
        context_rows = np.cumsum(lengths + 1) - (lengths + 1)  # A part's first row reads the token before it.
        token_rows = np.delete(np.arange(len(states.middle)), context_rows)
        steps = np.concatenate(step_numbers(by_trace))
        yield states.middle[token_rows], torch.from_numpy(steps.repeat(lengths)), steps[-1] + 1


def train_token_sae(inputs: StateReader, traces: Sequence[int]) -> TokenSAE:
    """Train on the step tokens of the traces with these numbers. It has no fewer features than the SSAE."""
    model, sample, generator = inputs.model, [], torch.Generator().manual_seed(0)
    for states, _, _ in _token_states(inputs, np.random.default_rng(0).permutation(traces).tolist()):
        sample.append(states)
        if sum(piece.nbytes for piece in sample) >= _SAMPLE_BYTES:
            break
    states = torch.cat(sample).to(model.device)
    features = max(model.features, 2 * states.shape[1])
    sae = TokenSAE(states.shape[1], features, generator).to(model.device)
    sae.standard.fit(states[:: len(states) // _STANDARDISED_TOKENS + 1])
    optimizer = torch.optim.Adam(sae.parameters())
    updates = min(max(_EPOCHS * len(states) // _BATCH, _LEAST_UPDATES), _MOST_UPDATES)
    fired = torch.zeros(features, device=model.device)
    with torch.enable_grad(), progress("Training the token SAE", updates) as advance:
        for update in range(updates):
            batch = states[torch.randint(len(states), (_BATCH,), generator=generator)]
            left, auxiliary, chosen = sae.losses(batch, update - fired > _IDLE_UPDATES)
            fired[chosen] = update
            schedule = min((update + 1) / _WARMUP_UPDATES, math.cos(update / updates * math.pi / 2))
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * schedule
            optimizer.zero_grad()
            (left + _AUXILIARY_WEIGHT * auxiliary).backward()
            optimizer.step()
            advance(1)
    log.info("The token SAE explains %.0f%% of the variance of the states it saw.", 100 * (1 - left.item()))
    return sae


@torch.no_grad()
def token_codes(sae: TokenSAE, inputs: StateReader, traces: Sequence[int]) -> TokenCodes:
    """The codes of all steps of the traces with these numbers, in order."""
    pooled, last = [], []
    for states, step, steps in _token_states(inputs, traces):
        codes = torch.cat([sae(piece.to(sae.bias.device)).cpu() for piece in states.split(8 * _BATCH)])
        ends = step != F.pad(step[1:], (0, 1), value=-1)
        empty = codes.new_zeros(steps, codes.shape[1])
        largest = empty.scatter_reduce(0, step[:, None].expand_as(codes), codes, "amax")
        pooled.append(sparse.csr_array(largest))
        last.append(sparse.csr_array(empty.index_copy(0, step[ends], codes[ends])))
    return TokenCodes(sparse.vstack(pooled, "csr"), sparse.vstack(last, "csr"))
