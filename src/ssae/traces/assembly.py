"""A row to its traces, given the file's layout."""

import re
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

from ssae.errors import SSAEError, flag
from ssae.traces.answers.equivalence import IN_BRACKETS
from ssae.traces.answers.extraction import gold_answer
from ssae.traces.cut_off import concludes, hit_length_limit, is_cut_off
from ssae.traces.files import given_steps, names
from ssae.traces.files.chat import (
    CONTENT,
    chat_key,
    content_key,
    decoded,
    is_chat,
    messages_of,
    text_of,
    thinking_key,
    unwrapped,
)
from ssae.traces.files.exchanges import Exchange, chat_after, prompt_of, whole_chat, with_reply
from ssae.traces.files.fields import Layout
from ssae.traces.files.rows import MAX_TEXT_SIZE, Notice, Record
from ssae.traces.options import NO_FIELD, ReadOptions
from ssae.traces.steps.endings import loops
from ssae.traces.steps.markup import has_byte_markers, regions, with_thinking, without_byte_markers
from ssae.traces.steps.splitting import split_steps
from ssae.traces.steps.templates import (
    opens_thinking,
    prompt_messages,
    reply_messages,
    with_think_tags,
    without_echo,
    without_padding,
)
from ssae.traces.steps.turns import turns_of
from ssae.traces.trace import Message, Step, Trace

_NO_VALUE = re.compile(r"nan|null|#?n/a|<na>|#[A-Z/0]+[!?]", re.I)
_TRAILING_MINUS = re.compile(r"[\d.]+-")


def as_text(value: Any) -> str | None:
    """A gold answer or an id as text. A table's 18.0 is 18."""
    if isinstance(value, list):
        return ", ".join(filter(None, map(as_text, value))) or None
    if isinstance(value, float):
        return None if value != value else format(Decimal(repr(value)).normalize(), "f")
    return None if value is None or value is names.MISSING else str(value).strip() or None


def _is_one_each(values: Any, items: list[Any]) -> bool:
    return bool(items) and isinstance(values, list) and len(values) == len(items)


class _Prompt(NamedTuple):
    """What a row's solutions answer."""

    messages: list[Message]
    asked: Exchange
    text: str = ""
    """As the model was given it, if the file has that as one text."""


