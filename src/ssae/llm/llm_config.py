"""Which language model to use, and how to sample from it. Free of torch, so that `--help` is quick."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Ge, Interval

from ssae.backbone.chat_template import Chat
from ssae.errors import flag
from ssae.validation import Count, NonNegative, Whole

CHAT_TOKENS = 32768
"""The usual limit of a chat model's solution. It is the one that the makers of R1 and Qwen3 evaluate with."""
PLAIN_TOKENS = 1024
"""That of a base model, which follows short worked examples."""

Place = Literal["paragraphs", "boundaries", "throughout"]


def chat_only() -> str:
    settings = f"{flag('system_prompt')}, {flag('enable_thinking')} and {flag('reasoning_effort')}"
    return f"{settings} apply only in the chat style."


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
    system_prompt: str | None = None
    """A chat model's system message. By default its template's own, or none."""
    enable_thinking: bool | None = None
    """The chat template's switch of this name: True or False. By default the template decides."""
    reasoning_effort: str | None = None
    """The chat template's or the server's setting of this name, such as low, medium or high."""
    llm_key_variable: str | None = None
    """URL: the name of the environment variable that holds the key. By default OPENAI_API_KEY is sent to
    OpenAI, and no key to any other server."""
    llm_concurrency: Count = 8
    """URL: most requests under way at once."""
    llm_timeout: Annotated[float, Interval(gt=0, le=1e6)] = 3600.0
    """URL: seconds to wait for one request."""
    llm_retries: Whole = 6
    """URL: how often to repeat a request that timed out, was rate-limited or met a server error."""
    llm_batch_size: Count = 32
    """Local: most replies written at once."""
    llm_int8: bool = False
    """Local: multiply in 8 bits, on the CPU. It saves memory and time, and moves the logits a little."""
    llm_thinking_tokens: Whole = 4096
    """Labels and verdicts: how many more tokens a model gets for each reply, if it thinks first."""

    @property
    def chat(self) -> Chat:
        return Chat(self.system_prompt, self.enable_thinking, self.reasoning_effort)


@dataclass(frozen=True)
class SampleConfig:
    """How solutions are sampled."""

    samples: Count = 16
    """k: solutions per question."""
    temperature: NonNegative = 0.7
    """0 is greedy."""
    top_p: Annotated[float, Interval(gt=0, le=1)] = 0.9
    """Draw from the likeliest tokens that together have this probability."""
    max_tokens: Count | None = None
    """A solution that reaches this many tokens is cut off, and marked so. By default 32768, which leaves room
    to think, or 1024 in the plain style."""
    seed: int = 0
    """With the prompt and the sample's number, it fixes a sample's random draws."""
    instruction: str = "Reason step by step, and put your final answer in \\boxed{}."
    """What a chat model is told after the question."""
    shots: Whole | None = None
    """Worked examples before the question. By default 4 in the plain style or with --examples, else 0."""
    examples: str | None = None
    """A file of traces, whose first ones are the worked examples. By default, built-in word problems."""

    def token_limit(self, chat: bool) -> int:
        return self.max_tokens or (CHAT_TOKENS if chat else PLAIN_TOKENS)


@dataclass(frozen=True)
class BudgetConfig:
    """How long a model may think."""

    thinking_budget: Count | None = None
    """Close the thinking at a paragraph's end soon after so many tokens. Every sample that thinks then
    ends with a forced answer, in place of a write-up."""


@dataclass(frozen=True)
class StopConfig(BudgetConfig):
    """When a model's thinking is ended for it."""

    stop_when_settled: bool = False
    """Ask for the answer at likely places, and close the thinking when it no longer changes. Every sample
    that thinks then ends with a forced answer, in place of a write-up."""
    stop_probability: Annotated[float, Interval(ge=0, le=1)] = 0.9
    """How sure the model must be of an answer that it gives twice in a row. At 0.9, a new one needs 0.99."""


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
