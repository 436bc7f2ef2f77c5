"""One identity for a question, however a file spells it."""

import hashlib
import re
import unicodedata

FOLDS = 5

# Files differ in spacing, quotes, sentence punctuation and maths delimiters. Signs and decimal points count.
_IGNORED = re.compile(r"[\s'\"‘’“”`$?,\u200b\ufeff]+|\.(?!\d)|\\[()\[\]]")
_LABEL = re.compile(r"\s*(?:question|problem|q)\s*:")


def question_hash(question: str) -> int:
    """A stable hash of the normalised question, from 0 to 2**64 - 1. Splits and folds come from it."""
    text = unicodedata.normalize("NFKC", question).casefold()
    if label := _LABEL.match(text):
        text = text[label.end() :]
    digest = hashlib.blake2b(_IGNORED.sub("", text).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest)


def question_fold(question: str) -> int:
    """From 0 to FOLDS - 1. Probes and votes are cross-fitted on these folds."""
    return question_hash(question) % FOLDS
