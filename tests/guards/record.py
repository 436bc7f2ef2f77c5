"""Writes the snapshots in `released/`. Run it on the source of the release, never on newer source:

PYTHONPATH=RELEASE/src:tests python -m guards.record
"""

import json
import os
import tempfile
from pathlib import Path

from guards import behaviour, surface

CURVES = ("frozen, fresh", "frozen, continued", "paper, adapters", "paper, all weights")


def write(name, snapshot):
    """One entry a line, so that a difference is easy to read."""
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in snapshot.items())
    (surface.RELEASED / f"{name}.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


def public_attributes(value):
    return [name for name in vars(value) if not name.startswith("_")]


with tempfile.TemporaryDirectory() as scratch:
    os.environ["SSAE_CACHE"] = scratch

    def sample():
        return behaviour.copy_of_sample(Path(tempfile.mkdtemp(dir=scratch)))

    write("api", surface.python_api())
    write("flags", surface.commands())
    write("attributes", {name: public_attributes(x) for name, x in behaviour.objects(sample()).items()})
    write(
        "json_keys", {name: behaviour.json_keys(sample(), name) for name in behaviour.json_commands(sample())}
    )
    write("routes", behaviour.routes(sample()))
    write("loss_curves", {name: behaviour.loss_curve(sample(), name) for name in CURVES})
    write("math_small", behaviour.math_small_codes())
