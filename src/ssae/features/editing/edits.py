"""Edits to codes. Each takes codes [features] and returns a new one."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.sae.features_only import NO_DECODER
from ssae.sae.guidance import SWITCHED_ON
from ssae.sae.network import Network
from ssae.store.explanations.record import BEHAVIOUR, Explanation

Name = int | str
"""A feature's number, or what `Explanation.find` knows it by."""
Names = Name | Iterable[Name]


def number_of(name: Any, features: int, explanation: Explanation | None) -> int:
    """The number of the feature that `name` stands for, in a model that has so many `features`."""
    if isinstance(name, Tensor) and name.numel() == 1:
        name = name.item()
    if isinstance(name, str) and not re.fullmatch(r"\s*-?[0-9]+\s*", name):
        if explanation is None:
            raise SSAEError(
                f"{name!r} is no feature's number, and the model has no labels to look it up in. Run `ssae "
                f"explain` first, or give {flag('explanation')}."
            )
        return explanation.find(name).number
    if not isinstance(name, str | Integral) or not 0 <= int(name) < features:
        raise SSAEError(f"There is no feature {name}. The model's features are 0 to {features - 1}.")
    return int(name)


def amount(value: Any, what: str, most: float = math.inf) -> float:
    """`value` as a number from 0 to `most`. An error calls it `what`."""
    value = value.item() if isinstance(value, Tensor) and value.numel() == 1 else value
    if not isinstance(value, Real) or not (0 <= float(value) <= most and math.isfinite(value)):
        allowed = "0 or more" if most == math.inf else f"from 0 to {most:g}"
        raise SSAEError(f"{what} is {value!r}. It must be a number, {allowed}.")
    return float(value)


@dataclass(frozen=True)
class Edit:
    """Changes to single features. The others keep their values."""

    values: Mapping[int, float]
    factors: Mapping[int, float]
    on: tuple[int, ...]

    @staticmethod
    def named(
        model: Network,
        explanation: Explanation | None,
        values: Mapping[Name, float] | None,
        factors: Mapping[Name, float] | None,
        on: Names,
        off: Names,
    ) -> "Edit":
        seen: set[int] = set()

        def number(name: Name) -> int:
            if (found := number_of(name, model.features, explanation)) in seen:
                raise SSAEError(f"Feature {found} is edited twice. Give one edit for it.")
            if found >= model.bottleneck.features:
                raise SSAEError(
                    f"Feature {found} is a concept feature. The decoder does not read those, so editing it "
                    "would change nothing. Edit a content or a behaviour feature."
                )
            seen.add(found)
            return found

        def numbers(names: Any) -> tuple[int, ...]:
            single = isinstance(names, str | Integral) or getattr(names, "ndim", 1) == 0
            return tuple(map(number, [names] if single else names))

        edit = Edit(
            {number(name): amount(value, f"The value of {name}") for name, value in (values or {}).items()}
            | dict.fromkeys(numbers(off), 0.0),
            {number(name): amount(value, f"The factor of {name}") for name, value in (factors or {}).items()},
            numbers(on),
        )
        if model.config.unit_norm and (largest := max(edit.values.values(), default=0)) > 1:
            log.warning(
                "%s takes values of the code, which has length 1, so %g is more than any step has. If that "
                "is an activation, divide it by the step's norm. A strong feature has about 0.3.",
                flag("set"),
                largest,
            )
        return edit

    def __bool__(self) -> bool:
        return bool(self.values or self.factors or self.on)

    def idle_in(self, code: Tensor) -> list[int]:
        """The features that are scaled or switched off in vain, because `code` does not have them."""
        lowered = [feature for feature, value in self.values.items() if value == 0]
        return [feature for feature in (*self.factors, *lowered) if not code[feature]]

    def applied_to(self, code: Tensor) -> Tensor:
        edited = code.clone()
        for feature, value in self.values.items():
            edited[feature] = value
        for feature, factor in self.factors.items():
            edited[feature] *= factor
        raised = code[list(self.on)] + SWITCHED_ON * (code.norm() if code.any() else 1)
        return edited.index_put((torch.tensor(self.on, dtype=torch.long),), raised)


@dataclass(frozen=True)
class Overlap:
    """The active features of two steps for one context."""

    shared: tuple[int, ...]
    unique: tuple[int, ...]
    """Those that only the edited step has."""
    other_unique: tuple[int, ...]


def overlap(code: Tensor, other: Tensor, first: range = range(0)) -> Overlap:
    """In each list, the features among `first` stand before the others."""
    in_step, in_other = code > 0, other > 0
    kinds = in_step & in_other, in_step & ~in_other, ~in_step & in_other
    numbers = (flags.nonzero()[:, 0].tolist() for flags in kinds)
    return Overlap(*(tuple(sorted(of_kind, key=lambda number: number not in first)) for of_kind in numbers))


def require_decoder(model: Network) -> None:
    if not model.decodes:
        raise SSAEError(f"{NO_DECODER} Steering needs one: train a `frozen` model.")


def behaviours_in(model: Network) -> range:
    """The numbers of the model's behaviour features. An edit of them is refused if there are none."""
    if not (numbers := model.groups.get(BEHAVIOUR)):
        raise SSAEError("The model has no behaviour features to edit. A newly trained `frozen` model has.")
    return numbers


def typical_of(move: str, model: Network, explanation: Explanation | None) -> Tensor:
    """Activations [features] with the behaviours that are typical of `move`, and no content."""
    numbers, known = behaviours_in(model), explanation.move_behaviours if explanation else {}
    if not known:
        raise SSAEError(
            f"{flag('move')} needs an explanation that was made from steps with moves. Run `ssae explain` "
            "on data with a `move` column, or with a model that has a head for moves. Or give "
            f"{flag('behaviours_of')}."
        )
    if move not in known:
        raise SSAEError(f"There is no move {move!r}. Choose from {', '.join(known)}.")
    return F.pad(torch.tensor(known[move]), (numbers.start, model.features - numbers.stop))


def _like(edited: Tensor, norm: Tensor) -> Tensor:
    """These edits change much of a code. The decoder knows codes of the usual length only."""
    return F.normalize(edited, dim=0) * norm


def modulated(code: Tensor, other: Tensor, factor: float) -> Tensor:
    """Case A of Figure 4: the features that `other` shares, times `factor`."""
    return _like(torch.where(other > 0, code * amount(factor, "The factor of modulation"), code), code.norm())


def exchanged(code: Tensor, other: Tensor) -> Tensor:
    """Case B: the shared features as they are, and those unique to `other` in place of the step's own."""
    return _like(torch.where(code > 0, code * (other > 0), other), other.norm())


def interpolated(code: Tensor, other: Tensor, share: float) -> Tensor:
    """`share` of the way from `code` to `other`."""
    share = amount(share, "The share of interpolation", most=1)
    return _like(code.lerp(other, share), code.norm().lerp(other.norm(), share))
