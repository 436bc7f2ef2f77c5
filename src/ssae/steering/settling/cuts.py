"""Where a trace is cut, and the answer that a language model gives there."""

from bisect import bisect_left
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ssae.llm.forcing import answer_in, request_for_answer
from ssae.llm.growing import token_ids
from ssae.llm.language_model import FORCED, LLM, Prompt
from ssae.llm.llm_config import SampleConfig
from ssae.steering.settling.settle_config import SettleConfig
from ssae.store.settled import Cut
from ssae.traces import Trace
from ssae.traces.steps.markup import without_think_tags


def recorded_sampling(trace: Trace) -> dict[str, Any]:
    """The settings that `sample` wrote the trace with. Other traces have none."""
    recorded = trace.metadata.get("sampling")
    return recorded if isinstance(recorded, dict) else {}


def _message(trace: Trace, instruction: str | None, is_chat: bool) -> str:
    template = recorded_sampling(trace).get("prompt")
    if instruction is None and isinstance(template, str) and "{question}" in template:
        return template.replace("{question}", trace.question, 1)
    told = SampleConfig.instruction if instruction is None else instruction
    return "\n\n".join(filter(None, [trace.question, told])) + ("" if is_chat else "\n\n")


def last_thought(trace: Trace) -> int:
    """The last step of thinking. Unless some step is marked as thinking, all are."""
    return max((n for n, step in enumerate(trace.steps) if step.thinking), default=len(trace.steps) - 1)


def _thoughts(trace: Trace) -> list[str]:
    """Each step of thinking as it was written, after what lies before it."""
    steps = trace.steps[: last_thought(trace) + 1]
    edges = [steps[0].start, *(step.end for step in steps)]
    if None in edges or not trace.text:
        return [("\n\n" if number else "") + step.text for number, step in enumerate(steps)]
    return [without_think_tags(trace.text[start:end]) for start, end in pairwise(edges)]


def ask_after_cuts(llm: LLM, trace: Trace, config: SettleConfig, tokenizer: Any) -> tuple[Cut, ...]:
    """The model's answer after each cut of `trace` that fits its window. `tokenizer` counts the tokens."""
    thoughts, tags = _thoughts(trace), llm.think_tags(trace.text)
    kept = np.unique(np.linspace(0, len(thoughts), min(config.cuts, len(thoughts) + 1)).round().astype(int))
    tokens = [0, *accumulate(len(token_ids(tokenizer, thought)) for thought in thoughts)]
    message, prompts = _message(trace, config.instruction, llm.chat), []
    for count in kept:
        thinking = (tags.opens if tags else "") + llm.as_text("".join(thoughts[:count]))
        prompts.append(Prompt(message, (thinking + request_for_answer(thinking, tags)).lstrip("\n")))
    fitting = bisect_left(prompts, True, key=lambda prompt: not llm.has_room(prompt))
    return tuple(
        Cut(count - 1, tokens[count], answer_in(reply, trace.question), reply.probability)
        for count, (reply,) in zip(kept.tolist(), llm.generate(prompts[:fitting], FORCED), strict=False)
    )
