"""A local model's replies, written side by side.

Equal prompts are read once, and so is an opening that all of them have, such as worked examples. A reply that
ends leaves its row to one that waits. If memory runs out, the replies under way are read again in a smaller
batch. Each reply has its own random draws, so none of this changes what is written.

A reply that is asked for its answer reads the request and writes the answer in its own row, while the others
go on. Those tokens then become padding.
"""

import gc
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice
from typing import Any

import torch
from torch import Tensor

from ssae.backbone.key_values import NO_TOKEN, Rows
from ssae.backbone.next_token import choose
from ssae.console import log
from ssae.errors import SSAEError, flag, is_out_of_memory
from ssae.llm.intervention import Intervention
from ssae.llm.language_model import Decoding, Reply
from ssae.llm.local.interrupting import begin_asking, go_on_asking
from ssae.llm.local.request import Request
from ssae.llm.local.tokens import Codec, shared_tokens
from ssae.llm.stopping import Stopper

# Reading prompts takes one pass, whose memory this bounds.
_PROMPT_TOKENS_AT_ONCE = 16384
# A shorter common opening saves less than its extra pass costs.
_WORTH_SHARING = 16
# Refilling takes a pass and copies the cache, so it waits until this share of the rows is free.
_WORTH_REFILLING = 1 / 8
# A reply is cut off once so many tokens in a row repeat a stretch of at most so many.
_LOOP_TOKENS, _LONGEST_PERIOD = 1024, 256
_WHOLE_LINE = re.compile(r"\S.*\n")


def _is_stuck(tokens: list[int]) -> bool:
    if len(tokens) < _LOOP_TOKENS or len(tokens) % _LONGEST_PERIOD:
        return False
    tail = tokens[-_LOOP_TOKENS:]
    return any(tail[period:] == tail[:-period] for period in range(1, _LONGEST_PERIOD + 1))


class _UnderWay:
    """Requests whose prompts have been read, in the order of their rows, with their next `logits`."""

    logits: Tensor

    @torch.inference_mode()
    def __init__(self, model: Any, intervention: Intervention | None, requests: list[Request]) -> None:
        self._model, self._intervention, self.requests = model, intervention, requests
        self.rows = Rows(model)
        given = [request.given for request in requests]
        distinct = list(dict.fromkeys(given))
        # Steering starts at a prompt's last token, so that and the reply are never shared.
        shared = self._read_opening(
            [ids[: -1 - (written if intervention else 0)] for ids, written in distinct]
        )
        self._read([ids[shared:] for ids, _ in distinct], [written for _, written in distinct])
        copies = [distinct.index(one) for one in given]
        self.rows.select(copies)
        self.logits = self.logits[copies]

    def _read_opening(self, prompts: Sequence[Sequence[int]]) -> int:
        """Read the tokens that all `prompts` start with, if that is exact and pays, and say how many."""
        shared = shared_tokens(prompts)
        if len(prompts) == 1 or shared < _WORTH_SHARING:
            return 0
        self._read([prompts[0][:shared]], [-1])
        if not self.rows.ignores_padding:
            self.rows = Rows(self._model)
            return 0
        self.rows.select([0] * len(prompts))
        return shared

    def _read(self, tokens: Sequence[Sequence[int]], written: Sequence[int]) -> None:
        """`written` counts the tokens of each reply, these included. Before a prompt ends it is -1."""
        ids, intervention = self.rows.padded(tokens), self._intervention
        if intervention:
            whole = self.rows.followed_by(ids)
            without_gaps = whole.gather(1, (whole != NO_TOKEN).int().argsort(dim=1, stable=True))
            intervention.aim(without_gaps, ids.new_tensor(written), ids.shape[1])
        with intervention.active() if intervention else nullcontext():
            self.logits = self.rows.read(ids).logits[:, -1].float()

    @torch.inference_mode()
    def join(self, other: "_UnderWay") -> None:
        self.rows.join(other.rows)
        self.requests, self.logits = self.requests + other.requests, torch.cat([self.logits, other.logits])

    @torch.inference_mode()
    def go_on(self, live: Sequence[Request]) -> None:
        """Read the newest token of each of `live`. The other requests leave."""
        is_live = [request in live for request in self.requests]
        # The last rows take the places of those that ended, so that the others' caches stay put.
        late = [row for row in range(len(live), len(is_live)) if is_live[row]]
        rows = [row if is_live[row] else late.pop() for row in range(len(live))]
        self.rows.select(rows)
        self.requests = [self.requests[row] for row in rows]
        newest = [(request.aside or request.tokens)[-1:] for request in self.requests]
        self._read(newest, [request.written for request in self.requests])


