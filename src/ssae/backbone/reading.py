"""The backbone: a Hugging Face causal language model that is read and never trained."""

import threading
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from itertools import chain
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssae.backbone.batch import END, Batch, States
from ssae.backbone.eight_bits import EightBitLayers, require_eight_bits
from ssae.backbone.layout import LENGTH_MULTIPLE, SEPARATOR, Window, by_length
from ssae.backbone.pretrained import Pretrained
from ssae.backbone.sharing import obstacle
from ssae.console import log
from ssae.device import release_memory, side_by_side
from ssae.errors import SSAEError, flag, is_out_of_memory

T = TypeVar("T")
R = TypeVar("R")

_CPU_BATCH_TOKENS, _OTHER_BATCH_TOKENS, _MOST_GPU_BATCH_TOKENS = 2048, 16384, 65536
"""A batch of this size keeps the device busy, and a larger one only takes more memory."""
_BYTES_PER_NUMBER_OF_A_STATE = 256
"""A generous bound on a pass's memory for one token, for each number in its state."""
_BATCHES_PER_CHUNK, _MOST_CHUNK_TOKENS = 8, 131072
"""Sorting the tokens of this many batches by length leaves little padding, and their states fit in memory."""
_PLAIN = {"use_cache": False}
"""The settings of a pass over whole windows, with no mask and no cache."""


class Wanted(Enum):
    """How much of `States` a pass computes. Each kind includes those before it."""

    CODES = auto()
    """`middle` and `closing`, which need no layer above the one that is read."""
    FINAL = auto()
    LOGPROBS = auto()


def _compact(states: Tensor) -> Tensor:
    """Residual streams can overflow float16; at unit RMS they cannot."""
    return F.rms_norm(states.float(), states.shape[-1:]).half()


class LayerReachedError(Exception):
    """Ends a pass at the layer that is wanted."""


