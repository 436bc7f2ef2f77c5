"""The inputs of probes: the code, and the baselines. Only the dense baselines go back to the backbone."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
import torch
from scipy import sparse

from ssae.checking.steps.readings import ReadSteps
from ssae.checking.steps.signals import LOGPROBS, POSITION
from ssae.sae.encoding import step_numbers
from ssae.sae.token_sae import TokenCodes, token_codes, train_token_sae
from ssae.store.inputs import Inputs

Matrix: TypeAlias = np.ndarray | sparse.csr_array
"""[steps, n]."""

_WORDS = 2048
_CONTEXTS_AT_ONCE = 128  # Each has logits over the whole vocabulary.


def _step_states(inputs: Inputs) -> Iterator[dict[str, np.ndarray]]:
    """Yield the backbone's states for each step.

    `context` is the state before the step at the layer that the encoder reads, and `opening` the final state
    there. `dense` joins the mean over the step's tokens at that layer with the state of its last token.
    """
    for by_trace, windows, states in inputs.read_states(None, "Reading states"):
        middle, final = states.middle.numpy(), states.final.numpy()
        # Each part of a step has a row for its context, and then one for each token.
        sizes = np.concatenate([window.lengths for window in windows]) + 1
        part_rows = np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1])
        firsts = np.unique(np.concatenate(step_numbers(by_trace)), return_index=True)[1]
        for first, stop in zip(firsts, [*firsts[1:], len(sizes)], strict=True):
            before = part_rows[first][0]
            rows = np.concatenate([part[1:] for part in part_rows[first:stop]])
            tokens = middle[rows if len(rows) else [before]]
            dense = np.append(tokens.mean(0, np.float32), tokens[-1]).astype(np.float16)
            yield {"context": middle[before].copy(), "dense": dense, "opening": final[before].copy()}


class Views:
    """Each input of `steps`, by its name. All but `context` see the step itself.

    The words and the token SAE are fitted, without labels, to the traces with the numbers in `fitted`.
    """

    def __init__(self, inputs: Inputs, steps: ReadSteps, fitted: Sequence[int]) -> None:
        self._inputs = inputs.of([reading.trace for reading in steps.readings])
        self._steps, self._fitted = steps, fitted
        # The backbone also reads the steps without text, so its rows are more than ours.
        firsts = np.cumsum([0, *(len(reading.trace.steps) for reading in steps.readings)])[:-1]
        self._rows = firsts.repeat(steps.counts) + [number for _, number in steps.places]

    @cached_property
    def _states(self) -> dict[str, np.ndarray]:
        by_step = list(_step_states(self._inputs))
        return {name: np.stack([by_step[row][name] for row in self._rows]) for name in by_step[0]}

    @cached_property
    def _token_codes(self) -> TokenCodes:
        sae = train_token_sae(self._inputs, self._fitted)
        return token_codes(sae, self._inputs, range(len(self._steps.readings)))

    def _words(self) -> sparse.csr_array:
        """How often each of the commonest tokens occurs. The last column counts all others."""
        steps = self._steps
        tokens = np.concatenate(steps.token_ids)
        seen = np.concatenate([ids for trace in self._fitted for ids in steps.readings[trace].token_ids])
        uses = np.bincount(seen, minlength=tokens.max() + 1)
        common = np.argsort(-uses, kind="stable")[: min(_WORDS, np.count_nonzero(uses))]
        column = np.full(len(uses), len(common))
        column[common] = np.arange(len(common))
        rows = np.arange(len(steps)).repeat(list(map(len, steps.token_ids)))
        entries = np.ones(len(rows), np.float32), (rows, column[tokens])
        return sparse.csr_array(entries, (len(steps), len(common) + 1))

    def openings(self, rows: np.ndarray) -> np.ndarray:
        """[vocabulary]: how the backbone would open a step, on average over the contexts of `rows`."""
        model = self._inputs.model
        if self._inputs.states.is_shallow:  # The backbone's head is not read, so all tokens are alike.
            return np.full(model.backbone.vocabulary, 1 / model.backbone.vocabulary)
        batches = torch.from_numpy(self._states["opening"][rows]).to(model.device).split(_CONTEXTS_AT_ONCE)
        sums = [model.backbone.head.logits(batch).softmax(1).sum(0) for batch in batches]
        return torch.stack(sums).sum(0).cpu().double().numpy() / len(rows)

    def __getitem__(self, name: str) -> Matrix:
        match name:
            case "code" | "code_shuffled":
                return self._steps.codes
            case "signals":
                return self._steps.signals
            case "position":
                return self._steps.signals[:, : len(POSITION)]
            case "logprobs":
                return self._steps.signals[:, len(POSITION) : len(POSITION + LOGPROBS)]
            case "words":
                return self._words()
            case "token_sae_last":
                return self._token_codes.last[self._rows]
            case "token_sae_pooled":
                return self._token_codes.pooled[self._rows]
        return self._states[name]
