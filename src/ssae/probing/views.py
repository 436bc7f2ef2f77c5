"""The inputs of probes: the code, and the baselines. All but `context` see the step itself."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from ssae.codes.token_sae import TokenCodes, token_codes, train_token_sae
from ssae.probing.readings import Steps
from ssae.probing.signals import LOGPROBS, POSITION
from ssae.store.inputs import Inputs

Matrix: TypeAlias = np.ndarray | sparse.csr_array
"""[steps, n]."""

_WORDS = 2048


class Views:
    """What needs fitting, the words and the token SAE, is fitted without labels to the `fitted` traces."""

    def __init__(self, inputs: Inputs, steps: Steps, fitted: Sequence[int]) -> None:
        self._inputs, self._steps, self._fitted = inputs, steps, fitted

    @cached_property
    def _token_codes(self) -> TokenCodes:
        sae = train_token_sae(self._inputs, self._fitted)
        return token_codes(sae, self._inputs, range(len(self._steps.readings)))

    def _words(self) -> sparse.csr_array:
        """How often each of the commonest tokens occurs; the last column counts all others."""
        steps = self._steps
        uses = np.bincount(
            np.concatenate([ids for trace in self._fitted for ids in steps.readings[trace].tokens]),
            minlength=self._inputs.model.backbone.vocabulary,
        )
        common = np.argsort(-uses, kind="stable")[: min(_WORDS, np.count_nonzero(uses))]
        column = np.full(len(uses), len(common))
        column[common] = np.arange(len(common))
        rows = np.arange(len(steps)).repeat([len(ids) for ids in steps.tokens])
        entries = np.ones(len(rows), np.float32), (rows, column[np.concatenate(steps.tokens)])
        return sparse.csr_array(entries, (len(steps), len(common) + 1))

    def __getitem__(self, name: str) -> Matrix:
        match name:
            case "code" | "code_shuffled":
                return self._steps.codes
            case "position":
                return self._steps.column("signals")[:, : len(POSITION)]
            case "logprobs":
                return self._steps.column("signals")[:, len(POSITION) : len(POSITION + LOGPROBS)]
            case "words":
                return self._words()
            case "token_sae_last":
                return self._token_codes.last
            case "token_sae_pooled":
                return self._token_codes.pooled
        return self._steps.column(name)
