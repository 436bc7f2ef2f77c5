"""Which field holds what. It is decided once per file, from the content of its first rows."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

from ssae.errors import SSAEError, flag
from ssae.traces.answers.choices import first_index, listed_options
from ssae.traces.answers.extraction import marked_answer
from ssae.traces.files import names
from ssae.traces.files.chat import has_reply, is_chat, is_content, messages_of, roles_in, unwrapped
from ssae.traces.files.columns import FilledFields, is_bare, is_worked
from ssae.traces.files.given_steps import SHEPHERD_TAG, is_verdict
from ssae.traces.files.rows import Record
from ssae.traces.options import NO_FIELD, ReadOptions
from ssae.traces.steps.markup import closes_unopened_thinking
from ssae.traces.steps.source_code import is_code
from ssae.traces.trace import Message

Kind = Literal["steps", "samples", "response", "reference solution", "code", "PRM800K", "Math-Shepherd"]

_RESPONSE_NAME = re.compile(
    r"(?:^|[\W_])(?:response|output|completion|generation|solution|trace|attempt)s?"
    r"(?:[\W_]?\d+|[\W_](?:\w|text))?[)\]]?$"
    r"|^(?:chosen|rejected)$",
    re.I,
)
_THINKING_NAME = re.compile(
    r"(?:^|[\W_])(?:think|thinking|thoughts?|reasoning|cot|scratchpad)(?:[\W_]|$)", re.I
)
# A judge's reasoning, or a prompt that asks for some, is not the model's thinking.
_NOT_THINKING_NAME = re.compile(
    r"judge|grade|eval|critic|verif|prompt|instruction|type|effort|mode(?!l)", re.I
)
_PROMPT_NAME = re.compile(r"system|prompt|instruction|template", re.I)
# A field with text of this length is worth a warning if it is not read.
_LONG_TEXT = 100
_REFERENCE_NAME = re.compile(r"gold|ref|ground|gt|expected|true|correct|official|sample|example", re.I)
_OUTPUT_NAME = re.compile(r"response|output|completion|generat|predict|reply|result|message", re.I)
_ANSWER_LIKE = re.compile(r"(?<![^\W\d])\d|\\[a-z]|\A\(?[A-J]\)?\Z")
# How deep inside a row an output is looked for, when none is at its top.
_NESTING = 5
# The fields that may start late in a file, each with what is decided along with it.
_LATE_ROLES = (
    ("gold", "gold_is_worked", "solution_is_gold", "first_index"),
    ("labels", "zero_is_neutral"),
    ("options", "first_index"),
    ("thinking",),
    ("id",),
)


@dataclass(frozen=True)
class Layout:
    """The fields that traces are read from."""

    question: tuple[str, ...]
    """Joined in this order, as with an instruction and its input."""
    kind: Kind | None = None
    solution: str | None = None
    thinking: str | None = None
    whole: str | None = None
    """The text that given steps were cut from."""
    labels: str | None = None
    zero_is_neutral: bool = False
    gold: str | None = None
    gold_is_worked: bool = False
    solution_is_gold: bool = False
    """Whether a reference solution's own `####` or box is the gold answer."""
    id: str | None = None
    options: tuple[str, ...] = ()
    """The field with the options of a multiple-choice question, or one field for each option."""
    first_index: int | None = None
    """If the gold answer is the index of an option, the index of the first."""
    closes_thinking: bool = False
    """Whether some of the first solutions close a think tag that they did not open."""
    unread: tuple[str, ...] = ()
    """Fields with long text that has no part in the traces."""
    examples: tuple[Message, ...] = ()
    """The worked examples with which the file's chats open."""

    def options_of(self, record: Record) -> list[str]:
        values = [value for name in self.options if names.is_filled(value := names.lookup(record, name))]
        return listed_options(values[0] if len(values) == 1 else values)

    def filled_from(self, later: "Layout") -> "Layout":
        """This layout with the fields that only a later row has."""
        if (later.question, later.solution) != (self.question, self.solution):
            return self
        layout = replace(self, unread=tuple(dict.fromkeys(self.unread + later.unread)))
        for roles in _LATE_ROLES:
            if getattr(later, roles[0]) and not getattr(self, roles[0]):
                layout = replace(layout, **{role: getattr(later, role) for role in roles})
        return layout

    def describe(self) -> str:
        parts = {
            "question": "' and '".join(self.question),
            "thinking": self.thinking,
            f"{self.kind} steps" if self.kind in ("PRM800K", "Math-Shepherd") else self.kind: self.solution,
            "labels": self.labels,
            "gold answer": self.gold,
        }
        told = [f"{role} from '{name}'" for role, name in parts.items() if name]
        if self.first_index is not None:
            told.append(f"which counts the options from {self.first_index}")
        if self.solution_is_gold:
            told.append("gold answer from its own #### or box")
        return ", ".join(told if self.solution else [*told, "no solution"])


