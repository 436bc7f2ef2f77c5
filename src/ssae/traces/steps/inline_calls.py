"""Tool calls and their results inside one text, as in the rollouts of RL and in ReAct.

Some forms can only be calls or results, such as `<tool_call>`. Others, such as a block of source code, are a
call only where a result answers them.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ssae.traces.steps.calls import call_text, spelled
from ssae.traces.steps.markup import END_TOKEN, regions
from ssae.traces.trace import Message


def _tagged(group: str, tags: str) -> str:
    """An element with one of `tags`. It stops at the next such tag, which keeps the search linear."""
    return rf"<(?P<{group}>{tags})>(?P<in_{group}>(?:(?!</?(?P={group})>).)*+)</(?P={group})>"


def _label(names: str) -> str:
    """One of ReAct's labels, which may be numbered or bold."""
    return rf"(?:\*\*)?(?:{names})(?: \d+)?(?::\*\*|\*\*:|:)"


_LABEL = _label("Thought|Action|Observation|Final Answer")
_UP_TO_LABEL = rf"(?:(?!\n{_LABEL}|</?think>|<answer>).)*+"
_FENCED = r"[ \t]*+\n(?P<{}>(?:(?!^```).)*+)^```"
# A tag that is quoted, or that a sentence goes on after, is only being talked about.
_UNQUOTED, _ENDS_LINE = r"(?<![`'\"])", r"(?=[ \t]*+(?:[<\n]|user\n|\Z))"
_CALL_TAGS = "tool_call|tool_use|function_calls?|search|execute_(?:bash|ipython|browse)"
_RESULT_TAGS = "tool_response|tool_result|tool_output|function_results?"
_FOUND = "(?:search_result|of_documents)"
_PIECE = re.compile(
    "(?=[<`A*\\[])(?:{})".format(
        "|".join(
            (
                _UNQUOTED + _tagged("call", _CALL_TAGS) + _ENDS_LINE,
                r"<tool_call>(?P<unfinished>\s*+[{<](?:(?!</?tool_call>|</think>).)*+)\Z",
                r"\[TOOL_CALLS\](?P<listed>(?:(?!\[TOOL_|</s>).)*+)",  # Mistral
                r"(?:<｜tool▁calls▁begin｜>)?<｜tool▁call▁begin｜>(?P<deepseek>(?:(?!<｜tool▁call).)*+)"
                r"<｜tool▁call▁end｜>(?:\s*+<｜tool▁calls▁end｜>)?",
                r"^(?P<xml><function=[\w.:-]++>(?:(?!</?function).)*+</function>)",
                r"<\|begin_(?:search|of)_query\|>(?P<query>[^<]*+)<\|end_(?:search|of)_query\|>",
                r"(?:<\|start\|>assistant ?)?<\|channel\|>\w++ to=(?:functions\.)?(?P<to>[\w.]++)[^<]*+"
                r"(?:<\|constrain\|>\w++)?<\|message\|>(?P<sent>(?:(?!<\|).)*+)(?:<\|call\|>)?",
                rf"^{_label('Action')}[ \t]*+(?P<action>{_UP_TO_LABEL})",
                _UNQUOTED + _tagged("program", "action|code|python|execute|query|tool|sql|bash") + _ENDS_LINE,
                r"^```(?P<language>[\w-]*+)" + _FENCED.format("fenced") + "(?:<end_code>)?",
                r"(?=<tool_|<function_r)" + _UNQUOTED + _tagged("result", _RESULT_TAGS) + _ENDS_LINE,
            )
        )
    ),
    re.M | re.S,
)
# Decoding without special tokens leaves the role's name on either side of a result.
_RESULT = re.compile(
    r"\s*+(?:(?:user|tool)\n)?(?:"
    + _tagged("tag", f"{_RESULT_TAGS}|information|results?|output|observation|obs|interpreter|documents")
    + rf"|<\|begin_{_FOUND}\|>(?P<found>(?:(?!<\|).)*+)<\|end_{_FOUND}\|>"
    + r"|<\|start\|>[\w.]++ to=assistant(?:<\|channel\|>\w++)?<\|message\|>(?P<got>(?:(?!<\|).)*+)<\|end\|>"
    + r"|(?:<｜end▁of▁sentence｜>)?(?:<｜tool▁outputs▁begin｜>)?(?:<｜tool▁output▁begin｜>|\[TOOL_RESULTS\])"
    + r"(?P<output>(?:(?!<｜|\[/TOOL_).)*+)(?:<｜tool▁outputs?▁end｜>|\[/TOOL_RESULTS\])++"
    + r"|<(?:tool_response|information)>(?P<unfinished>.*)"
    + rf"|{_label('Observation')}(?P<seen>{_UP_TO_LABEL})"
    + "|```(?:tool_|execution_)?(?:outputs?|result)"
    + _FENCED.format("printed")
    + r")(?:\s*+assistant\n)?",
    re.M | re.S,
)
_ACTION_INPUT = re.compile(rf"([^\n]++)\s++{_label('Action Input')}(.*)", re.S)
_BRACKETED_ACTION = re.compile(r"\w++\[.*\]", re.S)
_HINT = re.compile(r"<(?:/(?!think>|answer>)|[|｜]|tool_call>)")


