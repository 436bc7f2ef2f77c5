"""Nucleus sampling, and the loop in which a decoder writes steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ssae.errors import SSAEError

# Sorting a whole vocabulary costs as much as a small model's pass, and most nuclei are tiny.
_LIKELIEST = 256

Predict = Callable[[Tensor | None, Tensor], tuple[Tensor, Tensor]]
"""A decoder's next logits [live, vocabulary] and its logit of END [live], with the arguments of `_write`'s
`next_tokens`."""


def choose(logits: Tensor, draws: Tensor, temperature: float, top_p: float) -> Tensor:
    """A token [rows] from each nucleus of `logits` [rows, vocabulary], given uniform `draws` [rows].

    At temperature 0 it is the likeliest token.
    """
    if temperature == 0:
        return logits.argmax(1)
    probabilities = ((logits - logits.amax(1, keepdim=True)) / temperature).softmax(1)

    def among_likeliest(probabilities: Tensor, draws: Tensor, count: int) -> tuple[Tensor, Tensor]:
        top, order = probabilities.topk(count, 1)
        cumulative = top.cumsum(1)
        nucleus = cumulative.gather(1, (cumulative[:, :-1] < top_p).sum(1, keepdim=True))
        place = (cumulative[:, :-1] < draws[:, None] * nucleus).sum(1, keepdim=True)
        return order.gather(1, place)[:, 0], cumulative[:, -1] < top_p

    tokens, is_wider = among_likeliest(probabilities, draws, min(_LIKELIEST, logits.shape[1]))
    if is_wider.any():
        tokens[is_wider] = among_likeliest(probabilities[is_wider], draws[is_wider], logits.shape[1])[0]
    return tokens


def _write(
    count: int,
    next_tokens: Callable[[Tensor | None, Tensor], Tensor],
    has_ended: Callable[[int, list[int]], bool],
    device: torch.device,
) -> Iterator[tuple[int, list[int]]]:
    """Write `count` sequences side by side, and yield the number and the tokens of each as it ends.

    `next_tokens` gets the last token of each live sequence (None at the start) and their numbers in ascending
    order, and returns their next tokens. `has_ended` gets a sequence's number and its tokens so far.
    """
    written: list[list[int]] = [[] for _ in range(count)]
    live, tokens = torch.arange(count, device=device), None
    while len(live):
        tokens, going = next_tokens(tokens, live), []
        for row, (number, token) in enumerate(zip(live.tolist(), tokens.tolist(), strict=True)):
            written[number].append(token)
            if has_ended(number, written[number]):
                yield number, written[number]
            else:
                going.append(row)
        live, tokens = live[going], tokens[going]


@dataclass(frozen=True)
class Sampler:
    """How a decoder's tokens are chosen: greedily at temperature 0, and else by nucleus sampling."""

    temperature: float
    top_p: float
    generator: torch.Generator | None
    vocabulary: int
    """The tokenizer's size. Some heads have spare rows past it, which stand for no text."""

    def __post_init__(self) -> None:
        if not (self.temperature >= 0 and 0 < self.top_p <= 1):
            raise SSAEError("temperature must be at least 0, and top_p above 0 and at most 1.")

    def generate(
        self, predict: Predict, count: int, max_tokens: int, device: torch.device
    ) -> list[list[int]]:
        """The token ids of `count` steps, each up to its END."""
        end = self.vocabulary

        def next_tokens(tokens: Tensor | None, live: Tensor) -> Tensor:
            logits, end_logit = predict(tokens, live)
            logits = torch.cat([logits[:, :end], end_logit[:, None]], 1)
            draws = torch.rand(len(live) if self.temperature else 0, generator=self.generator)
            chosen = choose(logits, draws.to(device), self.temperature, self.top_p)
            return chosen.where(chosen < logits.shape[1] - 1, end)  # A head can have fewer rows than `end`.

        def has_ended(_: int, ids: list[int]) -> bool:
            return ids[-1] == end or len(ids) >= max_tokens

        steps = dict(_write(count, next_tokens, has_ended, device))
        return [[token for token in steps[number][:max_tokens] if token != end] for number in range(count)]