class Backbone(Pretrained):
    """Reads windows. It is no `Module`, so that it stays out of checkpoints, optimisers and sharding."""

    def __init__(self, *args: Any, eight_bits: bool = False, **options: Any) -> None:
        super().__init__(*args, **options)
        self._in_eight_bits: dict[int, EightBitLayers] | None = None
        """By layer, if passes that stop at a layer are made in 8 bits."""
        if eight_bits:
            require_eight_bits(self.config, self.device)
            self._in_eight_bits, self.precision = {}, "int8"
        self.on_batch: Callable[[int], None] | None = None
        """`read` tells it the tokens of each batch that it begins. It may raise, to break the reading off."""
        self.batch_tokens = self._fitting_batch_tokens()
        self.chunk_tokens = min(_BATCHES_PER_CHUNK * self.batch_tokens, _MOST_CHUNK_TOKENS)

    def _fitting_batch_tokens(self) -> int:
        """On CUDA, a pass may take a quarter of the card's memory. `within_memory` mends a wrong guess."""
        if self.device.type == "cpu":
            return _CPU_BATCH_TOKENS
        if self.device.type != "cuda":
            return _OTHER_BATCH_TOKENS
        memory = torch.cuda.get_device_properties(self.device).total_memory
        tokens = memory // 4 // (_BYTES_PER_NUMBER_OF_A_STATE * self.middle_width)
        return min(max(tokens, _CPU_BATCH_TOKENS), _MOST_GPU_BATCH_TOKENS)

    def within_memory(self, work: Callable[[], R]) -> R:
        """`work`, whose batches follow `batch_tokens`. While memory runs out, that is halved for good."""
        usual = self.batch_tokens
        while True:
            try:
                result = work()
                break
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            release_memory()  # Only now, since the error held on to the tensors of the failed pass.
            if self.batch_tokens <= LENGTH_MULTIPLE:
                self.batch_tokens = usual
                raise SSAEError(
                    f"One window of a trace does not fit in the memory of {self.device}. Lower "
                    f"{flag('context_tokens')} (for a trained model, together with {flag('init')}). Or make "
                    f"room with {flag('dtype', 'bfloat16')} or {flag('device_map', 'auto')}."
                )
            self.batch_tokens //= 2
        if self.batch_tokens < usual:
            log.warning("Memory ran out, so batches now have at most %d tokens.", self.batch_tokens)
        return result

    def batches(self, windows: Sequence[Window]) -> Iterator[list[int]]:
        """The indices of `windows` in batches of similar length."""
        lengths = [window.padded_length for window in windows]
        # Attention rounds differently at each padded length, and 16 bits magnify that. With one length to a
        # batch, a window's states do not depend on what else is read. GPU kernels vary with the batch anyway.
        return by_length(lengths, self.batch_tokens, equal=self.device.type == "cpu")

    def read(self, windows: Sequence[Window], layer: int, newline: int, wanted: Wanted) -> States:
        """The states of all rows of `windows`, in order and on the CPU."""

        def read(chosen: list[int]) -> list[States]:
            if self.on_batch:
                self.on_batch(sum(len(windows[index].ids) for index in chosen))
            batch = Batch([windows[index] for index in chosen], self.device)
            return self.read_batch(batch, layer, newline, wanted).split(batch.windows)

        self.prepare(layer, wanted)
        batches = sorted(
            self.batches(windows), key=lambda chosen: -len(chosen) * len(windows[chosen[-1]].ids)
        )
        found = dict(zip(chain(*batches), chain(*self.each(read, batches)), strict=True))
        return States.join([found[index] for index in range(len(windows))])

    def prepare(self, layer: int, wanted: Wanted) -> None:
        """Load what passes for `wanted` need. Call it before `each`, or each thread would load a copy."""
        body = self.body(layer if wanted is Wanted.CODES else None)
        layers = self._in_eight_bits
        if wanted is Wanted.CODES and layers is not None and layer not in layers and self.stops_at(layer):
            layers[layer] = EightBitLayers(body, layer)
        if wanted is Wanted.LOGPROBS:
            self.head  # noqa: B018

    def each(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """`work`, which makes passes, on each item."""
        # Hooks and some architectures change the model in a pass, and 16-bit kernels are kept per thread.
        is_plain = self.device.type == "cpu" and not (self.device_map or self.is_given)
        if not is_plain or self.dtype != torch.float32 or obstacle(self.config, 1):
            return list(map(work, items))
        return side_by_side(work, items)

    def read_to(self, layer: int, ids: Tensor, **attention: Any) -> Tensor:
        """`States.middle` at every token of `ids`. The layers above it are not computed."""
        return self.finite(_compact(self._pass(layer, ids, Wanted.CODES, attention)[0]))

    def read_batch(self, batch: Batch, layer: int, newline: int, wanted: Wanted, **attention: Any) -> States:
        """The states of one batch, on the CPU. `attention` goes to the model: a mask, positions, a cache."""
        ids = batch.ids.masked_fill(batch.ids == SEPARATOR, newline)
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            at_layer, final = self._pass(layer, ids, wanted, attention or _PLAIN)
            middle = self.finite(_compact(at_layer.flatten(0, 1)[batch.place]))
            closing = self.finite(_compact(at_layer.flatten(0, 1)[batch.closing_place]))
            final = self.finite(final.flatten(0, 1)[batch.place].half())
            logprobs = torch.full((len(final),), torch.nan)
            if wanted is Wanted.LOGPROBS:
                targets = batch.targets.masked_fill(batch.targets == END, newline)
                logprobs = -self.head.score(final, None, targets).nll
        return States(middle.cpu(), final.cpu(), logprobs.cpu(), closing.cpu())

    @torch.no_grad()
    def _pass(self, layer: int, ids: Tensor, wanted: Wanted, attention: Any) -> tuple[Tensor, Tensor]:
        """The states after `layer` and the final states, each [sequences, tokens, d or 0 if not wanted]."""
        stops = wanted is Wanted.CODES
        in_eight_bits = (self._in_eight_bits or {}).get(layer)
        if stops and in_eight_bits and attention == _PLAIN:
            states = in_eight_bits(ids)
            return states, states[..., :0]
        body, thread, kept = self.body(layer if stops else None), threading.get_ident(), []
        if not self.stops_at(layer):
            read = body(input_ids=ids, output_hidden_states=True, **attention)
            final = read.last_hidden_state[..., : 0 if stops else None]
            return read.hidden_states[layer].to(self.device), final.to(self.device)

        def keep(module: nn.Module, inputs: Any, output: Any) -> None:
            if threading.get_ident() == thread:  # Another thread's pass runs this hook too.
                kept.append(output[0] if isinstance(output, tuple) else output)
                if stops:
                    raise LayerReachedError

        layers = next(child for child in body.children() if isinstance(child, nn.ModuleList))
        with layers[layer - 1].register_forward_hook(keep):
            try:
                final = body(input_ids=ids, **attention).last_hidden_state
            except LayerReachedError:
                final = kept[0][..., :0]
        return kept[0].to(self.device), final.to(self.device)
