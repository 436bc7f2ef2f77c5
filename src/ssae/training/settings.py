"""Settings from their sources. Later ones win: architecture, initial model, preset, TOML file, arguments."""

import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, get_args

from ssae.backbone.runtime import Runtime
from ssae.errors import SSAEError, flag
from ssae.files import PathLike
from ssae.sae.config import CONFIGS, Architecture, ModelConfig
from ssae.traces import ReadOptions
from ssae.training.presets import PAPER_DEFAULTS, PRESETS
from ssae.training.training_config import ModelSettings, TrainConfig
from ssae.validation import checked, field_names, plain, typed

_TRAINING_DEFAULTS: dict[str, dict[str, Any]] = {
    "paper": PAPER_DEFAULTS,
    "features": {"validation_share": 0},
    "bag": {"controller_rate": 0},  # No loss can make counts sparser.
}
"""Where an architecture's training differs from that of `frozen`."""
_TRAINS_FEATURES = ("minutes", "seed", "validation_share", "micro_batch_tokens", "feature_steps")
"""All that the architecture `features` takes of the settings of training."""
_FREE_ON_INIT = ("backbone", "revision", "noise", "max_active", "context_tokens", "carried_tokens")
"""These shape no weight, so they may differ from those of the initial model."""


@dataclass(frozen=True)
class Settings:
    model: ModelConfig
    training: TrainConfig
    reading: ReadOptions
    runtime: Runtime


def _require_valid(values: Mapping[str, Any], origin: str = "Settings") -> None:
    typed(values, ModelSettings, TrainConfig, ReadOptions, Runtime, origin=origin)


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        values = plain(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except FileNotFoundError:
        raise SSAEError(f"The settings file {path} does not exist.") from None
    except ValueError as error:
        raise SSAEError(f"{path} is not valid TOML: {error}.") from None
    if tables := [name for name, value in values.items() if isinstance(value, dict)]:
        raise SSAEError(f"{path}: settings stand at the top level. Remove the line [{tables[0]}].")
    _require_valid(values, str(path))
    return values


def _spelled_out(values: Mapping[str, Any]) -> dict[str, Any]:
    """`values`, in which a shorthand for an architecture has become `architecture`."""
    values = dict(values)
    named = {values.pop("architecture", None), values.pop("recipe", None)}
    if values.pop("behaviours_only", False):
        named = named - {"frozen"} | {"features"}
    if values.pop("bag_of_tokens", False):
        named = named - {"frozen"} | {"bag"}
    named.discard(None)
    if len(named) > 1:
        raise SSAEError(f"The settings name several architectures: {' and '.join(sorted(named))}. Give one.")
    return values | {"architecture": named.pop()} if named else values


def given_settings(
    preset: str | None, config: PathLike | None, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """What the user set, in whichever way."""
    if preset and preset not in PRESETS:
        raise SSAEError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
    _require_valid(overrides)
    in_file = _read_toml(Path(config)) if config else {}
    return PRESETS.get(preset or "", {}) | _spelled_out(in_file) | _spelled_out(plain(overrides))


def _taken_by(architecture: str) -> set[str]:
    """The settings of the model and of training that mean something to an architecture."""
    if architecture == "features":
        training = set(_TRAINS_FEATURES)
    else:
        training = set(field_names(TrainConfig))
        training.remove("swap_share" if architecture == "paper" else "gradient_checkpointing")
    return {"architecture", *field_names(CONFIGS[architecture]), *training}


def _require_applicable(given: Mapping[str, Any], architecture: str) -> None:
    """A setting of another architecture is refused, unless it has the value that it has if left out."""
    usual = asdict(ModelSettings()) | asdict(TrainConfig())
    for name in given.keys() & usual.keys() - _taken_by(architecture):
        if given[name] != usual[name]:
            takers = " or ".join(other for other in get_args(Architecture) if name in _taken_by(other))
            raise SSAEError(f"{flag(name)} applies to the architecture {takers}, and not to {architecture}.")


def _inherited(given: Mapping[str, Any], initial: ModelConfig) -> dict[str, Any]:
    """The settings that come from the initial model. Those that shape its weights cannot be changed."""
    if initial.architecture == "features":
        raise SSAEError(
            f"The architecture `features` is fitted in one go, so {flag('init')} cannot train it further."
        )
    inherited = initial.as_record()
    for name, value in inherited.items():
        if given.get(name, value) != value and name not in _FREE_ON_INIT:
            raise SSAEError(
                f"{flag(name)} is {given[name]}, but the initial model has {value}. Leave it out."
            )
    if "backbone" in given:
        del inherited["revision"]
    return inherited


def resolve(
    given: Mapping[str, Any], initial: ModelConfig | None = None, resumed: Mapping[str, Any] | None = None
) -> Settings:
    """`resumed` are defaults that earlier work was done under. They outrank today's defaults alone."""
    chosen = {**(resumed or {}), **(_inherited(given, initial) if initial else {}), **given}
    architecture = chosen.get("architecture", "frozen")
    _require_applicable(given, architecture)
    if chosen.get("error_features"):  # A checker needs questions that these have not learned from.
        chosen = {"validation_share": 0.3} | chosen
    chosen = _TRAINING_DEFAULTS.get(architecture, {}) | chosen

    def part(config: Any) -> Any:
        return checked(config, {name: chosen[name] for name in field_names(config) if name in chosen})

    settings = Settings(part(CONFIGS[architecture]), part(TrainConfig), part(ReadOptions), part(Runtime))
    if settings.training.min_sparsity_weight > settings.training.max_sparsity_weight:
        raise SSAEError(f"{flag('min_sparsity_weight')} is above {flag('max_sparsity_weight')}.")
    return settings
