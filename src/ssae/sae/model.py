"""`SSAE`: a network with the methods that users call to encode, decode, save and load."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import torch

from ssae.backbone.context import Context
from ssae.backbone.continuations import ContextMemory
from ssae.backbone.next_token import Sampler
from ssae.backbone.pretrained import Loaded
from ssae.backbone.reading import Backbone
from ssae.backbone.runtime import DeviceMap, DType
from ssae.device import choose_device, choose_dtype
from ssae.errors import SSAEError
from ssae.files import PathLike, require_free
from ssae.notebook import ResultList
from ssae.records import MODEL_FORMAT
from ssae.sae import checkpoint, folders, hub
from ssae.sae.bag import BagNetwork
from ssae.sae.config import ModelConfig
from ssae.sae.decoding import checked_codes, decode_steps
from ssae.sae.encoded import EncodedTrace
from ssae.sae.encoding import encode_traces
from ssae.sae.features_only import FeaturesNetwork
from ssae.sae.frozen import FrozenNetwork
from ssae.sae.move_head import MoveHead
from ssae.sae.move_record import find_head
from ssae.sae.network import Network
from ssae.sae.paper import PaperNetwork
from ssae.sae.roles import RolesNetwork
from ssae.traces import Source, Trace, read_traces


class SSAE(Network):
    """A step-level sparse autoencoder. Get one from `ssae.train` or `SSAE.from_pretrained`."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.provenance: dict[str, Any] = {}
        """How the model was trained: its settings, data and summary. It is saved with the model."""
        self.folder: Path | None = None
        """Where the model was trained or loaded from."""

    @overload
    def encode(self, traces: Trace, *, logprobs: bool = False) -> EncodedTrace: ...  # type: ignore[overload-overlap]
    @overload
    def encode(self, traces: Source, *, logprobs: bool = False) -> ResultList[EncodedTrace]: ...
    def encode(self, traces: Source, *, logprobs: bool = False) -> EncodedTrace | ResultList[EncodedTrace]:
        """The code of each step.

        Args:
            traces: One `Trace`. Anything else that `ssae.read_traces` takes gives a list.
            logprobs: Whether to add the backbone's log-probability of each step. That takes all of the
                backbone, whereas codes alone need only the layers up to the one that is read.
        """
        if isinstance(traces, Trace):
            return encode_traces(self, [traces], logprobs)[0]
        is_empty = isinstance(traces, list | tuple) and not traces
        return ResultList(encode_traces(self, [] if is_empty else read_traces(traces), logprobs))

    @overload
    def decode(self, contexts: Context, codes: Any, **options: Any) -> str: ...
    @overload
    def decode(self, contexts: Sequence[Context], codes: Any, **options: Any) -> list[str]: ...
    def decode(  # type: ignore[misc]
        self,
        contexts: Context | Sequence[Context],
        codes: Any,
        *,
        temperature: float = 0.0,
        top_p: float = 1.0,
        seed: int | None = None,
        max_tokens: int | None = None,
        edited_from: Any = None,
        memory: ContextMemory | None = None,
    ) -> str | list[str]:
        """The step that a code stands for in a context.

        Args:
            contexts: One context, or many, which gives a list.
            codes: [features] for one context, or [contexts, features].
            temperature: Above 0, tokens are sampled. By default decoding is greedy.
            top_p: The share of the probability that is sampled from.
            seed: The seed of the sampling.
            max_tokens: The most tokens of a step. It never has more than the model's `step_tokens`.
            edited_from: The codes before an edit. Given them, a `frozen` decoder is held to the edit.
            memory: A dict. Calls that pass the same one read an unchanged context once.
        """
        single = isinstance(contexts, Context)
        given = [contexts] if isinstance(contexts, Context) else contexts
        shape = (self.features,) if single else (len(given), self.features)
        codes = checked_codes(self, codes, shape)
        unedited = None if edited_from is None else checked_codes(self, edited_from, shape)
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        sampler = Sampler(temperature, top_p, generator, len(self.layout.tokenizer))
        limit = self.layout.part_tokens if max_tokens is None else min(max_tokens, self.layout.part_tokens)
        steps = self.backbone.within_memory(
            lambda: decode_steps(self, given, codes, unedited, sampler, limit, memory)
        )
        return steps[0] if single else steps

    @staticmethod
    def create(
        config: ModelConfig,
        device: str | torch.device = "auto",
        dtype: DType = "auto",
        *,
        device_map: DeviceMap | None = None,
        loaded: Loaded | None = None,
    ) -> "SSAE":
        """An untrained model, on `loaded` or else `config.backbone`. The rest is as in `from_pretrained`."""
        if loaded:
            embeddings = loaded.model.get_input_embeddings().weight
            is_placed = device in ("auto", str(embeddings.device), embeddings.device.type, embeddings.device)
            if (
                device_map
                or not is_placed
                or dtype not in ("auto", str(embeddings.dtype).removeprefix("torch."))
            ):
                raise SSAEError("A loaded backbone stays as it is. Leave out device, dtype and device_map.")
            if embeddings.is_meta:
                raise SSAEError("The loaded backbone's embeddings are offloaded. Keep them on a device.")
            backbone = Backbone(loaded, None, embeddings.device, embeddings.dtype)
        else:
            chosen = choose_device(device, is_spread=device_map is not None)
            precision, eight_bits = choose_dtype(dtype, chosen), dtype == "int8"
            backbone = Backbone(
                config.backbone,
                config.revision,
                chosen,
                precision,
                device_map,
                config.layer,
                eight_bits=eight_bits,
            )
        return _ARCHITECTURES[config.architecture](config, backbone).to(backbone.device).eval()

    @staticmethod
    def from_pretrained(
        name: PathLike,
        *,
        device: str | torch.device = "auto",
        dtype: DType = "auto",
        backbone: Any = None,
        revision: str | None = None,
        device_map: DeviceMap | None = None,
    ) -> "SSAE":
        """Load a trained model. The backbone's weights are loaded once they are needed.

        Args:
            name: A model's or a run's folder, a Hub id, `think-small`, `math-small` or `math-large`.
            device: `cpu`, `cuda`, `cuda:1`, `mps` and so on. `auto` takes the fastest.
            dtype: The backbone's precision. `auto` is 16 bits where the hardware is fast at them.
            backbone: Where the backbone is now, if it has moved. It may also be a transformers model that is
                loaded already, or a pair of one and its tokenizer. It must have the same weights.
            revision: The branch, tag or commit of a Hub id.
            device_map: How to spread the backbone over the GPUs: `auto`, `balanced` or `sequential`.
        """
        saved = checkpoint.locate(name, revision)
        config, loaded = saved.config, Loaded.of(backbone)
        if backbone is not None and not loaded:
            config = replace(config, backbone=str(backbone), revision=None)
        model = SSAE.create(config, device, dtype, device_map=device_map, loaded=loaded)
        model.load_saved(saved)
        return model

    def load_saved(self, saved: checkpoint.SavedModel) -> None:
        """Take the weights and the provenance of `saved`, which must be for the same backbone."""
        if self.backbone.fingerprint != saved.backbone_fingerprint:
            raise SSAEError(
                f"{saved.folder} was trained on {saved.config.backbone} (fingerprint "
                f"{saved.backbone_fingerprint}), but {self.backbone.name} has other weights or tokens "
                f"(fingerprint {self.backbone.fingerprint})."
            )
        self.load_weights(saved.weights())
        self.provenance, self.folder = saved.provenance, saved.folder

    def equals_saved(self, saved: checkpoint.SavedModel) -> bool:
        """Whether `saved` has this model's settings and weights."""
        if saved.config != self.config:
            return False
        stored = saved.weights()
        weights = self.weights().items()
        return all(torch.equal(weight.cpu(), stored[name].to(weight.dtype)) for name, weight in weights)

    @cached_property
    def move_head(self) -> MoveHead | None:
        """The head that names each step's move, if the model has one. `ssae.fit_moves` makes it."""
        found = find_head(self.folder, self.identity())
        return found and MoveHead.load(*found)

    def beside(self, name: str) -> Path | None:
        """Where the part called `name` is kept: in the model's run, or else in the model's folder."""
        return self.folder and folders.home(self.folder) / name

    def save_pretrained(self, folder: PathLike) -> None:
        """Write the model with its parts and its card to `folder`, which is new or holds another SSAE."""
        folder = Path(folder)
        require_free(folder, folders.CONFIG, "an SSAE")
        if (folder / folders.CONFIG).exists():
            MODEL_FORMAT.read(folder / folders.CONFIG)  # Any Hugging Face model has a file of this name.
        fingerprint = self.backbone.fingerprint
        checkpoint.write_model(folder, self.config, fingerprint, self.weights(), self.provenance)
        if self.folder:
            folders.copy_parts(self.folder, folder, self.identity())

    def push_to_hub(
        self, repo_id: str, *, private: bool = True, include_text: bool = False, token: str | None = None
    ) -> str:
        """Upload what `save_pretrained` writes, with a model card, and return the repository's URL.

        Args:
            repo_id: The repository, as `owner/name`. It is made if it does not exist.
            private: Whether the repository is private. If so, nothing is sent to an existing public one.
            include_text: Also upload what quotes the traces: examples, patterns, labels and the checker's
                vocabulary.
            token: A token with write access. By default it is that of `hf auth login`.
        """
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            saved = checkpoint.SavedModel.read(Path(folder))
            return hub.push(saved, self.features, repo_id, private, token, include_text)


class FrozenSSAE(SSAE, FrozenNetwork):
    """A model of the `frozen` architecture."""


class FeaturesSSAE(SSAE, FeaturesNetwork):
    """A model of the `features` architecture."""


class PaperSSAE(SSAE, PaperNetwork):
    """A model of the `paper` architecture."""


class BagSSAE(SSAE, BagNetwork):
    """A model of the `bag` architecture."""


class RolesSSAE(SSAE, RolesNetwork):
    """A model of the `roles` architecture."""


_ARCHITECTURES: dict[str, type[SSAE]] = {
    "frozen": FrozenSSAE,
    "features": FeaturesSSAE,
    "paper": PaperSSAE,
    "bag": BagSSAE,
    "roles": RolesSSAE,
}
