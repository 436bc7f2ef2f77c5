"""The final answer of a solution."""

import re
from itertools import pairwise

from ssae.traces.answers.closing import (
    VERB_BEFORE,
    Asked,
    closing_sentence,
    is_aside,
    is_part,
    is_stray,
    names_result,
    singled_out,
)
from ssae.traces.answers.equivalence import Kind, plainly_equal
from ssae.traces.answers.letters import chosen_letter, labelled_option, leading_letters
from ssae.traces.answers.numerals import (
    NUMBER,
    in_ascii_digits,
    spelled,
    tidied,
    with_decimal_points,
    writes_decimal_comma,
)
from ssae.traces.answers.phrases import closing_phrases
from ssae.traces.steps.boundaries import Prose
from ssae.traces.steps.markup import CALCULATOR_NOTE, END_TOKEN, answer_lines, regions
from ssae.traces.steps.maths import brace_partners, unbreakable_spans
from ssae.traces.steps.source_code import blocks
from ssae.traces.word_lists import word_list

_LONGEST = 1_000
# Without a marker, an answer stands near the end.
_TAIL = 1_500
# The most words of an answer that is a phrase.
_BRIEF = 8
_BRIEF_IF_MARKED = 15
_ANYTHING = Asked()

_BOX = re.compile(r"\\(?:boxed|fbox|framebox)(?:\s{0,3}(\{)| ([^\s${}]{1,40})(?= ?\$))")
_NEXT_QUESTION = re.compile(r"\n[ \t]*+(?:Question|Problem|Q):")
_NUMBER_AND_STOP = re.compile(r"\d++\**+\.\**+(?=\s)")
_SUPPOSES = re.compile(r"\b(?:if|whether|suppose|assume|assuming)(?: that)? (?:the|my|our) (?:\w+ )?\Z", re.I)
_UNSEEN = re.compile(r"\x1b\[[\d;]*+m|\0")
# Between digits, such a space groups thousands.
_SPACE_BY_WORD = re.compile(r"[\u00a0\u2009\u202f](?:(?<!\d.)|(?!\d))")
_NO_ANSWERS = word_list("correct right wrong incorrect reasonable consistent valid confirmed unique")
_PROSE_WORD = re.compile(
    r"(?<![\\\w{])(?!(?:sqrt|sin|cos|tan|log|ln|exp|pi)\b)[^\W\d_]{2,}|[ऀ-๿ぁ-ヿ一-鿿가-힣]"
)
_JOINED = re.compile(r",? (?:and|or) |, |[和或、]")
_BETWEEN_BOXES = re.compile(r"(?:[\s$,]|\\[()]|\\q?quad|\\text\{ ?(?:and|or) ?\}|and|or|\w(?:_\w)? ?=)++")
_BOLD = re.compile(r"\*\*(?=\S)([^*\n]{1,100})(?<=\S)\*\*")
_SEPARATOR = re.compile(r"\d(?:,|\{,\})\d|\d\.\d{3}")
_ABOUT = re.compile(r"\b(?:about|approximately|around|roughly|exactly|therefore|thus|indeed|just|only)\b")
_ROOTS = re.compile(r"\b([a-z]) = -?[\d./]++(?:(?:,| or| and) \1 = -?[\d./]++)++\Z")
_YES_OR_NO = re.compile(
    r"[\s*\"']*+(yes|no|true|false)[*\"']*+(?=\s*+(?:[,.;:!(—–\n]|- |because|since|\Z))", re.I
)
_REASON = re.compile(r",? (?:because|since)\b|, (?:as|which)\b|，| [—–-] ")
_IN_JSON = re.compile(
    r"[{,]\s*+\"(?:final_?)?answer\": ?(\"(?:[^\"\\]|\\.){1,1000}+\"|[-\d.e]++|true|false)", re.I
)
_ANSWER_TAGS = (("<answer>", "</answer>"), ("<|begin_of_box|>", "<|end_of_box|>"))
_DELIMITERS = re.compile(r"\A(?:\$\$?|\\[(\[])|(?:\$\$?|\\[)\]])\Z")
UNFINISHED = re.compile(
    r"(?:[,:;=+×/(\[{-]|\s\*|\b(?:(?-i:a)|an|and|are|be|but|by|for|if|is|of|or|so|that|the|then|to|we"
    r"|which|with|perhaps|maybe|wait|get|gives|equals|has|need|let"
    r"|(?:if|whether|that|and|then|so) (?:it|he|she|they|I)))\Z",
    re.I,
)


