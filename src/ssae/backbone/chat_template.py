"""A model's chat template and thinking tags, for reading traces and for writing them. Free of torch."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from ssae.errors import SSAEError, first_line, flag
from ssae.traces.steps.markup import regions

TEMPLATE_DATE = date(2025, 1, 1)
"""Some templates print today's date, which would give other samples and other codes every day."""
QUESTION_MARK = "\ue000"
"""Stands for the question in a chat template, to find its place there. It is a private-use character."""

_TODAY = re.compile(r"""strftime_now\((["'])(.*?)\1\)""")
_OPEN_THINKING = re.compile(r"(?:<(?:\w+:)?think>|\[THINK\]|<\|channel>thought)\s*\Z")


@dataclass(frozen=True)
class Chat:
    """What a chat template is given besides the user's message. None leaves a setting to the template."""

    system_prompt: str | None = None
    enable_thinking: bool | None = None
    reasoning_effort: str | None = None

    @property
    def switches(self) -> dict[str, Any]:
        """The template's own variables that are set."""
        named = {"enable_thinking": self.enable_thinking, "reasoning_effort": self.reasoning_effort}
        return {name: value for name, value in named.items() if value is not None}

    def messages(self, text: str) -> list[dict[str, str]]:
        user = {"role": "user", "content": text}
        if self.system_prompt is None:
            return [user]
        return [{"role": "system", "content": self.system_prompt}, user]

    def require_switches(self, tokenizer: Any) -> None:
        """A template ignores a variable that it does not know, and the results would record it wrongly."""
        for name in self.switches:
            if name not in tokenizer.get_chat_template():
                raise SSAEError(f"The model's chat template has no switch `{name}`. Leave out {flag(name)}.")

    def prompt(self, tokenizer: Any, text: str) -> str:
        """The user's `text` in the tokenizer's template, up to where the model starts to write."""
        from jinja2 import TemplateError

        dated = _TODAY.sub(lambda call: repr(TEMPLATE_DATE.strftime(call[2])), tokenizer.get_chat_template())
        try:
            return tokenizer.apply_chat_template(
                self.messages(text),
                add_generation_prompt=True,
                tokenize=False,
                chat_template=dated,
                **self.switches,
            )
        except TemplateError as error:
            raise SSAEError(
                f"The model's chat template refuses the prompt ({first_line(error)}). Check "
                f"{flag('system_prompt')} and {flag('reasoning_effort')}."
            ) from None


def before_reply(prompt: str, start: str) -> tuple[str, str]:
    """Where a template opens the thinking, its tag counts as part of the reply, and is read only once.

    Returns the text that `start`, the reply so far, is to follow, and the tag that a new reply begins with.
    """
    opening = _OPEN_THINKING.search(prompt)
    if not opening:
        return prompt, ""
    if start.lstrip().startswith(opening[0].strip()):
        return prompt[: opening.start()], ""
    return prompt, "" if start else opening[0]


class ThinkTags(NamedTuple):
    """How a family of models opens and closes its thinking."""

    opens: str
    closes: str
    instead: str = ""
    """What opens a reply that has no thinking."""

    def put_in(self, gap: str, is_first: bool) -> str:
        """The text before a step, with these tags in place of another family's."""
        first, *later = regions(gap)
        if not later:
            return gap or self.instead * is_first
        tag = self.opens if later[-1].thinking else self.closes
        if tag.strip() in gap:
            return gap
        if is_first and not later[-1].thinking:
            tag = self.instead
        return gap[: first.end].rstrip() + tag + gap[later[-1].start :].lstrip()


_TAGS_BY_TOKEN = {
    "<|channel|>": ThinkTags(  # gpt-oss
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
        "<|channel|>final<|message|>",
    ),
    "<|channel>": ThinkTags("<|channel>thought\n", "<channel|>"),  # Gemma 4
    "[THINK]": ThinkTags("[THINK]", "[/THINK]"),  # Mistral
    "<seed:think>": ThinkTags("<seed:think>", "</seed:think>"),
    "<think>": ThinkTags("<think>\n", "\n</think>\n\n"),  # Qwen 3 and R1
}
"""A backbone belongs to the first family whose token its tokenizer has."""


def tags_in(text: str) -> ThinkTags:
    """Those of the first family whose token `text` spells, or else the usual ones."""
    text = text.replace("<|message|>", "<|channel|>")  # The prompt of gpt-oss has no channel yet.
    return next((tags for token, tags in _TAGS_BY_TOKEN.items() if token in text), _TAGS_BY_TOKEN["<think>"])


def think_tags(tokenizer: Any) -> ThinkTags | None:
    added = tokenizer.get_added_vocab()
    return next((tags for token, tags in _TAGS_BY_TOKEN.items() if token in added), None)
