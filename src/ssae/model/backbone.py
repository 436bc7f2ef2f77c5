"""The backbone: a Hugging Face causal language model that is read and never trained."""

import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

from ssae.device import side_by_side
from ssae.errors import SSAEError
from ssae.files import file_digest
from ssae.model.batch import END, Batch, States
from ssae.model.fingerprint import fingerprint
from ssae.model.head import Head
from ssae.model.layout import SEPARATOR, Window, by_length
from ssae.model.loading import fetch_weights, load_whole, loading
from ssae.model.sharing import SHAREABLE, obstacle

T = TypeVar("T")
R = TypeVar("R")

_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 2048, 16384
"""A batch of this size keeps the device busy, and a larger one only takes more memory."""
_BATCHES_PER_CHUNK = 16
"""Sorting the tokens of this many batches by length leaves little padding, and their states fit in memory."""
_ROUNDING = 0.02
"""How far two ways to compute one number may lie apart in 16 bits."""


class Wanted(Enum):
    """How much of `States` a pass computes. Each kind includes those before it."""

    CODES = auto()
    """`middle` and `closing`, which need no layer above the one that is read."""
    FINAL = auto()
    LOGPROBS = auto()


def _compact(states: Tensor) -> Tensor:
    """Residual streams can overflow float16; at unit RMS they cannot."""
    return F.rms_norm(states.float(), states.shape[-1:]).half()


class _ReachedError(Exception):
    """Ends a pass at the layer that is wanted, and carries that layer's output."""