def recognise(records: list[Record], options: ReadOptions) -> Layout:
    """The layout of a file that starts with `records`."""
    columns = FilledFields(records)
    layout = _published_layout(columns, options) or _general_layout(columns, options)
    if options.gold_field:
        gold = columns.named(options.gold_field, flag("gold_field"))
        layout = replace(layout, gold=gold, gold_is_worked=bool(gold and columns.mostly(gold, is_worked)))
    elif layout.kind == "reference solution" and not layout.gold:
        is_sampled = columns.first(names.SAMPLED) and layout.solution not in names.PLAINLY_REFERENCE
        layout = replace(layout, solution_is_gold=not is_sampled)
    if options.id_field:
        layout = replace(layout, id=columns.named(options.id_field, flag("id_field")))
    else:
        layout = replace(
            layout, id=columns.first(names.ID, lambda value: isinstance(value, str | int | float))
        )
    layout = _with_options(columns, layout, options)
    closes = any(closes_unopened_thinking(str(value)) for value in columns.values(layout.solution or ""))
    return replace(layout, closes_thinking=closes, unread=_unread(columns, layout, options))


def _with_options(columns: FilledFields, layout: Layout, options: ReadOptions) -> Layout:
    listed = [name for name in columns.matching(names.OPTIONS, listed_options) if name != layout.solution]
    lettered = [name for name in "ABCDEFGHIJ" if name in columns.names and name != layout.solution]
    layout = replace(layout, options=tuple(listed[:1] or (lettered if lettered[:2] == ["A", "B"] else ())))
    if not layout.options:
        return layout
    if not options.gold_field and layout.gold in (None, *layout.options):
        named = columns.first(
            (*(name for name in names.GOLD if name != "a"), "label", "correct"),
            lambda value: not isinstance(value, bool) and not is_worked(value),
        )
        layout = replace(layout, gold=None if named == layout.labels else named)
    rows = [row for row in columns.records if names.is_filled(names.lookup(row, layout.gold or ""))]
    golds = [names.lookup(row, layout.gold or "") for row in rows]
    return replace(layout, first_index=first_index(golds, [layout.options_of(row) for row in rows]))


def _unread(columns: FilledFields, layout: Layout, options: ReadOptions) -> tuple[str, ...]:
    if not layout.solution or NO_FIELD in (options.thinking_field, options.gold_field):
        return ()
    read = (*layout.question, layout.solution, layout.thinking, layout.whole, layout.labels, layout.gold)

    def is_unread(record: Record, name: str) -> bool:
        text = record.get(name)
        if not isinstance(text, str) or len(text) < _LONG_TEXT or not is_worked(text):
            return False
        # A copy of the solution, or the question in a template, holds nothing new.
        asked, solution = (str(names.lookup(record, field or "")) for field in (read[0], layout.solution))
        return text.strip() not in solution and asked not in text and repr(text)[1:-1] not in solution

    others = (name for name in columns.names if name not in read and not _PROMPT_NAME.search(name))
    return tuple(name for name in others if any(is_unread(record, name) for record in columns.records))


def _published_layout(columns: FilledFields, options: ReadOptions) -> Layout | None:
    if options.question_field or options.solution_field or options.steps_field:
        return None
    if columns.values("question.problem") and columns.values("label.steps"):
        return Layout(("question.problem",), "PRM800K", "label", gold="question.ground_truth_answer")
    if tagged := columns.first(
        ["input"], lambda value: SHEPHERD_TAG.search(str(value)) and "Step 1:" in value
    ):
        labels = columns.first(["label"], lambda value: isinstance(value, str))
        return Layout((tagged,), "Math-Shepherd", tagged, labels=labels, gold=columns.first(names.GOLD))
    return None


