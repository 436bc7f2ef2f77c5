"""The folder of vectors that `sample` can add while a model writes. This imports no torch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from ssae.console import log
from ssae.errors import SSAEError, first_line, flag
from ssae.files import PathLike, atomic
from ssae.llm.llm_config import Place, SteerConfig
from ssae.llm.steering import Steering, Target
from ssae.records import DIRECTIONS_FORMAT
from ssae.validation import Count, Whole, checked, field_names

RECORD = "directions.json"
VECTORS = "directions.safetensors"


@dataclass(frozen=True, eq=False)
class Direction:
    """What is added to a model's residual stream to steer one move, mark or behaviour feature."""

    layer: int
    """It is added to the output of this layer, counted from 1."""
    up: np.ndarray
    """The vector [width] at strength 1."""
    down: np.ndarray
    """The vector at strength -1. Where only one of the two was fitted, the other is its opposite."""
    places: dict[str, Place]
    """Where each of `up` and `down` is added."""
    fitting: dict[str, Any] = field(default_factory=dict)
    """For each fitted side, `up` or `down`: the method, and what it did on the validation questions."""

    def fits(self, model: Target) -> bool:
        """Whether both sides have a place, and a finite vector for one of the model's layers."""
        return (
            self.up.shape == self.down.shape == (model.width,)
            and set(self.places) == {"up", "down"}
            and self.layer <= model.layers
            and bool(np.isfinite([self.up, self.down]).all())
        )

    def at(self, strength: float) -> np.ndarray:
        return abs(strength) * (self.up if strength > 0 else self.down)


def _warn_if_unproven(name: str, direction: Direction, side: str, at: Place | None) -> None:
    if at not in (None, fitted := direction.places[side]):
        log.warning(
            f"The strength of %s was found for {flag('steer_at', '%s')}, so 1 may not work.", name, fitted
        )
    elif side in direction.fitting and not direction.fitting[side]["works"]:
        log.warning("On the validation questions, no strength steered %s %s without garbling.", name, side)
    elif direction.fitting and side not in direction.fitting:
        log.warning("%s was not fitted to be steered %s, so the opposite vector is used untried.", name, side)


@dataclass(frozen=True)
class _Entry:
    layer: Count
    places: dict[str, Place]
    fitting: dict[str, Any]


@dataclass(frozen=True)
class _VectorsRecord:
    model: Target
    span: Count
    period: Whole
    moves: dict[str, _Entry]
    fitting: dict[str, Any]


@dataclass(frozen=True, eq=False)
class StoredVectors:
    """A vector for each move of one language model, with where it is added."""

    model: Target
    moves: dict[str, Direction]
    """By the name of a move or a mark, or by the number of a behaviour feature as text."""
    span: int
    """At a step boundary, how many tokens are steered."""
    period: int
    """At `paragraphs`, one paragraph is steered in so many tokens. At 0, every one is."""
    fitting: dict[str, Any] = field(default_factory=dict)
    """What they were fitted on. `questions` lists the `question_hash` of every question that was used."""

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Read the `folder` that `ssae directions` wrote."""
        path = Path(folder).expanduser()
        if not (path / RECORD).is_file():
            raise SSAEError(f"{path} holds no directions. Give the folder that `ssae directions` wrote.")
        record = checked(_VectorsRecord, DIRECTIONS_FORMAT.read(path / RECORD), str(path / RECORD))
        try:
            stored = load_file(path / VECTORS)
            moves = {
                name: Direction(
                    entry.layer,
                    stored[f"{name}/up"],
                    stored[f"{name}/down"],
                    entry.places,
                    entry.fitting,
                )
                for name, entry in record.moves.items()
            }
        except (SafetensorError, KeyError, OSError) as error:
            raise SSAEError(f"{path / VECTORS} is damaged or missing ({first_line(error)}).") from error
        for name, found in moves.items():
            if not found.fits(record.model):
                raise SSAEError(f"{path} is damaged: the direction of {name} does not fit its model.")
        return cls(record.model, moves, record.span, record.period, record.fitting)

    def save(self, folder: PathLike) -> None:
        """Write the directions to `folder`."""
        path = Path(folder).expanduser()
        if (path / RECORD).exists():
            DIRECTIONS_FORMAT.read(path / RECORD)  # It refuses another program's file.
        path.mkdir(parents=True, exist_ok=True)
        vectors = {
            f"{name}/{side}": np.array(vector, np.float32)
            for name, found in self.moves.items()
            for side, vector in (("up", found.up), ("down", found.down))
        }
        with atomic(path / VECTORS) as draft:
            save_file(vectors, draft)
        moves = {
            name: {"layer": found.layer, "places": found.places, "fitting": found.fitting}
            for name, found in self.moves.items()
        }
        DIRECTIONS_FORMAT.write(path / RECORD, vars(self) | {"model": vars(self.model), "moves": moves})

    def named(self, strengths: Mapping[Any, float]) -> dict[str, float]:
        """`strengths` by the names of `moves`, or an error that says what is wrong with them."""
        named = {str(name): strength for name, strength in strengths.items()}
        for name, strength in named.items():
            if name not in self.moves:
                raise SSAEError(f"There is no direction for {name!r}. Choose from {', '.join(self.moves)}.")
            if not (isinstance(strength, Real) and math.isfinite(strength)):
                raise SSAEError(f"The strength of {name} is {strength!r}. Give a number, such as 1 or -0.5.")
        return {name: float(strength) for name, strength in named.items()}

    def steering(self, strengths: Mapping[Any, float], at: Place | None = None) -> Steering:
        """The vectors for these `strengths` of moves, each at its own place unless `at` names one."""
        named = self.named(strengths)
        at = checked(SteerConfig, {"steer_at": at}).steer_at
        parts: dict[tuple[int, Place], np.ndarray] = {}
        for name, strength in sorted(named.items()):
            if strength:
                found, side = self.moves[name], "up" if strength > 0 else "down"
                _warn_if_unproven(name, found, side, at)
                key = found.layer, at or found.places[side]
                parts[key] = parts.get(key, 0) + found.at(strength)
        return Steering(self.model, parts, self.span, self.period, named)


def read_strengths(given: Mapping[Any, float] | Sequence[str]) -> Mapping[Any, float]:
    """The value of `--steer`, as a mapping."""
    if isinstance(given, Mapping):
        return given
    strengths: dict[str, float] = {}
    for text in [given] if isinstance(given, str) else given:
        name, _, strength = text.rpartition("=")
        if name in strengths:
            raise SSAEError(f"{flag('steer')} names {name} twice. Give each move once.")
        try:
            strengths[name] = float(strength if name else "")
        except ValueError:
            raise SSAEError(f"{flag('steer')} has {text!r}. Write MOVE=STRENGTH, such as verify=1.") from None
    return strengths


def take_steering(settings: dict[str, Any]) -> Steering | None:
    """Remove the keywords of `SteerConfig` from `settings`, and return the steering that they ask for.

    In Python, `directions` may also be loaded ones, and `steer` a mapping.
    """
    directions, steer, at = (settings.pop(name, None) for name in field_names(SteerConfig))
    if not (directions or steer or at):
        return None
    if not (directions and steer):
        raise SSAEError(
            f"To steer, give both {flag('directions', 'DIR')} and {flag('steer', 'MOVE=STRENGTH')}."
        )
    loaded = directions if isinstance(directions, StoredVectors) else StoredVectors.load(directions)
    return loaded.steering(read_strengths(steer), at)
