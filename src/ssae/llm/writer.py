"""The token-by-token loop of a local model, over one batch."""

import random
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ssae.errors import SSAEError
from ssae.llm.base import Decoding, Reply
from ssae.llm.batch import Batch
from ssae.llm.tokens import Codec
from ssae.model.nucleus import choose


class Line(NamedTuple):
    """One reply to write."""

    prompt: list[int]
    seed: int
    max_tokens: int


class Writer:
    """Reads each distinct prompt of a batch once, and drops each line from the batch as it ends."""

    def __init__(self, model: Any, codec: Codec, decoding: Decoding, ends: set[int], vocabulary: int) -> None:
        self._model, self._codec, self._decoding, self._ends = model, codec, decoding, ends
        self._vocabulary = vocabulary  # Some heads have spare rows past it, which stand for no text.
        self._tail = max((len(stop.encode()) for stop in decoding.stop), default=0)

    def write(self, lines: Sequence[Line]) -> Iterator[tuple[int, Reply]]:
        """Each line's index and reply, as it ends."""
        try:
            yield from self._write(lines)
        except torch.OutOfMemoryError:
            raise SSAEError(
                f"The device ran out of memory for {len(lines)} replies at once. Lower --llm-batch-size."
            ) from None

    def _write(self, lines: Sequence[Line]) -> Iterator[tuple[int, Reply]]:
        prompts = list(dict.fromkeys(tuple(line.prompt) for line in lines))
        batch = Batch(self._model, prompts)
        batch.select([prompts.index(tuple(line.prompt)) for line in lines])
        generators = [random.Random(line.seed) for line in lines]
        written: list[list[int]] = [[] for _ in lines]
        live = list(range(len(lines)))
        while True:
            tokens, going = self._next(batch.logits, [generators[index].random() for index in live]), []
            for row, (index, token) in enumerate(zip(live, tokens, strict=True)):
                written[index].append(token)
                if reply := self._ended(lines[index], written[index]):
                    yield index, reply
                else:
                    going.append(row)
            if not going:
                return
            # The last lines take the places of those that ended, so that the others' caches stay put.
            stay, late = set(going), [row for row in going if row >= len(going)]
            going = [row if row in stay else late.pop() for row in range(len(going))]
            live = [live[row] for row in going]
            batch.select(going)
            batch.append([tokens[row] for row in going])

    def _next(self, logits: Tensor, draws: list[float]) -> list[int]:
        logits, decoding = logits[:, : self._vocabulary], self._decoding
        if not logits.amax(1).isfinite().all():
            raise SSAEError("The language model's logits are not finite. Try --dtype float32.")
        if not decoding.temperature:
            return logits.argmax(1).tolist()
        return choose(logits, logits.new_tensor(draws), decoding.temperature, decoding.top_p).tolist()

    def _ended(self, line: Line, ids: list[int]) -> Reply | None:
        decode, decoding = self._codec.decode, self._decoding
        if ids[-1] in self._ends:
            return decoding.ended(decode(ids[:-1], line.prompt), cut_off=False)
        is_over = len(ids) >= line.max_tokens
        if decoding.stop and not is_over:
            # No token is shorter than a byte, so a new stop string lies within the last few.
            tail = decode(ids[-self._tail :], line.prompt[-4:] + ids[: -self._tail])
            is_over = any(stop in tail for stop in decoding.stop)
        return decoding.ended(decode(ids, line.prompt), cut_off=True) if is_over else None