class Assembler:
    """Makes traces from the rows of one layout. Their final answers are left to `judging`."""

    def __init__(self, layout: Layout, options: ReadOptions, notice: Notice) -> None:
        self.layout = layout
        self.description = layout.describe()
        self._options = options
        self._notice = notice
        used = (*layout.question, layout.solution, layout.thinking, layout.labels, layout.id)
        self._used = [name for name in (*used, None if layout.gold_is_worked else layout.gold) if name]

    def traces(self, record: Record, default_id: str) -> list[Trace]:
        layout = self.layout
        used = {names.key_of(record, name) for name in self._used}
        metadata = {key: value for key, value in record.items() if key not in used}
        value = self._get(record, layout.solution)
        steps, prompt = None, None
        if layout.kind == "Math-Shepherd":
            question, steps = given_steps.shepherd_steps(value, self._get(record, layout.labels))
        elif layout.question == (layout.solution,):  # Each chat holds its own question.
            chat = value[0] if layout.kind == "samples" and isinstance(value, list) and value else value
            question = whole_chat(messages_of(chat, "user", lambda what: None)).question
        else:
            prompt = self._prompt(record)
            question = prompt.asked.question
            metadata |= prompt.asked.metadata
        if not question.strip():
            raise SSAEError(f"The question in {layout.question[-1]!r} is empty. Fill it in.")
        shared = Trace(
            as_text(self._get(record, layout.id)) or default_id,
            self._cleaned(question).strip(),
            steps=(),
            gold=self._gold(record),
            metadata=metadata,
        )
        if layout.kind == "PRM800K":
            steps = given_steps.prm800k_steps(record)
            rest = {key: value for key, value in record["label"].items() if key != "steps"}
            shared = replace(shared, metadata=metadata | rest)
        elif layout.kind == "steps":
            steps = given_steps.listed_steps([] if value is None else value)
            steps = given_steps.labelled(steps, self._get(record, layout.labels), layout.zero_is_neutral)
        elif layout.kind == "samples":
            return self._pool(shared, prompt, value, self._get(record, layout.thinking))
        if steps is not None:
            return [self._with_steps(shared, steps, self._get(record, layout.whole))]
        return [self._with_solution(shared, prompt, value, self._get(record, layout.thinking))]

    @staticmethod
    def _get(record: Record, name: str | None) -> Any:
        value = decoded(names.lookup(record, name)) if name else None
        # Parquet from pandas has NaN for a missing value.
        return None if value is names.MISSING or (isinstance(value, float) and value != value) else value

    def _prompt(self, record: Record) -> _Prompt:
        values = [unwrapped(self._get(record, name)) for name in self.layout.question]
        if is_chat(values[0]):
            text, messages = "", messages_of(values[0], "user", self._notice)
            if messages and messages[-1].role == "assistant" and not self.layout.solution:
                return _Prompt(messages, whole_chat(messages)._replace(messages=[]))
        else:
            between = " " if names.plain(self.layout.question[0]) == "body" else "\n\n"
            text = between.join(filter(None, (text_of(value, self._notice).strip() for value in values)))
            messages = prompt_messages(text)
            whole = record.get(names.first_filled(record, names.WHOLE_PROMPT) or "")
            text = whole if isinstance(whole, str) and text in whole else text
        return _Prompt(messages, prompt_of(messages, self._notice), text)

    def _gold(self, record: Record) -> str | None:
        given = as_text(self._get(record, self.layout.gold))
        if given and _NO_VALUE.fullmatch(given):
            given = None
        elif given and _TRAILING_MINUS.fullmatch(given):
            given = f"-{given[:-1]}"
        elif given and IN_BRACKETS.fullmatch(given):
            self._notice("gold answers like (5), which may mean -5, read as typed (write a negative as -5)")
        gold = gold_answer(given and self._cleaned(given), self.layout.gold_is_worked)
        if gold is None and self.layout.gold:
            self._notice("rows without a gold answer")
        return gold

    def _cleaned(self, text: str) -> str:
        if len(text) > MAX_TEXT_SIZE:
            raise SSAEError(f"A question or solution has more than {MAX_TEXT_SIZE:,} characters. Shorten it.")
        if has_byte_markers(text):
            self._notice("texts with Ġ and Ċ for white space, which was restored")
            text = without_byte_markers(text)
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def _pool(self, shared: Trace, prompt: _Prompt | None, samples: Any, thoughts: Any) -> list[Trace]:
        samples = samples if isinstance(samples, list) and not is_chat(samples) else [samples]
        # lm-evaluation-harness nests a question's samples in one more list.
        if (
            len(samples) == 1
            and names.plain(self.layout.solution or "") == "resps"
            and isinstance(samples[0], list)
        ):
            samples = samples[0]
        traces = []
        for index, sample in enumerate(samples or [None]):
            metadata = {
                key: value[index]
                if _is_one_each(value, samples) and key not in self.layout.options
                else value
                for key, value in shared.metadata.items()
            }
            trace = replace(shared, id=f"{shared.id}/{index}", metadata={"sample": index} | metadata)
            traces.append(
                self._sample(
                    trace, prompt, sample, thoughts[index] if _is_one_each(thoughts, samples) else None
                )
            )
        return traces

    def _sample(self, trace: Trace, prompt: _Prompt | None, sample: Any, thinking: Any) -> Trace:
        steps, labels, whole = sample, None, None
        if isinstance(sample, dict) and (key := names.first_filled(sample, names.STEPS)):
            label, text = names.first_filled(sample, names.LABELS), names.first_filled(sample, CONTENT)
            steps, labels, whole = sample[key], sample.get(label or ""), sample.get(text or "")
            rest = {name: value for name, value in sample.items() if name not in (key, label, text)}
            trace = replace(trace, metadata=trace.metadata | rest)
        if not isinstance(steps, list) or not all(isinstance(step, str) for step in steps):
            return self._with_solution(trace, prompt, sample, thinking)
        signed = isinstance(labels, list) and -1 in labels
        return self._with_steps(
            trace, given_steps.labelled(given_steps.listed_steps(steps), labels, signed), whole
        )

    def _with_solution(self, trace: Trace, prompt: _Prompt | None, value: Any, thinking: Any) -> Trace:
        metadata = trace.metadata
        if isinstance(value, dict):
            read = (chat_key(value), content_key(value), thinking_key(value))
            metadata = metadata | {key: item for key, item in value.items() if key not in read}
        if (
            "model" not in metadata
            and (version := names.lookup(metadata, "response.modelVersion")) is not names.MISSING
        ):
            metadata = metadata | {"model": version}
        if prompt is None:
            exchange = chat_after(self.layout.examples, self._messages(value), self._notice)
            trace = replace(trace, question=self._cleaned(exchange.question))
        elif self.layout.solution:
            reply = self._reply(prompt, value, text_of(thinking, self._notice))
            exchange = with_reply(prompt.messages, prompt.asked, reply, self._notice)
        else:
            exchange = prompt.asked._replace(messages=[])
        metadata = metadata | exchange.metadata

        turns = turns_of(exchange.messages, self._split)
        if turns.final_context:
            trace = replace(trace, final_context=turns.final_context)
        limit_hit = hit_length_limit(metadata)
        is_prose = self.layout.kind != "code" and bool(turns.last_words)
        cut_off = is_cut_off(turns.last_words, limit_hit) if is_prose else bool(limit_hit)
        trace = self._finished(trace, turns.text, turns.steps, metadata, cut_off)
        # Only a length limit ends a loop that never comes to an answer.
        is_stuck = trace.loops and limit_hit is None and is_prose and not trace.is_run
        return replace(trace, cut_off=True) if is_stuck and not concludes(trace.text) else trace

    def _messages(self, value: Any) -> list[Message]:
        """A solution as messages, without what a decoder or a client left in the model's."""
        messages = []
        for role, text in messages_of(value, "assistant", self._notice):
            if role == "assistant":
                messages += reply_messages(with_think_tags(without_padding(self._cleaned(text))))
            else:
                messages.append(Message(role, text.replace("\r\n", "\n")))
        return messages

    def _reply(self, prompt: _Prompt, value: Any, thinking: str) -> list[Message]:
        """What answers a prompt, with the thinking that was kept apart from it or that the prompt opened."""
        reply = self._messages(value)
        first = next((index for index, message in enumerate(reply) if message.role == "assistant"), None)
        if first is None:
            first, reply = 0, [Message("assistant", ""), *reply] if thinking else reply
        if not reply or reply[first].role != "assistant":
            return reply
        words, question = reply[first].text, prompt.asked.question
        thinking = self._cleaned(thinking)
        if words.strip() and words.strip() in thinking:  # It may be the whole output, with the prompt.
            thinking = without_echo(thinking, prompt.text, question)
        if self.layout.kind in ("response", "samples") and not thinking:
            own = without_echo(words, prompt.text, question)
            if own != words:
                self._notice("replies that repeat their prompt, which was left out")
            words = own
        words = with_thinking(thinking, words)
        is_opened = opens_thinking(prompt.text or prompt.messages[-1].text)
        if is_opened and words.strip() and len(regions(words)) == 1 and len(reply) == first + 1:
            words = f"<think>\n{words}"
        reply[first] = Message("assistant", words)
        return reply

    def _split(self, text: str) -> list[Step]:
        by = self._options.split_by
        is_bare_code = self.layout.kind == "code" and by == "auto" and "```" not in text
        return split_steps(text, "code" if is_bare_code else by, self._options.separator)

    def _with_steps(self, trace: Trace, steps: list[Step], whole: Any) -> Trace:
        # A list with one value per step is a column of the steps.
        columns = {
            key: value
            for key, value in trace.metadata.items()
            if isinstance(value, list) and len(value) == len(steps)
        }
        steps = [
            replace(
                step,
                text=self._cleaned(step.text),
                metadata={key: column[index] for key, column in columns.items()} | step.metadata,
            )
            for index, step in enumerate(steps)
        ]
        if self._options.labels_field == NO_FIELD:
            steps = [replace(step, label=None) for step in steps]
        whole = self._cleaned(whole) if isinstance(whole, str) else ""
        text, steps = given_steps.placed(steps, whole)
        metadata = trace.metadata
        if text == whole and steps:
            metadata = {key: value for key, value in metadata.items() if key != self.layout.whole}
            if len(whole[max(step.end or 0 for step in steps) :].split()) > 3:
                self._notice(
                    f"solutions that go on after their given steps ({flag('solution_field')} splits the "
                    "whole text)"
                )
        if self._options.split_by != "auto" or self._options.separator:
            self._notice("traces whose given steps were kept, not split again")
        for step in steps:
            if not step.text:
                self._notice("empty given steps, kept so that the numbering holds")
        # Given steps may be a chosen stretch of a solution, so how they end says nothing.
        cut_off = bool(hit_length_limit(metadata)) or regions(text)[-1].thinking
        return self._finished(trace, text, steps, metadata, cut_off)

    def _finished(self, trace: Trace, text: str, steps: list[Step], metadata: Record, cut_off: bool) -> Trace:
        if self.layout.solution and not steps:
            self._notice("empty solutions, kept as traces with no steps")
        return replace(
            trace, steps=tuple(steps), text=text, metadata=metadata, cut_off=cut_off, loops=loops(text, steps)
        )
