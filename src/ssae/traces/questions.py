"""Two numbers for a question: a coarse hash for folds, and a fine key for its identity."""

import hashlib
import re
import unicodedata

FOLDS = 5

# Files differ in spacing, quotes, sentence punctuation and maths delimiters. Signs and decimal points count.
_IGNORED = re.compile(r"[\s'\"‘’“”`$?,\u200b\ufeff]+|\.(?!\d)|\\[()\[\]]")
_LABEL = re.compile(r"\s*(?:question|problem|q)\s*:", re.I)
_PLAIN_TYPE = str.maketrans("‘’“”", "''\"\"", "\u200b\ufeff")
# A new line before indented text is kept, since indentation is part of a program.
_SPACING = re.compile(r"\s*(\n[ \t]+)(?=\S)|\s+")


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest())


def _unlabelled(question: str) -> str:
    label = _LABEL.match(question)
    return question[label.end() :] if label else question


def question_key(question: str) -> int:
    """The identity of a question, from 0 to 2**64 - 1, for pools, joins and duplicates.

    It ignores only the amount of white space, the shape of quotes, a leading "Question:" and the closing
    full stop or question mark. Questions with one key have one `question_hash`, and so one fold.
    """
    text = _unlabelled(unicodedata.normalize("NFC", question))
    text = (text if text.isascii() else text.translate(_PLAIN_TYPE)).strip().rstrip(" .?")
    return _digest(_SPACING.sub(lambda gap: gap[1] or " ", text) if "\n" in text else " ".join(text.split()))


def question_hash(question: str) -> int:
    """A coarse hash of a question, from 0 to 2**64 - 1, from which splits and folds come.

    It ignores case, spaces and commas, so that no respelling of a test question is trained on. Different
    questions can therefore share it: use `question_key` to tell them apart.
    """
    return _digest(_IGNORED.sub("", _unlabelled(unicodedata.normalize("NFKC", question).casefold())))


def question_fold(question: str) -> int:
    """From 0 to FOLDS - 1. Probes and votes are cross-fitted on these folds."""
    return question_hash(question) % FOLDS
