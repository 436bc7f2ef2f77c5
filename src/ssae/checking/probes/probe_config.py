"""What is probed, and how. Free of torch, so that `--help` is quick."""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from annotated_types import Interval

from ssae.validation import Count

Source = Literal["data", "arithmetic", "answer", "corruptions", "judge"]
Input = Literal[
    "naive",
    "position",
    "words",
    "logprobs",
    "context",
    "dense",
    "token_sae_last",
    "token_sae_pooled",
    "code",
    "code_shuffled",
]
Kind = Literal["linear", "mlp"]

RUN_STEPS = 2000
"""How many steps `run` probes."""


@dataclass(frozen=True)
class ProbeConfig:
    """Probing."""

    targets: tuple[str, ...] = ("length", "first_token", "correctness")
    """Any of these, logicality (needs --llm), reconstructed, and the data's own per-step columns."""
    labels: tuple[Source, ...] = ()
    """Where labels of correctness come from. By default the data's own, else final answers if some are
    wrong, else corruptions."""
    inputs: tuple[Input, ...] = get_args(Input)
    """The rows of the table."""
    probes: tuple[Kind, ...] = get_args(Kind)
    """The kinds of probe. mlp is the paper's, and takes most of the time."""
    codes_only: bool = False
    """Stop the backbone at the model's layer, and do without log-probabilities. The checker then needs about
    half the time and memory. Perplexities of first_token are higher, in every row."""
    max_steps: Count = 20_000
    """If the data has more steps than this, a sample of its questions is used."""
    judge_steps: Count = 200
    """With --llm: how many steps are judged."""
    false_alarms: Annotated[float, Interval(gt=0, le=0.3)] = 0.07
    """The share of right solutions that the checker may call wrong."""
    seed: int = 0
    """The seed of the corruptions, the sample of questions and the probes. Folds never change."""
