"""Writes `released/`. Run it with the source of the release on the path, never with newer source:

PYTHONPATH=RELEASE/src:tests python -m guards.record
"""

import json

from guards import surface


def write(name, snapshot):
    """One entry a line, so that a difference is easy to read."""
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in snapshot.items())
    (surface.RELEASED / f"{name}.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


write("api", surface.python_api())
write("flags", surface.commands())
