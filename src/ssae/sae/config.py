"""What defines a model: an architecture, and that architecture's config. Free of torch."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal

from ssae.validation import Count, NonNegative, Whole

Architecture = Literal["frozen", "features", "paper", "bag"]
"""The architectures that a new model may have."""


@dataclass(frozen=True)
class ModelConfig:
    """The settings that every architecture has. A model's config is saved with its weights."""

    architecture: ClassVar[str]

    backbone: str = "HuggingFaceTB/SmolLM2-135M"
    """The Hub id or folder of a causal language model."""
    revision: str | None = None
    """The backbone's branch, tag or commit. A saved model records the commit."""
    layer: Whole | None = None
    """The backbone's layer that is read. By default 60% of the way up."""
    layout: Literal["auto", "plain", "native"] = "auto"
    """`native` reads a trace in the backbone's chat template, as it was written; `plain` joins the question
    and the steps by newlines. auto is native where the backbone has a template, except for `paper`."""
    system_prompt: str | None = None
    """native: the system message that traces are read after. By default the template's own, or none."""
    enable_thinking: Literal["auto"] | bool | None = "auto"
    """native: the chat template's switch of this name. auto is on for a trace that thinks, and off for
    another. None leaves it to the template."""
    reasoning_effort: str | None = None
    """native: the chat template's setting of this name, such as low, medium or high."""
    context_tokens: Count = 8192
    """Most tokens read at once, where the backbone's window allows it."""
    carried_tokens: Count | None = None
    """Most tokens of the latest steps that a later window of a long trace repeats after the question."""
    step_tokens: Count = 256
    """A longer step is read in parts of this many tokens."""
    unit_norm: bool = True
    """Scale a step's content and behaviour features, together, to unit L2 norm."""
    max_active: Whole = 64
    """Most of those features that may be active in a step; 0 for no limit."""

    def as_record(self) -> dict[str, Any]:
        return {"architecture": self.architecture, **asdict(self)}


@dataclass(frozen=True)
class FittedFeaturesConfig(ModelConfig):
    """The settings of the features that are fitted to whole steps, without a decoder of text."""

    behaviours: Whole | None = None
    """frozen, features: how many features say broadly what a step does. By default 64, or fewer if narrow."""
    concepts: Whole | None = None
    """frozen, features: how many features say it finely. By default 1,024, or fewer if narrow."""
    active_concepts: Count = 32
    """frozen, features: how many of those are active in a step."""


@dataclass(frozen=True)
class ReconstructionConfig(ModelConfig):
    """The settings of every architecture that writes a step back from its code."""

    expansion: Count = 2
    """c of Eq. 2: the decoder reads c times as many features as the backbone's state has dimensions."""
    noise: NonNegative = 0.01
    """Standard deviation of the noise added to each feature, in training only."""


@dataclass(frozen=True)
class SmallDecoderConfig(ReconstructionConfig):
    """The settings of the small decoder that corrects a frozen backbone's predictions."""

    width: Count = 192
    """frozen, bag: the width of the encoder and decoder, a multiple of 4."""
    decoder_blocks: Count = 2
    """frozen, bag: transformer blocks in the decoder."""
    track_code: bool = True
    """frozen, bag: tell the decoder which of the code's words and digits are still to come."""


@dataclass(frozen=True)
class FrozenConfig(SmallDecoderConfig, FittedFeaturesConfig):
    """A small encoder and decoder over the states of a backbone that is never trained."""

    architecture = "frozen"

    encoder_blocks: Whole = 1
    """frozen: transformer blocks in the encoder."""
    numbers: Whole | None = None
    """frozen: how many of a step's numbers get features for their digits. By default 8, if they fit."""


@dataclass(frozen=True)
class FeaturesConfig(FittedFeaturesConfig):
    """The fitted features alone. What a step does shows in the last few steps, so windows are short."""

    architecture = "features"

    unit_norm: bool = False
    context_tokens: Count = 1536
    carried_tokens: Count | None = 128
    error_features: Whole = 0
    """They come first among the features. `sae.error_features` describes them."""


@dataclass(frozen=True)
class PaperConfig(ReconstructionConfig):
    """Eq. 1 to 3 as written, with two fine-tuned copies of the backbone."""

    architecture = "paper"

    context_tokens: Count = 2048
    unit_norm: bool = False
    max_active: Whole = 0
    expansion: Count = 1
    keep_layers: Count | None = None
    """paper: fine-tune only the first so many layers of the backbone, and drop the rest."""
    lora_rank: Whole = 0
    """paper: train LoRA adapters of this rank; 0 trains all weights."""
    code_mlp: bool = False
    """paper: pass each segment of the code through an MLP before the decoder."""


@dataclass(frozen=True)
class BagConfig(SmallDecoderConfig):
    """The baseline of `frozen`, whose code only counts the commonest tokens of the step."""

    architecture = "bag"


@dataclass(frozen=True)
class RolesConfig(FrozenConfig):
    """`frozen` with role features in place of behaviours, as `math-small` has. No new one can be made."""

    architecture = "roles"

    role_clusters: Whole = 16
    """The leaves of each tree of roles."""


CONFIGS: dict[str, type[ModelConfig]] = {
    config.architecture: config
    for config in (FrozenConfig, FeaturesConfig, PaperConfig, BagConfig, RolesConfig)
}
