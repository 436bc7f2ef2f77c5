"""What defines a model. Free of torch, so that `--help` is quick."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from ssae.validation import Count, NonNegative, Whole

Recipe = Literal["frozen", "paper"]


@dataclass(frozen=True)
class ModelConfig:
    """The model. It is saved with the weights."""

    recipe: Recipe = "frozen"
    """`frozen` trains small networks on the backbone's states; `paper` fine-tunes two copies of it."""
    backbone: str = "HuggingFaceTB/SmolLM2-135M"
    """The Hub id or folder of a causal language model."""
    revision: str | None = None
    """The backbone's branch, tag or commit. A saved model records the commit."""
    expansion: Count = 2
    """c of Eq. 2: a code has c times as many features as the backbone's state has dimensions."""
    noise: NonNegative = 0.01
    """Standard deviation of the noise added to each feature, in training only."""
    unit_norm: bool = True
    """Scale each code to unit L2 norm."""
    max_active: Whole = 64
    """Most features that may be active in a step; 0 for no limit."""
    context_tokens: Count = 8192
    """Most tokens read at once, where the backbone's window allows it."""
    step_tokens: Count = 256
    """A longer step is read in parts of this many tokens."""
    layer: Whole | None = None
    """frozen: the backbone layer that the encoder reads. By default 60% of the way up."""
    width: Count = 192
    """frozen: the width of the encoder and decoder, a multiple of 4."""
    encoder_blocks: Whole = 1
    """frozen: transformer blocks in the encoder."""
    decoder_blocks: Count = 2
    """frozen: transformer blocks in the decoder."""
    role_clusters: Whole = 16
    """frozen: giving this trains the older design, with role features from two trees of so many clusters."""
    keep_layers: Count | None = None
    """paper: fine-tune only the first so many layers of the backbone, and drop the rest."""
    lora_rank: Whole = 0
    """paper: train LoRA adapters of this rank; 0 trains all weights."""
    code_mlp: bool = False
    """paper: pass each segment of the code through an MLP before the decoder."""
    carried_tokens: Count | None = None
    """Most tokens of the latest steps that a later window of a long trace repeats after the question."""
    layout: Literal["auto", "plain", "native"] = "auto"
    """frozen: `native` reads a trace in the backbone's chat template, as it was written; `plain` joins the
    question and the steps by newlines. auto is native where the backbone has a template."""
    behaviours: Whole | None = None
    """frozen: how many features say what a step does. By default 64, or fewer in a narrow code."""
    behaviours_only: bool = False
    """frozen: fit the behaviour features alone, which takes minutes. The model then has no decoder."""
    numbers: Whole | None = None
    """frozen: how many of a step's numbers get features for their digits. By default 8, if they fit."""
    track_code: bool | None = None
    """frozen: tell the decoder which of the code's words and digits are still to come. On by default."""
    bag_of_tokens: bool = False
    """frozen: train the baseline instead, whose code only counts the commonest tokens of the step."""


OLDER_DESIGN: dict[str, Any] = {
    "behaviours": 0,
    "behaviours_only": False,
    "numbers": 0,
    "track_code": False,
    "bag_of_tokens": False,
}
"""The settings of a `frozen` model with role features, such as `math-small`, and of every `paper` model."""

_AS_RELEASED: dict[str, Any] = {"carried_tokens": None, "layout": "plain"} | OLDER_DESIGN
"""Each setting that the first release lacked, with the value that gives that release's behaviour.

Every new field of `ModelConfig` belongs here, whatever its default. Saved models, `--init`, resumed training
and a model's identity all follow this table.
"""


def released_settings(recorded: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a record is too old to hold, with the values that it was made under."""
    return {name: value for name, value in _AS_RELEASED.items() if name not in recorded}


def newer_settings(config: ModelConfig) -> dict[str, Any]:
    """The settings of `config` that the first release could not follow."""
    return {name: getattr(config, name) for name, old in _AS_RELEASED.items() if getattr(config, name) != old}


def recorded_settings(config: ModelConfig) -> dict[str, Any]:
    """What a saved model records: all settings but those that `released_settings` gives back."""
    released = {name: value for name, value in asdict(config).items() if name not in _AS_RELEASED}
    return released | newer_settings(config)
