"""The final answer of a solution."""

import re
from itertools import pairwise

from ssae.traces.boundaries import Prose
from ssae.traces.markup import CALCULATOR_NOTE, answer_lines, regions
from ssae.traces.maths import brace_partners, unbreakable_spans
from ssae.traces.names import word_list
from ssae.traces.source_code import blocks

_LONGEST = 1_000
# Without a marker, an answer stands near the end.
_TAIL = 4_000

_BOX = re.compile(r"\\(?:boxed|fbox|framebox)(?:\s{0,3}(\{)| ([^\s${}]{1,40})(?= ?\$))")
_NEXT_QUESTION = re.compile(r"\n[ \t]*+(?:Question|Problem|Q):")
_PHRASE = re.compile(
    r"(?:\banswers?|\b(?:correct|right|best) (?:option|choice))[* ]{0,3}"
    r"(?:(?:is|are|(?:would|will|should|must) be)\b[* ]{0,3}:?|[:：=]|(?<=[#*] Answer)\n|(?<=Answer\*\*)\n)"
    r"|答案[是为]?[:：]?",
    re.I,
)
_NUMBER_AND_STOP = re.compile(r"\d++\**+\.\**+(?=\s)")
_NO_ANSWERS = word_list("correct right wrong incorrect reasonable consistent valid confirmed unique")
_CHOICE = re.compile(
    r"(?:(?:option|choice) )?(?:\(([A-Ja-e])\)|([A-J])(?=[).:\n]|\Z| - \D{2}))(?!\s?[-+*/^(=])", re.I
)
# A plain space groups thousands too, except as in "5 100-meter races" and "2 100/300".
_THOUSANDS = r"(?:,|\{,\}|\\,|[\u00a0\u2009\u202f]| (?!\d{3}[-/]))"
_DIGITS = rf"(?:\d{{1,3}}(?:{_THOUSANDS}\d{{3}})++(?!\d)|\d++)(?:\.\d++)?|\.\d++"
_NUMBER = re.compile(
    rf"(?P<sign>(?<![\w)\]}}%])[-−])?(?:\\?[$€£¥])?(?<![A-Za-z\d^_.])"
    rf"(?P<digits>\d{{1,2}}:\d\d(?!\d)|(?:\d++ (?=\d++/\d))?(?:{_DIGITS})(?:/\d++|[eE][-+]?\d++)?%?)"
)
_PROSE_WORD = re.compile(r"(?<![\\\w{])(?!(?:sqrt|sin|cos|tan|log|ln|exp|pi)\b)[^\W\d_]{2,}")
_DELIMITERS = re.compile(r"\A(?:\$\$?|\\[(\[])|(?:\$\$?|\\[)\]])\Z")
_UNFINISHED = re.compile(
    r"(?:[,:;=+×/(\[{-]|\s\*|\b(?:a|an|and|are|be|but|by|for|if|is|of|or|so|that|the|then|to|we|which|with"
    r"|perhaps|maybe|wait|get|gives|equals|has|need|let))\Z",
    re.I,
)


def extract_answer(text: str, cut_off: bool = False) -> str | None:
    """The final answer of a solution, or None if it gives none.

    Answer tags, `####`, the last box and a closing phrase count in that order, and then the last number.
    Thinking counts only if it ends on a marked answer. Text that was `cut_off` needs a marker outside it.
    """
    parts = regions(text)
    last_thinking = max((index for index, part in enumerate(parts) if part.thinking), default=-1)
    reply = "\n".join(text[part.start : part.end] for part in parts[last_thinking + 1 :])
    if marked := marked_answer(reply, cut_off):
        return marked
    if cut_off:
        return None
    if last_thinking < 0:
        return _last_number(reply)
    thinking = text[parts[last_thinking].start : parts[last_thinking].end].rstrip()
    closing = re.split(r"(?<=[.?!])\s", thinking[-_LONGEST:])[-1]
    is_settled = closing.endswith((".", "}", "$", "\\]", "\\)")) or "####" in closing
    return _last_number(reply) or (marked_answer(closing) if is_settled else None)


def marked_answer(text: str, cut_off: bool = False) -> str | None:
    """The answer that `text` marks as such."""
    # A base model goes on to invent the next question, and answers that too.
    if (run_on := _NEXT_QUESTION.search(text)) and (first := _marked(text[: run_on.start()], False)):
        return first
    return _marked(text, cut_off)


def _marked(text: str, cut_off: bool) -> str | None:
    # In a program, "answer = x" and "####" are only code.
    prose = "\n".join(text[block.start : block.end] for block in blocks(text) if not block.code)
    return _tagged(text) or published_answer(prose) or _boxed(text) or _phrased(prose, cut_off)


def published_answer(text: str) -> str | None:
    """The answer as GSM8K and MATH mark it: after `####`, or in the last box."""
    for line in answer_lines(text):
        if value := line[1].strip():
            return _boxed(value) or _phrased(value, False) or _tidied(value)
    return _boxed(text)


def gold_answer(value: str | None, is_worked: bool) -> str | None:
    """A gold answer without its markers. `value` may be a worked solution that ends in it."""
    if value is None:
        return None
    if is_worked:
        return extract_answer(value) or (value if len(value) < 200 else None)
    return marked_answer(value) or _tidied(value)


