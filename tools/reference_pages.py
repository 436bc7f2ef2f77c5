"""The reference of the API and of the commands, as Markdown, from docstrings and configs."""

import inspect
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from functools import cached_property
from typing import Any

from docstring_parser import DocstringStyle, parse

import ssae
from declarations import public_functions, type_text
from ssae.cli.main import COMMANDS, JOBS
from ssae.cli.parsing import load
from ssae.errors import as_flag
from ssae.signatures import Setting, settings_of

_GENERATED = "<!-- `make reference` writes this page from the source. Edit the docstrings, not the page. -->"
_TITLES = {
    "ReadOptions": "Reading data",
    "Runtime": "Device and cache",
    "LLMConfig": "Language model",
    "SampleConfig": "Sampling",
    "ModelSettings": "Network",
    "TrainConfig": "Training",
}
"""The configs that several functions take. Each is listed once, under this title."""
_INTERNAL = {
    "SSAE": "create load_saved equals_saved move_head beside",
    "Trace": "step_row",
    "Context": "followed_by",
    "CodeStore": "codes_of encoded paths",
    "Explanation": "is_carried is_made_from",
    "Feature": "as_shown is_of_whole_steps patterns_above",
}
"""Methods that only the package itself calls. The reference is a promise, so it leaves them out."""


def _markdown(text: str | None) -> str:
    """`text` on one line, with what Markdown would take for markup escaped outside its code spans."""
    pieces = " ".join((text or "").split()).split("`")
    pieces[::2] = [re.sub(r"([<*$\\~])", r"\\\1", piece) for piece in pieces[::2]]
    return "`".join(pieces)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [[cell.replace("|", "\\|") for cell in row] for row in rows]
    lines = [header, ["---"] * len(header), *cells] if cells else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _link(title: str) -> str:
    return f"[{title}](#{title.lower().replace(' ', '-')})"


