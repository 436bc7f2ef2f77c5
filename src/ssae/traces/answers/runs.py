"""The final answer of a run: a trace with tool calls or several turns."""

import re

from ssae.traces.answers.equivalence import Kind
from ssae.traces.answers.extraction import extract_answer, marked_answer
from ssae.traces.steps.calls import finishes, handed_in
from ssae.traces.trace import Trace

_BARE = re.compile(r"\W*+(?:\d\S*+|[A-J]\W*+)")


def run_answer(trace: Trace, kind: Kind | None = None) -> str | None:
    """What a run hands in with its last call, or marks as its answer in its last words.

    A run is full of numbers that answer nothing, so none is picked from an unmarked sentence.
    """
    *steps, last = trace.steps
    end, words = len(trace.text), ""
    if last.kind == "call":
        if not finishes(last.text):
            return None
        answer, words = handed_in(last.text)
        if answer is not None:
            return extract_answer(f"<answer>{answer}</answer>", kind=kind)
        end = last.start or 0
    else:
        steps.append(last)
    earlier = (
        step for step in reversed(steps) if step.thinking or step.kind == "call" or step.turn < last.turn
    )
    start = next((step.end for step in earlier), 0)
    reply = f"{trace.text[start:end]}\n{words}".strip().removeprefix("</think>").strip()
    return (
        extract_answer(reply, kind=kind)
        if marked_answer(reply, kind=kind) or _BARE.fullmatch(reply)
        else None
    )