def _tidied(value: str) -> str:
    """A plain number without currency and thousands separators; anything else as it is."""
    number = _NUMBER.fullmatch(value.strip("*").removesuffix("."))
    return _spelled(number) if number else value


def _spelled(number: re.Match[str]) -> str:
    return ("-" if number["sign"] else "") + re.sub(rf"{_THOUSANDS}(?=\d{{3}})", "", number["digits"])


def _tagged(text: str) -> str | None:
    _, tag, after = text.rpartition("<answer>")
    inside, closed, _ = after.partition("</answer>")
    inside = inside.strip()
    if not tag or not closed or not inside:
        return None
    if marked := _boxed(inside) or _phrased(inside, False):
        return marked
    # Some prompts ask for a whole explanation between the tags.
    is_brief = "\n" not in inside and len(inside.split()) <= 8
    return (_stated(inside) or inside) if is_brief else _last_number(inside)


def _boxed(text: str) -> str | None:
    boxes = list(_BOX.finditer(text))
    partners = brace_partners(text) if boxes else {}
    for box in reversed(boxes):
        end = partners.get(box.start(1), -1)
        inside = box[2] or (text[box.end() : end] if 0 < end < box.end() + _LONGEST else "")
        if inside.strip():
            return inside.strip()
    return None


def _phrased(text: str, cut_off: bool) -> str | None:
    for phrase in reversed(list(_PHRASE.finditer(text))[-20:]):
        rest = text[phrase.end() : phrase.end() + _LONGEST].lstrip(" \t\n*:")
        prose = Prose(rest)
        choice = _CHOICE.match(rest.replace("**", ""))
        if choice and (choice[1] or choice[2].isupper()):
            return (choice[1] or choice[2]).upper()
        # To `Prose`, "18." at the start is the number of a list item.
        ends = [*prose.sentences(), *prose.lines(), len(rest)]
        end = number.end() if (number := _NUMBER_AND_STOP.match(rest)) else min(ends)
        sentence = rest[:end].strip()
        # A bare "Answer:" also opens a whole solution.
        is_final = text[max(phrase.start() - 6, 0) : phrase.start()].lower() == "final "
        is_heading = phrase[0].replace("*", "").lower() == "answer:" and not is_final and "=" in rest[end:]
        is_cut = cut_off and end == len(rest) and not sentence.endswith(".")
        if not (is_heading or is_cut or sentence.endswith("?")) and (answer := _stated(sentence)):
            return answer
    return None


def _stated(sentence: str) -> str | None:
    """The answer in the words that follow a closing phrase."""
    sentence = CALCULATOR_NOTE.sub("", sentence).replace("**", "").strip().rstrip(".。!")
    if not sentence or len(sentence) > _LONGEST or "\\boxed" in sentence:
        return None
    spans = [
        span for span in unbreakable_spans(sentence) if _DELIMITERS.match(sentence[span.start : span.end])
    ]
    if spans and not _NUMBER.search(sentence, 0, spans[0].start):
        maths = [_result(sentence[span.start : span.end]) for span in spans]
        between = {sentence[a.end : b.start].strip(" ,") for a, b in pairwise(spans)}
        return ", ".join(maths) if between <= {"", "and", "or"} else maths[-1]
    if not _PROSE_WORD.search(sentence):
        return _result(sentence)
    numbers = _NUMBER.finditer(sentence, sentence.rfind("=") + 1)
    # In "the 400-meter race takes 36 seconds", the first number only names the race.
    if number := min(numbers, key=lambda it: sentence[it.end() : it.end() + 1] == "-", default=None):
        return _spelled(number)
    is_name = len(sentence.split()) <= 3 and (sentence[0].isupper() or " " not in sentence)
    return sentence if is_name and not _UNFINISHED.search(sentence) and sentence not in _NO_ANSWERS else None


def _result(maths: str) -> str:
    """An expression without its delimiters; of a calculation, only what it comes to."""
    if not _NUMBER.fullmatch(maths):
        maths = _DELIMITERS.sub("", maths).strip().rstrip(".,")
    left, equals, right = maths.rpartition("=")
    is_calculation = "," not in left and (
        _NUMBER.fullmatch(right.strip()) or not re.search(r"(?<![\\a-z])[a-z]", left)
    )
    return _tidied(right.strip() if equals and is_calculation else maths)


def _last_number(text: str) -> str | None:
    filled = [block for block in blocks(text) if text[block.start : block.end].strip()]
    # The last number in a program, or in the words about it, is not its result, unless the program was run.
    if not filled or filled[-1].code or (any(block.code for block in filled) and "```output" not in text):
        return None
    tail = CALCULATOR_NOTE.sub(r" \1 ", text[filled[-1].start : filled[-1].end][-_TAIL:]).rstrip()
    numbers = list(_NUMBER.finditer(tail))
    if (
        not numbers
        or _UNFINISHED.search(tail[-20:])
        or "\\boxed{" in tail[-_LONGEST:].replace("\\boxed{}", "")
    ):
        return None
    for start, end, _ in unbreakable_spans(tail):
        if start <= numbers[-1].start("digits") < end:
            result = _result(tail[start:end]).rpartition("=")[2].strip()
            return _tidied(result) if "\\begin" not in tail[start:end] and result else _spelled(numbers[-1])
    return _spelled(numbers[-1])
