"""Describes what a program can rely on: the Python API, and the commands with their flags.

The files in `released/` are these descriptions of the first release, as `record.py` wrote them.
"""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import os
import re
from pathlib import Path
from unittest.mock import patch

from ssae.cli.main import main

RELEASED = Path(__file__).with_name("released")
# The modules that the README and the docs name. None stands for all that the module exports.
MODULES = {"ssae": None, "ssae.traces": None, "ssae.llm": None, "ssae.traces.planted": ["planted_traces"]}
PROTOCOLS = ("__call__", "__contains__", "__format__", "__getitem__", "__iter__", "__len__", "_repr_html_")


def released(name):
    return json.loads((RELEASED / f"{name}.json").read_text(encoding="utf-8"))


def arguments(function):
    """The signature without its types, such as ["data", "out=None", "*", "test=None", "**settings"]."""
    described = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(name[0] == "*" for name in described):
            described.append("*")
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        default = parameter.default
        if default is parameter.empty:
            described.append(stars + parameter.name)
        elif isinstance(default, bool | int | float | str | tuple | None):
            described.append(f"{parameter.name}={default!r}")
        else:
            described.append(f"{parameter.name}=...")
    return [name for name in described if name != "self"]


def members(cls):
    """The public names that ssae gives a class, without those of torch and other libraries."""
    ours = [base for base in cls.__mro__ if base.__module__.partition(".")[0] == "ssae"]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    return sorted(name for name in names if not name.startswith("_") or name in PROTOCOLS)


def describe(value):
    """The arguments of a function or a constructor, and None for a plain value."""
    if inspect.isclass(value):
        return None if inspect.isabstract(value) or issubclass(value, BaseException) else arguments(value)
    return arguments(value) if inspect.isfunction(value) or inspect.ismethod(value) else None


def python_api():
    """Every public name, as "module:Class.member", with its description."""
    api = {}
    for path, names in MODULES.items():
        module = importlib.import_module(path)
        for name in names or module.__all__:
            value = getattr(module, name)
            api[f"{path}:{name}"] = describe(value)
            if inspect.isclass(value):
                fields = (
                    [f.name for f in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
                )
                for member in members(value):
                    found = None if member in fields else getattr(value, member, None)
                    api[f"{path}:{name}.{member}"] = describe(found)
    return api


def printed(*args):
    """What a command prints on standard output."""
    out = io.StringIO()
    with (
        patch.dict(os.environ, COLUMNS="120"),  # Wider, and the help is set in two columns.
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(io.StringIO()),
        contextlib.suppress(SystemExit),
    ):
        main([str(arg) for arg in args])
    return re.sub(r"\x1b\[[\d;]*m", "", out.getvalue())


def flags(command):
    """The flags that a command's help defines. One that only a description mentions does not count."""
    text = printed(command, "--help") + printed(command, "--help-all")
    definitions = re.findall(r"^(?:│ |  )(-\S+(?: \S+)*)", text, re.MULTILINE)
    return sorted({flag for line in definitions for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", line)})


def commands():
    return {name: flags(name) for name in re.findall(r"^  (\w+)  ", printed("--help"), re.MULTILINE)}
