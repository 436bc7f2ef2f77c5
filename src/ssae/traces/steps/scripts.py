"""Whether a step is written in the Latin script."""

import re

_LATIN = re.compile("[A-Za-z\u00c0-\u024f]")
# From Cyrillic to the scripts of South Asia, then those of East Asia. A few Greek letters are only maths.
_OTHER = re.compile("[\u0400-\u1cff\u3040-\ud7af]|[\u0370-\u03ff]{4,}")


def is_in_another_script(text: str) -> bool:
    """Whether most of the letters of `text` are not Latin ones."""
    return not text.isascii() and sum(map(len, _OTHER.findall(text))) > len(_LATIN.findall(text))
