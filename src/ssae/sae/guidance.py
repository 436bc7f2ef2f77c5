"""Decoding that the encoder holds to an edit.

The decoder has met only the codes of real steps. Under an edited one it writes a removed word anyway, since
the context suggests it, and ignores an added word or repeats it without end. The `frozen` encoder knows which
tokens set which features off, and that is enough to mend all three.
"""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from ssae.backbone.next_token import Predict

_LIKELY, _CERTAIN = 2.0, 4.0
"""What a token's embedding alone adds to a feature, where it is then likely to fire, and all but certain."""
_LEADING = 0.5
"""Only tokens with this share of a feature's best strength are urged, not those that merely resemble it."""
_SPELLED = 0.25
"""A feature whose best token is weaker, on the scale from likely (0) to certain (1), is owed no token."""
_USUAL, _STRONG = 0.15, 0.25
"""A feature's value, as a share of its code's norm."""
SWITCHED_ON = 0.4
"""Switching a feature on adds this share of the code's norm, about what a step's strongest feature has."""
_RULED_OUT, _URGE, _URGE_PER_TOKEN = 12.0, 3.0, 0.3
"""In nats. The urge is that of a feature which was raised by _STRONG."""


class Guide:
    """It knows which tokens set which features off, and shifts a decoder's logits to suit an edit.

    `scores` are [tokens, features] for the whole vocabulary in order, some tokens at a time.
    A code has `size` features, of which those past the scores' belong to no token.
    """

    def __init__(self, scores: Iterable[Tensor], size: int) -> None:
        pairs, first = [], 0
        for block in scores:
            tokens, features = (block > _LIKELY).nonzero().T
            strengths = (block[tokens, features] - _LIKELY) / (_CERTAIN - _LIKELY)
            pairs.append((tokens + first, features, strengths))
            first += len(block)
        self._tokens, self._features, strengths = (torch.cat(column) for column in zip(*pairs, strict=True))
        self._certainty = strengths.clamp_max(1)
        best = strengths.new_zeros(size).scatter_reduce(0, self._features, strengths, "amax")
        self._leading = F.threshold(strengths / best[self._features], _LEADING, 0)
        self._spelled = best > _SPELLED
        self._vocabulary = first

    def _by_token(self, amounts: Tensor, weights: Tensor) -> Tensor:
        """[codes, features] to [codes, vocabulary]: the largest weighted amount among a token's features."""
        largest = amounts.new_zeros(len(amounts), self._vocabulary)
        tokens = self._tokens.expand(len(amounts), -1)
        return largest.scatter_reduce(1, tokens, amounts[:, self._features] * weights, "amax")

    def hold(self, predict: Predict, codes: Tensor, unedited: Tensor) -> Predict:
        """`predict`, guided where `codes` differ from `unedited`. It reads `codes`, which change in place."""
        norms = unedited.norm(dim=1, keepdim=True).clamp_min(1e-6)
        lowered = (1 - codes / unedited).where(unedited > 0, 0).clamp(0, 1)
        ruled_out = _RULED_OUT * self._by_token(lowered**2, self._certainty)
        # A raised feature is owed one of its tokens.
        owed = ((codes - unedited) / norms / _STRONG).clamp_min(0) * self._spelled
        # The decoder sees a feature that is switched on no stronger than in training. It sees in full
        # whatever an edit adds beyond that, so that a larger value always has a larger effect.
        excess = (codes - (unedited + SWITCHED_ON * norms)).clamp_min(0)
        paid = codes.where(owed == 0, codes.minimum(unedited.maximum(_USUAL * norms)) + excess)
        codes.copy_(codes.where(owed == 0, codes.minimum(unedited.maximum(_STRONG * norms)) + excess))
        urged, position = self._by_token(owed, self._leading), 0

        def guided(tokens: Tensor | None, live: Tensor) -> tuple[Tensor, Tensor]:
            nonlocal position
            if tokens is not None and len(paying := (urged[live, tokens] > 0).nonzero()[:, 0]):
                rows, pairs = (self._tokens == tokens[paying, None]).nonzero().T
                cells = live[paying][rows], self._features[pairs]
                codes[cells], owed[cells] = paid[cells], 0
                urged[live[paying]] = self._by_token(owed[live[paying]], self._leading)
            logits, end = predict(tokens, live)
            logits = logits + (_URGE + _URGE_PER_TOKEN * position) * urged[live] - ruled_out[live]
            position += 1
            # A step does not end while a strong feature is owed: its token takes the place of the end.
            most, token = urged[live].max(1, keepdim=True)
            instead = logits.gather(1, token).maximum(end[:, None].where(most >= 1, -torch.inf))
            return logits.scatter(1, token, instead), end.where(most[:, 0] < 1, -torch.inf)

        return guided
