"""A step's vector: the dense summary of a step that concept features are made from (the paper's h).

A step is seen in three views: a weighted mean of its tokens' states, the state that closes it, and the plain
mean. Each view is centred, scaled to unit length, reduced to its principal components and partly whitened.

The weights favour what a step adds to its context. A token weighs more the rarer it is, and less if it is no
word, if steps usually copy it from their question, or if it belongs to few questions. So "typo" and "suppose"
outweigh "the", "7" and "apples". The weights are counted from the training data, without labels.

A step's novelty says how much of it lies outside the leading components, where the training steps hardly
vary. Another language shows in the weighted mean, and text that is no prose in the closing state. Each is
divided by what 1 training step in 200 exceeds, and the larger counts. The first is averaged with the steps
around it, since a language lasts, and a rare word of English does not.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssae.backbone.batch import Batch
from ssae.backbone.layout import Window

_COMPONENTS = (256, 160, 96)
"""Principal components kept of each view."""
_FEWEST = 32
_VIEW_WEIGHTS = (1.0, 0.8, 0.5)
_WHITENING = 0.4
"""A component is divided by this power of its variance. At 0.5, faint noise would count as much as signal."""
_COMMON = 5e-4
"""A token with this share of all uses weighs half as much as a rare one (Arora et al., 2017)."""
_NO_WORD = 0.05
"""What a number or a sign weighs, beside 1 for a word."""
_SPILL = 0.5
"""The share of a token's weight that the next token gets too, since its state has taken that token in."""
_FAMILIAR_COMPONENTS = 96
_FAMILIAR_SHARE = 0.995
_STEPS_AROUND = 2
_FORM_MARGIN = 1.15
"""A final boxed answer closes nearly as unusually as the rarest training steps; tool output more so."""
_TINY = 1e-8


def _is_word(text: str) -> bool:
    """A single letter is usually a variable. "I" and "?" say more of a step than most words do."""
    text = text.strip()
    return (text.isalpha() and len(text) > 1) or text in ("I", "?")


def token_weights(windows: Iterable[Window], vocabulary: int, text_of: Callable[[int], str]) -> Tensor:
    """[vocabulary]: how much the state at each token counts in a step's weighted mean."""
    uses, copies = np.zeros(vocabulary), np.zeros(vocabulary)
    used_with: dict[bytes, set[int]] = defaultdict(set)
    for window in windows:
        question = window.ids[: window.question_tokens]
        ids = np.concatenate([window.ids[start:end] for start, end, *_ in window.parts.tolist()])
        np.add.at(uses, ids, 1)
        np.add.at(copies, ids, np.isin(ids, question))
        used_with[question.tobytes()].update(ids.tolist())
    questions = np.zeros(vocabulary)
    for ids_of_question in used_with.values():
        questions[list(ids_of_question)] += 1

    # The small numbers that are added to the counts give a token that was never seen a modest weight.
    rarity = _COMMON / (_COMMON + uses / max(uses.sum(), 1))
    not_copied = 1 - (copies + 1) / (uses + 2)
    questions_if_spread_evenly = -len(used_with) * np.expm1(-uses / len(used_with))
    evenness = np.minimum((questions + 1) / (questions_if_spread_evenly + 3), 1)
    is_word = np.array([_is_word(text_of(token)) for token in range(vocabulary)])
    return torch.from_numpy(rarity * not_copied * evenness * np.where(is_word, 1, _NO_WORD)).float()


def novelty(excess: Tensor) -> Tensor:
    """`StepVectors.excess` of one trace to [steps]. Above 1, a step is unlike nearly all training steps."""
    if not len(excess):
        return excess[:, 0]
    of_language, of_form = excess.T
    around = F.avg_pool1d(of_language[None], 2 * _STEPS_AROUND + 1, 1, _STEPS_AROUND, count_include_pad=False)
    return torch.maximum(around[0], of_form / _FORM_MARGIN)


class StepVectors(nn.Module):
    """States of `state_width` numbers to vectors of unit length. Nothing here is trained by gradients."""

    token_weights: Tensor
    origins: Tensor
    axes: Tensor
    usual_residuals: Tensor

    def __init__(self, state_width: int, vocabulary: int, share: float = 1.0) -> None:
        """A small dictionary needs only this `share` of the usual components."""
        super().__init__()
        self._components = [min(max(int(count * share), _FEWEST), state_width) for count in _COMPONENTS]
        self.width = sum(self._components)
        self.register_buffer("token_weights", torch.ones(vocabulary))
        self.register_buffer("origins", torch.zeros(len(_COMPONENTS), state_width))
        self.register_buffer("axes", torch.zeros(state_width, self.width))
        self.register_buffer("usual_residuals", torch.ones(2))

    def views(self, batch: Batch) -> Tensor:
        """[parts, 3, d]: the weighted mean, the closing state and the mean. `batch` must have states."""
        assert batch.states is not None
        states, in_step = batch.by_part(batch.states.middle).float(), batch.in_step.float()
        weights = batch.by_part(self.token_weights[batch.tokens.clamp_min(0)]) * in_step
        weights = (weights + _SPILL * weights.roll(1, 1)) * in_step

        def mean(weights: Tensor) -> Tensor:
            return torch.einsum("pt,ptd->pd", F.normalize(weights, p=1), states)

        return torch.stack([mean(weights), batch.states.closing.float(), mean(in_step)], 1)

    def fit(self, views: Tensor) -> None:
        """Find the origins and the axes from the `views` [steps, 3, d] of a sample."""
        origins = views.mean(0)
        by_view = F.normalize(views - origins, dim=2).unbind(1)
        axes = []
        for rows, count, weight in zip(by_view, self._components, _VIEW_WEIGHTS, strict=True):
            variances, directions = torch.linalg.eigh(rows.T @ rows / len(rows))
            variances, directions = variances[-count:].clamp_min(0), directions[:, -count:]
            # With few steps some directions have no variance, and they must not be blown up.
            scales = (variances + 1e-3 * variances.mean() + _TINY) ** -_WHITENING
            length = ((variances * scales.square()).sum() + _TINY).sqrt()
            axes.append(directions * scales * weight / length)
        self.origins.copy_(origins)
        self.axes.copy_(torch.cat(axes, 1))
        usual = self._residuals(views.to(self.axes.device)).quantile(_FAMILIAR_SHARE, 0)
        self.usual_residuals.copy_(usual.clamp_min(1e-3))

    def _residuals(self, views: Tensor) -> Tensor:
        """[steps, 2]: what the leading components leave of the weighted mean and of the closing state."""
        weighted, closing, _ = (views - self.origins).unbind(1)
        residuals = []
        for rows, axes in zip(
            (F.normalize(weighted), closing), self.axes.split(self._components, 1), strict=False
        ):
            leading = F.normalize(axes[:, -min(_FAMILIAR_COMPONENTS, len(axes) // 2) :], dim=0)
            residuals.append(rows.square().sum(1) - (rows @ leading).square().sum(1))
        return torch.stack(residuals, 1)

    def excess(self, views: Tensor) -> Tensor:
        """[steps, 3, d] to [steps, 2]: the residuals as multiples of what training steps seldom exceed."""
        return self._residuals(views) / self.usual_residuals

    def forward(self, views: Tensor) -> Tensor:
        """[steps, 3, d] to [steps, width]."""
        by_view = F.normalize(views - self.origins, dim=2).unbind(1)
        axes = self.axes.split(self._components, 1)
        return F.normalize(
            torch.cat([rows @ of_view for rows, of_view in zip(by_view, axes, strict=True)], 1)
        )
