"""The small encoder and decoder of the `frozen` architecture.

The encoder reads each token of a step: its embedding, its state in the backbone, and its position from the
step's start and end. Bidirectional blocks mix them, and a feature's activation is its largest over the step.
Taking the maximum last keeps features sparse, and names the token that set each off.

The decoder reads the previous token's embedding and the backbone's final state, in causal blocks. The code
enters every position and every feed-forward layer, and content features also have a gated path straight to
the output. That output corrects the final state, which then passes the backbone's own head.

Each feature of a word starts as one frequent token: set off by it, and asking the decoder for it. From a
random start, most of a short run goes on encoder and decoder agreeing what the features mean. The price is a
loss that starts well above the backbone's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssae.backbone.batch import Batch
from ssae.backbone.head import END_LEAD
from ssae.backbone.reading import Backbone
from ssae.sae.blocks import Attend, Block, normalised, rounded_up, within_parts
from ssae.sae.bottleneck import Bottleneck
from ssae.sae.config import FrozenConfig, SmallDecoderConfig
from ssae.sae.digits import Digits
from ssae.sae.network import Activations

# A new feature sits this far below zero, and its token lifts it by about _TOKEN_LIFT.
_FIRST_BIAS = -2.5
_TOKEN_LIFT = 7.2
# Adam moves every weight about equally far. Without these factors the hundreds of weights on a token's
# embedding would outrun the single bias, and features would grow until the bias held none of them back.
_TOKEN_PACE = 0.1
_BIAS_PACE = 5
# At unit norm, active features are near 0.1. This brings them near 1, like the decoder's other inputs.
_CODE_GAIN = 10
# The decoder may scale the backbone's state, which acts as a temperature. That is potent, so it moves slowly.
_SHARPEN_PACE = 0.3
# At first, a correction of unit length in the direction of a token raises its logit by about this much.
_CORRECTION_NATS = 2.5
# A digit's feature starts a little weaker than a word's.
_FIRST_DIGIT_HEIGHT = 3.5
# The gate of a word's feature starts nearly shut once its word is written, and this many nats wider before.
_WRITTEN_GATE, _UNWRITTEN_LEAD = -2.0, 3.0


def _positions(count: int, width: int) -> nn.Embedding:
    table = nn.Embedding(count + 1, width)
    nn.init.normal_(table.weight, std=0.1)
    return table


def _zeros(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class Encoder(nn.Module):
    """Eq. 1 and 2 for each token of a step. The step's activation is the largest of its tokens'."""

    def __init__(self, config: FrozenConfig, backbone: Backbone, features: int, longest: int) -> None:
        """`features` counts those of words."""
        super().__init__()
        width = config.width
        self.read = nn.Linear(backbone.embedding_width + backbone.middle_width, width)
        self.from_start, self.from_end = _positions(longest, width), _positions(longest, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(config.encoder_blocks))
        self.project = nn.Parameter(torch.randn(features, width) * 0.5 / width**0.5)
        self.project_token = nn.Parameter(torch.zeros(features, backbone.embedding_width))
        self.bias = nn.Parameter(torch.full((features,), _FIRST_BIAS / _BIAS_PACE))
        if config.numbers:
            self.digit_height = _zeros(width, 1)

    def start_from(self, embeddings: Tensor) -> None:
        """Let each of the first features be set off by one token, given as its standardised embedding."""
        lifted = F.normalize(embeddings) * _TOKEN_LIFT / _TOKEN_PACE
        self.project_token[: len(embeddings)] = lifted / embeddings.shape[1] ** 0.5

    def token_scores(self, embeddings: Tensor) -> Tensor:
        """What a token adds to each feature wherever it stands."""
        return F.linear(embeddings * _TOKEN_PACE, self.project_token)

    def token_activations(self, embeddings: Tensor) -> Tensor:
        """The activations that a token alone would give."""
        return self.token_scores(embeddings) + self.bias * _BIAS_PACE

    def forward(self, embeddings: Tensor, middle: Tensor, batch: Batch, digits: Digits | None) -> Activations:
        """The features of words, and then those of `digits`."""
        rows = self.read(torch.cat([embeddings, middle], 1))
        rows = rows + rounded_up(self.from_start(batch.position) + self.from_end(batch.remaining))
        attend = within_parts(batch, causal=False)
        for block in self.blocks:
            rows = block(rows, attend)
        rows = normalised(rows)
        scores = F.linear(rows, self.project) + self.token_scores(embeddings)
        with torch.no_grad():
            best = batch.by_part(scores).masked_fill_(~batch.in_step[..., None], -torch.inf).max(1).indices
        values = scores.gather(0, batch.grid.gather(1, best)).float() + self.bias * _BIAS_PACE
        if digits is None:
            return Activations(values, best - 1)
        slots, triggers = digits.encode(batch, _FIRST_DIGIT_HEIGHT + self.digit_height(rows)[:, 0].float())
        return Activations(torch.cat([values, slots], 1), torch.cat([best - 1, triggers], 1))


class Progress(NamedTuple):
    """What is left of a code at each row, which a small decoder could not work out for itself."""

    unwritten: Tensor
    """[rows, features of words]: 1 until a token that sets the feature off has been written, then near 0."""
    due: Tensor | None
    """[rows, 2, digits per token, 10], from `Digits.due`."""


class Decoder(nn.Module):
    """Eq. 3 as a correction to the backbone's final state, so that the code pays only for what is new."""

    unit: Tensor

    def __init__(
        self,
        config: SmallDecoderConfig,
        backbone: Backbone,
        bottleneck: Bottleneck,
        longest: int,
        words: int,
        digits: Digits | None,
    ) -> None:
        """The first `words` of the code's features are those of words."""
        super().__init__()
        width, features = config.width, bottleneck.features
        self.gated = words if config.track_code else features
        """How many features, the first ones, write straight to the output."""
        self.read = nn.Linear(backbone.embedding_width + backbone.width, width)
        self.from_start = _positions(longest, width)
        self.read_code = nn.Parameter(torch.randn(features, width))
        self.code_gate = nn.Linear(width, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(config.decoder_blocks))
        self.gains = nn.ModuleList(nn.Linear(width, 3 * width) for _ in range(config.decoder_blocks))
        self.write = _zeros(width, backbone.width)
        self.feature_gate = nn.Linear(width, self.gated)
        self.write_feature = nn.Parameter(torch.zeros(self.gated, backbone.width))
        self.sharpen, self.end = _zeros(width, 1), _zeros(width, 1)
        # The length of a correction that moves logits alike on any backbone.
        self.register_buffer("unit", torch.ones(()))
        self.mix_code = (
            nn.Sequential(nn.Linear(width, width), nn.GELU(), _zeros(width, width))
            if bottleneck.behaviours
            else None
        )
        if config.track_code:
            self.read_unwritten = nn.Parameter(torch.randn(words, width))
            self.unwritten_gate = nn.Parameter(torch.full((words,), _UNWRITTEN_LEAD))
            self.feature_gate.bias.data += _WRITTEN_GATE
        if digits:
            self.read_due = nn.Linear(2 * digits.digits_per_token * 11, width)
            nn.init.normal_(self.read_due.weight, std=0.5)
            self.due_gate = _zeros(width, 2)
            self.write_digit = nn.Parameter(torch.zeros(10, backbone.width))

    def start_from(self, tokens: Tensor, digits: Tensor | None) -> None:
        """Let each of the first features ask for one token, and a digit's features for that digit.

        `tokens` [n, d] and `digits` [10, d] are rows of the backbone's head.
        """
        self.write_feature[: len(tokens)] = F.normalize(tokens)
        self.unit.fill_(_CORRECTION_NATS / tokens.norm(dim=1).mean().nan_to_num(1).clamp_min(1e-3))
        if digits is not None:
            self.write_digit[:] = F.normalize(digits - digits.mean(0))

    def forward(
        self,
        inputs: Tensor,
        final: Tensor,
        position: Tensor,
        codes: Tensor,
        part: Tensor,
        attentions: Sequence[Attend],
        progress: Progress | None,
    ) -> tuple[Tensor, Tensor]:
        """The corrected state [rows, d], and how far END's logit lies above the newline's [rows]."""
        summary = codes @ self.read_code
        if self.mix_code:  # Whether behaviours fit the content is no sum over features.
            summary = summary + self.mix_code(summary)
        rows = self.read(inputs) + self.from_start(position)
        rows = rows + summary.index_select(0, part) * self.code_gate(rows).sigmoid()
        values = (_CODE_GAIN * codes[:, : self.gated]).to(summary.dtype).index_select(0, part)
        unwritten, due = progress or (None, None)
        if unwritten is not None:
            unwritten = unwritten.to(values.dtype)
            rows = rows + (values * unwritten) @ self.read_unwritten / _CODE_GAIN
        if due is not None:
            due = _CODE_GAIN * due
            rows = rows + self.read_due(torch.cat([due, due.amax(3, keepdim=True)], 3).flatten(1))
        for block, gain, attend in zip(self.blocks, self.gains, attentions, strict=True):
            rows = block(rows, attend, (1 + gain(summary)).index_select(0, part))
        rows = normalised(rows)
        # Each feature also writes straight to the output, where its gate says that its turn has come.
        gates = self.feature_gate(rows)
        if unwritten is not None:
            gates = gates + unwritten * self.unwritten_gate.to(gates.dtype)
        direct = (gates.sigmoid() * values) @ self.write_feature
        if due is not None:
            wanted = due[:, :, 0] * 2 * self.due_gate(rows).sigmoid()[..., None]
            direct = direct + wanted.sum(1) @ self.write_digit
        correction = (self.write(rows) + direct).float() * self.unit
        corrected = final * (1 + _SHARPEN_PACE * self.sharpen(rows).float()) + correction
        end_lead = self.end(rows)[:, 0].float() + END_LEAD
        return corrected, end_lead
