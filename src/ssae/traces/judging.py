"""A trace's final answer, and whether it is right."""

from dataclasses import replace

from ssae.traces.answers.choices import as_letter, options_in
from ssae.traces.answers.closing import Asked
from ssae.traces.answers.equivalence import compare_answers, kind_of, letter_of, plainly_equal
from ssae.traces.answers.extraction import answer_readings, extract_answer, published_answer
from ssae.traces.answers.runs import answering_text
from ssae.traces.files import names
from ssae.traces.files.fields import Layout
from ssae.traces.files.given_steps import is_verdict, verdict
from ssae.traces.files.rows import Notice
from ssae.traces.trace import Trace


def judged(trace: Trace, layout: Layout, options: list[str], notice: Notice) -> Trace:
    """`trace` with its final answer, judged by the gold answer or else by the file's own verdict.

    With `options`, or options in the question, both the answer and the gold answer become letters. A
    solution that gives no answer is not judged wrong.
    """
    gold = trace.gold
    if gold is not None and (options := options or options_in(trace.question)) and not letter_of(gold):
        gold = as_letter(gold, options, layout.first_index)
    if trace.cut_off or not layout.solution:
        return replace(trace, gold=gold)
    kind = kind_of(gold) if gold else "choice" if options else None
    answer = None if layout.kind == "code" else _answer(trace, Asked(kind, trace.question), gold)
    if options and kind == "choice" and not (answer and letter_of(answer)):
        readings = (answer, extract_answer(answering_text(trace, "words"), kind="words"))
        letters = (letter_of(as_letter(reading, options)) for reading in readings if reading)
        answer = next(filter(None, letters), answer)
    flag = trace.metadata.get(names.first_filled(trace.metadata, names.CORRECT) or "")
    correct = verdict(flag) if is_verdict(flag) else None
    if layout.solution_is_gold and correct is None and answer == published_answer(trace.text):
        gold = answer
    if gold is not None:
        compared = None if answer is None else compare_answers(gold, answer)
        correct = correct if compared is None else compared
        if correct is None and answer is None:
            notice("solutions that give no final answer, and count as neither right nor wrong")
        elif correct is None:
            notice("answers that could not be compared with the gold answer, and count as unknown")
    return replace(trace, answer=answer, gold=gold, correct=correct)


def _answer(trace: Trace, asked: Asked, gold: str | None) -> str | None:
    """The final answer. Where "1,250" can be read in two ways, the model has the benefit of the doubt."""
    usual, *others = answer_readings(answering_text(trace, asked.kind), False, asked)
    return next((other for other in others if gold and other and plainly_equal(gold, other)), usual)
