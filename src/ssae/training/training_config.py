"""How a model is trained. Free of torch, so that `--help` is quick."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Interval

from ssae.sae.config import Architecture, FrozenConfig, PaperConfig
from ssae.validation import Count, NonNegative, Positive, Share, Whole


@dataclass(frozen=True)
class ModelSettings(FrozenConfig, PaperConfig):
    """The model. The defaults shown are those of `frozen`; each architecture takes the settings it has."""

    architecture: Architecture = "frozen"  # type: ignore[misc]
    """`frozen` trains a small encoder and decoder on the backbone's states. `features` fits the behaviour and
    concept features alone, which takes one reading of the data and gives no decoder. `paper` fine-tunes two
    copies of the backbone. `bag` is the baseline of `frozen`, whose code counts the step's tokens."""
    error_features: Whole = 0
    """features: how many features mark a token that looks wrong. They are learned from the data's labels of
    right and wrong steps. --validation-share, then 0.3 by default, is left for the checker."""
    recipe: Literal["frozen", "paper"] | None = None
    """Another way to choose the architecture `frozen` or `paper`."""
    behaviours_only: bool = False
    """Another way to choose the architecture `features`."""
    bag_of_tokens: bool = False
    """Another way to choose the architecture `bag`."""


@dataclass(frozen=True)
class TrainConfig:
    """Training. The defaults shown are those of `frozen`."""

    epochs: Positive = 4
    """Passes over the training questions."""
    min_updates: Whole = 300
    """On little data, make more passes until there are this many updates."""
    minutes: Positive | None = None
    """A time budget, filling the cache included. The schedule is compressed to end within it."""
    batch_steps: Count = 32
    """Steps per update, on average, over all devices."""
    learning_rate: Positive = 2e-3
    """The peak rate of AdamW, after a warm-up and before a cosine decay."""
    warmup_updates: Whole = 50
    """Updates over which the rate rises to its peak."""
    weight_decay: NonNegative = 0.1
    """Weight decay of matrices."""
    clip: Positive = 1.0
    """Largest norm of the gradient."""
    l1_target: Positive = 4.5
    """The mean L1 of a code that the controller aims at (tau of Eq. 7)."""
    sparsity_weight: Positive = 1e-3
    """The first weight of the L1 loss (lambda of Eq. 6)."""
    min_sparsity_weight: Positive = 1e-6
    """Its lower bound."""
    max_sparsity_weight: Positive = 0.1
    """Its upper bound."""
    controller_rate: Share = 0.1
    """How far the controller moves the weight at a time (alpha of Eq. 7); 0 holds it fixed."""
    controller_window: Count = 5
    """Updates between its moves (N of Eq. 7)."""
    revival_weight: NonNegative = 0.03
    """The weight of the loss that draws idle features up to the steps nearest them; 0 turns it off."""
    idle_steps: Count = 1000
    """A feature is idle once it has not fired for this many steps."""
    overflow_weight: NonNegative = 0.01
    """The weight of the loss on features that only `max_active` keeps out of a code."""
    swap_share: Share = 0.0
    """The share of steps that the decoder must write from their behaviours and another step's content. It
    strengthens edits of behaviour features, and costs some reconstruction."""
    candidates: Whole = 1536
    """Train with a softmax over about this many sampled tokens; 0 for the whole vocabulary."""
    feature_steps: Count = 200_000
    """Concept features are fitted to at most so many steps. More steps make better features."""
    validation_share: Share = 0.05
    """The share of questions kept out of training."""
    seed: Annotated[int, Interval(ge=0, lt=2**32)] = 0
    """Seeds the weights, the order of the data and the noise."""
    micro_batch_tokens: Count = 4096
    """Tokens per pass on one device. Larger updates accumulate gradients over passes."""
    gradient_checkpointing: bool = False
    """paper: save memory by computing activations again in the backward pass."""
    checkpoint_seconds: NonNegative = 60
    """Time between checkpoints."""
    trackers: tuple[str, ...] = ()
    """Also log to these trackers of accelerate: wandb, tensorboard, mlflow, ..."""


FREE_ON_RESUME = ("micro_batch_tokens", "gradient_checkpointing", "checkpoint_seconds", "trackers")
"""Settings that do not change what is learned."""
