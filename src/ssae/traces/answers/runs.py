"""The final answer of a run: a trace with tool calls or several turns."""

import re

from ssae.traces.answers.equivalence import Kind
from ssae.traces.answers.extraction import marked_answer
from ssae.traces.steps.calls import finishes, handed_in
from ssae.traces.trace import Step, Trace

_BARE = re.compile(r"\W*+(?:\d\S*+|[A-J]\W*+)")


def _is_before_reply(step: Step, last_turn: int) -> bool:
    return step.thinking or step.kind == "call" or step.turn < last_turn


def answering_text(trace: Trace, kind: Kind | None = None) -> str:
    """The text in which to look for the final answer.

    Of a run, that is what its last call hands in, or else its last words if they mark an answer. A run is
    full of numbers that answer nothing, so for any other the text is empty.
    """
    if not trace.is_run:
        return trace.text
    *steps, last = trace.steps
    end, words = len(trace.text), ""
    if last.kind == "call":
        if not finishes(last.text):
            return ""
        answer, words = handed_in(last.text)
        if answer is not None:
            return f"<answer>{answer}</answer>"
        end = last.start or 0
    else:
        steps.append(last)
    start = next((step.end for step in reversed(steps) if _is_before_reply(step, last.turn)), 0)
    reply = f"{trace.text[start:end]}\n{words}".strip().removeprefix("</think>").strip()
    return reply if marked_answer(reply, kind=kind) or _BARE.fullmatch(reply) else ""
