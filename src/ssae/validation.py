"""Untyped values, from a file or a caller, to a checked dataclass."""

import difflib
import os
from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Annotated, Any, TypeVar

from annotated_types import Ge, Gt, Interval

from ssae.errors import SSAEError

T = TypeVar("T")

Count = Annotated[int, Gt(0)]
Whole = Annotated[int, Ge(0)]
Positive = Annotated[float, Interval(gt=0, lt=1e30)]
NonNegative = Annotated[float, Interval(ge=0, lt=1e30)]
Share = Annotated[float, Interval(ge=0, lt=1)]


def field_names(cls: Any) -> list[str]:
    return [field.name for field in fields(cls)]


def require_known(names: Collection[str], known: Collection[str], origin: str) -> None:
    for name in names:
        if name not in known:
            hint = "".join(f" Did you mean {close!r}?" for close in difflib.get_close_matches(name, known, 1))
            raise SSAEError(f"{origin}: there is no setting {name!r}.{hint}")


def checked(cls: type[T], values: Mapping[str, Any], origin: str = "Settings") -> T:
    """`cls(**values)`, or an error that names the value at fault."""
    from pydantic import TypeAdapter, ValidationError

    require_known(values, field_names(cls), origin)
    try:
        return TypeAdapter(cls).validate_python(dict(values))
    except ValidationError as error:
        fault = error.errors()[0]
        raise SSAEError(f"{origin}: {fault['loc'][0]} is {fault['input']!r:.200}. {fault['msg']}.") from None


def take(cls: type[T], settings: dict[str, Any]) -> T:
    """Remove the fields of `cls` from `settings`, and return them checked."""
    values = {name: settings.pop(name) for name in field_names(cls) if name in settings}
    return checked(cls, {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in values.items()})
