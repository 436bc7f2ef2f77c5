"""The network of an SSAE: what an architecture provides, and what they all have in common."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from ssae.backbone.batch import Batch, States
from ssae.backbone.chat_template import Chat
from ssae.backbone.continuations import Continuations
from ssae.backbone.head import Candidates, Scores
from ssae.backbone.layout import SEPARATOR, TokenLayout, Window
from ssae.backbone.native import SEPARATOR_TOKENS, NativeLayout
from ssae.backbone.next_token import Predict
from ssae.backbone.pooled import read_pooled
from ssae.backbone.reading import Backbone, Wanted
from ssae.errors import SSAEError, flag
from ssae.files import digest
from ssae.sae.bottleneck import Bottleneck
from ssae.sae.concepts import Concepts
from ssae.sae.config import FittedFeaturesConfig, ModelConfig
from ssae.sae.guidance import Guide

_DEFAULT_DEPTH = 0.6
"""How far up the backbone is read by default. The middle layers hold the most abstract states."""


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


def _layout_for(config: ModelConfig, backbone: Backbone) -> Literal["plain", "native"]:
    """The layout that `config` asks for, with `auto` settled."""
    if config.architecture == "paper":
        obstacle = "the `paper` architecture puts a learned separator between steps"
    elif not backbone.tokenizer.is_fast:
        obstacle = f"the tokenizer of {backbone.name} does not say which characters a token holds"
    else:
        obstacle = None
    if config.layout == "native" and obstacle:
        raise SSAEError(f"{flag('layout', 'native')} cannot be used, since {obstacle}.")
    if config.layout == "auto":
        return "native" if backbone.tokenizer.chat_template and not obstacle else "plain"
    return config.layout


def _make_layout(config: ModelConfig, tokenizer: Any, window: int, reserved: int) -> TokenLayout:
    switch = config.enable_thinking
    chat = Chat(config.system_prompt, None if switch == "auto" else switch, config.reasoning_effort)
    if chat != Chat():
        if config.layout != "native" or not tokenizer.chat_template:
            raise SSAEError(
                f"{flag('system_prompt')}, {flag('enable_thinking')} and {flag('reasoning_effort')} apply "
                "only to the native layout of a backbone that has a chat template."
            )
        chat.require_switches(tokenizer)
    if config.layout != "native":
        return TokenLayout(tokenizer, window, config.step_tokens, reserved, config.carried_tokens)
    sizes = window, config.step_tokens, SEPARATOR_TOKENS, config.carried_tokens
    return NativeLayout(tokenizer, *sizes, chat=chat, thinks_by_trace=switch == "auto")


class Network(nn.Module, ABC):
    """An encoder and a decoder over a backbone. Each window keeps `reserved` positions for the code.

    `features` counts those that the decoder reads. Concept features come on top.
    """

    reads_states: ClassVar[bool]
    """Whether batches must carry the backbone's states."""
    decodes: ClassVar[bool] = True
    """Whether there is a decoder."""

    def __init__(
        self, config: ModelConfig, backbone: Backbone, features: int, noise: float = 0.0, reserved: int = 0
    ) -> None:
        super().__init__()
        layout = _layout_for(config, backbone)
        self.config = replace(config, backbone=backbone.name, revision=backbone.revision, layout=layout)
        self.features, self.reserved, self._noise = features, reserved, noise
        self.backbone = backbone
        self.concepts: Concepts | None = None
        self.groups = {"content": range(self.features)}
        """The numbers of the features in each group. Every feature is in exactly one."""
        self.layer = round(_DEFAULT_DEPTH * backbone.layers) if config.layer is None else config.layer
        if self.layer > backbone.layers:
            raise SSAEError(
                f"{flag('layer')} is {self.layer}, but {backbone.name} has {backbone.layers} layers."
            )
        window = min(config.context_tokens, backbone.window or config.context_tokens)
        self.layout = _make_layout(self.config, backbone.tokenizer, window, reserved)

    def add_group(self, name: str, size: int) -> None:
        """Make the last `size` content features a group of their own."""
        content = self.groups["content"]
        self.groups |= {"content": content[: len(content) - size], name: content[len(content) - size :]}

    def add_concepts(self, config: FittedFeaturesConfig) -> None:
        """Add the concept features after all others."""
        if config.concepts:
            self.concepts = Concepts(self.backbone, config.concepts, config.active_concepts)
            self.groups["concept"] = range(self.features, self.features + config.concepts)
            self.features += config.concepts

    @cached_property
    def bottleneck(self) -> Bottleneck:
        behaviours, concepts = (len(self.groups.get(name, ())) for name in ("behaviour", "concept"))
        return Bottleneck(
            self.features - concepts, behaviours, self.config.max_active, self.config.unit_norm, self._noise
        )

    @property
    def learned_features(self) -> range:
        """The features whose meaning training decides. They come first."""
        return self.groups["content"]

    def built_in_labels(self) -> dict[int, str]:
        """The labels of the features whose meaning is fixed by the architecture, by number."""
        return {}

    # What an architecture provides.

    @abstractmethod
    def activate(self, batch: Batch) -> Activations:
        """The encoder: Eq. 1 and 2."""

    @abstractmethod
    def read_tokens(self, ids: Tensor, **attention: Any) -> Tensor:
        """The costly half of `activate`: [sequences, tokens] to causal states [sequences, tokens, d]."""

    @abstractmethod
    def activate_on(self, batch: Batch, states: Tensor) -> Activations:
        """The other half, from those states at the batch's rows."""

    @abstractmethod
    def score(self, batch: Batch, codes: Tensor, candidates: Candidates | None = None) -> Scores:
        """The decoder, Eq. 3: each row's target under its context and its part's code [parts, features]."""

    @abstractmethod
    def predictor(
        self, codes: Tensor, openings: Tensor, continue_with: Callable[[Any], Continuations]
    ) -> Predict:
        """Eq. 3 token by token, for `codes` [contexts, features].

        `openings` [contexts] are the last token of each context, and `continue_with(model)` reads the tokens
        before those with a base model.
        """

    @abstractmethod
    def calibrate(self, batches: Sequence[Batch], token_counts: Tensor) -> None:
        """Set a new model up from a sample of the data, and from how often each token occurs."""

    def guide(self) -> Guide | None:
        """What holds the decoder to an edit, if the encoder knows which tokens set which features off."""
        return None

    # Running it.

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

    def read_states(
        self, windows: Sequence[Window], logprobs: bool = True, pooled: bool = False, codes_only: bool = False
    ) -> States:
        """The backbone's states at the rows of `windows`, on the CPU.

        Args:
            windows: What to read.
            logprobs: Whether to compute log-probabilities, which are otherwise NaN.
            pooled: Whether a question that several windows share is read once.
            codes_only: Whether to stop at the encoder's layer. Then neither the layers above it nor the head
                are loaded, `final` has no columns, and there are no log-probabilities.
        """
        wanted = Wanted.CODES if codes_only else Wanted.LOGPROBS if logprobs else Wanted.FINAL
        read = partial(read_pooled, self.backbone) if pooled else self.backbone.read
        return self.backbone.within_memory(lambda: read(windows, self.layer, self.layout.separator, wanted))

    def forward(
        self,
        batch: Batch,
        noise: Tensor | None = None,
        candidates: Candidates | None = None,
        swapped: Tensor | None = None,
    ) -> Output:
        """Encode and reconstruct. Only the trainer passes more than the batch.

        `noise` is standard normal, [parts, features]. The parts that are `swapped` [parts] are reconstructed
        from their behaviours and the next part's content, so the decoder learns that where the two
        disagree, the behaviours say what the step does.
        """
        values = self.activate(batch).values
        codes, norms = self.bottleneck.to_codes(values)
        sent = codes
        if swapped is not None and self.bottleneck.behaviours:
            activations = (codes * norms[:, None]).detach()
            mixed = self.bottleneck.with_behaviours(activations.roll(-1, 0), activations)
            sent = torch.where(swapped[:, None], mixed, codes)
        sent = sent if noise is None else sent + self.bottleneck.noise * noise
        return Output(*self.score(batch, sent, candidates), codes, values)

    # Its weights.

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
                raise SSAEError(f"The weights do not fit the model's config.json, at {name}.")
        self.load_state_dict(weights, strict=False)

    def identity(self) -> str:
        """A name for what the model computes now. It survives saving, copying and a moved backbone."""
        weights = hashlib.sha256()
        for _, tensor in sorted(self.weights().items()):
            weights.update(tensor.cpu().contiguous().numpy().data)
        return digest([weights.hexdigest(), self.backbone.fingerprint, self.layer, self._naming_settings()])

    def _naming_settings(self) -> list[Any]:
        """The settings in the model's identity. The others show in the weights.

        Stores keep the identity, so this list must never change for a model that has been saved.
        """
        config, layout = self.config.as_record(), self.layout
        architecture = config["architecture"]
        where_set = {
            "active_concepts": config.get("concepts") and config["active_concepts"],
            "bag_of_tokens": architecture == "bag",
            "behaviours": config.get("behaviours"),
            "behaviours_only": architecture == "features",
            "carried_tokens": config["carried_tokens"],
            "layout": config["layout"] == "native" and "native",
            "numbers": config.get("numbers"),
            "track_code": config.get("track_code"),
        }
        return [
            "paper" if architecture == "paper" else "frozen",
            config["unit_norm"],
            config["max_active"],
            layout.window,
            layout.part_tokens,
            *((name, value) for name, value in where_set.items() if value),
            *layout.signature,
        ]


class StatesNetwork(Network):
    """A network that reads the states of a backbone that is never trained."""

    reads_states = True

    def read_tokens(self, ids: Tensor, **attention: Any) -> Tensor:
        ids = ids.masked_fill(ids == SEPARATOR, self.layout.separator)
        return self.backbone.read_to(self.layer, ids, **attention)

    def activate(self, batch: Batch) -> Activations:
        assert batch.states is not None
        return self.activate_on(batch, batch.states.middle)