class Backbone:
    """Not a `Module`, so that it stays out of checkpoints, optimisers and sharding.

    Its weights are loaded when they are first used, and only as far up as they are needed.
    """

    def __init__(self, name: str, revision: str | None, device: torch.device, dtype: torch.dtype) -> None:
        given = Path(name).expanduser()
        if not given.is_dir() and (given.is_absolute() or name.startswith(".")):
            raise SSAEError(f"The backbone's folder {name} does not exist. Say where it is with --backbone.")
        self.name = str(given.resolve()) if given.is_dir() else name
        self.device, self.dtype = device, dtype
        self.precision = str(dtype).removeprefix("torch.")
        self._title = f"The backbone {name!r}"
        with loading(self._title):
            self._settings = transformers.AutoConfig.from_pretrained(self.name, revision=revision)
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(self.name, revision=revision)
            with torch.device("meta"):  # The shapes, without any weights.
                outline = transformers.AutoModelForCausalLM.from_config(copy.deepcopy(self._settings))
            folder = fetch_weights(self.name, revision)
        self.revision = revision if given.is_dir() else folder.name
        self.fingerprint = fingerprint(folder, self.tokenizer)
        self.settings_digest = file_digest(folder / "config.json")

        self.config = outline.config.get_text_config()
        self.layers: int = self.config.num_hidden_layers
        self.window: int | None = getattr(self.config, "max_position_embeddings", None)
        self.embedding_width: int = outline.get_input_embeddings().weight.shape[1]
        self.middle_width: int = self.config.hidden_size
        self.vocabulary, self.width = Head.of(outline).weight.shape
        self.batch_tokens = _CPU_BATCH_TOKENS if device.type == "cpu" else _GPU_BATCH_TOKENS
        self.chunk_tokens = _BATCHES_PER_CHUNK * self.batch_tokens
        self._lower: Any = None

    # The weights.

    @cached_property
    def lm(self) -> Any:
        """The whole language model."""
        self._lower = None
        return self.load_copy(self.dtype).requires_grad_(False)

    @cached_property
    def head(self) -> Head:
        return Head.of(self.lm).centred()

    def body(self, layer: int | None = None) -> Any:
        """The language model without its head. Given `layer`, it may lack the layers above that one."""
        if layer is None or "lm" in vars(self) or not self._stops_at(layer):
            return self.lm.base_model
        if self._lower is None or self._lower.config.num_hidden_layers < layer:
            self._lower = self._load(transformers.AutoModel, self.dtype, layer).requires_grad_(False)
        return self._lower

    def _stops_at(self, layer: int) -> bool:
        """Architectures that can share a context have their layers in one list, with nothing between them."""
        return 0 < layer < self.layers and self.config.model_type in SHAREABLE

    def unload(self) -> None:
        """Free the weights until they are next used."""
        self._lower = None
        for name in ("lm", "head"):
            vars(self).pop(name, None)

    def load_copy(self, dtype: torch.dtype, layers: int | None = None) -> Any:
        """A fresh copy of the language model, cut to its first `layers` layers."""
        model = self._load(transformers.AutoModelForCausalLM, dtype, layers)
        self._require_usual(model)
        return model

    def _load(self, kind: Any, dtype: torch.dtype, layers: int | None) -> Any:
        config = copy.deepcopy(self._settings)
        if layers:
            text = config.get_text_config()
            text.num_hidden_layers = layers
            if kinds := vars(text).get("layer_types"):
                text.layer_types = kinds[:layers]
        with loading(self._title):
            model = load_whole(
                self.name, self._title, kind, revision=self.revision, config=config, dtype=dtype
            )
        return model.to(self.device)

    @torch.no_grad()
    def _require_usual(self, model: Any) -> None:
        """Check what the recipes assume of the architecture, on two texts that start alike."""
        ids = torch.tensor([[1, 2, 3, 4], [1, 2, 5, 6]], device=self.device)
        with torch.autocast(self.device.type, enabled=False):
            final = model.base_model(input_ids=ids, use_cache=False).last_hidden_state
            logits = model(input_ids=ids, use_cache=False).logits.float()
            error = (Head.of(model).logits(final) - logits).norm() / logits.norm()
        if not torch.allclose(final[0, :2].float(), final[1, :2].float(), rtol=_ROUNDING, atol=_ROUNDING):
            fault = "it reads later tokens"
        elif error > _ROUNDING:
            fault = "its logits are not its output layer applied to its final state"
        else:
            return
        raise SSAEError(f"{self.name!r} cannot be a backbone: {fault}. Give a causal language model.")

    # Reading.

    def batches(self, windows: Sequence[Window]) -> Iterator[list[int]]:
        """The indices of `windows` in batches of similar length."""
        lengths = [window.padded_length for window in windows]
        # Attention rounds differently at each padded length, and 16 bits magnify that. With one length to a
        # batch, a window's states do not depend on what else is read. GPU kernels vary with the batch anyway.
        return by_length(lengths, self.batch_tokens, equal=self.device.type == "cpu")

    def read(self, windows: Sequence[Window], layer: int, newline: int, wanted: Wanted) -> States:
        """The states of all rows of `windows`, in order and on the CPU."""

        def read(chosen: list[int]) -> list[States]:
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
        self.body(layer if wanted is Wanted.CODES else None)
        if wanted is Wanted.LOGPROBS:
            self.head  # noqa: B018

    def each(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """`work`, which makes passes, on each item."""
        # Some architectures change their own buffers in a pass, and 16-bit kernels are kept per thread.
        if self.device.type != "cpu" or self.dtype != torch.float32 or obstacle(self.config, 1):
            return list(map(work, items))
        return side_by_side(work, items)

    def read_to(self, layer: int, ids: Tensor, **attention: Any) -> Tensor:
        """`States.middle` at every token of `ids`. The layers above it are not computed."""
        return _compact(self._pass(layer, ids, Wanted.CODES, attention)[0])

    def read_batch(self, batch: Batch, layer: int, newline: int, wanted: Wanted, **attention: Any) -> States:
        """The states of one batch, on the CPU. `attention` goes to the model: a mask, positions, a cache."""
        ids = batch.ids.masked_fill(batch.ids == SEPARATOR, newline)
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            at_layer, final = self._pass(layer, ids, wanted, attention or {"use_cache": False})
            middle = _compact(at_layer.flatten(0, 1)[batch.place])
            closing = _compact(at_layer.flatten(0, 1)[batch.closing_place])
            final = final.flatten(0, 1)[batch.place].half()
            if not sum(states.sum(dtype=torch.float32) for states in (middle, closing, final)).isfinite():  # type: ignore[union-attr]
                raise SSAEError(
                    f"The states of {self.name!r} are not finite in {self.precision}. Try --dtype float32."
                )
            logprobs = torch.full((len(final),), torch.nan)
            if wanted is Wanted.LOGPROBS:
                targets = batch.targets.masked_fill(batch.targets == END, newline)
                logprobs = -self.head.score(final, None, targets).nll
        return States(middle.cpu(), final.cpu(), logprobs.cpu(), closing.cpu())

    @torch.no_grad()
    def _pass(self, layer: int, ids: Tensor, wanted: Wanted, attention: Any) -> tuple[Tensor, Tensor]:
        """The states after `layer` and the final states, each [sequences, tokens, d or 0 if not wanted]."""
        stops = wanted is Wanted.CODES
        body, thread, kept = self.body(layer if stops else None), threading.get_ident(), []
        if not self._stops_at(layer):
            read = body(input_ids=ids, output_hidden_states=True, **attention)
            return read.hidden_states[layer], read.last_hidden_state[..., : 0 if stops else None]

        def keep(module: nn.Module, inputs: Any, output: Any) -> None:
            if threading.get_ident() == thread:  # Another thread's pass runs this hook too.
                kept.append(output[0] if isinstance(output, tuple) else output)
                if stops:
                    raise _ReachedError

        layers = next(child for child in body.children() if isinstance(child, nn.ModuleList))
        with layers[layer - 1].register_forward_hook(keep):
            try:
                final = body(input_ids=ids, **attention).last_hidden_state
            except _ReachedError:
                final = kept[0][..., :0]
        return kept[0], final
