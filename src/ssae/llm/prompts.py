"""The questions to sample, and the prompts that ask them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.llm.llm_config import SampleConfig
from ssae.traces import ReadOptions, Source, TraceReader, question_hash, question_key

STOP = ("\nQuestion:",)
"""After worked examples, a model goes on to make up questions of its own."""

_USUAL_SHOTS = 4
# Model-written, and not among the corpus's questions.
_EXAMPLES = (
    (
        "A ferry has 3 decks with 45 seats on each. If 28 seats are empty, how many are taken?",
        "The ferry has 3 * 45 = 135 seats.\nOf these, 135 - 28 = 107 are taken.\nThe answer is 107.",
    ),
    (
        "Noor threads 36 red beads and 48 white beads into bracelets of 12 beads. How many does she make?",
        "Noor has 36 + 48 = 84 beads.\nShe makes 84 / 12 = 7 bracelets.\nThe answer is 7.",
    ),
    (
        "A tent costs $80. It is sold at 25% off, and delivery costs $6. What is the total?",
        "The discount is 80 * 0.25 = 20 dollars.\nThe tent then costs 80 - 20 = 60 dollars.\n"
        "With delivery, the total is 60 + 6 = 66 dollars.\nThe answer is 66.",
    ),
    (
        "Emil rows for 15 minutes. His aunt rows twice as long. For how many minutes do they row in all?",
        "His aunt rows for 2 * 15 = 30 minutes.\nIn all they row for 15 + 30 = 45 minutes.\n"
        "The answer is 45.",
    ),
)


class Question(NamedTuple):
    id: str
    text: str
    gold: str | None
    metadata: dict[str, Any]


def read_questions(data: Source, options: ReadOptions) -> list[Question]:
    """Each distinct question once, without the fields that describe single traces. `limit` counts these."""
    source = data if isinstance(data, TraceReader) else TraceReader(data, replace(options, limit=None))
    found: dict[int, Question] = {}
    varying: set[str] = set()
    repeats = 0
    for trace in source:
        if not trace.question:  # It was given as a bare text.
            trace = replace(trace, question=trace.text)
        key = question_key(trace.question)
        if first := found.get(key):
            varying |= {k for k, v in first.metadata.items() if repr(trace.metadata.get(k)) != repr(v)}
            if trace.question == first.text:  # A file of samples has the gold answer of this spelling.
                found[key] = first._replace(gold=first.gold or trace.gold)
            repeats += 1
        elif len(found) == options.limit:
            for warning in source.summary.warnings():  # It warns by itself only when read to the end.
                log.warning(warning)
            break
        else:
            name = trace.id.removesuffix("/0") if trace.metadata.get("sample") == 0 else trace.id
            found[key] = Question(name, trace.question, trace.gold, trace.metadata)
    if repeats:
        log.info("%d traces repeat an earlier one's question. Each question is sampled once.", repeats)
    return [
        question._replace(metadata={k: v for k, v in question.metadata.items() if k not in varying})
        for question in found.values()
    ]


def _read_examples(path: str, count: int, questions: Sequence[Question]) -> list[tuple[str, str]]:
    """A question that is to be sampled is no example in any spelling, so the coarse hash decides."""
    asked = {question_hash(question.text) for question in questions}
    usable = (t for t in TraceReader(path) if t.steps and question_hash(t.question) not in asked)
    examples = []
    for trace in islice(usable, count):
        lines = [step.text for step in trace.steps]
        if trace.answer and not any(mark in lines[-1] for mark in ("answer is", "\\boxed")):
            lines.append(f"The answer is {trace.answer}.")
        examples.append((trace.question, "\n".join(lines)))
    if len(examples) < count:
        raise SSAEError(
            f"{path} has {len(examples)} solutions to questions that are not being sampled, and {count} are "
            f"wanted. Lower {flag('shots')}, or give other {flag('examples')}."
        )
    return examples


def prompt_template(config: SampleConfig, chat: bool, questions: Sequence[Question]) -> tuple[str, str]:
    """The text before each question and the text after it."""
    shots = config.shots
    if shots is None:
        shots = _USUAL_SHOTS if config.examples or not chat else 0
    if config.examples and not shots:
        raise SSAEError(
            f"With {flag('shots', 0)}, none of {flag('examples')} would be shown. Leave one of the two out."
        )
    if config.examples:
        examples = _read_examples(config.examples, shots, questions)
    elif shots > len(_EXAMPLES):
        raise SSAEError(
            f"{len(_EXAMPLES)} worked examples are built in. For {shots}, give {flag('examples')}."
        )
    else:
        examples = list(_EXAMPLES[:shots])
    before = "".join(f"Question: {question}\nAnswer: {solution}\n\n" for question, solution in examples)
    if chat:
        return before and f"{before}Question: ", config.instruction and f"\n\n{config.instruction}"
    if config.instruction != SampleConfig.instruction:
        raise SSAEError(
            f"{flag('instruction')} is for chat models. Show this one what you want with {flag('examples')}."
        )
    return f"{before}Question: ", "\nAnswer:"
