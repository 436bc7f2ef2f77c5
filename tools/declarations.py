"""The text of `ssae/keywords.py`: a TypedDict for the `**settings` of each public function."""

import inspect
import json
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import ssae
from ssae.signatures import Setting

_WIDTH = 110
_PATHS = ("cache_dir", "examples", "judge", "llm", "taxonomy")
_IN_PYTHON = {
    "backbone": "Any",
    "directions": "Any",
    "steer": "Mapping[str, float] | Sequence[str]",
    "moves": "Sequence[str | int] | int",
    "strengths": "Sequence[float] | float",
}
"""Settings that take more in Python than a command line can give, such as a loaded model."""

_OPENING = '''"""The keywords of the public functions, for editors and type checkers.

`make reference` writes this file from the configs. To add a setting, add a field to a config.
"""

# ruff: noqa: E501
# fmt: off
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict
'''


def public_functions() -> dict[str, Callable[..., Any]]:
    exports = {name: getattr(ssae, name) for name in ssae.__all__}
    return {name: export for name, export in exports.items() if inspect.isfunction(export)}


def type_text(kind: Any) -> str:
    """A field's type as a caller sees it: with no bounds, and with any sequence for a tuple."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return type_text(arguments[0])
    if origin in (Union, UnionType):
        return " | ".join(map(type_text, arguments))
    if origin is Literal:
        return f"Literal[{', '.join(map(json.dumps, arguments))}]"
    if origin in (tuple, list):
        return f"Sequence[{type_text(arguments[0])}]"
    if origin is dict:
        return f"Mapping[{', '.join(map(type_text, arguments))}]"
    if kind.__name__ == "Path":
        return "str | PathLike[str]"
    return "None" if kind is NoneType else kind.__name__


def _key(setting: Setting) -> Iterator[str]:
    kind = _IN_PYTHON.get(setting.name) or type_text(setting.field.type)
    yield f"    {setting.name}: {'PathLike[str] | ' if setting.name in _PATHS else ''}{kind}"
    default = "" if setting.default in (None, ()) else f" Default: {setting.default!r}."
    text = (setting.doc + default).replace("\\", "\\\\")
    yield textwrap.fill(f'"""{text}"""', _WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 4)


def _declare(config: Any, classes: dict[str, str]) -> str:
    """Add a config's TypedDict to `classes`, after those of the configs in it, and return its name."""
    name = f"_{config.__name__}Keys"
    bases = [_declare(field.type, classes) for field in fields(config) if is_dataclass(field.type)]
    own = [Setting(config, field) for field in fields(config) if not is_dataclass(field.type)]
    body = [line for setting in own for line in _key(setting)] or ["    pass"]
    classes[name] = "\n".join([f"class {name}({', '.join(bases) or 'TypedDict'}, total=False):", *body])
    return name


def declared_name(function: Any) -> str:
    """`StatsKeywords`, for a function that has `**settings: Unpack[keywords.StatsKeywords]`."""
    *_, settings = inspect.signature(function.__wrapped__).parameters.values()
    (name,) = re.findall(r"keywords\.(\w+)", str(settings.annotation))
    return name


def declarations() -> str:
    classes: dict[str, str] = {}
    for function in public_functions().values():
        if hasattr(function, "configs"):
            bases = ", ".join(_declare(config, classes) for config in function.configs)
            name = declared_name(function)
            text = f"class {name}({bases}):\n    pass"
            if classes.setdefault(name, text) != text:
                raise ValueError(f"{function.__name__} shares {name} with a function of other configs.")
    return "\n\n".join([_OPENING, *(f"{text}\n" for text in classes.values())])
