"""Directions as a control vector for llama.cpp.

llama.cpp adds the float32 tensor `direction.N` to the output of its layer N. It counts layers from 0, where
directions count from 1, and refuses `direction.0`. The metadata is what its own generator writes.
"""

from pathlib import Path
from typing import Any

import numpy as np

from ssae.console import log
from ssae.errors import SSAEError, missing_extra
from ssae.files import PathLike, atomic
from ssae.llm.stored_vectors import take_steering
from ssae.steering.direction_set import Directions
from ssae.validation import require_known

_ARCHITECTURE = "controlvector"
_MAGIC = b"GGUF"


def _require_replaceable(path: Path) -> None:
    """A slip of the hand must not put a few kilobytes in the place of a model."""
    if path.is_dir():
        raise SSAEError(f"{path} is a folder. Give a file, such as {path / 'vector.gguf'}.")
    if path.exists():
        with path.open("rb") as file:
            opening = file.read(128)
        if opening and not (opening.startswith(_MAGIC) and _ARCHITECTURE.encode() in opening):
            raise SSAEError(f"{path} holds something other than a control vector. Give a new file.")


def export(directions: Directions | PathLike, out: PathLike, **settings: Any) -> Path:
    """Write a control vector for llama.cpp's `--control-vector`, and return its path.

    Args:
        directions: What `ssae.directions` fitted, or its folder.
        out: The GGUF file to write.
        **settings: `steer`, a strength for each move, such as `{"verify": 1}`. Their vectors are summed.
    """
    require_known(settings, ["steer"], "Settings")
    try:
        from gguf import GGUFWriter
    except ImportError:
        raise missing_extra("Exporting", "gguf") from None
    steering = take_steering(settings | {"directions": directions}) if settings.get("steer") else None
    if not (steering and steering.vectors):
        raise SSAEError("Say what to export, with a strength other than 0: --steer verify=1.")
    if 1 in steering.vectors:
        raise SSAEError("llama.cpp cannot steer a model's first layer. Fit the direction at a later one.")
    path, model = Path(out).expanduser(), steering.model
    _require_replaceable(path)
    if steering.places != ["throughout"]:
        log.warning(
            "These vectors were fitted for the first %d tokens of a step, and llama.cpp adds them to "
            "every token. Start well below full strength, and read what the model writes.",
            steering.span,
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as draft:
        writer = GGUFWriter(draft, _ARCHITECTURE)
        writer.add_string(f"{_ARCHITECTURE}.model_hint", model.model_type)
        writer.add_int32(f"{_ARCHITECTURE}.layer_count", model.layers - 1)
        writer.add_description(" ".join([model.name, *(f"{k}={v:g}" for k, v in steering.strengths.items())]))
        for layer in range(2, model.layers + 1):
            vector = steering.vectors.get(layer, np.zeros(model.width))
            writer.add_tensor(f"direction.{layer - 1}", vector.astype(np.float32))
        try:
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
        finally:
            writer.close()
    return path
