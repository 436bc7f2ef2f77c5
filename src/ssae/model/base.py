"""`SSAE`: what the two recipes have in common."""

import hashlib
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, overload

import numpy as np
import torch
from torch import Tensor, nn

from ssae.device import choose_device, choose_dtype
from ssae.errors import SSAEError
from ssae.files import PathLike, digest, require_free
from ssae.model import checkpoint, folders, hub
from ssae.model.backbone import Backbone
from ssae.model.batch import Batch, States
from ssae.model.bottleneck import to_codes
from ssae.model.config import DType, ModelConfig
from ssae.model.continuations import (
    ContextMemory,
    Continuations,
    SeparateContinuations,
    SharedContinuations,
    group_contexts,
)
from ssae.model.encoded import Context, EncodedTrace
from ssae.model.encoding import encode_traces
from ssae.model.guidance import Guide
from ssae.model.head import Candidates, Scores
from ssae.model.layout import SEPARATOR, Layout, Window
from ssae.model.pooled import read_pooled
from ssae.model.sampling import Predict, Sampler
from ssae.model.sharing import obstacle
from ssae.traces import Trace


class Activations(NamedTuple):
    values: Tensor
    """[parts, features], before the ReLU."""
    triggers: Tensor | None = None
    """[parts, features]: the token of the part that gave each value."""


class Output(NamedTuple):
    nll: Tensor
    """[rows]."""
    hit: Tensor
    """[rows]."""
    codes: Tensor
    """[parts, features], without noise."""
    activations: Tensor
    """[parts, features], before the ReLU."""


