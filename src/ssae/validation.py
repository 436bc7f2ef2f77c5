"""Untyped values, from a file or a caller, to a checked dataclass."""

import difflib
import os
from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from annotated_types import Ge, Gt, Interval

from ssae.errors import SSAEError, flag

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")

_FROM_THE_CALL = "Settings"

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


@cache
def _adapter(cls: type) -> "TypeAdapter[Any]":
    """Building one takes far longer than using it."""
    from pydantic import TypeAdapter

    return TypeAdapter(cls)


def checked(cls: type[T], values: Mapping[str, Any], origin: str = _FROM_THE_CALL) -> T:
    """`cls(**values)`, or an error that names the value at fault."""
    from pydantic import ValidationError

    require_known(values, field_names(cls), origin)
    try:
        return _adapter(cls).validate_python(dict(values))  # type: ignore[arg-type]  # Classes are hashable.
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        named = flag(name) if origin == _FROM_THE_CALL else f"{origin}: {name}"
        raise SSAEError(f"{named} is {fault['input']!r:.200}. {fault['msg']}.") from None


def setting_names(cls: Any) -> list[str]:
    """The fields of a config. A field that is a config itself stands for its own."""
    groups = (setting_names(f.type) if is_dataclass(f.type) else [f.name] for f in fields(cls))
    return [name for group in groups for name in group]


def plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """`settings` with underscores in their names, and their paths as text."""
    return {
        name.replace("-", "_"): os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in settings.items()
    }


def listed(settings: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """`settings`, in which a single value of one of `names` has become a list of one."""
    is_single = {name for name in names if isinstance(settings.get(name), str | int | float)}
    return {name: [value] if name in is_single else value for name, value in settings.items()}


def typed(settings: Mapping[str, Any], *configs: type, origin: str = _FROM_THE_CALL) -> tuple[Any, ...]:
    """An instance of each class in `configs`, from a public function's keywords. Others are refused."""
    settings = plain(settings)
    require_known(settings, [name for cls in configs for name in setting_names(cls)], origin)

    def build(cls: Any) -> Any:
        inner = {field.name: build(field.type) for field in fields(cls) if is_dataclass(field.type)}
        given = {name: settings[name] for name in field_names(cls) if name in settings}
        return checked(cls, given | inner, origin)

    return tuple(map(build, configs))