class _Piece(NamedTuple):
    start: int
    end: int
    message: Message


def _call(match: re.Match[str]) -> tuple[str, bool]:
    """The text of what may be a call, and whether its form alone shows that it is one."""
    if match["call"] in ("tool_call", "tool_use", "function_call", "function_calls"):
        return call_text(match["in_call"]), True
    if match["call"]:
        return spelled(match["call"], match["in_call"]), True
    if written := match["xml"] or match["unfinished"] or match["listed"]:
        return call_text(written), True
    if match["deepseek"]:
        name, _, arguments = (
            match["deepseek"].removeprefix("function<｜tool▁sep｜>").partition("<｜tool▁sep｜>")
        )
        return spelled(name, arguments) if arguments else name.strip(), True
    if match["query"]:
        return spelled("search", match["query"]), True
    if match["to"]:
        return spelled(match["to"], match["sent"]), True
    if action := (match["action"] or "").strip():
        if with_input := _ACTION_INPUT.fullmatch(action):
            return spelled(with_input[1].strip(), with_input[2]), True
        return action, bool(_BRACKETED_ACTION.fullmatch(action))
    return (match["in_program"] or match["fenced"] or "").strip(), False


def _results(text: str, start: int) -> Iterator[_Piece]:
    """The results that follow one another from `start` on."""
    while result := _RESULT.match(text, start):
        said = next(
            filter(None, result.group("in_tag", "found", "got", "output", "unfinished", "seen", "printed")),
            "",
        )
        yield _Piece(start, result.end(), Message("tool", said.strip()))
        start = result.end()


class InlineCalls:
    """Finds the calls in the messages of one run, given in order."""

    def __init__(self) -> None:
        self._calls_by_program = False

    def split(self, text: str, is_answered: bool) -> list[Message]:
        """The model's words, its calls and their results. With `is_answered`, a result follows `text`."""
        may_call = "Action" in text or "```" in text or "[TOOL_" in text or _HINT.search(text)
        pieces = self._pieces(text, is_answered) if may_call else []
        return _around(text, pieces) if pieces else [Message("assistant", text)]

    def _pieces(self, text: str, is_answered: bool) -> list[_Piece]:
        pieces: list[_Piece] = []
        unanswered, position = None, 0
        while match := _PIECE.search(text, position):
            position = match.end()
            if match["result"]:
                pieces.append(_Piece(*match.span(), Message("tool", match["in_result"].strip())))
                continue
            call, is_sure = _call(match)
            piece = _Piece(*match.span(), Message("call", call))
            results = list(_results(text, position))
            if call and (is_sure or results):
                pieces += [piece, *results]
                unanswered, position = None, pieces[-1].end
                self._calls_by_program |= not is_sure
            elif call:
                unanswered = piece
        if unanswered:
            is_last = not END_TOKEN.sub("", text[unanswered.end :]).strip()
            if (is_answered and not pieces) or (is_last and self._calls_by_program):
                pieces.append(unanswered)
                self._calls_by_program = True
        return sorted(pieces)


def _around(text: str, pieces: list[_Piece]) -> list[Message]:
    """`pieces` with the model's words between them. Interrupted thinking gets tags on both sides."""
    starts = [0, *(piece.end for piece in pieces)]
    ends = [*(piece.start for piece in pieces), len(text)]
    # A think tag in a call or a result is not the model's, so those are blanked.
    blanks = ["\n" * (piece.end - piece.start) for piece in pieces] + [""]
    parts = regions("".join(text[a:b] + blank for a, b, blank in zip(starts, ends, blanks, strict=True)))
    messages, first = [], 0
    for number, (start, end) in enumerate(zip(starts, ends, strict=True)):
        words = ""
        while parts[first].end < start:
            first += 1
        for index in range(first, len(parts)):
            part = parts[index]
            if part.start >= end:
                break
            inside = text[max(part.start, start) : min(part.end, end)]
            # After a result, the chat template may have opened the thinking again.
            is_closed = index == first and part.end < end and not parts[index + 1].thinking
            if (part.thinking or is_closed) and inside.strip():
                is_open = part is parts[-1] and end == len(text)
                words += f"<think>{inside}" if is_open else f"<think>{inside}</think>"
            else:
                words += inside
        if END_TOKEN.sub("", words).strip():
            messages.append(Message("assistant", words.strip()))
        if number < len(pieces):
            messages.append(pieces[number].message)
    return messages