def _general_layout(columns: FilledFields, options: ReadOptions) -> Layout:
    question = _question(columns, options)
    kind, solution = _solution(columns, options, question)
    layout = Layout(question, kind, solution)
    if kind == "steps":
        whole = columns.first(
            (*names.RESPONSE, *names.REFERENCE), lambda value: _is_text(value) and is_worked(value)
        )
        labels = _labels(columns, options)
        signed = labels is not None and (
            "rating" in names.plain(labels)
            or any(isinstance(value, list) and -1 in value for value in columns.values(labels))
        )
        layout = replace(layout, whole=whole, labels=labels, zero_is_neutral=signed)
    elif options.labels_field not in (None, NO_FIELD):
        raise columns.error(
            f"{flag('labels_field')} needs steps that the file gives as a list.", flag("steps_field")
        )
    elif kind in ("response", "reference solution", "samples"):
        layout = replace(layout, thinking=_thinking(columns, layout, options))
    gold, worked = _gold(columns, layout)
    return replace(layout, gold=gold, gold_is_worked=worked)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_thought(value: Any) -> bool:
    """Whether `value` is thinking, rather than a setting such as "high"."""
    if isinstance(value, list):
        return is_content(value) or any(_is_text(item) and _is_thought(item) for item in value)
    return _is_text(value) and (is_worked(value) or not re.fullmatch(r"[A-Za-z]+|[\d.]+", value))


def _thinking(columns: FilledFields, layout: Layout, options: ReadOptions) -> str | None:
    if options.thinking_field:
        return columns.named(options.thinking_field, flag("thinking_field"))
    solution = layout.solution or ""
    like_thinking = [
        name
        for name in columns.matching(columns.names, is_worked)
        if (_THINKING_NAME.search(name) or names.plain(name) == "chainofthought")
        and not (
            _NOT_THINKING_NAME.search(name) or _REFERENCE_NAME.match(name) or _RESPONSE_NAME.search(name)
        )
    ]
    # Beside `gemini_attempt`, the thinking is in `gemini_thinking` and not in `deepseek_thinking`.
    author = solution.partition("_")[0] + "_"
    paired = [name for name in like_thinking if name.startswith(author)]
    taken = (*layout.question, solution, options.gold_field)
    found = columns.matching((*paired, *names.THINKING, *like_thinking), _is_thought)
    if layout.kind == "samples":  # Each sample has thinking of its own.
        found = columns.matching(found, _is_list)
    return next((name for name in found if name not in taken), None)


def _is_list(value: Any) -> bool:
    return isinstance(value, list) and not is_chat(value) and not is_content(value)


def _is_chats(value: Any) -> bool:
    """Whether `value` is a list of conversations, each of which is a sample."""
    return _is_list(value) and has_reply(unwrapped(value[0]))


def _is_question(value: Any) -> bool:
    return _is_text(value) or is_chat(value) or is_content(value)


def _question(columns: FilledFields, options: ReadOptions) -> tuple[str, ...]:
    if options.question_field and (named := columns.named(options.question_field, flag("question_field"))):
        return (named,)
    taken = {names.plain(name) for name in (options.solution_field, options.steps_field) if name}
    found = (
        columns.first((name for name in names.QUESTION if names.plain(name) not in taken), _is_question)
        or columns.first(names.CHAT, is_chat)
        or columns.first(columns.names, lambda value: is_chat(value) or _is_chats(value))
        or columns.first(
            (name for name in names.VAGUE_QUESTION if name not in taken),
            lambda value: _is_text(value) and (" " in value.strip() or is_worked(value)),
        )
    )
    if not found and (empty := names.key_of(dict.fromkeys(columns.names), "question")):
        raise columns.error(f"{empty!r} holds no text in the first rows.", flag("question_field"))
    if not found:
        raise columns.error(
            "No field looks like the question.", f"{flag('question_field')} (and {flag('solution_field')})"
        )
    if names.plain(found) == "instruction":  # Alpaca
        return (found, *columns.matching(["input"], _is_text))
    if names.plain(found) == "question":  # SVAMP
        return (*columns.matching(["body"], _is_text), found)
    return (found,)


def _is_pool(value: Any) -> bool:
    """Whether each item of a list ends in a final answer, as samples do and steps do not."""
    return len(value) > 1 and all(isinstance(item, str) and marked_answer(item) for item in value[:8])


