"""Public functions take the fields of their configs as keywords.

A setting is declared and documented once, as a field of a config. From there it reaches `--help`, the
function's signature and docstring (through `takes`), and `keywords.py`, which editors read.
"""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import MISSING, Field, fields, is_dataclass
from functools import cache, wraps
from typing import Annotated, Any, NamedTuple, ParamSpec, TypeVar, get_args, get_origin

from docstring_parser import parse_from_object

from ssae.validation import plain, require_known

P = ParamSpec("P")
R = TypeVar("R")

_WIDTH = 100


class Setting(NamedTuple):
    config: type
    field: Field[Any]

    @property
    def name(self) -> str:
        return self.field.name

    @property
    def default(self) -> Any:
        factory = self.field.default_factory
        return self.field.default if factory is MISSING else factory()

    @property
    def help(self) -> str:
        """The field's docstring, on one line."""
        return " ".join(_docstrings(self.config).get(self.name, "").split())

    @property
    def doc(self) -> str:
        """`help` for a reader who writes Python."""
        return re.sub(r"(?<![\w`-])--([a-z][a-z0-9-]*)", lambda m: f"`{m[1].replace('-', '_')}`", self.help)


@cache
def _docstrings(config: type) -> dict[str, str]:
    inherited = {name: text for base in config.__bases__ for name, text in _docstrings(base).items()}
    own = parse_from_object(config).params if is_dataclass(config) else []
    return inherited | {field.arg_name: field.description for field in own if field.description}


def settings_of(*configs: Any) -> Iterator[Setting]:
    """Every field of some configs. A field that is a config itself stands for its own."""
    for config in configs:
        for field in fields(config):
            if is_dataclass(field.type):
                yield from settings_of(field.type)
            else:
                yield Setting(config, field)


def _parameter(setting: Setting) -> inspect.Parameter:
    kind = setting.field.type
    kind = get_args(kind)[0] if get_origin(kind) is Annotated else kind
    return inspect.Parameter(
        setting.name, inspect.Parameter.KEYWORD_ONLY, default=setting.default, annotation=kind
    )


def takes(*configs: type) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Declare that a function's `**settings` are the fields of `configs`. Any other keyword is refused.

    `help` and `inspect.signature` then show each of them, with its default and its docstring.
    """

    def declare(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)
        *named, _ = signature.parameters.values()
        settings = {s.name: s for s in settings_of(*configs) if s.name not in signature.parameters}
        known = [*(parameter.name for parameter in named), *settings]

        @wraps(function)
        def checking(*args: P.args, **keywords: P.kwargs) -> R:
            require_known(plain(keywords), known, f"ssae.{function.__name__}")
            return function(*args, **keywords)

        entries = (
            textwrap.fill(f"{s.name}: {s.doc}", _WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8)
            for s in settings.values()
        )
        checking.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Keyword Args:", *entries])
        shown = signature.replace(parameters=[*named, *map(_parameter, settings.values())])
        vars(checking).update(__signature__=shown, configs=configs)
        return checking

    return declare