def extract_answer(
    text: str, cut_off: bool = False, kind: Kind | None = None, *, question: str = ""
) -> str | None:
    """The final answer of a solution, or None if it gives none.

    Answer tags, `####`, the last box and a closing phrase count in that order. Without any of them, the
    answer is the number that the last sentence singles out, if it does. Thinking counts only if it ends on a
    marked answer.

    Args:
        text: The solution.
        cut_off: Whether the text may stop anywhere, so that only a whole marker outside the thinking counts.
        kind: What the question asks for, if that is known: an option's letter, words, or a value.
        question: The question, whose own numbers a closing sentence may repeat beside the answer.
    """
    return answer_readings(text, cut_off, Asked(kind, question))[0]


def answer_readings(text: str, cut_off: bool, asked: Asked) -> list[str | None]:
    """The final answer, and a second reading where "1,250" may or may not have a decimal comma."""
    text = _legible(text)
    as_english = _final_answer(text, cut_off, asked)
    tail = text[-_LONGEST:]
    uses_comma = writes_decimal_comma(tail) if _SEPARATOR.search(tail) else False
    if uses_comma is False:
        return [as_english]
    with_comma = _final_answer(with_decimal_points(text), cut_off, asked)
    return [with_comma, as_english] if uses_comma else [as_english, with_comma]


def _legible(text: str) -> str:
    """`text` with ASCII digits, plain spaces between words, and nothing that a terminal would not show."""
    if "\x1b" in text or "\0" in text:
        text = _UNSEEN.sub("", text)
    return text if text.isascii() else _SPACE_BY_WORD.sub(" ", in_ascii_digits(text))


def _final_answer(text: str, cut_off: bool, asked: Asked) -> str | None:
    kind = asked.kind
    parts = regions(text)
    last_thinking = max((index for index, part in enumerate(parts) if part.thinking), default=-1)
    reply = "\n".join(text[part.start : part.end] for part in parts[last_thinking + 1 :])
    if not reply.strip() and not parts[-1].thinking:  # The reasons may follow the answer.
        reply = "\n".join(text[part.start : part.end] for part in parts if not part.thinking)
    reply = END_TOKEN.sub("", reply) if "<" in reply else reply
    marked = _first_marked(reply, cut_off, asked)
    if cut_off:
        return marked
    if marked and (option := labelled_option(marked)):
        letter, value = option
        return (value if kind in ("value", "words") else letter) if value else marked
    if not marked or (kind == "choice" and "," not in marked):
        return chosen_letter(reply, kind == "choice") or marked or _unmarked(text, reply, asked)
    return marked


def _unmarked(text: str, reply: str, asked: Asked) -> str | None:
    kind = asked.kind
    line = reply.strip().rpartition("\n")[2]
    polar = _YES_OR_NO.match(line) or _YES_OR_NO.match(reply)
    if kind == "words":
        is_brief = line == reply.strip() and len(line.split()) <= _BRIEF
        in_words = polar[1] if polar else line.strip("*.。") if is_brief else None
        return in_words or final_answer_of_thinking(text, asked)
    if len(regions(text)) > 1 and UNFINISHED.search(line[-20:]):
        return final_answer_of_thinking(text, asked)
    return (
        _closing_number(reply, asked)
        or final_answer_of_thinking(text, asked)
        or (polar[1] if polar else None)
        or (None if kind else _short_phrase(reply))
    )


def _short_phrase(reply: str) -> str | None:
    phrase = marked_answer(reply, kind="words")
    return (
        phrase
        if phrase and re.fullmatch(r"\w+(?:[ -]\w+){0,2}", phrase) and phrase not in ("correct", "right")
        else None
    )


