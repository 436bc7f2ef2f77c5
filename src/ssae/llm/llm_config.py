"""Which language model to use, and how to sample from it. Free of torch, so that `--help` is quick."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Ge, Interval

from ssae.validation import Count, NonNegative, Whole

USUAL_KEY_VARIABLE = "OPENAI_API_KEY"

Place = Literal["paragraphs", "boundaries", "throughout"]


@dataclass(frozen=True)
class LLMConfig:
    """The language model: a local one, or one behind an OpenAI-compatible URL."""

    llm: str | None = None
    """The Hub id or folder of a causal language model; with --llm-url, the served model's name."""
    llm_url: str | None = field(default=None, repr=False)  # It may hold a key.
    """A server's base URL, such as http://localhost:8000/v1. Without it, no text leaves this machine."""
    llm_style: Literal["auto", "chat", "plain"] = "auto"
    """`chat` sends a user message, `plain` text to continue. auto is chat, unless a local model has no
    chat template."""
    llm_key_variable: str = USUAL_KEY_VARIABLE
    """URL: the name of the environment variable that holds the key. An empty name sends no key."""
    llm_concurrency: Count = 8
    """URL: most requests under way at once."""
    llm_timeout: Annotated[float, Interval(gt=0, le=1e6)] = 600.0
    """URL: seconds to wait for one request."""
    llm_retries: Whole = 6
    """URL: how often to repeat a request that timed out, was rate-limited or met a server error."""
    llm_batch_size: Count = 32
    """Local: most replies written at once."""
    llm_int8: bool = False
    """Local: multiply in 8 bits, on the CPU. It saves memory and time, and moves the logits a little."""
    llm_thinking_tokens: Whole = 4096
    """Labels and verdicts: how many more tokens a model gets for each reply, if it thinks first."""


@dataclass(frozen=True)
class SampleConfig:
    """How solutions are sampled."""

    samples: Count = 16
    """k: solutions per question."""
    temperature: NonNegative = 0.7
    """0 is greedy."""
    top_p: Annotated[float, Interval(gt=0, le=1)] = 0.9
    """Draw from the likeliest tokens that together have this probability."""
    max_tokens: Count = 1024
    """A solution that reaches this many tokens is cut off, and marked so."""
    seed: int = 0
    """With the prompt and the sample's number, it fixes a sample's random draws."""
    instruction: str = "Reason step by step, and put your final answer in \\boxed{}."
    """What a chat model is told after the question."""
    shots: Whole | None = None
    """Worked examples before the question. By default 4 in the plain style or with --examples, else 0."""
    examples: str | None = None
    """A file of traces, whose first ones are the worked examples. By default, built-in word problems."""


@dataclass(frozen=True)
class SteerConfig:
    """How a local model is steered while it writes."""

    directions: str | None = None
    """The folder that `ssae directions` wrote for this model."""
    steer: tuple[str, ...] = ()
    """MOVE=STRENGTH for each move to steer. 1 was found to work, and a negative strength steers away."""
    steer_at: Place | None = None
    """Steer the first tokens of a paragraph now and then, those of each step, or every token. By default,
    where each vector was fitted to be added."""


@dataclass(frozen=True)
class ChoiceConfig:
    """How each next line is chosen by its move."""

    candidates: Annotated[int, Ge(2)] = 4
    """How many next lines are drawn for each choice."""
    step_tokens: Count = 128
    """A longer line is chosen in pieces of so many tokens."""
    judge: str | None = None
    """The model that names the moves: a folder or a Hub id. By default think-small."""


@dataclass(frozen=True)
class Preference(ChoiceConfig):
    """Steering of any model, also a served one, by choosing among its next lines."""

    prefer: tuple[str, ...] = ()
    """Moves or marks to have more of."""
    avoid: tuple[str, ...] = ()
    """Moves or marks to have less of."""
