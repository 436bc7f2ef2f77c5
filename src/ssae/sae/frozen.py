"""The `frozen` recipe: a small encoder and decoder over the states of a backbone that is never trained."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ssae.backbone.batch import Batch, States
from ssae.backbone.continuations import Continuations
from ssae.backbone.head import Candidates, Scores
from ssae.backbone.layout import SEPARATOR
from ssae.backbone.next_token import Predict
from ssae.backbone.reading import Backbone
from ssae.errors import SSAEError
from ssae.sae.behaviours import Behaviours, step_views
from ssae.sae.blocks import HEADS, Memory, Standardiser, rounded_up, within_parts
from ssae.sae.coders import Decoder, Encoder, Progress
from ssae.sae.config import ModelConfig
from ssae.sae.digits import Digits
from ssae.sae.guidance import Guide
from ssae.sae.network import Activations, Network
from ssae.sae.roles import TREES, Roles, StepSummary

# The vocabulary is scored this many tokens at a time, so that [tokens, features] stays small.
_TOKENS_AT_ONCE = 4096


def _unwritten(spent: Tensor) -> Tensor:
    """From 1 towards 0, as the tokens so far set a feature off. The limit avoids slow subnormal numbers."""
    return (-spent.clamp_max(20)).exp()


class FrozenNetwork(Network):
    """Its features are those of words, then those of digits, and then those of behaviours or roles."""

    reads_states = True
    _no_split_modules = ("Block",)  # What FSDP shards one by one.

    def __init__(self, config: ModelConfig, backbone: Backbone) -> None:
        super().__init__(config, backbone)
        config = self.config
        if config.width % HEADS:
            raise SSAEError(f"--width is {config.width}. It must be a multiple of {HEADS}.")
        self.standard_embedding = Standardiser(backbone.embedding_width)
        self.standard_middle = Standardiser(backbone.middle_width)
        self.standard_final = Standardiser(backbone.width)
        # At most an eighth of the features are roles, which matters on very narrow backbones alone.
        leaves = min(config.role_clusters, self.features // (16 * TREES) + 1)
        self.role_encoder = (
            Roles(backbone.embedding_width + backbone.middle_width, leaves)
            if leaves > 1 and not (config.behaviours or config.bag_of_tokens)
            else None
        )
        if self.role_encoder:
            self.add_group("role", self.role_encoder.features)
        if config.behaviours:
            self.behaviours = Behaviours(backbone.middle_width, config.behaviours)
            self.add_group("behaviour", config.behaviours)
        self.digits = (
            Digits(config.numbers, backbone.tokenizer, backbone.vocabulary) if config.numbers else None
        )
        words, longest = len(self.learned_features), self.layout.part_tokens
        self.encoder = Encoder(config, backbone, words, longest)
        self.decoder = Decoder(config, backbone, self.features, longest, words, self.digits)
        self._last_guide: tuple[Tensor, Guide | None] = torch.empty(0), None

    @property
    def learned_features(self) -> range:
        return range(len(self.groups["content"]) - (self.digits.features if self.digits else 0))

    def built_in_labels(self) -> dict[int, str]:
        return dict(enumerate(self.digits.labels() if self.digits else (), len(self.learned_features)))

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
        tokens = tokens[counts > 0][: len(self.learned_features)]
        self._start_from(tokens)
        head = self.backbone.head
        rows = (head.weight[tokens].float() - head.weight[sample.clamp_min(0)].float().mean(0)) * head.scale
        digits = self.digits.tokens_by_digit().to(head.weight) @ head.weight if self.digits else None
        self.decoder.start_from(rows, None if digits is None else digits.float())

    def _start_from(self, tokens: Tensor) -> None:
        self.encoder.start_from(self.standard_embedding(self._embed(tokens)))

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
            values, triggers = self.encoder(embeddings, middle, batch, self.digits)
        if self.role_encoder:
            roles, pulls = self.role_encoder(torch.cat([embeddings, middle], 1), batch)
            values, triggers = torch.cat([values, roles], 1), torch.cat([triggers, pulls], 1)
        if self.config.behaviours:  # No one token sets a behaviour off.
            values = torch.cat([values, self.behaviours(step_views(batch, states))], 1)
            triggers = F.pad(triggers, (0, self.config.behaviours), value=-1)
        return Activations(values * (batch.sizes > 1)[:, None], triggers)

    @torch.no_grad()
    def _spent(self, tokens: Tensor) -> Tensor:
        """[tokens, features of words]: how strongly each token alone sets each feature off."""
        with self.mixed_precision():
            return self.encoder.token_activations(self.standard_embedding(self._embed(tokens))).float().relu()

    def _due(self, tokens: Tensor, codes: Tensor) -> Tensor:
        assert self.digits is not None
        return self.digits.due(tokens, codes.narrow(1, len(self.learned_features), self.digits.features))

    def _progress(self, batch: Batch, codes: Tensor) -> Progress:
        """At each row of `batch`, rounded up."""
        spent = batch.by_part(self._spent(rounded_up(batch.tokens))) * batch.in_step[..., None]
        unwritten = rounded_up(_unwritten(spent.cumsum(1)[batch.filled]))
        if not self.digits:
            return Progress(unwritten, None)
        return Progress(unwritten, rounded_up(self._due(batch.by_part(batch.tokens), codes)[batch.filled]))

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
        progress = self._progress(batch, codes) if self.config.track_code else None
        return self._correct(tokens, final, position, codes, part, attend, progress)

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
            guide = Guide(map(encoder.token_activations, embedded), self.features)
            self._last_guide = encoder.project_token.detach().clone(), guide
        return guide

    def predictor(
        self, codes: Tensor, openings: Tensor, continue_with: Callable[[Any], Continuations]
    ) -> Predict:
        contexts = continue_with(self.backbone.body())
        memories, position = [Memory() for _ in self.decoder.blocks], 0
        before = torch.arange(len(codes), device=self.device)
        written = torch.full((len(codes), self.layout.part_tokens + 1), SEPARATOR, device=self.device)
        spent = codes.new_zeros(len(codes), len(self.learned_features))

        def advance(tokens: Tensor, live: Tensor) -> Progress:
            written[live, position] = tokens
            if position:
                spent[live] += self._spent(tokens)
            due = self._due(written[live, : position + 1], codes[live])[:, -1] if self.digits else None
            return Progress(_unwritten(spent[live]), due)

        def predict(tokens: Tensor | None, live: Tensor) -> tuple[Tensor, Tensor]:
            nonlocal position, before
            tokens = openings if tokens is None else tokens
            rounded = contexts.feed(tokens[:, None], live).half()  # As the cache rounds it.
            final = self.backbone.finite(rounded)
            for memory in memories:
                memory.keep(torch.isin(before, live))
            positions = torch.full_like(live, position)
            progress = advance(tokens, live) if self.config.track_code else None
            hidden, end = self._correct(tokens, final, positions, codes, live, memories, progress)
            position, before = position + 1, live
            return self.backbone.head.logits(hidden), end

        return predict
