"""Directions as a control vector for llama.cpp.

llama.cpp adds the float32 tensor `direction.N` to the output of its layer N. It counts layers from 0, where
directions count from 1, and refuses `direction.0`. The metadata is what its own generator writes.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ssae._version import __version__
from ssae.errors import SSAEError, flag, missing_extra
from ssae.files import PathLike, output_file, require_replaceable
from ssae.llm.stored_vectors import Direction, read_strengths
from ssae.steering.direction_set import Directions

_ARCHITECTURE = "controlvector"
_MARK = "ssae.version"


def _require_proven(name: str, direction: Direction, strength: float) -> None:
    """A vector that works at a few tokens garbles the text when it is added to every one."""
    side = "up" if strength > 0 else "down"
    refit = f"`ssae directions --moves {name} --sides {side} --steer-at throughout`, in a new folder"
    if (place := direction.places[side]) != "throughout":
        fault = f"{name} was fitted to be added at {place} only, and llama.cpp adds a vector to every token."
    elif direction.fitting and side not in direction.fitting:
        fault = f"{name} was not fitted to be steered {side}."
    elif direction.fitting and not direction.fitting[side]["works"]:
        fault = f"On the validation questions, no strength steered {name} {side} without garbling."
        refit += f", with more {flag('updates')} or {flag('trials')}"
    else:
        return
    raise SSAEError(f"{fault} Fit a vector to export with {refit}.")


def export(
    directions: Directions | PathLike, out: PathLike, *, steer: Mapping[str, float] | Sequence[str] = ()
) -> Path:
    """Write a control vector for llama.cpp's `--control-vector`, and return its path.

    llama.cpp adds it to every token, so the directions must have been fitted with `steer_at="throughout"`.

    Args:
        directions: What `ssae.directions` fitted, or its folder.
        out: The GGUF file to write.
        steer: A strength for each move, such as `{"verify": 1}`. Their vectors are summed.
    """
    try:
        from gguf import GGUFWriter
    except ImportError:
        raise missing_extra("Exporting", "gguf") from None
    if not isinstance(directions, Directions):
        directions = Directions.load(directions)
    strengths = read_strengths(steer or {})
    for name, strength in directions.named(strengths).items():
        if strength:
            _require_proven(name, directions.moves[name], strength)
    steering = directions.steering(strengths)
    if not steering.vectors:
        raise SSAEError(f"Say what to export, with a strength other than 0: {flag('steer', 'verify=1')}.")
    if 1 in steering.vectors:
        raise SSAEError("llama.cpp cannot steer a model's first layer. Fit the direction at a later one.")
    path, model = Path(out).expanduser(), steering.model
    require_replaceable(path, "a control vector", _MARK.encode())
    with output_file(path) as draft:
        writer = GGUFWriter(draft, _ARCHITECTURE)
        writer.add_string(f"{_ARCHITECTURE}.model_hint", model.model_type)
        writer.add_string(_MARK, __version__)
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
