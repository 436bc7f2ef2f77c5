"""The named markup: the only text, besides whitespace, that steps leave out."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ssae.traces.steps.source_code import blocks

# Every repetition is bounded or possessive, so that no input makes a pattern backtrack far.
# A note is arithmetic, tight inside its brackets, and ends in a number. A shift or "much less than" is not.
CALCULATOR_NOTE = re.compile(
    r"<<(?![=\s])((?![^<>\n]{0,200}(?:[A-Za-z]{3}|==|[,;] ))[^<>\n]{1,200}= ?[-+$.]{0,3}\d[\d.,/%e+-]{0,40}"
    r"|[\d.+*/()-]{1,200})>>"
)
_ONLY_NOTES = re.compile(rf"(?:\s*+{CALCULATOR_NOTE.pattern})++[\s.]*+")
# In the middle of a sentence, such a token is only being talked about.
_END_TOKEN = (
    r"(?:<\|(?:endoftext|im_end|eot_id|eom_id|end_of_text|end|return|call|user|END_OF_TURN_TOKEN)\|>"
    r"|<｜end▁of▁sentence｜>|<end_of_turn>|<turn\|>|<eos>|<seed:eos>|</s>)(?![ \t]++[^\s<])"
)
END_TOKEN = re.compile(_END_TOKEN)
_ANSWER_TAG = re.compile(
    r"</?answer>(?! tags?\b)|<\|(?:begin|end)_of_(?:solution|box)\|>|<\|(?:start|end)_response\|>"
    rf"|<\|(?:open|close)\|>response<\|sep\|>|\A<(?:output|response)>|</(?:output|response)>\Z|{_END_TOKEN}",
    re.I,
)
_STEP = r"step ?\d{1,4}"
STEP_PREFIX = re.compile(
    rf"(?:#{{1,6}} ?)?(?:\*\*{_STEP}(?:[:.]\*\*|\*\*[:.])|{_STEP}(?::|\.(?!\d))|(\*\*){_STEP}:)\s*+", re.I
)
RULE = re.compile(r"-{3,}|\*{3,}|_{3,}|={3,}")
_NAME = r"(?i:(?:[a-z]{1,12}[:_])?(?:think|thinking|thoughts?|reason|reasoning|scratchpad)(?:_process)?)"
_CHANNEL = r"(?:<\|end\|>\s{0,3})?(?:<\|start\|>assistant ?)?<\|channel\|>"
_MESSAGE = r"[^<]{0,100}+(?:<\|constrain\|>\w{1,20})?<\|message\|>"
# How each family of models opens and closes its thinking.
_THINK_TAGS = (
    (rf"<{_NAME}>", rf"</{_NAME}>"),
    (r"\[THINK\]", r"\[/THINK\]"),  # Magistral
    ("◁think▷", "◁/think▷"),  # Kimi
    (r"<\|open\|>think<\|sep\|>", r"<\|close\|>think<\|sep\|>"),  # Kimi K3
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThinker
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Command
    (r"<\|THINK_START\|>", r"<\|THINK_END\|>"),  # Step
    (r"<\|im_start\|>think\b", r"<\|im_start\|>answer\b"),  # s1
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"<\|channel>thought\b", r"<channel\|>"),  # Gemma
    (rf"{_CHANNEL}(?:analysis|commentary){_MESSAGE}", rf"{_CHANNEL}final{_MESSAGE}"),  # gpt-oss
)
_OPENS, _CLOSES = ("|".join(tags) for tags in zip(*_THINK_TAGS, strict=True))
_THINK_TAG = re.compile(rf"(?=[<\[◁])(?<!`)(?:(?P<opens>{_OPENS})|{_CLOSES})")
_WORD_BEFORE = re.compile(r"[\w,] \Z|\(\Z")
_SENTENCE_GOES_ON = re.compile(r" [a-z]| ?(?:\.\.\.|…)|[,.;)]| </think>| <answer> ?</answer>")
_NAMED_AS_TAG = re.compile(r" (?:tag|token|block|marker)s?\b")
# What is left of gpt-oss's channels when the text is decoded without special tokens.
_BARE_CHANNEL = re.compile(r"(?P<opens>\A\s*+analysis|assistant(?:analysis|commentary))|assistantfinal")
_OPENS_BARE_CHANNEL = re.compile(r"\s*+analysis[A-Z\d\\]")
# What is left of s1's closing tag, with the word that s1 always writes next. "Answer:" alone is ordinary.
_BARE_ANSWER = re.compile(r"(?P<opens>(?!))|^answer\nAnswer:", re.M)  # Nothing opens: (?!) never matches.
# Byte-level tokenizers spell each byte as one character: a space as Ġ, and a new line as Ċ.
_PRINTED_BYTES = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTE_OF = {256 + rank: byte for rank, byte in enumerate(sorted(set(range(256)) - set(_PRINTED_BYTES)))}
_SPELLED_BYTES = re.compile("[¡-Ń]+")
_HASHES = re.compile(r"####(?<!#####)(?!#)[ \t]*+([^\n#]{0,200}+)(?=\n|\Z)")
_NUMBER_WITH_UNIT = re.compile(r"[-−+]?\\?[$€£]? ?-?\.?\d[\d,./]*+%?(?:(?<!\.)(?: [a-z]++){1,2}\.?)?")
# A reply that starts with this many characters of its thinking holds a copy of it.
_NO_COINCIDENCE = 30


class Region(NamedTuple):
    """A stretch of a solution between think tags."""

    start: int
    end: int
    thinking: bool


def _think_tag(text: str) -> re.Pattern[str] | None:
    """The pattern of the think tags that `text` may have."""
    if "assistantfinal" in text or _OPENS_BARE_CHANNEL.match(text):
        return _BARE_CHANNEL
    if "answer\nAnswer:" in text and not _THINK_TAG.search(text):
        return _BARE_ANSWER
    return _THINK_TAG if "<" in text or "THINK]" in text or "◁" in text else None


def _is_in_sentence(text: str, tag: re.Match[str]) -> bool:
    return bool(_WORD_BEFORE.search(text, max(tag.start() - 2, 0), tag.start())) and bool(
        _SENTENCE_GOES_ON.match(text, tag.end())
    )


def _without_mentions(text: str, tags: list[re.Match[str]]) -> list[re.Match[str]]:
    """The tags that are markup, and not part of a sentence or of source code."""
    code = [block for block in blocks(text) if block.code and block.start] if "```" in text else []
    last_closing = max((tag.start() for tag in tags if not tag["opens"]), default=-1)
    kept: list[re.Match[str]] = []
    follows_mention = False
    for tag in tags:
        start = tag.start()
        is_thinking = not kept or bool(kept[-1]["opens"])
        is_named = bool(_NAMED_AS_TAG.match(text, tag.end())) or _is_quoted(text, tag)
        starts_line = not text[max(start - 8, 0) : start].rpartition("\n")[2].strip()
        in_code = any(block.start <= start < block.end for block in code)
        if tag["opens"]:
            is_unpaired = start > last_closing and not starts_line and "|" not in tag[0]
            is_mention = is_named or is_unpaired or _is_in_sentence(text, tag) or in_code
        else:
            is_paired = follows_mention and bool(_SENTENCE_GOES_ON.match(text, tag.end()))
            # The last tag that could end the thinking does, however it stands.
            is_needed = is_thinking and start == last_closing and (bool(kept) or starts_line or not in_code)
            is_doubtful = in_code or _is_in_sentence(text, tag)
            is_mention = is_named or is_paired or (is_doubtful and not is_needed)
        follows_mention = is_mention and bool(tag["opens"])
        if not is_mention:
            kept.append(tag)
    return kept


def _is_quoted(text: str, tag: re.Match[str]) -> bool:
    before, after = text[tag.start() - 1 : tag.start()], text[tag.end() : tag.end() + 1]
    return before == after and before in ("'", '"', "`")


@lru_cache(maxsize=1)  # Splitting, extraction and the test for a cut-off all ask about one text in turn.
def regions(text: str) -> tuple[Region, ...]:
    """`text` cut at its think tags.

    Either tag may be missing: a chat template often holds the opening one, and a sample that was cut off has
    no closing one. Tags may be nested, where enough closing ones follow.
    """
    pattern = _think_tag(text)
    tags = list(pattern.finditer(text)) if pattern else []
    if not tags:
        return (Region(0, len(text), False),)
    tags = _without_mentions(text, tags) if pattern is _THINK_TAG else tags
    spare_closings = sum(-1 if tag["opens"] else 1 for tag in tags)
    starts_inside = bool(tags) and (
        not tags[0]["opens"] or (spare_closings > 0 and bool(text[: tags[0].start()].strip()))
    )
    found, start, depth = [], 0, int(starts_inside)
    for tag in tags:
        found.append(Region(start, tag.start(), depth > 0))
        start = tag.end()
        if tag["opens"]:
            depth, spare_closings = depth + 1, spare_closings + 1
        else:
            spare_closings -= 1
            depth = max(min(depth - 1, spare_closings), 0)
    return (*found, Region(start, len(text), depth > 0))


def closes_unopened_thinking(text: str) -> bool:
    """Whether `text` starts inside thinking, as it does when the chat template wrote the opening tag."""
    parts = regions(text)
    return len(parts) > 1 and parts[0].thinking


def answer_lines(text: str) -> Iterator[re.Match[str]]:
    """Each `#### answer` in `text`, with the answer as group 1. A Markdown heading is not one."""
    if "####" not in text:
        return
    last, headed = len(text.rstrip()), False
    for match in _HASHES.finditer(text):
        value = match[1].strip()
        is_last = match.end() >= last and not value.endswith(":") and not STEP_PREFIX.match(value)
        if (is_last and not (headed and value[:1].isalpha())) or _NUMBER_WITH_UNIT.fullmatch(value):
            yield match
        else:
            headed = True


def without_markup(step: str) -> str:
    """The text of a step, given the stretch of the solution that it covers."""
    step = step.replace("\r\n", "\n").strip()
    if prefix := STEP_PREFIX.match(step):
        step = (prefix[1] or "") + step[prefix.end() :]
    if "<" in step:
        step = CALCULATOR_NOTE.sub(r"\1" if _ONLY_NOTES.fullmatch(step) else "", step)
        step = _ANSWER_TAG.sub("", step)
    return step.strip()


def without_think_tags(text: str) -> str:
    return "".join(text[region.start : region.end] for region in regions(text))


def ends_in_token(text: str) -> bool:
    """Whether `text` ends in a tag or token that a model writes when it is done."""
    return text.endswith(">") and any(tag.end() == len(text) for tag in _ANSWER_TAG.finditer(text))


def has_byte_markers(text: str) -> bool:
    """Whether `text` has Ġ and Ċ in place of white space. Maltese has these letters, but spaces too."""
    return not text.isascii() and text.count("Ġ") + text.count("Ċ") > max(text.count(" "), 1)


def without_byte_markers(text: str) -> str:
    """`text` as the tokenizer should have decoded it."""

    def decoded(run: re.Match[str]) -> str:
        try:
            return run[0].translate(_BYTE_OF).encode("latin-1").decode()
        except UnicodeError:  # Only the white space was left undecoded.
            return run[0].translate({ord(marker): _BYTE_OF[ord(marker)] for marker in "ĠĊĉ"})

    return _SPELLED_BYTES.sub(decoded, text)


def with_thinking(thinking: str, reply: str) -> str:
    """One text for a reply whose thinking came apart from it. What both of them hold is kept once."""
    if not thinking:
        return reply
    *earlier, last = regions(thinking)
    ending = END_TOKEN.sub("", thinking[last.start :]).strip()
    if earlier and not last.thinking and ending in reply:  # It is the whole output, with the reply.
        thinking = thinking[: last.start]
    thinking = without_think_tags(thinking).strip()
    if not thinking or thinking == reply.strip():
        return reply
    if thinking in reply and any(region.thinking for region in regions(reply)):
        return reply
    if len(thinking) >= _NO_COINCIDENCE:
        reply = reply.removeprefix(thinking)
    return f"<think>\n{thinking}\n</think>\n\n{reply}"