def _kind_of(columns: FilledFields, name: str) -> Kind:
    """What a field holds that is known to be the solution."""
    is_reference = name in columns.matching(names.REFERENCE)
    if columns.mostly(name, _is_list):
        is_steps = is_reference or name in columns.matching(names.STEPS + names.THINKING)
        if names.plain(name) == "completions":  # TRL's name for steps, and everyone else's for samples.
            is_steps = bool(columns.matching(names.LABELS))
        elif names.plain(name) == "solution" and all(
            _is_list(v) and len(v) == 1 for v in columns.values(name)
        ):
            return "reference solution"
        is_pool = columns.mostly(name, lambda value: _is_list(value) and _is_pool(value))
        return "steps" if is_steps and not is_pool else "samples"
    if name in columns.matching(names.CODE) and columns.mostly(name, lambda value: is_code(str(value))):
        return "code"
    return "reference solution" if is_reference else "response"


def _solution(
    columns: FilledFields, options: ReadOptions, question: tuple[str, ...]
) -> tuple[Kind | None, str | None]:
    if options.steps_field:
        name = columns.named(options.steps_field, flag("steps_field"))
        return "steps" if name else None, name
    if options.solution_field:
        name = columns.named(options.solution_field, flag("solution_field"))
        return _kind_of(columns, name) if name else None, name
    if steps := columns.first(names.STEPS, _is_list):
        return "steps", steps
    free = [name for name in columns.names if name not in question and name != options.gold_field]
    if name := _likeliest(columns, free):
        return _kind_of(columns, name), name
    if nested := _nested_reply(columns.records[0], free):
        raise SSAEError(
            f"No field at the top of a row holds the solution, but {nested!r} may. Read it with "
            f"{flag('solution_field', nested)}, or give 'none' to read the questions alone."
        )
    # Reading such a file as questions alone would drop its solutions in silence.
    asked = str(next(iter(columns.values(question[-1])), ""))
    unknown = [
        name
        for name in columns.matching(free, is_worked)
        if name not in columns.matching(("system", "system_prompt", "choices", *names.QUESTION, *names.CHAT))
        and asked not in str(columns.values(name)[0])  # Only the question again, in a template.
    ]
    if unknown or question[0] in columns.matching(names.VAGUE_QUESTION):
        longest = max(unknown, key=lambda name: len(str(columns.values(name)[0])), default=None)
        likely = f", but {longest!r} may hold it" if longest else ""
        raise columns.error(
            f"No field has a usual name for the solution{likely}.",
            f"{flag('solution_field')} (or give 'none')",
        )
    return None, None


def _nested_reply(record: Record, outer: list[str]) -> str | None:
    """The path of a field inside another that has the name and the look of a model's output."""
    level = [(name, record.get(name)) for name in outer]
    for _ in range(_NESTING):
        inside: list[tuple[str, Any]] = []
        for path, value in level:
            if isinstance(value, dict):
                inside += [(f"{path}.{key}", item) for key, item in value.items()]
            elif isinstance(value, list) and value:
                inside.append((f"{path}.0", value[0]))
        for path, value in inside:
            is_named = _OUTPUT_NAME.search(path) and not _REFERENCE_NAME.match(path.rpartition(".")[2])
            if has_reply(value) or (is_named and _is_text(value) and is_worked(value)):
                return path
        level = inside
    return None


def _is_run(columns: FilledFields, chat: str, replies: list[str]) -> bool:
    """Whether a chat holds more of the model's work than the fields beside it that hold its last reply."""

    def has_turns(value: Any) -> bool:
        roles = roles_in(value) if is_chat(value) else []
        return "tool" in roles or roles.count("assistant") > 1

    if not any(map(has_turns, columns.values(chat))):
        return False
    first, replies = columns.values(chat)[0], [name for name in replies if name != chat]
    if not replies or not is_chat(first):
        return not replies
    ending = "\n".join(text for _, text in messages_of(first, "assistant", lambda what: None)[-3:])
    return all(str(columns.values(name)[0]).strip()[-_LONG_TEXT:] in ending for name in replies)


def _is_generated(value: Any) -> bool:
    """Whether `value` is a server's list of outputs. The `choices` of a multiple-choice question are not."""
    is_objects = _is_list(value) and isinstance(value[0], dict)
    return is_objects and bool(
        {"finish_reason", "finishReason", "message", "index", "content"} & set(value[0])
    )


