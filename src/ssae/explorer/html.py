"""The page as one HTML file. Its data is compressed, and so no text of a user's ever stands in the HTML."""

import base64
import gzip
import hashlib
import json
from dataclasses import fields
from pathlib import Path
from string import Template
from typing import Any

_FOLDER = Path(__file__).with_name("page")
_SCRIPTS = (
    *("dom", "text", "saving", "tables", "legend", "ribbon", "heatmap", "verdict"),
    *("findings", "discoveries", "trends", "statistics", "model", "overview"),
    *("features", "feature", "traces", "trace", "question", "steps", "compare"),
    *("server", "live", "analyse", "teach", "main"),
)


def _read(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _fields(record: Any) -> dict[str, Any]:
    """A dataclass as JSON. `asdict` would first copy each of a model's thousands of features."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


def page(data: dict[str, Any], live: bool = False) -> str:
    """Only a `live` page may make requests, and only to its own server."""
    script = "\n".join([f"/* Temml: {_read('temml/LICENSE')}*/", _read("temml/temml.min.js")])
    script += "\n" + "\n".join(_read(f"{name}.js") for name in _SCRIPTS)
    font = f"data:font/woff2;base64,{_base64((_FOLDER / 'temml/Temml.woff2').read_bytes())}"
    text = json.dumps(data | {"live": live}, separators=(",", ":"), allow_nan=False, default=_fields)
    return Template(_read("page.html")).substitute(
        connect="'self'" if live else "'none'",
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        style=_read("temml/Temml-Local.css").replace("url('Temml.woff2')", f"url({font})")
        + _read("style.css"),
        data=_base64(gzip.compress(text.encode(), 6, mtime=0)),
        script=script,
    )
