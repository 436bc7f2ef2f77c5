"""Settings from their sources. Later ones win: recipe, initial model, preset, TOML file, arguments."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ssae.errors import SSAEError
from ssae.files import PathLike
from ssae.model.config import ModelConfig, Runtime
from ssae.traces import ReadOptions
from ssae.training.config import TrainConfig
from ssae.training.presets import PAPER_DEFAULTS, PRESETS
from ssae.validation import checked, field_names, require_known

_ONLY_FOR = {
    "frozen": ("layer", "width", "encoder_blocks", "decoder_blocks", "role_clusters"),
    "paper": ("keep_layers", "lora_rank", "code_mlp", "gradient_checkpointing"),
}
# These shape no weight, so they may differ from those of the initial model.
_FREE_ON_INIT = ("backbone", "revision", "noise", "max_active", "context_tokens")


@dataclass(frozen=True)
class Settings:
    model: ModelConfig
    training: TrainConfig
    reading: ReadOptions
    runtime: Runtime


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name.replace("-", "_"): os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in values.items()
    }


def _check(values: Mapping[str, Any], origin: str) -> list[Any]:
    """The fields of `Settings`, each from its share of `values`."""
    groups = {cls: field_names(cls) for cls in (ModelConfig, TrainConfig, ReadOptions, Runtime)}
    require_known(values, [name for names in groups.values() for name in names], origin)
    return [
        checked(cls, {k: values[k] for k in names if k in values}, origin) for cls, names in groups.items()
    ]


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        values = _plain(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except FileNotFoundError:
        raise SSAEError(f"The settings file {path} does not exist.") from None
    except ValueError as error:
        raise SSAEError(f"{path} is not valid TOML: {error}.") from None
    if tables := [name for name, value in values.items() if isinstance(value, dict)]:
        raise SSAEError(f"{path}: settings stand at the top level. Remove the line [{tables[0]}].")
    _check(values, str(path))
    return values


def given_settings(
    preset: str | None, config: PathLike | None, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """What the user set, in whichever way."""
    if preset and preset not in PRESETS:
        raise SSAEError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
    given = PRESETS.get(preset or "", {}) | (_read_toml(Path(config)) if config else {}) | _plain(overrides)
    _check(given, "Settings")
    return given


def resolve(given: Mapping[str, Any], initial: ModelConfig | None = None) -> Settings:
    inherited = asdict(initial) if initial else {}
    for name, value in inherited.items():
        if given.get(name, value) != value and name not in _FREE_ON_INIT:
            raise SSAEError(
                f"{flag(name)} is {given[name]}, but the initial model has {value}. Leave it out."
            )
    if "backbone" in given:
        inherited.pop("revision", None)
    recipe = given.get("recipe", inherited.get("recipe", "frozen"))
    other = "paper" if recipe == "frozen" else "frozen"
    defaults = asdict(ModelConfig()) | asdict(TrainConfig())
    for name in _ONLY_FOR[other]:
        if given.get(name, defaults[name]) != defaults[name]:
            raise SSAEError(f"{flag(name)} applies to --recipe {other} only.")
    settings = Settings(
        *_check({**(PAPER_DEFAULTS if recipe == "paper" else {}), **inherited, **given}, "Settings")
    )
    if settings.training.min_sparsity_weight > settings.training.max_sparsity_weight:
        raise SSAEError("--min-sparsity-weight is above --max-sparsity-weight.")
    return settings


def resolve_use(given: Mapping[str, Any], training: bool = False) -> tuple[ReadOptions, Runtime]:
    """The settings of a stage that uses a model. Those of training are refused, unless `training`."""
    given = {name: value for name, value in _plain(given).items() if name != "backbone"}
    *_, reading, runtime = _check(given, "Settings")
    for name in (*field_names(ModelConfig), *field_names(TrainConfig)):
        if name in given and not training:
            raise SSAEError(f"{flag(name)} applies to training, and a trained model was given. Leave it out.")
    return reading, runtime