def final_answer_of_thinking(text: str, asked: Asked = _ANYTHING) -> str | None:
    """The answer that the last sentence of the thinking marks as such."""
    thinking = next((text[part.start : part.end] for part in reversed(regions(text)) if part.thinking), "")
    closing = re.split(r"(?<=[.?!])\s", thinking.rstrip()[-_LONGEST:])[-1]
    is_settled = closing.endswith((".", "}", "$", "\\]", "\\)")) or "####" in closing
    return _first_marked(closing, False, asked) if is_settled else None


def runs_on(text: str) -> bool:
    """Whether `text` gives its answer and then invents the next question, as a base model does."""
    next_question = _NEXT_QUESTION.search(text)
    return bool(next_question and _marked(text[: next_question.start()], False, _ANYTHING))


def marked_answer(text: str, cut_off: bool = False, kind: Kind | None = None) -> str | None:
    """The answer that `text` marks as such."""
    return _first_marked(_legible(text), cut_off, Asked(kind))


def _first_marked(text: str, cut_off: bool, asked: Asked) -> str | None:
    next_question = _NEXT_QUESTION.search(text)
    first = _marked(text[: next_question.start()], False, asked) if next_question else None
    return first or _marked(text, cut_off, asked)


def _marked(text: str, cut_off: bool, asked: Asked) -> str | None:
    # In a program, "answer = x" and "####" are only code.
    prose = "\n".join(text[block.start : block.end] for block in blocks(text) if not block.code)
    said = _phrased(prose, False, asked) if asked.kind == "choice" and not cut_off else None
    if said and labelled_option(said):
        # A value in a box may come first, and the letter after it.
        boxed = _tagged(text, asked) or _boxed(text)
        return boxed if boxed and labelled_option(boxed) else said
    return (
        _tagged(text, asked)
        or published_answer(prose)
        or _boxed(text)
        or _in_json(text)
        or _phrased(prose, cut_off, asked)
    )


def _in_json(text: str) -> str | None:
    values = _IN_JSON.findall(text) if '":' in text else None
    return tidied(values[-1].strip('"').replace("\\\\", "\\")) if values else None


def published_answer(text: str) -> str | None:
    """The answer as GSM8K and MATH mark it: after `####`, or in the last box."""
    for line in answer_lines(text):
        if value := line[1].strip():
            return _boxed(value) or _phrased(value, False, _ANYTHING) or tidied(value)
    return _boxed(text)


def gold_answer(value: str | None, is_worked: bool) -> str | None:
    """A gold answer without its markers. `value` may be a worked solution that ends in it."""
    if value is None:
        return None
    if is_worked:
        is_phrase = (
            "\n" not in value and "=" not in value and not value.endswith(".") and len(value) < _LONGEST
        )
        found = marked_answer(value) if is_phrase else extract_answer(value)
        return found or (value if is_phrase or len(value) < 200 else None)
    return marked_answer(value) or tidied(in_ascii_digits(value))


def _tagged(text: str, asked: Asked) -> str | None:
    opening, closing = next((tags for tags in _ANSWER_TAGS if tags[0] in text), _ANSWER_TAGS[0])
    _, tag, after = text.rpartition(opening)
    inside, closed, _ = after.partition(closing)
    inside = inside.strip()
    if not tag or not closed or not inside:
        return None
    if marked := _boxed(inside) or _phrased(inside, False, asked):
        return marked
    # Some prompts ask for a whole explanation between the tags.
    is_brief = "\n" not in inside and (len(inside.split()) <= _BRIEF or asked.kind == "words")
    if is_brief and labelled_option(inside):
        return inside
    return (_stated(inside, asked) or inside) if is_brief else _closing_number(inside, asked)


def _boxed(text: str) -> str | None:
    """What is in the last box, or in the last few if they stand side by side."""
    boxes = list(_BOX.finditer(text))
    partners = brace_partners(text) if boxes else {}
    found: list[str] = []
    next_start = None
    for box in reversed(boxes):
        end = partners.get(box.start(1), -1)
        inside = (box[2] or (text[box.end() : end] if 0 < end < box.end() + _LONGEST else "")).strip()
        if next_start is not None:
            between = text[end + 1 : next_start] if end > 0 else ""
            if not (_BETWEEN_BOXES.fullmatch(between) and re.search(",|and|or", between)):
                break
        if inside:
            found.insert(0, inside)
            next_start = box.start()
    return _listed(found, -1) if found else None