class SSAE(nn.Module, ABC):
    """A step-level sparse autoencoder. Get one from `ssae.train` or `SSAE.from_pretrained`."""

    reads_states: ClassVar[bool]
    """Whether batches must carry the backbone's states."""

    def __init__(self, config: ModelConfig, backbone: Backbone, reserved: int = 0) -> None:
        super().__init__()
        self.config = replace(config, backbone=backbone.name, revision=backbone.revision)
        self.backbone = backbone
        self.features = config.expansion * backbone.width
        self.roles = 0
        """How many features, the last ones, stand for a step's role."""
        self.layer = round(0.6 * backbone.layers) if config.layer is None else config.layer
        if self.layer > backbone.layers:
            raise SSAEError(f"--layer is {self.layer}, but {backbone.name} has {backbone.layers} layers.")
        window = min(config.context_tokens, backbone.window or config.context_tokens)
        self.layout = Layout(backbone.tokenizer, window, config.step_tokens, reserved)
        self.provenance: dict[str, Any] = {}
        """How the model was trained: settings, data and summary. Saved with it."""
        self.folder: Path | None = None
        """Where it was trained or loaded from."""

    # What a recipe provides.

    @abstractmethod
    def activate(self, batch: Batch) -> Activations:
        """Eq. 1 and 2."""

    @abstractmethod
    def read_tokens(self, ids: Tensor, **attention: Any) -> Tensor:
        """The costly half of `activate`: [sequences, tokens] to causal states [sequences, tokens, d]."""

    @abstractmethod
    def activate_on(self, batch: Batch, states: Tensor) -> Activations:
        """The other half, from those states at the batch's rows."""

    @abstractmethod
    def score(self, batch: Batch, codes: Tensor, candidates: Candidates | None = None) -> Scores:
        """Eq. 3: each row's target under its context and its part's code [parts, features]."""

    @abstractmethod
    def _predictor(self, codes: Tensor, continue_with: Callable[[Any], Continuations]) -> Predict:
        """Eq. 3 token by token. `continue_with(model)` reads the contexts of `codes` with a base model."""

    @abstractmethod
    def calibrate(self, batches: Sequence[Batch], token_counts: Tensor) -> None:
        """Set a new model up from a sample of the data, and from how often each token occurs."""

    def _guide(self) -> Guide | None:
        """None if the recipe does not say which tokens set which features off."""
        return None

    # Encoding and decoding.

    @property
    def device(self) -> torch.device:
        return self.backbone.device

    @property
    def attention_dtype(self) -> torch.dtype:
        """The dtype of masks. Fine-tuned weights are float32, and compute in 16 bits only as bfloat16."""
        dtype = self.backbone.dtype
        return dtype if self.reads_states or dtype == torch.bfloat16 else torch.float32

    def mixed_precision(self, wanted: bool = True) -> torch.autocast:
        enabled = wanted and self.backbone.dtype == torch.bfloat16
        return torch.autocast(self.device.type, torch.bfloat16, enabled=enabled)

    def read_states(self, windows: Sequence[Window], logprobs: bool = True, pooled: bool = False) -> States:
        """If `pooled`, a question that several windows share is read once."""
        read = partial(read_pooled, self.backbone) if pooled else self.backbone.read
        return read(windows, self.layer, self.layout.separator, logprobs)

    def beside(self, name: str) -> Path | None:
        """Where an analysis of the model is kept: in its run's folder, or else in its own."""
        return self.folder and folders.home(self.folder) / name

    def forward(
        self, batch: Batch, noise: Tensor | None = None, candidates: Candidates | None = None
    ) -> Output:
        """Encode and reconstruct. Only the trainer passes `noise`: standard normal, [parts, features]."""
        values = self.activate(batch).values
        codes, _ = to_codes(values, self.config)
        sent = codes if noise is None else codes + self.config.noise * noise
        return Output(*self.score(batch, sent, candidates), codes, values)

    @overload
    def encode(self, traces: Trace, *, logprobs: bool = False) -> EncodedTrace: ...
    @overload
    def encode(self, traces: Iterable[Trace], *, logprobs: bool = False) -> list[EncodedTrace]: ...
    def encode(
        self, traces: Trace | Iterable[Trace], *, logprobs: bool = False
    ) -> EncodedTrace | list[EncodedTrace]:
        """The code of each step of one trace, or of many. `logprobs` adds the backbone's, at some cost."""
        if isinstance(traces, Trace):
            return encode_traces(self, [traces], logprobs)[0]
        return encode_traces(self, list(traces), logprobs)

    @overload
    def decode(self, contexts: Context, codes: Any, **options: Any) -> str: ...
    @overload
    def decode(self, contexts: Sequence[Context], codes: Any, **options: Any) -> list[str]: ...
    @torch.no_grad()  # type: ignore[misc]
    def decode(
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
        """The step that a code [features] stands for in a context; or the steps of many [contexts, features].

        Greedy unless `temperature` is above 0. A step ends at `max_tokens`, and at the latest at the
        model's `step_tokens`. Given the codes that `codes` were `edited_from`, a `frozen` decoder is held to
        the edit. Calls that pass the same dict as `memory` read an unchanged context once.
        """
        single = isinstance(contexts, Context)
        given = [contexts] if isinstance(contexts, Context) else contexts
        shape = (self.features,) if single else (len(given), self.features)
        codes = self._checked(codes, shape)
        unedited = None if edited_from is None else self._checked(edited_from, shape)
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        sampler = Sampler(temperature, top_p, generator, len(self.layout.tokenizer))
        limit = self.layout.part_tokens if max_tokens is None else min(max_tokens, self.layout.part_tokens)
        steps = self._decode(given, codes, unedited, sampler, limit, memory)
        return steps[0] if single else steps

    def _checked(self, codes: Any, shape: tuple[int, ...]) -> Tensor:
        codes = torch.as_tensor(codes, dtype=torch.float32, device=self.device)
        if codes.shape != shape:
            raise SSAEError(f"The codes have shape {tuple(codes.shape)}; these contexts need {shape}.")
        if not codes.isfinite().all():
            raise SSAEError("The codes hold NaN or infinity.")
        return codes.reshape(-1, self.features)

    def _decode(
        self,
        contexts: Sequence[Context],
        codes: Tensor,
        unedited: Tensor | None,
        sampler: Sampler,
        limit: int,
        memory: ContextMemory | None,
    ) -> list[str]:
        ids = [self.layout.context(context.question, context.steps) for context in contexts]
        ids = [np.where(line == SEPARATOR, self.layout.separator, line) for line in ids]
        steps = [""] * len(ids)
        for trunks in group_contexts(ids, 4 * self.backbone.batch_tokens, min(limit, 64)):
            members = [index for trunk in trunks for index in trunk.members]
            longest = max(len(trunk.ids) for trunk in trunks) + self.config.expansion + 1 + limit
            shares = obstacle(self.backbone.config, longest) is None
            kind: Any = partial(SharedContinuations, memory=memory) if shares else SeparateContinuations
            with self.mixed_precision(not self.reads_states):
                predict = self._predictor(own := codes[members], partial(kind, trunks=trunks, contexts=ids))
                if unedited is not None and (guide := self._guide()):
                    predict = guide.hold(predict, own, unedited[members])
                tokens = sampler.generate(predict, len(members), limit, self.device)
            for index, step in zip(members, tokens, strict=True):
                steps[index] = self.layout.text(step)
        return steps

    # Saving and loading.

    @staticmethod
    def create(config: ModelConfig, device: str | torch.device = "auto", dtype: DType = "auto") -> "SSAE":
        """An untrained model."""
        from ssae.model.frozen import FrozenSSAE
        from ssae.model.paper import PaperSSAE

        chosen = choose_device(device)
        backbone = Backbone(config.backbone, config.revision, chosen, choose_dtype(dtype, chosen))
        recipe = FrozenSSAE if config.recipe == "frozen" else PaperSSAE
        return recipe(config, backbone).to(chosen).eval()

    @staticmethod
    def from_pretrained(
        name: PathLike,
        *,
        device: str | torch.device = "auto",
        dtype: DType = "auto",
        backbone: PathLike | None = None,
        revision: str | None = None,
    ) -> "SSAE":
        """Load a model's or a run's folder, a Hub id at `revision`, or `math-small`.

        `backbone` says where the backbone is now, if it has moved. It must be the same model.
        """
        saved = checkpoint.locate(name, revision)
        config = (
            saved.config if backbone is None else replace(saved.config, backbone=str(backbone), revision=None)
        )
        model = SSAE.create(config, device, dtype)
        model.load_saved(saved)
        return model

    def load_saved(self, saved: checkpoint.SavedModel) -> None:
        if self.backbone.fingerprint != saved.backbone_fingerprint:
            raise SSAEError(
                f"{saved.folder} was trained on {saved.config.backbone} (fingerprint "
                f"{saved.backbone_fingerprint}), but {self.backbone.name} has other weights or tokens "
                f"(fingerprint {self.backbone.fingerprint})."
            )
        self.load_weights(saved.weights())
        self.provenance, self.folder = saved.provenance, saved.folder

    def saved_names(self) -> list[str]:
        """The tensors of a checkpoint: what trains, and the buffers. The rest comes from the backbone."""
        state = self.state_dict()
        trained = [name for name, parameter in self.named_parameters() if parameter.requires_grad]
        return trained + [name for name, _ in self.named_buffers() if name in state]

    def weights(self) -> dict[str, Tensor]:
        state = self.state_dict()
        return {name: state[name] for name in self.saved_names()}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        shapes = {name: tensor.shape for name, tensor in self.weights().items()}
        for name in sorted({*shapes, *weights}):
            if name not in weights or weights[name].shape != shapes.get(name):
                raise SSAEError(f"The weights do not fit the model's {checkpoint.CONFIG}, at {name}.")
        self.load_state_dict(weights, strict=False)

    def equals_saved(self, saved: checkpoint.SavedModel) -> bool:
        if saved.config != self.config:
            return False
        theirs = saved.weights()
        return all(torch.equal(own.cpu(), theirs[name].to(own.dtype)) for name, own in self.weights().items())

    def identity(self) -> str:
        """A name for what the model computes now. It survives saving, copying and a moved backbone."""
        weights = hashlib.sha256()
        for _, tensor in sorted(self.weights().items()):
            weights.update(tensor.cpu().contiguous().numpy().data)
        # Stores keep this name. Other settings show in the weights; a new one may count only where it is set.
        config = self.config
        settings = [
            config.recipe,
            config.unit_norm,
            config.max_active,
            self.layout.window,
            self.layout.part_tokens,
        ]
        return digest([weights.hexdigest(), self.backbone.fingerprint, self.layer, settings])

    def save_pretrained(self, folder: PathLike) -> None:
        """Write the model with its parts and its card to a new folder, or over another SSAE."""
        folder = Path(folder)
        require_free(folder, checkpoint.CONFIG, "an SSAE")
        if (folder / checkpoint.CONFIG).exists():
            checkpoint.FORMAT.read(folder / checkpoint.CONFIG)  # Any Hugging Face model has these two files.
        checkpoint.write_model(
            folder, self.config, self.backbone.fingerprint, self.weights(), self.provenance
        )
        if self.folder:
            folders.copy_parts(self.folder, folder, self.identity())

    def push_to_hub(self, repo_id: str, *, private: bool | None = None, token: str | None = None) -> str:
        """Upload what `save_pretrained` writes, with a model card, and return the repository's URL."""
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return hub.push(checkpoint.SavedModel.read(Path(folder)), self.features, repo_id, private, token)