def _page(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"


def _row(name: str, setting: Setting, text: str, default: str) -> list[str]:
    choices = re.search(r"Literal\[(.*?)\]", type_text(setting.field.type))
    values = re.findall(r"[\w.-]+", choices[1]) if choices else []
    listed = f" Values: {', '.join(values)}." if not all(value in text for value in values) else ""
    return [f"`{name}`", default and f"`{default}`", _markdown(text + listed)]


def _keyword_row(setting: Setting) -> list[str]:
    return _row(
        setting.name, setting, setting.doc, "" if setting.default in (None, ()) else repr(setting.default)
    )


def _flag_row(setting: Setting) -> list[str]:
    default, name = setting.default, as_flag(setting.name)
    if "Positional" in repr(setting.field.type):
        name = setting.name.upper()
    elif default is True:
        name += f"`, `{as_flag(f'no_{setting.name}')}"
    elif not name.startswith("--"):
        name += f"`, `--{setting.name}"
    if default is MISSING or default is None or isinstance(default, bool):
        shown = "on" if default is True else ""
    else:
        shown = " ".join(map(str, default)) if isinstance(default, tuple | list) else str(default)
    return _row(name, setting, setting.help + (" Required." if default is MISSING else ""), shown)


class _Shared:
    """Sets aside the settings of the shared configs, which end a page."""

    def __init__(self, header: Sequence[str], row: Callable[[Setting], list[str]]) -> None:
        self._header, self._row = header, row
        self._groups: dict[str, dict[str, Setting]] = defaultdict(dict)

    def table(self, settings: Iterable[Setting], first: Iterable[list[str]] = ()) -> str:
        """A table of `first` and of the settings that are not shared, and then links to the others."""
        rows, titles = list(first), {}
        for setting in settings:
            if title := _TITLES.get(setting.config.__name__):
                self._groups[title][setting.name] = setting
                titles[title] = _link(title)
            else:
                rows.append(self._row(setting))
        return _table(self._header, rows) + (f"\n\nAlso: {', '.join(titles.values())}." if titles else "")

    def sections(self) -> Iterator[str]:
        yield "## Shared settings"
        for title in _TITLES.values():
            yield f"### {title}"
            yield _table(self._header, map(self._row, self._groups[title].values()))


def _call(name: str, function: Any) -> str:
    """The call with its defaults, and without its types."""
    signature = inspect.signature(inspect.unwrap(function))
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def _returned(function: Any) -> str:
    annotation = inspect.signature(function).return_annotation
    text = re.sub(
        r"\w+\.", "", annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    )
    text = re.sub(r"ResultList\[(\w+)\]", r"a list of \1", text).replace("|", "or")
    linked = re.sub(r"\w+", lambda word: _class_link(word[0]) if word[0] in ssae.__all__ else word[0], text)
    return "" if text == "None" else f"Returns {linked}."


def _class_link(name: str) -> str:
    return f"[{name}](#class-{name.lower()})"


def _described(thing: Any) -> tuple[list[str], Mapping[str, str]]:
    """The paragraphs of a docstring, and what it says of each argument."""
    doc = parse(inspect.getdoc(inspect.unwrap(thing)) or "", DocstringStyle.GOOGLE)
    paragraphs = [doc.short_description, *(doc.long_description or "").split("\n\n")]
    arguments = {entry.arg_name: _markdown(entry.description) for entry in doc.params}
    return [_markdown(paragraph) for paragraph in paragraphs if paragraph], arguments


def _function(name: str, function: Any, shared: _Shared) -> Iterator[str]:
    paragraphs, arguments = _described(function)
    own = inspect.signature(inspect.unwrap(function)).parameters
    rows = [
        [
            f"`{p.name}`",
            "" if p.default in (p.empty, None, ()) else f"`{p.default!r}`",
            arguments.get(p.name, ""),
        ]
        for p in own.values()
        if p.kind is not p.VAR_KEYWORD
    ]
    settings = [
        setting for setting in settings_of(*getattr(function, "configs", ())) if setting.name not in own
    ]
    yield from (f"### {name}", f"`ssae.{_call(name, function)}`", *paragraphs, _returned(function))
    yield shared.table(settings, rows)


def _members(kind: type) -> Iterator[list[str]]:
    for field in fields(kind) if is_dataclass(kind) else ():
        yield [field.name, _markdown(Setting(kind, field).help)]
    inherited = {
        name: inspect.getattr_static(kind, name) for name in ("load", "to_pandas") if hasattr(kind, name)
    }
    for name, member in (vars(kind) | inherited).items():
        if name.startswith("_") or name in _INTERNAL.get(kind.__name__, "").split():
            continue
        if isinstance(member, property | cached_property):
            yield [name, _markdown(member.__doc__)]
        elif inspect.isroutine(member):
            paragraphs, arguments = _described(method := getattr(kind, name))
            texts = [*paragraphs, *(f"`{argument}`: {text}" for argument, text in arguments.items())]
            yield [_call(name, method), " ".join(texts)]


def _class(name: str, kind: type) -> Iterator[str]:
    paragraphs, arguments = _described(kind)
    members = list(_members(kind))
    yield f"### class {name}"
    yield f"`ssae.{_call(name, kind.__init__)}`" if arguments else ""
    yield " ".join([*paragraphs, *(f"`{argument}`: {text}" for argument, text in arguments.items())])
    yield _table(["Member", "Meaning"], ([f"`{member}`", text] for member, text in members if text))
    if plain := [f"`{member}`" for member, text in members if not text]:
        yield f"Other members: {', '.join(plain)}."


def api_page() -> str:
    functions, shared = public_functions(), _Shared(["Argument", "Default", "Meaning"], _keyword_row)
    jobs = {job: [name.replace("-", "_") for name in commands] for job, commands in JOBS.items()}
    jobs = {job: [name for name in names if name in functions] for job, names in jobs.items()}
    jobs["Helpers"] = [name for name in functions if not any(name in names for names in jobs.values())]
    classes = {name: kind for name in ssae.__all__ if inspect.isclass(kind := getattr(ssae, name))}
    parts = [
        "# Python API",
        _GENERATED,
        "`data` is a file, a folder, a pattern, a Hub data set, a DataFrame, a `datasets.Dataset`, dicts, "
        "traces or a text. All but the functions that take questions also take a store or a run. "
        "A result has `to_pandas()`, and shows itself in a notebook. Bad input raises `ssae.SSAEError`.",
        _table(["Job", "Functions"], ([job, ", ".join(map(_link, names))] for job, names in jobs.items())),
    ]
    for job, names in jobs.items():
        parts += [f"## {job}", *(part for name in names for part in _function(name, functions[name], shared))]
    parts += ["## Classes", *(part for name, kind in classes.items() for part in _class(name, kind))]
    return _page([*parts, *shared.sections()])


def _common_flags(by_command: Mapping[str, Sequence[Setting]]) -> dict[str, Setting]:
    """The flags that stand outside the shared configs, and yet mean the same in many commands."""
    own = [s for settings in by_command.values() for s in settings if s.config.__name__ not in _TITLES]
    counts = Counter((setting.name, setting.help) for setting in own)
    return {s.name: s for s in own if s.name not in ("data", "model", "out") and counts[s.name, s.help] > 2}


def commands_page() -> str:
    header = ["Flag", "Default", "Meaning"]
    kinds, shared = {name: load(name)[0] for name in COMMANDS}, _Shared(header, _flag_row)
    by_command = {name: list(settings_of(kind)) for name, kind in kinds.items()}
    common = _common_flags(by_command)
    parts = [
        "# Commands",
        _GENERATED,
        "`ssae COMMAND --help` shows a command's everyday flags, and `--help-all` every one. Each flag is a "
        "keyword of the [Python function](api.md) of the same name, unless it only shapes what is printed.",
        _table(["Command", "Purpose"], ([_link(name), purpose] for name, purpose in COMMANDS.items())),
    ]
    for job, commands in JOBS.items():
        parts.append(f"## {job}")
        for name in commands:
            kind, settings = kinds[name], by_command[name]
            usual = [s for s in settings if s.name in common and s.help == common[s.name].help]
            parts += [f"### {name}", _markdown(kind.__doc__), f"```sh\nssae {name} {kind.example}\n```"]
            parts.append(shared.table(setting for setting in settings if setting not in usual))
            listed = ", ".join(f"`{as_flag(setting.name)}`" for setting in usual)
            parts.append(listed and f"{_link('Common flags')}: {listed}.")
    parts += [*shared.sections(), "### Common flags", _table(header, map(_flag_row, common.values()))]
    return _page(parts)
