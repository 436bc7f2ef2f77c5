"""The backbone's weights, tokenizer and sizes: what it is, and how it gets into memory."""

import copy
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from accelerate.utils import align_module_device
from rich.filesize import decimal
from torch import Tensor

from ssae.backbone.fingerprint import fingerprint, fingerprint_in_memory, tensor_digest
from ssae.backbone.head import Head
from ssae.backbone.loading import (
    fetch_weights,
    load_config,
    load_tokenizer,
    load_whole,
    loading,
    text_body,
    without_weights,
)
from ssae.backbone.sharing import SHAREABLE
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.files import digest, file_digest

_ROUNDING = 0.02
"""How far two ways to compute one number may lie apart in 16 bits."""
_PLAIN_STACKS = SHAREABLE | {"gpt_oss", "ministral3", "mixtral", "qwen3_moe"}
"""Architectures that are tested to have their layers in one list, each unaware of those above it."""
_LARGE_BYTES = 10**9
_IN_MEMORY = "in-memory:"
"""Starts the name of a loaded model that came from no folder or Hub id."""


class Loaded(NamedTuple):
    """A language model that the caller has loaded already."""

    model: Any
    tokenizer: Any = None
    """By default, the one from where the model was loaded."""

    @staticmethod
    def of(backbone: Any) -> "Loaded | None":
        """A caller's `backbone` argument, if it is a loaded model, or a pair of one and its tokenizer."""
        if isinstance(backbone, tuple):
            return Loaded(*backbone)
        return Loaded(backbone) if isinstance(backbone, torch.nn.Module) else None

    @property
    def name(self) -> str:
        return self.model.name_or_path or f"{_IN_MEMORY}{type(self.model).__name__}"


