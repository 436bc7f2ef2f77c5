"""The backbone: a Hugging Face causal language model that is read and never trained."""

from collections.abc import Callable, Iterator, Sequence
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
from ssae.model.loading import load_whole, loading
from ssae.model.sharing import SHAREABLE, obstacle

T = TypeVar("T")
R = TypeVar("R")


def _compact(states: Tensor) -> Tensor:
    """Residual streams can overflow float16; at unit RMS they cannot."""
    return F.rms_norm(states.float(), states.shape[-1:]).half()


class _ReachedError(Exception):
    """Ends a pass at the layer that is wanted, and carries that layer's input."""


class Backbone:
    """Not a `Module`, so that it stays out of checkpoints, optimisers and sharding."""

    def __init__(self, name: str, revision: str | None, device: torch.device, dtype: torch.dtype) -> None:
        folder = Path(name).expanduser()
        if not folder.is_dir() and (folder.is_absolute() or name.startswith(".")):
            raise SSAEError(f"The backbone's folder {name} does not exist. Say where it is with --backbone.")
        self.name = str(folder.resolve()) if folder.is_dir() else name
        self.revision, self.device, self.dtype = revision, device, dtype
        self.precision = str(dtype).removeprefix("torch.")
        with loading(f"The backbone {name!r}"):
            config_file = Path(
                str(transformers.utils.cached_file(self.name, "config.json", revision=revision))
            )
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(self.name, revision=revision)
        self.config = self.lm.config.get_text_config()
        if not folder.is_dir():
            self.revision = config_file.parent.name
        self.fingerprint = fingerprint(config_file.parent, self.tokenizer)
        self.settings_digest = file_digest(config_file)

        self.layers: int = self.config.num_hidden_layers
        self.window: int | None = getattr(self.config, "max_position_embeddings", None)
        self.vocabulary = len(Head.of(self.lm).weight)
        self.batch_tokens = 2048 if device.type == "cpu" else 16384
        self.chunk_tokens = 16 * self.batch_tokens
        """Sorting this many tokens by length leaves little padding, and their states fit in memory."""
        self._probe()

    @cached_property
    def lm(self) -> Any:
        return self.load_copy(self.dtype).requires_grad_(False)

    @cached_property
    def head(self) -> Head:
        return Head.of(self.lm).centred()

    def unload(self) -> None:
        """Free the weights until they are next used."""
        for name in ("lm", "head"):
            vars(self).pop(name, None)

    def load_copy(self, dtype: torch.dtype, layers: int | None = None) -> Any:
        """A fresh copy of the language model, cut to its first `layers` layers."""
        with loading(what := f"The backbone {self.name!r}"):
            config = transformers.AutoConfig.from_pretrained(self.name, revision=self.revision)
            if layers:
                text = config.get_text_config()
                text.num_hidden_layers = layers
                if kinds := vars(text).get("layer_types"):
                    text.layer_types = kinds[:layers]
            model = load_whole(self.name, what, revision=self.revision, config=config, dtype=dtype)
        return model.to(self.device)

    @torch.no_grad()
    def _probe(self) -> None:
        """Learn the widths from a tiny pass, and check what the recipes assume of the architecture."""
        ids = torch.tensor([[1, 2, 3, 4], [1, 2, 5, 6]], device=self.device)
        read = self.lm.base_model(input_ids=ids, output_hidden_states=True, use_cache=False)
        final = read.last_hidden_state
        self.middle_width: int = read.hidden_states[0].shape[-1]
        self.width: int = final.shape[-1]
        self.embedding_width: int = self.lm.get_input_embeddings().weight.shape[1]
        theirs = self.lm(input_ids=ids, use_cache=False).logits.float()
        causal = torch.allclose(final[0, :2].float(), final[1, :2].float(), rtol=0.02, atol=0.02)
        if not causal or (Head.of(self.lm).logits(final) - theirs).norm() > 0.02 * theirs.norm():
            fault = "its logits are not its output layer applied to its final state"
            fault = fault if causal else "it reads later tokens"
            raise SSAEError(f"{self.name!r} cannot be a backbone: {fault}. Give a causal language model.")

    def batches(self, windows: Sequence[Window]) -> Iterator[list[int]]:
        """The indices of `windows` in batches of similar length."""
        lengths = [window.padded_length for window in windows]
        # Attention rounds differently at each padded length, and 16 bits magnify that. With one length to a
        # batch, a window's states do not depend on what else is read. GPU kernels vary with the batch anyway.
        return by_length(lengths, self.batch_tokens, equal=self.device.type == "cpu")

    def read(self, windows: Sequence[Window], layer: int, newline: int, logprobs: bool = True) -> States:
        """The states of all rows of `windows`, in order and on the CPU. Skipped log-probabilities are NaN."""

        def read(chosen: list[int]) -> list[States]:
            batch = Batch([windows[index] for index in chosen], self.device)
            return self.read_batch(batch, layer, newline, logprobs).split([own.rows for own in batch.windows])

        batches = sorted(self.batches(windows), key=lambda own: -len(own) * len(windows[own[-1]].ids))
        found = dict(zip(chain(*batches), chain(*self.each(read, batches)), strict=True))
        return States.join([found[index] for index in range(len(windows))])

    def each(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """`work`, which makes passes, on each item."""
        # Some architectures change their own buffers in a pass, and 16-bit kernels are kept per thread.
        if self.device.type != "cpu" or self.dtype != torch.float32 or obstacle(self.config, 1):
            return list(map(work, items))
        self.head  # noqa: B018 - Loaded here, or each thread would load a copy.
        return side_by_side(work, items)

    @torch.no_grad()
    def read_to(self, layer: int, ids: Tensor, **attention: Any) -> Tensor:
        """`States.middle` at every token of `ids`. The layers above it are not computed."""
        model = self.lm.base_model
        # Architectures that can share a context have their layers in one list, with nothing between them.
        if layer == self.layers or self.config.model_type not in SHAREABLE:
            return _compact(model(input_ids=ids, output_hidden_states=True, **attention).hidden_states[layer])

        def stop(module: nn.Module, args: tuple[Any, ...], named: dict[str, Any]) -> None:
            raise _ReachedError(args[0] if args else named["hidden_states"])

        layers = next(child for child in model.children() if isinstance(child, nn.ModuleList))
        with layers[layer].register_forward_pre_hook(stop, with_kwargs=True):
            try:
                model(input_ids=ids, **attention)
            except _ReachedError as reached:
                return _compact(reached.args[0])
        raise AssertionError(f"Layer {layer} was never called.")

    def read_batch(self, batch: Batch, layer: int, newline: int, logprobs: bool, **attention: Any) -> States:
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            return self._read(batch, layer, newline, logprobs, attention or {"use_cache": False})

    def _read(self, batch: Batch, layer: int, newline: int, logprobs: bool, attention: Any) -> States:
        ids = batch.ids.masked_fill(batch.ids == SEPARATOR, newline)
        read = self.lm.base_model(input_ids=ids, output_hidden_states=True, **attention)
        middle = _compact(read.hidden_states[layer].flatten(0, 1)[batch.place])
        final = read.last_hidden_state.flatten(0, 1)[batch.place].half()
        if not (middle.sum(dtype=torch.float32) + final.sum(dtype=torch.float32)).isfinite():
            raise SSAEError(
                f"The states of {self.name!r} are not finite in {self.precision}. Try --dtype float32."
            )
        nll: Tensor = torch.full((len(final),), torch.nan)
        if logprobs:
            nll = self.head.score(final, None, batch.targets.masked_fill(batch.targets == END, newline)).nll
        return States(middle.cpu(), final.cpu(), -nll.cpu())
