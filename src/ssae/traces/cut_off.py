"""Whether a solution was cut off before its end."""

import re

from ssae.traces.answers.extraction import UNFINISHED, final_answer_of_thinking, marked_answer, runs_on
from ssae.traces.files import names
from ssae.traces.files.rows import Record
from ssae.traces.steps.endings import thinks_aloud
from ssae.traces.steps.markup import END_TOKEN, ends_in_token, regions
from ssae.traces.steps.source_code import blocks

_FINISH = frozenset(
    map(names.plain, ("finish_reason", "finish_reasons", "stop_reason", "done_reason", "incomplete_details"))
)
_OUT_OF_TOKENS = re.compile(r"length|max_?(?:output_|new_)?tokens|context_window", re.I)
_TAIL = 400
# Chinese and Japanese put no space between words: a comma, a linking word or a particle at the very end.
_DANGLING_UNSPACED = re.compile(
    r"(?:[，、：；（]|所以|因此|但是|然后|那么|因为|如果|就是|等于|需要|ので|から|そして|つまり|しかし|[はがをに])\Z"
)
_CLOSED = re.compile(
    r"(?:[.!?。！？।](?:[\"'”’)\]*_`]|\$|\\\))*+|\\\]|\$\$|```|[\U0001f000-\U0001faff✓✔✅∎■])\Z"
)
_OPEN_MATHS = re.compile(r"(?:\\[(\[](?:(?!\\[)\]]).)*+|\\(?:boxed|frac|text)\{[^}]*+|\\)\Z", re.S)
_ANSWER_LINE = re.compile(
    r"####|</answer>|\\boxed\{.*\}[^{\\]{0,20}(?:\\\))?\Z|answer(?: is|\**:)[^,]{1,40}\Z", re.I
)
_CONCLUDES = re.compile(
    r"\W*+(?:so|thus|therefore|hence)\b(?!.*\b(?:if|let|but)\b).*\b(?:is|are|has) .*\d", re.I
)


def hit_length_limit(metadata: Record) -> bool | None:
    """Whether the sampler stopped at its length limit; None if it does not say how it stopped."""
    reasons = [value for key, value in metadata.items() if names.plain(key) in _FINISH and value]
    for holder in ("meta_info", "response", "response_metadata"):
        if isinstance(inner := metadata.get(holder), dict):
            reasons += [value for key, value in inner.items() if names.plain(key) in _FINISH and value]
    if reasons:
        return any(_OUT_OF_TOKENS.search(str(reason)) for reason in reasons)
    finished = str(metadata.get("finished")).lower()
    return {"true": False, "false": True}.get(finished)


def concludes(text: str) -> bool:
    """Whether `text` ends on an answer that it marks as such."""
    tail = END_TOKEN.sub("", text[-_TAIL:]).rstrip()
    is_settled = _CLOSED.search(tail[-12:]) or _ANSWER_LINE.search(tail.rpartition("\n")[2])
    return bool(is_settled and marked_answer(tail.rpartition("\n\n")[2] if tail.endswith(".") else tail))


def breaks_off(text: str, is_thinking: bool) -> bool:
    """Whether the last sentence of `text` is unfinished. In thinking, a missing full stop shows that."""
    tail = text[-_TAIL:].rstrip()
    if not tail or _CLOSED.search(tail[-12:]) or ends_in_token(tail):
        return False
    line = tail.rpartition("\n")[2].strip()
    is_dangling = (UNFINISHED.search(line[-20:]) and len(text.split(maxsplit=3)) > 3) or (
        len(text) > 10 and _DANGLING_UNSPACED.search(line[-3:])
    )
    is_open = is_dangling or ("\\" in tail and _OPEN_MATHS.search(tail))
    if not (is_open or is_thinking) or list(blocks(text))[-1].code:
        return False
    if is_open:
        return not _ANSWER_LINE.search(line) or not marked_answer(line) or line.endswith("{")
    is_bare_answer = len(line) < 20 and tail.endswith(f"\n\n{line}") and not line[:2].isalpha()
    return not is_bare_answer and not _CONCLUDES.match(line.rpartition(". ")[2]) and not marked_answer(line)


def is_cut_off(text: str, limit_hit: bool | None) -> bool:
    """Whether a solution stops before its answer, by the sampler's word if there is one, or else by its text.

    A write-up that breaks off after the model has given its final answer does not count.
    """
    *earlier, last = regions(text)
    if last.thinking:
        return True
    if limit_hit is not None:
        return limit_hit and not runs_on(text)
    reply = text[last.start :]
    if earlier and not reply.strip():  # Whatever kept the thinking apart has closed it.
        return earlier[-1].thinking and breaks_off(
            text[earlier[-1].start : earlier[-1].end], is_thinking=True
        )
    if not breaks_off(reply, is_thinking=False):
        is_thinking = not earlier and thinks_aloud(reply)
        return is_thinking and breaks_off(reply, is_thinking=True) and not concludes(reply)
    return not runs_on(reply) and not (
        earlier and (marked_answer(reply, True) or final_answer_of_thinking(text))
    )