def _admit(waiting: deque[Request], free: int, is_empty: bool) -> list[Request]:
    """Take the next requests that fit in `free` rows, and whose prompts one pass can read."""
    taken: list[Request] = []
    longest = 0
    next_up = islice(waiting, free + 1)
    for count, ((ids, _), group) in enumerate(groupby(next_up, lambda request: request.given), 1):
        alike, longest = list(group), max(longest, len(ids))
        # The requests of a long prompt wait for each other, since it would otherwise be read again.
        would_reread = len(taken) + len(alike) > free and len(ids) > alike[0].max_tokens
        is_too_long = count * longest > _PROMPT_TOKENS_AT_ONCE
        if (taken and is_too_long) or (would_reread and (taken or not is_empty)):
            break
        taken += alike[: free - len(taken)]
    return [waiting.popleft() for _ in taken]


@dataclass
class Writer:
    model: Any
    codec: Codec
    decoding: Decoding
    batch_size: int
    """The most rows. It shrinks when memory runs out."""
    intervention: Intervention | None = None
    stopper: Stopper | None = None
    _has_reread: bool = False

    def replies(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Reply]]:
        """Yield each request with its reply, as soon as that ends."""
        waiting, live = deque(requests), list[Request]()
        while waiting:
            try:
                yield from self._write(waiting, live)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if len(live) == 1:
                    raise SSAEError(
                        f"The device ran out of memory for a single reply. Lower {flag('max_tokens')}, give "
                        f"{flag('dtype', 'bfloat16')}, or serve the model and give {flag('llm_url')}."
                    ) from None
            if live:
                self.batch_size = len(live) // 2
                log.info("Memory ran out, so the batch shrinks to %d replies.", self.batch_size)
                waiting.extendleft(reversed(live))
                live.clear()
                gc.collect()  # The error's frames held the cache.

    def _write(self, waiting: deque[Request], live: list[Request]) -> Iterator[tuple[Request, Reply]]:
        """Write until nothing is `waiting`. `live` always has the requests that are under way."""
        batch: _UnderWay | None = None
        while waiting or batch:
            free = self.batch_size - len(live)
            has_room = batch is None or (
                batch.rows.ignores_padding and free >= _WORTH_REFILLING * self.batch_size
            )
            if has_room and (admitted := _admit(waiting, free, is_empty=batch is None)):
                live += admitted
                if batch:
                    batch.join(_UnderWay(self.model, self.intervention, admitted))
                else:
                    batch = _UnderWay(self.model, self.intervention, admitted)
                continue
            assert batch is not None
            for request, reply in self._advanced(batch):
                live.remove(request)
                if reply is None:
                    waiting.append(request)
                else:
                    yield request, reply
            if live:
                batch.go_on(live)
            else:
                batch = None

    @cached_property
    def _ends(self) -> set[int]:
        return self.codec.end_tokens(self.model)

    def _advanced(self, batch: _UnderWay) -> list[tuple[Request, Reply | None]]:
        """Give each request a token. Return those that leave: with a reply, or else to be read again."""
        logits = self.codec.usable(batch.logits)
        draws = logits.new_tensor([request.draw for request in batch.requests])
        tokens = choose(logits, draws, self.decoding.temperature, self.decoding.top_p).tolist()
        leaving: list[tuple[Request, Reply | None]] = []
        thinking = []
        for row, (request, token) in enumerate(zip(batch.requests, tokens, strict=True)):
            if self.stopper and request.answering:
                read = len(request.aside)
                if reply := go_on_asking(request, logits[row], self.stopper, self.codec, self._ends):
                    leaving.append((request, reply))
                elif not request.answering and batch.rows.ignores_padding:
                    batch.rows.forget(row, read + 1)  # The last token of thinking is read again.
                elif not request.answering:
                    if not self._has_reread:
                        log.warning(
                            "This model cannot forget an answer, so it reads each reply again. That is slow."
                        )
                    self._has_reread = True
                    leaving.append((request, None))
                continue
            request.add(token)
            if token in self._ends or self._is_to_stop(request):
                leaving.append((request, self._reply(request, cut_off=token not in self._ends)))
            elif request.thinking:
                thinking.append(request)
        if self.stopper:
            begin_asking(thinking, self.stopper, self.codec)
        return leaving

    def _is_to_stop(self, request: Request) -> bool:
        tokens, stops = request.tokens, self.decoding.stop
        if len(tokens) >= request.max_tokens or _is_stuck(tokens):
            return True
        if self.decoding.one_line and "\n" in request.last_text(self.codec, 1):
            return bool(_WHOLE_LINE.search(request.last_text(self.codec, len(tokens))))
        if not stops:
            return False
        # No token is shorter than a byte, so a new stop string lies within the last few.
        tail = request.last_text(self.codec, max(len(stop.encode()) for stop in stops))
        return any(stop in tail for stop in stops)

    def _reply(self, request: Request, cut_off: bool) -> Reply:
        text = self.codec.decode(request.tokens if cut_off else request.tokens[:-1], request.prompt)
        reply = self.decoding.ended(text, cut_off)
        reply = reply._replace(text=request.opening + reply.text)
        return request.thinking.unforced(reply, len(request.tokens)) if request.thinking else reply