def _listed(values: list[str], chosen: int = 0) -> str:
    """Several values as one answer. If they repeat each other, as in "1/2 or 0.5", one is `chosen`."""
    return (
        values[chosen] if all(plainly_equal(values[0], value) for value in values[1:]) else ", ".join(values)
    )


def _phrased(text: str, cut_off: bool, asked: Asked) -> str | None:
    for phrase in reversed(closing_phrases(text)[-20:]):
        if _SUPPOSES.search(text, max(phrase.start() - 30, 0), phrase.start()):
            continue
        rest = text[phrase.end() : phrase.end() + _LONGEST].lstrip(" \t\n*:")
        if not cut_off and (alone := NUMBER.fullmatch(rest.rstrip().removesuffix("."))):
            return spelled(alone)  # The usual case, which needs no search for the sentence's end.
        if letters := leading_letters(rest, asked.kind == "choice"):
            return letters
        # To `Prose`, "18." at the start is the number of a list item.
        prose = Prose(rest)
        ends = [*prose.sentences(), *prose.lines(), len(rest)]
        end = number.end() if (number := _NUMBER_AND_STOP.match(rest)) else min(ends)
        sentence = rest[:end].strip()
        # A bare "Answer:" also opens a whole solution.
        is_final = text[max(phrase.start() - 6, 0) : phrase.start()].lower() == "final "
        is_heading = phrase[0].replace("*", "").lower() == "answer:" and not is_final and "=" in rest[end:]
        is_cut = cut_off and end == len(rest) and not sentence.endswith(".")
        if not (is_heading or is_cut or sentence.endswith("?")) and (answer := _stated(sentence, asked)):
            return answer
    return None


def _stated(sentence: str, asked: Asked) -> str | None:
    """The answer in the words that follow a closing phrase."""
    kind = asked.kind
    is_phrase = not kind and asked.is_number is False
    bolds = [] if is_phrase else _BOLD.findall(sentence)
    bold = next((text for text in bolds if kind == "words" or NUMBER.search(text)), None)
    if bold and _PROSE_WORD.search(sentence.partition("**")[0]):
        sentence = bold
    sentence = CALCULATOR_NOTE.sub("", sentence).replace("**", "").replace("`", "").strip().rstrip(".。!")
    sentence = sentence.strip("*_") if sentence.endswith(("*", "_")) and sentence.count("*") < 3 else sentence
    sentence = re.sub(r"\Aeither |\A[≈~] ?|(?<=[\w%]) \((?:since|because|as|from) .*", "", sentence)
    if sentence.startswith("not ") and kind != "words":  # "not 6, it is 8"
        sentence = "".join(re.split(r"[,;] (?:but |it is |it's )?| but ", sentence, maxsplit=1)[1:])
    if not sentence or len(sentence) > _LONGEST or "\\boxed" in sentence:
        return None
    if polar := _YES_OR_NO.match(sentence):
        return polar[1]
    phrase = _REASON.split(sentence)[0].strip("\"'“” ")
    if is_phrase and len(_PROSE_WORD.findall(phrase)) > 2:
        # To "Which is heavier?", the answer "1 kg of steel" is not 1.
        return phrase if len(phrase.split()) <= _BRIEF_IF_MARKED and not phrase.startswith("that ") else None
    if kind == "words":
        return None if UNFINISHED.search(phrase) and " " in phrase else phrase
    return _value_in(sentence, asked)


