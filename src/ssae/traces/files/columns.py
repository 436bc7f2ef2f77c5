"""What the fields of a file's first rows hold."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from ssae.errors import SSAEError, flag
from ssae.traces.files import names
from ssae.traces.files.chat import content_key, decoded, thinking_key, unwrapped
from ssae.traces.files.rows import Record
from ssae.traces.options import NO_FIELD
from ssae.traces.steps.source_code import is_code

_WORD = re.compile(r"(?<![\\\w])[^\W\d_]{2,}+|[\u3040-\u9fff]")
_LATEX_TEXT = re.compile(r"\\(?:text[a-z]{0,2}|mbox|mathrm|begin|end) ?\{[^{}]*+\}")
_SENTENCE = re.compile(r"[.。!]\Z|\b(?:is|are|has|have|so|then|get|gets|equals)\b", re.I)
_LETTER = re.compile(r"(?<![\\\w])[^\W\d_]")
_WORKING = re.compile(r"<<.{1,200}>>|\d\)? ?[-+*/×x] ?\(?\$?[\d.]++\)? ?= ?\$?-?\d|[^\s#]\s++####|</think>")


def is_bare(text: str) -> bool:
    """Whether `text` has neither a letter nor an equation, so that it can only be a final answer."""
    return "=" not in text and not _LETTER.search(text)


def is_worked(value: Any) -> bool:
    """Whether `value` reads like a solution rather than like a final answer."""
    if isinstance(value, list):
        sentences = [item for item in value[:20] if isinstance(item, str) and item.endswith(".")]
        return any(map(is_worked, [*value[:20], " ".join(sentences)]))
    if isinstance(value, dict):
        keys = (content_key(value), thinking_key(value), "steps", "messages")
        return any(is_worked(value.get(key)) for key in keys)
    if not isinstance(value, str):
        return False
    text = _LATEX_TEXT.sub("", value[:2000]).strip()
    words = len(_WORD.findall(text))
    is_sentence = words + any(map(str.isdigit, text)) >= 3 and bool(_SENTENCE.search(text))
    has_lines = "\n" in text and "\\begin" not in value
    return words >= 6 or is_sentence or has_lines or bool(_WORKING.search(text)) or is_code(text)


class FilledFields:
    """The filled values of each field in a file's first rows."""

    def __init__(self, records: list[Record]) -> None:
        self.records = records
        self.names = list(dict.fromkeys(key for record in records for key in record))
        self._spellings = {names.plain(name): name for name in reversed(self.names)}
        self._values: dict[str, list[Any]] = {}

    def values(self, name: str) -> list[Any]:
        if name not in self._values:
            found = (unwrapped(decoded(names.lookup(record, name))) for record in self.records)
            self._values[name] = [value for value in found if names.is_filled(value)]
        return self._values[name]

    def mostly(self, name: str, test: Callable[[Any], object]) -> bool:
        values = self.values(name)
        return bool(values) and 2 * sum(bool(test(value)) for value in values) >= len(values)

    def matching(self, group: Iterable[str], test: Callable[[Any], object] = lambda value: True) -> list[str]:
        """The fields of `group` whose values mostly pass `test`, as the file spells them."""
        spelled = (self._spellings.get(names.plain(name), name if "." in name else None) for name in group)
        return [name for name in dict.fromkeys(spelled) if name and self.mostly(name, test)]

    def first(self, group: Iterable[str], test: Callable[[Any], object] = lambda value: True) -> str | None:
        return next(iter(self.matching(group, test)), None)

    def named(self, name: str, option: str) -> str | None:
        """The field that a flag names."""
        if name == NO_FIELD:
            return None
        if all(names.lookup(record, name) is names.MISSING for record in self.records):
            raise self.error(f"There is no field {name!r}.", option)
        return name if name in self.names else self._spellings.get(names.plain(name), name)

    def error(self, cause: str, option: str) -> SSAEError:
        return SSAEError(
            f"{cause} The fields are {names.listed(self.names) or 'none'}. Name one with {option}."
        )

    def only(self, candidates: list[str]) -> str | None:
        """The one candidate for the solution. Copies of one field count once."""
        candidates = self.matching(candidates, is_worked) or candidates
        if any(self.values(name) != self.values(candidates[0]) for name in candidates[1:]):
            raise self.error(
                f"Each of {names.listed(candidates)} could be the solution.", flag("solution_field")
            )
        return next(iter(candidates), None)
