"""The `frozen` recipe: a small encoder and decoder over the states of a backbone that is never trained."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssae.errors import SSAEError
from ssae.model.backbone import Backbone
from ssae.model.batch import Batch, States
from ssae.model.blocks import HEADS, Attend, Block, Memory, Standardiser, normalised, rounded_up, within_parts
from ssae.model.config import ModelConfig
from ssae.model.continuations import Continuations
from ssae.model.guidance import Guide
from ssae.model.head import END_LEAD, Candidates, Scores
from ssae.model.layout import SEPARATOR
from ssae.model.network import Activations, Network
from ssae.model.roles import TREES, Roles, StepSummary
from ssae.model.sampling import Predict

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
# The vocabulary is scored this many tokens at a time, so that [tokens, features] stays small.
_TOKENS_AT_ONCE = 4096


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

    def __init__(self, config: ModelConfig, backbone: Backbone, features: int, longest: int) -> None:
        super().__init__()
        width = config.width
        self.read = nn.Linear(backbone.embedding_width + backbone.middle_width, width)
        self.from_start, self.from_end = _positions(longest, width), _positions(longest, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(config.encoder_blocks))
        self.project = nn.Parameter(torch.randn(features, width) * 0.5 / width**0.5)
        self.project_token = nn.Parameter(torch.zeros(features, backbone.embedding_width))
        self.bias = nn.Parameter(torch.full((features,), _FIRST_BIAS / _BIAS_PACE))

    def token_scores(self, embeddings: Tensor) -> Tensor:
        """What a token adds to each feature wherever it stands."""
        return F.linear(embeddings * _TOKEN_PACE, self.project_token)

    def forward(self, embeddings: Tensor, middle: Tensor, batch: Batch) -> Activations:
        rows = self.read(torch.cat([embeddings, middle], 1))
        rows = rows + rounded_up(self.from_start(batch.position) + self.from_end(batch.remaining))
        attend = within_parts(batch, causal=False)
        for block in self.blocks:
            rows = block(rows, attend)
        scores = F.linear(normalised(rows), self.project) + self.token_scores(embeddings)
        with torch.no_grad():
            best = batch.by_part(scores).masked_fill_(~batch.in_step[..., None], -torch.inf).max(1).indices
        values = scores.gather(0, batch.grid.gather(1, best)).float() + self.bias * _BIAS_PACE
        return Activations(values, best - 1)


class Decoder(nn.Module):
    """Eq. 3 as a correction to the backbone's final state, so that the code pays only for what is new."""

    unit: Tensor

    def __init__(self, config: ModelConfig, backbone: Backbone, features: int, longest: int) -> None:
        super().__init__()
        width = config.width
        self.read = nn.Linear(backbone.embedding_width + backbone.width, width)
        self.from_start = _positions(longest, width)
        self.read_code = nn.Parameter(torch.randn(features, width))
        self.code_gate = nn.Linear(width, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(config.decoder_blocks))
        self.gains = nn.ModuleList(nn.Linear(width, 3 * width) for _ in range(config.decoder_blocks))
        self.write = _zeros(width, backbone.width)
        self.feature_gate = nn.Linear(width, features)
        self.write_feature = nn.Parameter(torch.zeros(features, backbone.width))
        self.sharpen, self.end = _zeros(width, 1), _zeros(width, 1)
        # The length of a correction that moves logits alike on any backbone.
        self.register_buffer("unit", torch.ones(()))

    def forward(
        self,
        inputs: Tensor,
        final: Tensor,
        position: Tensor,
        codes: Tensor,
        part: Tensor,
        attentions: Sequence[Attend],
    ) -> tuple[Tensor, Tensor]:
        """The corrected state [rows, d], and how far END's logit lies above the newline's [rows]."""
        summary = codes @ self.read_code
        rows = self.read(inputs) + self.from_start(position)
        rows = rows + summary.index_select(0, part) * self.code_gate(rows).sigmoid()
        for block, gain, attend in zip(self.blocks, self.gains, attentions, strict=True):
            rows = block(rows, attend, (1 + gain(summary)).index_select(0, part))
        rows = normalised(rows)
        # Each feature also writes straight to the output, where its gate says that its turn has come.
        gates = self.feature_gate(rows).sigmoid()
        direct = (gates * (_CODE_GAIN * codes).to(gates.dtype).index_select(0, part)) @ self.write_feature
        correction = (self.write(rows) + direct).float() * self.unit
        corrected = final * (1 + _SHARPEN_PACE * self.sharpen(rows).float()) + correction
        end_lead = self.end(rows)[:, 0].float() + END_LEAD
        return corrected, end_lead


