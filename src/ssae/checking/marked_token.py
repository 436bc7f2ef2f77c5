"""An error feature as a reason: the place in a step at which it is strongest."""

import re

import numpy as np

from ssae.store.schema import StoredTrace

_LEAST_TERM = 1.0
"""The feature must take so much off the step's log-odds of being right,"""
_MOST_LOG_ODDS = 2.0
"""and leave them below this."""
_AROUND = 40
"""So many characters are quoted on each side."""
_WORD = re.compile(r"[0-9]+(?:[.,][0-9]+)*|[A-Za-z]+")


def marked_token(stored: StoredTrace, step: int, terms: np.ndarray, log_odds: float) -> str | None:
    """A sentence that quotes the token, with the rest of its word or number.

    `terms` has what each error feature adds to the step's `log_odds` of being right.
    """
    if terms.min(initial=0) > -_LEAST_TERM or log_odds > _MOST_LOG_ODDS or stored.triggers is None:
        return None
    feature, tokens = int(terms.argmin()), stored.tokens[step]
    place = stored.triggers[step][stored.features[step] == feature].item()
    text, end = "".join(tokens), len("".join(tokens[: place + 1]).rstrip())
    start = end - len(tokens[place].strip())
    if start == end:
        return f"Error feature {feature} is strongest between words in step {step}."
    for word in _WORD.finditer(text):
        if word.start() < end and start < word.end():
            start, end = min(start, word.start()), max(end, word.end())
    before = "…" * (start > _AROUND) + text[max(start - _AROUND, 0) : start]
    after = text[end : end + _AROUND] + "…" * (len(text.rstrip()) > end + _AROUND)
    quoted = " ".join(f"{before}»{text[start:end]}«{after}".split())
    return f'Error feature {feature} is strongest at the marked place in step {step}: "{quoted}"'
