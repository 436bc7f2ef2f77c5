"""What `frozen` and its baseline share: a small decoder that corrects a frozen backbone's predictions."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ssae.backbone.batch import Batch, States
from ssae.backbone.continuations import Continuations
from ssae.backbone.head import Candidates, Scores
from ssae.backbone.layout import SEPARATOR
from ssae.backbone.next_token import Predict
from ssae.backbone.reading import Backbone
from ssae.errors import SSAEError, flag
from ssae.sae.blocks import HEADS, Memory, Standardiser, rounded_up, within_parts
from ssae.sae.coders import Decoder, Progress
from ssae.sae.config import SmallDecoderConfig
from ssae.sae.digits import Digits
from ssae.sae.network import StatesNetwork


def _unwritten(spent: Tensor) -> Tensor:
    """From 1 towards 0, as the tokens so far set a feature off. The limit avoids slow subnormal numbers."""
    return (-spent.clamp_max(20)).exp()


class SmallDecoderNetwork(StatesNetwork):
    """A subclass makes its encoder, and then calls `add_decoder`."""

    config: SmallDecoderConfig
    _no_split_modules = ("Block",)  # What FSDP shards one by one.

    def __init__(self, config: SmallDecoderConfig, backbone: Backbone) -> None:
        super().__init__(config, backbone, config.expansion * backbone.width, config.noise)
        if config.width % HEADS:
            raise SSAEError(f"{flag('width')} is {config.width}. It must be a multiple of {HEADS}.")
        self.standard_embedding = Standardiser(backbone.embedding_width)
        self.standard_middle = Standardiser(backbone.middle_width)
        self.standard_final = Standardiser(backbone.width)
        self.digits: Digits | None = None

    def add_decoder(self) -> None:
        words, longest = len(self.learned_features), self.layout.part_tokens
        self.decoder = Decoder(self.config, self.backbone, self.bottleneck, longest, words, self.digits)

    @abstractmethod
    def _start_from(self, tokens: Tensor) -> None:
        """Let each of the first features be set off by one of `tokens`."""

    @abstractmethod
    def _spent(self, tokens: Tensor) -> Tensor:
        """[tokens, features of words]: how strongly each token alone sets each feature off."""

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
        codes = codes[:, : self.bottleneck.features]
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
