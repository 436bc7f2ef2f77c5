"""Whether a trace is like those that a checker learned from. It takes the text alone."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from ssae.traces import Trace, question_hash
from ssae.traces.steps.source_code import blocks

_UNSPACED = r"\u0e00-\u0eff\u3040-\u9fff"
"""Thai, Lao, Japanese and Chinese put no spaces between words, so each character counts as one."""
_WORD = re.compile(rf"\\[A-Za-z]+|([^\W\d_{_UNSPACED}]{{2,}}|[^\W\d_A-Za-zα-ωΑ-Ω])")
_SHAPE = re.compile(r"(\\?[^\W\d_]+)|([0-9]+)|[ \t]+|.", re.S)
_SELF_TALK = re.compile(r"\b(?:wait[,.—]|hm+\b|okay,|alright,|let me\b|maybe\b|i think\b)", re.I)
_MATHS = re.compile(r"[\d\\=$]")
_LEAST_QUESTIONS = 2
"""A word or a pattern is known if so many questions have it."""
_MOST_KNOWN = 6000
_BENEFIT_OF_DOUBT = 20
"""So many known characters are added to a text, so that one odd word does not condemn a short one."""
_USUAL = 0.99
"""The quantile of the training traces that a limit starts from."""
_MARGINS = {
    "source code": 0.1,
    "thinking": 0.1,
    "self-talk": 0.05,
    "words": 0.05,
    "symbols": 0.07,
    "prose": 0.35,
}
_LONGER = 2.0
"""The limit of length is so many times the usual one."""
_REASONS = {
    "source code": "{value:.0%} of it is source code, and the checker learned from little or none.",
    "thinking": "It is a model's thinking, and the checker learned from little or none.",
    "self-talk": "It thinks aloud far more than the traces that the checker learned from.",
    "words": "{value:.0%} of its text is words that the checker has not met. "
    "It may be in another language, or on another subject.",
    "symbols": "Its symbols and layout are new to the checker. It may be source code.",
    "prose": "It has fewer numbers and formulas than the traces that the checker learned from.",
    "length": "It has {value:,.0f} characters, far more than the traces that the checker learned from.",
}


def _hashed(piece: str) -> int:
    return zlib.crc32(piece.encode(errors="replace"))


def _words(text: str) -> list[tuple[int, int]]:
    """Each word's hash, and its length in bytes. LaTeX commands and variables are no words."""
    return [(_hashed(word), len(word.encode())) for word in _WORD.findall(text.lower()) if word]


def _shapes(text: str) -> list[tuple[int, int]]:
    """The hash of each run of three symbols, where all words are one symbol and all numbers another."""
    marks = ("a" if m[1] else "0" if m[2] else m[0][0] for m in _SHAPE.finditer(text))
    shape = re.sub(r"a(?: a)+", "a", "".join(mark for mark, _ in groupby(marks)))
    return [(_hashed(f" {shape[at : at + 3]}"), 1) for at in range(len(shape) - 2)]


def _solution(trace: Trace) -> str:
    return "\n".join(step.text for step in trace.steps)


def _unknown_share(pieces: list[tuple[int, int]], is_known: Callable[[int], bool]) -> float:
    unknown = sum(size for piece, size in pieces if not is_known(piece))
    return unknown / (sum(size for _, size in pieces) + _BENEFIT_OF_DOUBT)


def _measures(trace: Trace, is_known: Callable[[int], bool]) -> dict[str, float]:
    text, steps = _solution(trace), max(len(trace.steps), 1)
    whole = trace.text or text  # Steps have lost the fences around code.
    words = _words(text)
    return {
        "source code": sum(part.end - part.start for part in blocks(whole) if part.code) / max(len(whole), 1),
        "thinking": sum(step.thinking for step in trace.steps) / steps,
        "self-talk": sum(bool(_SELF_TALK.search(step.text)) for step in trace.steps) / (steps + 10),
        "words": max(_unknown_share(part, is_known) for part in (words, words + _words(trace.question))),
        "symbols": _unknown_share(_shapes(text), is_known),
        "prose": sum(not _MATHS.search(step.text) for step in trace.steps) / steps,
        "length": len(text),
    }


@dataclass(frozen=True, repr=False)
class Familiarity:
    known: tuple[int, ...]
    """Hashes of the words, and of the runs of symbols, that several training questions have."""
    limits: dict[str, float]
    """The most of each measure that a familiar trace has."""

    @staticmethod
    def of(traces: Sequence[Trace]) -> "Familiarity":
        """Set each limit a margin above the `traces`, each measured as if its question were a new one."""
        by_question: dict[int, set[int]] = {}
        for trace in traces:
            text = _solution(trace)
            pieces = _words(trace.question) + _words(text) + _shapes(text)
            by_question.setdefault(question_hash(trace.question), set()).update(piece for piece, _ in pieces)
        counts = Counter(piece for key in sorted(by_question) for piece in sorted(by_question[key]))
        known = {piece: n for piece, n in counts.most_common(_MOST_KNOWN) if n >= _LEAST_QUESTIONS}
        measured = [_measures(t, lambda piece: known.get(piece, 0) > _LEAST_QUESTIONS) for t in traces]
        usual = {name: float(np.quantile([row[name] for row in measured], _USUAL)) for name in _REASONS}
        limits = {name: usual[name] + margin for name, margin in _MARGINS.items()}
        return Familiarity(tuple(sorted(known)), limits | {"length": _LONGER * usual["length"]})

    @cached_property
    def _known(self) -> frozenset[int]:
        return frozenset(self.known)

    def difference(self, trace: Trace) -> str | None:
        """A sentence on how `trace` is unlike the training traces, if it is."""
        for name, value in _measures(trace, self._known.__contains__).items():
            if value > self.limits.get(name, np.inf):
                return _REASONS[name].format(value=value)
        return None
