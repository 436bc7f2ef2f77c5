"""Nucleus sampling, for language models and for the decoder."""

from torch import Tensor

# Sorting a whole vocabulary costs as much as a small model's pass, and most nuclei are tiny.
_LIKELIEST = 256


def choose(logits: Tensor, draws: Tensor, temperature: float, top_p: float) -> Tensor:
    """A token [lines] from each nucleus of `logits` [lines, vocabulary], given uniform `draws` [lines]."""
    chances = ((logits - logits.amax(1, keepdim=True)) / temperature).softmax(1)

    def among(chances: Tensor, draws: Tensor, count: int) -> tuple[Tensor, Tensor]:
        top, order = chances.topk(count, 1)
        below = top.cumsum(1)
        nucleus = below.gather(1, (below[:, :-1] < top_p).sum(1, keepdim=True))
        place = (below[:, :-1] < draws[:, None] * nucleus).sum(1, keepdim=True)
        return order.gather(1, place)[:, 0], below[:, -1] < top_p

    tokens, is_wider = among(chances, draws, min(_LIKELIEST, chances.shape[1]))
    if is_wider.any():
        tokens[is_wider] = among(chances[is_wider], draws[is_wider], chances.shape[1])[0]
    return tokens