def _value_in(sentence: str, asked: Asked) -> str | None:
    spans = [
        span for span in unbreakable_spans(sentence) if _DELIMITERS.match(sentence[span.start : span.end])
    ]
    if spans and not NUMBER.search(sentence, 0, spans[0].start):
        maths = [_result(sentence[span.start : span.end]) for span in spans]
        between = {sentence[a.end : b.start].strip(" ,") for a, b in pairwise(spans)}
        return _listed(maths) if between <= {"", "and", "or"} else maths[-1]
    if not _PROSE_WORD.search(sentence):
        return _result(sentence)
    sentence = re.sub(r"(?<=\d) and (?=\d/\d)", " ", sentence)  # "2 and 1/2" is one number.
    items = [NUMBER.fullmatch(re.sub(r"\A[a-z] = | [a-z]+\Z", "", item)) for item in _JOINED.split(sentence)]
    if len(items) > 1 and all(items) and not re.search(r"\d [a-z]+ (?:and|or) ", sentence):
        return _listed([spelled(item) for item in items if item])
    if number := NUMBER.search(sentence, sentence.rfind("=") + 1):
        chosen = _stated_number(number, asked)
        return spelled(chosen) if chosen and not is_part(chosen) else None
    is_name = len(sentence.split()) <= 3 and (sentence[0].isupper() or " " not in sentence)
    return sentence if is_name and not UNFINISHED.search(sentence) and sentence not in _NO_ANSWERS else None


def _stated_number(first: re.Match[str], asked: Asked) -> re.Match[str] | None:
    """The answer in a marked sentence: its first number if that leads, unless it is the subject."""
    sentence = first.string
    leads = not _PROSE_WORD.search(_ABOUT.sub("", sentence[: first.start()].lower()))
    describes = sentence[first.end() : first.end() + 1] == "-"  # "400-meter races take 36 seconds"
    if (not leads or describes) and asked.is_number is not False:
        return singled_out(sentence, asked)
    if NUMBER.search(sentence, first.end()) and spelled(first) in asked.givens:
        other = singled_out(sentence, asked)  # "6 oranges cost 48 cents"
        if other and VERB_BEFORE.search(sentence, 0, other.start()):
            return other
    return first


def _result(maths: str) -> str:
    """An expression without its delimiters; of a calculation, only what it comes to."""
    if not NUMBER.fullmatch(maths):
        maths = _DELIMITERS.sub("", maths).strip().rstrip(".,")
    left, equals, right = maths.rpartition("=")
    is_calculation = "," not in left and (
        NUMBER.fullmatch(right.strip()) or not re.search(r"(?<![\\a-z])[a-z]", left)
    )
    return tidied(right.strip() if equals and is_calculation else maths)


def _is_list_marker(sentence: str, earlier: str) -> bool:
    """Whether a text stops just as it opens a numbered list."""
    return sentence == "1." and earlier.rstrip().endswith(":")


def _closing_number(text: str, asked: Asked) -> str | None:
    filled = [block for block in blocks(text) if text[block.start : block.end].strip()]
    # The last number in a program, or in the words about it, is not its result, unless the program was run.
    if not filled or filled[-1].code or (any(block.code for block in filled) and "```output" not in text):
        return None
    tail = CALCULATOR_NOTE.sub(r" \1 ", text[filled[-1].start : filled[-1].end][-_TAIL:]).rstrip()
    if UNFINISHED.search(tail[-20:]) or "\\boxed{" in tail[-_LONGEST:].replace("\\boxed{}", ""):
        return None
    earlier, sentence = closing_sentence(tail)
    if asked.is_number is False or sentence.endswith("?") or _is_list_marker(sentence, earlier):
        return None
    if roots := _ROOTS.search(sentence):
        return _value_in(roots[0].rstrip("."), asked)
    bold = [text for text in _BOLD.findall(sentence) if NUMBER.match(text) and "=" not in text]
    if len(bold) == 1 and "=" not in sentence.rpartition("**")[2]:
        return _value_in(bold[0].rstrip("."), asked)
    numbers = list(NUMBER.finditer(sentence))
    for start, end, _ in unbreakable_spans(sentence) if numbers else ():
        maths = sentence[start:end]
        if start <= numbers[-1].start("digits") < end and "\\begin" not in maths:
            # A formula is one value, though it has several numbers.
            result = tidied(_result(maths).rpartition("=")[2].strip())
            if (
                result
                and not NUMBER.fullmatch(result)
                and not maths.startswith("`")
                and not is_aside(sentence, start)
            ):
                return result
    number = singled_out(sentence, asked, earlier)
    if number and is_stray(number, asked, earlier):
        earlier, sentence = closing_sentence(earlier)
        number = singled_out(sentence, asked, earlier) if names_result(sentence) else None
    return spelled(number) if number and not is_part(number) else None