def _likeliest(columns: FilledFields, free: list[str]) -> str | None:
    """Given steps come first, then samples, then a model's response, then a reference solution."""

    def among(group: Iterable[str], test: Callable[[Any], object] = lambda value: True) -> list[str]:
        return [name for name in columns.matching(group, test) if name in free or name not in columns.names]

    plural = (name for name in names.SAMPLES + names.RESPONSE if name != "choices")
    lists = among(plural, lambda value: _is_list(value) and is_worked(value))
    lists += among(names.SAMPLES, _is_generated)
    lists += columns.matching(columns.names, _is_chats)
    references = among(names.REFERENCE + names.THINKING + names.STEPS, is_worked)
    like_responses = among(names.VAGUE_RESPONSE, is_worked) + [
        name
        for name in among(free, is_worked)
        if _RESPONSE_NAME.search(name) and not _REFERENCE_NAME.match(name) and name not in references
    ]
    chats = [name for name in columns.names if any(map(has_reply, columns.values(name)))]
    # These hold a solution however short it is, unless it is a bare answer under `solution`.
    last_resorts = [
        *among(names.CODE),
        *among(["text"], is_worked),
        *among(names.RESPONSE),
        *(name for name in chats if name in free),
        *chats,
        *among(["solution"], lambda value: _is_text(value) and not is_bare(value)),
        *among(("samples", "responses", "outputs", "completions", "generations", "resps"), _is_list),
    ]
    # A list of thoughts beside a reply is its thinking, and not its steps.
    has_reply_field = among(names.RESPONSE, is_worked) or lists
    stepwise = [name for name in references if not (has_reply_field and name in among(names.THINKING))]
    # However short a reply is, thinking beside it does not take its place.
    empty = [name for name in free if name in (*names.RESPONSE, "content") and not columns.values(name)]
    short_replies = among(names.RESPONSE, _is_text) + empty if among(names.THINKING, is_worked) else []
    replies = among(names.RESPONSE, is_worked) + like_responses
    runs = [name for name in chats if name not in columns.matching(names.QUESTION)]
    return (
        next((name for name in lists + stepwise if _kind_of(columns, name) == "steps"), None)
        or columns.only(lists)
        or next((name for name in runs if _is_run(columns, name, replies)), None)
        or columns.only(among(names.RESPONSE, is_worked))
        or next((name for name in columns.matching(names.CHAT) if name in chats), None)
        or columns.only(like_responses)
        or next(iter(short_replies + references + last_resorts), None)
    )


def _labels(columns: FilledFields, options: ReadOptions) -> str | None:
    if options.labels_field:
        return columns.named(options.labels_field, flag("labels_field"))

    def is_labels(value: Any) -> bool:
        if isinstance(value, list):
            return all(map(is_verdict, value))
        return bool(re.fullmatch(r"-?\d+(?:\.0)?", str(value).strip()))

    return columns.first(names.LABELS, is_labels)


def _labels_are_gold(columns: FilledFields, label: str, solution: str | None) -> bool:
    """Whether `label` holds gold answers, as in RL frameworks, and not verdicts or the names of classes."""
    values = columns.values(label)
    if all(map(is_verdict, values)) or any(isinstance(value, list) for value in values):
        return False

    def is_stated(record: Record) -> bool:
        stated = marked_answer(str(names.lookup(record, solution or ""))[-_LONG_TEXT:], kind="words")
        return str(stated).casefold() == str(record.get(label)).casefold()

    return columns.mostly(label, lambda value: _ANSWER_LIKE.search(str(value))) or any(
        map(is_stated, columns.records)
    )


def _gold(columns: FilledFields, layout: Layout) -> tuple[str | None, bool]:
    """The field with the gold answer, and whether it is a worked solution that ends in it."""
    used = (*layout.question, layout.solution, layout.thinking)

    def is_gold(value: Any) -> bool:
        # A list as long as the pool holds the samples' own answers.
        per_sample = layout.kind == "samples" and isinstance(value, list) and len(value) > 1
        return not isinstance(value, dict) and not is_worked(value) and not per_sample

    short = [name for name in columns.matching(names.GOLD, is_gold) if name not in used]
    if short:
        return short[0], False
    label = columns.first(["label"], is_gold) if layout.kind != "steps" else None
    if label and _labels_are_gold(columns, label, layout.solution):
        return label, False
    worked = columns.matching(
        names.GOLD + names.REFERENCE, lambda value: _is_text(value) and is_worked(value)
    )
    # A `solution` beside given steps is the same solution again, not a reference.
    if layout.kind == "steps":
        worked = [name for name in worked if names.plain(name) != "solution"]
    marked = [
        name for name in worked if name not in used and columns.mostly(name, lambda v: marked_answer(str(v)))
    ]
    stated = [
        name
        for name in worked
        if name not in used
        and name in columns.matching((*names.PLAINLY_GOLD, "answer", "target", "gt", "答案"))
    ]
    return next(((name, True) for name in marked + stated), (None, False))
