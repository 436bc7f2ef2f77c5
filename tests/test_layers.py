"""Data flows one way: a package imports only from the rows above its own."""

import ast
from pathlib import Path

import ssae

SOURCE = Path(ssae.__file__).parent
ROWS = [
    "_version bundled console errors notebook resampling",
    "device files validation",
    "figures traces",
    "model",
    "llm",
    "parallel runs settings",
    "store",
    "training",
    "codes",
    "explaining",
    "moves probing steering",
    "voting",
    "explorer",
    "pipeline",
    "cli",
    "__init__ __main__",
]
ROW_OF = {name: number for number, row in enumerate(ROWS) for name in row.split()}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "ssae":
            yield from (f"{node.module}.{name.name}".split(".")[1] for name in node.names)


def test_no_package_imports_from_its_own_row_or_a_later_one():
    upward = {
        (own, other)
        for path in SOURCE.rglob("*.py")
        for own in [path.relative_to(SOURCE).parts[0].removesuffix(".py")]
        for other in imported(path)
        if other != own and ROW_OF[other] >= ROW_OF[own]
    }
    assert not upward