class Pretrained:
    """A causal language model whose weights are loaded when they are first used, and only as far as needed.

    With a `device_map`, its layers are spread over the GPUs and the CPU, and `device` is the first of those.
    """

    def __init__(
        self,
        source: str | Loaded,
        revision: str | None,
        device: torch.device,
        dtype: torch.dtype,
        device_map: str | None = None,
        layer: int | None = None,
    ) -> None:
        """`layer` is the one that will be read, if that is known. It tells how much memory is needed."""
        name = source if isinstance(source, str) else source.name
        folder = Path(name).expanduser()
        self.name = str(folder.resolve()) if folder.is_dir() else name
        self.revision, self.device, self.dtype, self.device_map = revision, device, dtype, device_map
        self.precision = str(dtype).removeprefix("torch.")
        self._title = f"The backbone {name!r}"
        self._lower: Any = None
        self.is_given = not isinstance(source, str)
        """Whether the caller loaded the model, so that it cannot be freed or loaded again."""
        with loading(self._title):
            outline = self._open(layer) if isinstance(source, str) else self._take(source)
        self.config = outline.config.get_text_config()
        self.layers: int = self.config.num_hidden_layers
        self.window: int | None = getattr(self.config, "max_position_embeddings", None)
        self.embedding_width: int = outline.get_input_embeddings().weight.shape[1]
        self.middle_width: int = self.config.hidden_size
        self.vocabulary, self.width = Head.of(outline).weight.shape

    def _open(self, layer: int | None) -> Any:
        """Learn everything about the model but its weights, and return it with none."""
        if self.name.startswith(_IN_MEMORY):
            raise SSAEError(
                f"{self._title} had no files. Pass the loaded model as `backbone`, or its folder."
            )
        if not Path(self.name).is_dir() and (Path(self.name).is_absolute() or self.name[:1] in ".~"):
            raise SSAEError(
                f"The backbone's folder {self.name} does not exist. Say where it is with {flag('backbone')}."
            )
        self._settings = load_config(self.name, self.revision)
        self.tokenizer = load_tokenizer(self.name, self.revision)
        outline = without_weights(self._settings)
        self._tell_size(outline, layer)
        folder = self._fetch()
        self.fingerprint = fingerprint(folder, self.tokenizer)
        self.settings_digest = file_digest(folder / "config.json")
        """With the fingerprint, it names all that decides the states."""
        return outline

    def _tell_size(self, outline: Any, layer: int | None) -> None:
        """Say what a large model takes, before any of it is fetched or loaded."""
        count = sum(weight.numel() for weight in outline.parameters())
        on_disk = count * (self._settings.dtype or torch.float32).itemsize
        if on_disk < _LARGE_BYTES:
            return
        if not Path(self.name).is_dir():
            log.info(
                "%s is a download of %s, unless it is in your Hugging Face cache.",
                self.name,
                decimal(on_disk),
            )
        config, memory = outline.config.get_text_config(), decimal(count * self.dtype.itemsize)
        if layer and config.model_type in _PLAIN_STACKS:
            embeddings = outline.get_input_embeddings().weight.numel()
            in_layers = sum(weight.numel() for weight in text_body(outline).parameters()) - embeddings
            lower = decimal(
                int(embeddings + in_layers * layer / config.num_hidden_layers) * self.dtype.itemsize
            )
            memory = f"{lower} for codes, and {memory} for log-probabilities too"
        log.info("In %s, the weights of %s need this much memory: %s.", self.precision, self.name, memory)

    def _take(self, given: Loaded) -> Any:
        has_files = not self.name.startswith(_IN_MEMORY)
        if not has_files and not given.tokenizer:
            raise SSAEError(f"{self._title} has no files. Pass it with its tokenizer, as (model, tokenizer).")
        self.revision = getattr(given.model.config, "_commit_hash", None)
        self.tokenizer = load_tokenizer(self.name, self.revision, given.tokenizer)
        self.lm = given.model.eval()
        self.fingerprint = fingerprint_in_memory(
            self.lm, self.tokenizer, self._fetch() if has_files else None
        )
        # Hooks and changed settings show in no weight. They show in a pass, which keeps the cache apart.
        self.settings_digest = digest(
            [self.lm.config.to_json_string(), tensor_digest(self._try_out(self.lm))]
        )
        return self.lm

    def _fetch(self) -> Path:
        """The folder of the model's files. A Hub model is held to their commit from now on."""
        folder = fetch_weights(self.name, self.revision)
        if not Path(self.name).is_dir():
            self.revision = folder.name
        return folder

    @cached_property
    def lm(self) -> Any:
        """The whole language model."""
        self._lower = None
        return self.load_copy(self.dtype).requires_grad_(False)

    @cached_property
    def head(self) -> Head:
        return self._head_of(self.lm).centred()

    def _head_of(self, model: Any) -> Head:
        """The head on `device`. A device map may keep its weights on another one, or on disk."""
        with align_module_device(model.get_output_embeddings()):
            return Head.of(model).detached(self.device)

    def body(self, layer: int | None = None) -> Any:
        """The text model without its head. Given `layer`, it may lack the layers above that one."""
        if layer is None or "lm" in vars(self) or not self.stops_at(layer):
            return text_body(self.lm)
        if self._lower is None or self._lower.config.num_hidden_layers < layer:
            self._lower = text_body(self._load(self.dtype, layer, transformers.AutoModel)).requires_grad_(
                False
            )
        return self._lower

    def stops_at(self, layer: int) -> bool:
        """Whether a pass can end after `layer`, and do without those above it."""
        return 0 < layer < self.layers and self.config.model_type in _PLAIN_STACKS

    def unload(self) -> None:
        """Free the weights until they are next used."""
        self._lower = None
        for name in ("lm", "head"):
            vars(self).pop(name, None)

    def load_copy(self, dtype: torch.dtype, layers: int | None = None) -> Any:
        """A fresh copy of the language model, cut to its first `layers` layers."""
        model = self._load(dtype, layers)
        self._try_out(model)
        return model

    def _load(self, dtype: torch.dtype, layers: int | None, kind: Any = None) -> Any:
        config = copy.deepcopy(self._settings)
        if layers:
            text = config.get_text_config()
            text.num_hidden_layers = layers
            if kinds := vars(text).get("layer_types"):
                text.layer_types = kinds[:layers]
        options = {"revision": self.revision, "dtype": dtype, "device_map": self.device_map or self.device}
        with loading(self._title):
            return load_whole(self.name, self._title, kind, config=config, **options)

    @torch.no_grad()
    def _try_out(self, model: Any) -> Tensor:
        """The final states of two texts that start alike, which show whether the architecture is usable."""
        ids = torch.tensor([[1, 2, 3, 4], [1, 2, 5, 6]], device=self.device)
        with torch.autocast(self.device.type, enabled=False):
            read = text_body(model)(input_ids=ids, output_hidden_states=True, use_cache=False)
            final = self.finite(read.last_hidden_state.to(self.device).float())
            logits = model(input_ids=ids, use_cache=False).logits.to(self.device).float()
            error = (self._head_of(model).logits(final) - logits).norm() / logits.norm()
        if not torch.allclose(final[0, :2], final[1, :2], rtol=_ROUNDING, atol=_ROUNDING):
            fault = "it reads later tokens"
        elif error > _ROUNDING:
            fault = "its logits are not its output layer applied to its final state"
        elif read.hidden_states[0].shape != (*ids.shape, model.config.get_text_config().hidden_size):
            fault = "its layers pass on more than one state for each token"
        else:
            return final
        raise SSAEError(
            f"{self.name!r} ({model.config.model_type}) cannot be a backbone: {fault}. "
            "Give a usual causal language model."
        )

    def finite(self, values: Tensor) -> Tensor:
        """`values`, which come from the model, unless a number has overflowed on the way to them."""
        if not values.sum(dtype=torch.float32).isfinite():
            raise SSAEError(
                f"The states of {self.name!r} are not finite in {self.precision}. Some models overflow "
                f"float16: give {flag('dtype', 'bfloat16')} or {flag('dtype', 'float32')}."
            )
        return values
