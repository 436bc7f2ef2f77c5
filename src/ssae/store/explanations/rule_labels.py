"""A label of three to six words, derived from a feature's patterns and examples by rule."""

import re
from collections.abc import Iterator, Sequence

from ssae.store.explanations.patterns import Pattern

LABEL_WORDS = range(3, 7)
"""A label has three to six words, as in the paper."""
_LISTED = 3


def _quoted(text: str) -> str:
    return f"“{' '.join(text.split())}”" if text.strip() else "blank"


def _text(pattern: Pattern) -> str:
    return "".join("…" if token is None else token for token in pattern.tokens)


def _kind(pattern: Pattern) -> str:
    text = _text(pattern)
    bare = text.replace("…", "").strip()
    if not bare:
        return "space"
    if bare.isdigit():
        return "digit" if len(bare) == 1 else "number"
    if bare.isalpha():
        return "word piece" if text[0].islower() and not pattern.at_start else "word"
    if any(letter.isalpha() for letter in bare):
        return "phrase"
    return "sign" if len(bare) == 1 else "expression"


def _lists(texts: Sequence[str]) -> Iterator[tuple[str, int]]:
    """Yield ever shorter lists of the first distinct texts, each with how many it names."""
    distinct: dict[str, str] = {}
    for quoted in map(_quoted, texts):
        distinct.setdefault(quoted.casefold(), quoted)
    shown = list(distinct.values())
    for count in range(min(len(shown), _LISTED), 0, -1):
        yield (" or ".join(shown[:count]) if count < 3 else ", ".join(shown[:count])), count


def _by_patterns(patterns: Sequence[Pattern]) -> Iterator[str]:
    first = patterns[0]
    alike = [
        pattern
        for pattern in patterns
        if (pattern.at_start, pattern.at_end) == (first.at_start, first.at_end)
    ]
    for listed, count in _lists([_text(pattern) for pattern in alike]):
        if first.at_start and first.at_end:
            yield f"just the step {listed}"
        elif first.at_start or first.at_end:
            place = "opens with" if first.at_start else "ends in"
            yield from (f"step {place} {listed}", f"{place} {listed}")
        elif count == 1 and _kind(first) == "space":
            yield "a run of spaces"
        elif count == 1:
            yield from (f"the {_kind(first)} {listed}", f"with {listed}")
        else:
            kinds = {_kind(pattern) for pattern in alike}
            yield f"the {kinds.pop()}s {listed}" if len(kinds) == 1 else f"mentions {listed}"


def rule_label(group: str, patterns: Sequence[Pattern], words: Sequence[str]) -> str | None:
    """Name a feature after the `patterns` or the `words` that predict it, which come best first."""
    is_content = group == "content"  # The features of other groups describe a whole step, not some tokens.
    labels = list(_by_patterns(patterns)) if is_content and patterns else []
    opening = "in" if is_content else f"{group}:"
    labels += [f"{opening} steps with {listed}" for listed, _ in _lists(words)]
    return next((label for label in labels if len(label.split()) in LABEL_WORDS), None)


def named_by(label: str, patterns: Sequence[Pattern]) -> tuple[list[Pattern], list[str]]:
    """The reverse of `rule_label`: those of a feature's `patterns`, or else the words, that `label` names."""
    if re.match(r"\S+ steps with “", label):
        return [], re.findall(r"“(.+?)”(?=, | or |$)", label)
    quoted = [pattern for pattern in patterns if _quoted(_text(pattern)).casefold() in label.casefold()]
    return quoted or list(patterns[:1]), []
