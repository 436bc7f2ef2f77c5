"""What may be published of a saved model, so that no file quotes the user's traces or names their folders.

Only files that are listed here pass. A part of another kind is left out whole, since it may hold anything.
"""

import re
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any

from ssae import records
from ssae.console import log
from ssae.runs import METRICS
from ssae.sae.folders import CARD, CONFIG
from ssae.upgrades import Json

_QUOTATION = re.compile(r"(?:,| and) (?:often |sometimes )?(?:opening|with) “.*")
"""The end of a behaviour's name, if it quotes a word of the steps."""
_OF_A_FEATURE = (
    *("number", "group", "category", "dead", "always_on"),
    *("rate", "maximum", "typical", "histogram", "companions", "successors"),
)
_OF_AN_EXPLANATION = ("model", "data", "ssae_version", "move_behaviours")


def without_folder(name: str) -> str:
    """A Hub id as it is, and of a path on any system only the last part."""
    path = PureWindowsPath(name)  # It splits at both kinds of slash.
    is_path = bool(path.anchor) or len(path.parts) > 2 or name.startswith((".", "~"))
    return f"./{path.name}" if is_path else name


def _model(record: Json) -> Json:
    backbone = without_folder(record["model"]["backbone"])
    record["model"]["backbone"] = backbone
    if summary := record["provenance"].get("summary"):
        summary["backbone"] = backbone
    return record


def _numbered(name: str, number: int) -> str:
    return f"{name} (feature {number})"


def _behaviour(behaviour: Json, number: int) -> Json:
    """A name that loses its quotation gets the feature's number, and loses the figures of its fit."""
    behaviour = behaviour | {"openings": {}, "typical_steps": []}
    name, quotations = _QUOTATION.subn("", behaviour["name"])
    if quotations:
        behaviour |= {"name": _numbered(name, number), "claims": []}
        behaviour |= dict.fromkeys(("fit", "usual_fit", "held_out_fit"))
    return behaviour


def _concept(feature: Json) -> Json:
    """Its level stays. Its name stays only if rules made it, and it quotes no word of the steps."""
    if feature.get("label_source") == "rule-derived" and "“" not in feature["label"]:
        return {key: feature[key] for key in ("concept", "label", "label_source")}
    return {"concept": feature["concept"] | {"claims": [], "fit": None, "usual_fit": None}}


def _feature(feature: Json) -> Json:
    """Labels quote tokens, or were written from examples. Only built-in ones and rules' names do not."""
    kept = {key: feature[key] for key in _OF_A_FEATURE if key in feature}
    if feature.get("behaviour"):
        behaviour = _behaviour(feature["behaviour"], feature["number"])
        return kept | {"behaviour": behaviour, "label": behaviour["name"], "label_source": "rule-derived"}
    if feature.get("concept"):
        return kept | _concept(feature)
    if feature.get("label_source") == "built-in":
        return kept | {"label": feature["label"], "label_source": "built-in"}
    return kept


def _told_apart(features: list[Json]) -> list[Json]:
    """Rules may give two behaviours one name, where only their model-written labels differed."""
    uses = Counter(feature["label"] for feature in features if "behaviour" in feature)
    for feature in features:
        if "behaviour" in feature and uses[feature["label"]] > 1:
            feature["label"] = feature["behaviour"]["name"] = _numbered(feature["label"], feature["number"])
    return features


def _explanation(record: Json) -> Json:
    settings = record["settings"] | {"tags": None, "taxonomy": Path(record["settings"]["taxonomy"]).name}
    return {key: record[key] for key in _OF_AN_EXPLANATION} | {
        "settings": settings,
        "summary": record["summary"] | {"labeller": None, "label_score": None, "tags": [], "naming": None},
        "features": _told_apart([_feature(feature) for feature in record["features"]]),
    }


def _without_judges_folder(value: Any) -> Any:
    """Records of probes name a judge in several fields, each time after the same words."""
    if isinstance(value, dict):
        return {key: _without_judges_folder(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_judges_folder(item) for item in value]
    if isinstance(value, str):
        before, words, judge = value.partition("model-labelled by ")
        return before + words + without_folder(judge)
    return value


def _probing(record: Json) -> Json:
    if judge := record["settings"].get("llm"):
        record["settings"]["llm"] = without_folder(judge)
    if agreement := record["agreement"]:
        agreement["judge"] = without_folder(agreement["judge"])
    return _without_judges_folder(record)


def _checker(record: Json) -> Json:
    """Its vocabulary is hashed, but a dictionary undoes that. The two limits that rest on it go with it."""
    if familiarity := record["familiarity"]:
        limits = {
            name: limit for name, limit in familiarity["limits"].items() if name not in ("words", "symbols")
        }
        record["familiarity"] = {"known": [], "limits": limits}
    return _without_judges_folder(record)


def _head(record: Json) -> Json:
    """Scores on held-out groups are named by the data's fields, and a hash can confirm a guessed question."""
    record["fitting"] |= {"held_out": [], "hold_out": []}
    return record | {"questions": None}


_RECORDS: dict[str, tuple[records.RecordFormat, Callable[[Json], Json]]] = {
    CONFIG: (records.MODEL_FORMAT, _model),
    "explanation/explanation.json": (records.EXPLANATION_FORMAT, _explanation),
    "probe/probing.json": (records.PROBING_FORMAT, _probing),
    "probe/checker.json": (records.CHECKER_FORMAT, _checker),
    "moves/head.json": (records.MOVE_HEAD_FORMAT, _head),
}
_AS_THEY_ARE = (CARD, METRICS, "model.safetensors", "moves/head.safetensors", "explanation/explaining.json")


def copy_redacted(source: Path, target: Path) -> None:
    """Copy what may be published from the folder that `save_pretrained` wrote."""
    left_out = []
    for file in sorted(filter(Path.is_file, source.rglob("*"))):
        name = file.relative_to(source).as_posix()
        if name not in (*_RECORDS, *_AS_THEY_ARE):
            left_out.append(name)
            continue
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if name in _RECORDS:
            record_format, redact = _RECORDS[name]
            record_format.write(target / name, redact(record_format.read(file)))
        else:
            shutil.copyfile(file, target / name)
    if left_out:
        log.info("These files may hold text, so they are not uploaded: %s.", ", ".join(left_out))
