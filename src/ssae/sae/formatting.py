"""How a step is set on the page, as opposed to what it says. Free of torch."""

import re
from collections.abc import Iterable

import numpy as np

FORMATS = {
    "heading": re.compile(r"^\s*(#|\*\*)"),
    "list item": re.compile(r"^\s*([-*•]|\d+[.)])\s"),
    "display maths": re.compile(r"\\\[|\$\$|\\\]"),
    "inline maths": re.compile(r"\\\(|\$[^$]*\$"),
    "closing colon": re.compile(r":[\s*_]*$"),
    "no letters": re.compile(r"^[\W\d_]*$"),
}


def formatting(steps: Iterable[str]) -> np.ndarray:
    """[steps, FORMATS]: 1 where a step has the format, else 0."""
    rows = [[bool(pattern.search(step)) for pattern in FORMATS.values()] for step in steps]
    return np.array(rows, np.float32).reshape(-1, len(FORMATS))
