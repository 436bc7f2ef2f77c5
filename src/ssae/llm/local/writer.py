"""A local model's replies to one batch of prompts."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ssae.backbone.next_token import choose, write
from ssae.errors import SSAEError
from ssae.llm.intervention import Intervention
from ssae.llm.language_model import Decoding, Reply
from ssae.llm.local.batch import Batch
from ssae.llm.local.tokens import Codec


class Request(NamedTuple):
    """One reply to write."""

    prompt: list[int]
    seed: int
    max_tokens: int
    started: int = 0
    """How many of the prompt's last tokens are the start of the reply."""


@dataclass(frozen=True)
class Writer:
    model: Any
    codec: Codec
    decoding: Decoding
    intervention: Intervention | None = None

    def replies(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        """Yield each request's index and its reply, as soon as that ends."""
        decoding, ends = self.decoding, self.codec.end_tokens(self.model)
        generators = [random.Random(request.seed) for request in requests]

        def next_tokens(tokens: Tensor | None, live: Tensor) -> Tensor:
            logits = batch.next_logits(tokens, live)[:, : self.codec.vocabulary]
            if not logits.amax(1).isfinite().all():
                raise SSAEError("The language model's logits are not finite. Try --dtype float32.")
            draws = logits.new_tensor([generators[index].random() for index in live.tolist()])
            return choose(logits, draws, decoding.temperature, decoding.top_p)

        def has_ended(index: int, ids: list[int]) -> bool:
            prompt, _, max_tokens, _ = requests[index]
            return ids[-1] in ends or len(ids) >= max_tokens or self._has_stop_string(prompt, ids)

        try:
            prompts, _, _, started = zip(*requests, strict=True)
            batch = Batch(self.model, prompts, self.intervention, started)
            for index, ids in write(len(requests), next_tokens, has_ended, self.model.device):
                cut_off = ids[-1] not in ends
                text = self.codec.decode(ids if cut_off else ids[:-1], requests[index].prompt)
                yield index, decoding.ended(text, cut_off)
        except torch.OutOfMemoryError:
            raise SSAEError(
                f"The device ran out of memory for {len(requests)} replies at once. Lower --llm-batch-size."
            ) from None

    def _has_stop_string(self, prompt: list[int], ids: list[int]) -> bool:
        if not self.decoding.stop:
            return False
        # No token is shorter than a byte, so a new stop string lies within the last few.
        longest = max(len(stop.encode()) for stop in self.decoding.stop)
        tail = self.codec.decode(ids[-longest:], prompt + ids[:-longest])
        return any(stop in tail for stop in self.decoding.stop)