class FrozenNetwork(Network):
    """The encoder and the decoder above, with what standardises their inputs."""

    reads_states = True
    _no_split_modules = ("Block",)  # What FSDP shards one by one.

    def __init__(self, config: ModelConfig, backbone: Backbone) -> None:
        super().__init__(config, backbone)
        if config.width % HEADS:
            raise SSAEError(f"--width is {config.width}. It must be a multiple of {HEADS}.")
        self.standard_embedding = Standardiser(backbone.embedding_width)
        self.standard_middle = Standardiser(backbone.middle_width)
        self.standard_final = Standardiser(backbone.width)
        # At most an eighth of the features are roles, which matters on very narrow backbones alone.
        leaves = min(config.role_clusters, self.features // (16 * TREES) + 1)
        self.role_encoder = (
            Roles(backbone.embedding_width + backbone.middle_width, leaves) if leaves > 1 else None
        )
        if self.role_encoder:
            self.add_group("role", self.role_encoder.features)
        self.encoder = Encoder(config, backbone, len(self.groups["content"]), self.layout.part_tokens)
        self.decoder = Decoder(config, backbone, self.features, self.layout.part_tokens)
        self._last_guide: tuple[Tensor, Guide | None] = torch.empty(0), None

    @torch.no_grad()
    def _embed(self, tokens: Tensor) -> Tensor:
        table = self.backbone.body(self.layer).get_input_embeddings()
        return table(tokens.masked_fill(tokens == SEPARATOR, self.layout.separator)).to(self.device)

    @torch.no_grad()
    def calibrate(self, batches: Sequence[Batch], token_counts: Tensor) -> None:
        states = States.join([batch.states for batch in batches if batch.states])
        sample = torch.cat([batch.tokens for batch in batches])
        self.standard_embedding.fit(self._embed(sample))
        self.standard_middle.fit(states.middle)
        self.standard_final.fit(states.final)

        # Each feature starts as one frequent token: set off by it, and asking the decoder for it. From a
        # random start, encoder and decoder spend most of a short run agreeing on what features mean.
        counts, tokens = token_counts.to(self.device).sort(descending=True, stable=True)
        tokens = tokens[counts > 0][: len(self.groups["content"])]
        seen = self.standard_embedding(self._embed(tokens))
        self.encoder.project_token[: len(tokens)] = (
            F.normalize(seen) * _TOKEN_LIFT / _TOKEN_PACE / seen.shape[1] ** 0.5
        )
        head = self.backbone.head
        rows = (head.weight[tokens].float() - head.weight[sample.clamp_min(0)].float().mean(0)) * head.scale
        self.decoder.write_feature[: len(tokens)] = F.normalize(rows)
        self.decoder.unit.fill_(_CORRECTION_NATS / rows.norm(dim=1).mean().nan_to_num(1).clamp_min(1e-3))

    @torch.no_grad()
    def fit_roles(self, batches: Iterable[Batch]) -> None:
        """After `calibrate`, from a larger sample, in whole traces."""
        if self.role_encoder:
            sample = [summary for batch in batches for summary in self._summaries(batch)]
            self.role_encoder.fit(sample, lambda token: self.layout.text([token]).strip().isdigit())

    def _summaries(self, batch: Batch) -> Iterator[StepSummary]:
        assert batch.states is not None
        middle = self.standard_middle(batch.states.middle)
        rows = torch.cat([self.standard_embedding(self._embed(batch.tokens)), middle], 1)
        sums = rows.new_zeros(len(batch.sizes), rows.shape[1])
        sums.index_add_(0, batch.part, rows * (batch.position > 0)[:, None])
        counts = [len(window.parts) for window in batch.windows]
        all_means = (sums / (batch.sizes - 1).clamp_min(1)[:, None]).cpu().split(counts)
        all_before = middle[batch.position == 0].cpu().split(counts)
        for window, means, before in zip(batch.windows, all_means, all_before, strict=True):
            asked = window.ids[: max(window.question_tokens, 1)]
            question = self.standard_embedding(self._embed(torch.tensor(asked, device=self.device)))
            ids = [window.ids[part.start : part.end] for part in window.parts]
            yield StepSummary(means, before, question.mean(0).cpu(), ids, asked)

    def read_tokens(self, ids: Tensor, **attention: Any) -> Tensor:
        ids = ids.masked_fill(ids == SEPARATOR, self.layout.separator)
        return self.backbone.read_to(self.layer, ids, **attention)

    def activate(self, batch: Batch) -> Activations:
        assert batch.states is not None
        return self.activate_on(batch, batch.states.middle)

    def activate_on(self, batch: Batch, states: Tensor) -> Activations:
        embeddings = self.standard_embedding(rounded_up(self._embed(batch.tokens)))
        middle = self.standard_middle(rounded_up(states))
        # Outside training the encoder, which costs next to nothing, keeps full precision.
        with self.mixed_precision(self.training):
            values, triggers = self.encoder(embeddings, middle, batch)
        if self.role_encoder:
            roles, pulls = self.role_encoder(torch.cat([embeddings, middle], 1), batch)
            values, triggers = torch.cat([values, roles], 1), torch.cat([triggers, pulls], 1)
        return Activations(values * (batch.sizes > 1)[:, None], triggers)

    def _correct(self, tokens: Tensor, final: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
        """The decoder's state for the head, and END's logit."""
        inputs = torch.cat([self.standard_embedding(self._embed(tokens)), self.standard_final(final)], 1)
        with self.mixed_precision():
            hidden, lead = self.decoder(inputs, final, *rest)
        return hidden, self.backbone.head.logit(hidden, self.layout.separator) + lead

    def read_out(self, batch: Batch, codes: Tensor) -> tuple[Tensor, Tensor]:
        """For each row, rounded up: the state for the head, and END's logit."""
        assert batch.states is not None
        tokens, final, position, part = map(
            rounded_up, (batch.tokens, batch.states.final, batch.position, batch.part)
        )
        attend = [within_parts(batch, causal=True)] * len(self.decoder.blocks)
        return self._correct(tokens, final, position, codes, part, attend)

    def score(self, batch: Batch, codes: Tensor, candidates: Candidates | None = None) -> Scores:
        hidden, end = self.read_out(batch, codes)
        scores = self.backbone.head.score(hidden, end, rounded_up(batch.targets), candidates)
        return Scores(*(column[: len(batch.targets)] for column in scores))

    @torch.no_grad()
    def guide(self) -> Guide:
        encoder, (made_from, guide) = self.encoder, self._last_guide
        if guide is None or not torch.equal(made_from, encoder.project_token):
            vocabulary = torch.arange(self.backbone.vocabulary, device=self.device).split(_TOKENS_AT_ONCE)
            embedded = (self.standard_embedding(self._embed(tokens)) for tokens in vocabulary)
            bias = encoder.bias * _BIAS_PACE
            guide = Guide((encoder.token_scores(rows) + bias for rows in embedded), self.features)
            self._last_guide = encoder.project_token.detach().clone(), guide
        return guide

    def predictor(
        self, codes: Tensor, openings: Tensor, continue_with: Callable[[Any], Continuations]
    ) -> Predict:
        contexts = continue_with(self.backbone.body())
        memories, position = [Memory() for _ in self.decoder.blocks], 0
        before = torch.arange(len(codes), device=self.device)

        def predict(tokens: Tensor | None, live: Tensor) -> tuple[Tensor, Tensor]:
            nonlocal position, before
            tokens = openings if tokens is None else tokens
            final = self.backbone.finite(
                contexts.feed(tokens[:, None], live).half()
            )  # As the cache rounds it.
            for memory in memories:
                memory.keep(torch.isin(before, live))
            hidden, end = self._correct(tokens, final, torch.full_like(live, position), codes, live, memories)
            position, before = position + 1, live
            return self.backbone.head.logits(hidden), end

        return predict
