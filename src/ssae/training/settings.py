"""Settings from their sources. Later ones win: recipe, initial model, preset, TOML file, arguments."""

import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ssae.backbone.runtime import Runtime
from ssae.errors import SSAEError
from ssae.files import PathLike
from ssae.sae.config import OLDER_DESIGN, ModelConfig
from ssae.traces import ReadOptions
from ssae.training.presets import BEHAVIOURS_ONLY_DEFAULTS, PAPER_DEFAULTS, PRESETS
from ssae.training.training_config import TrainConfig
from ssae.validation import flag, plain, typed

_ONLY_FOR = {
    "frozen": (
        "layer",
        "width",
        "encoder_blocks",
        "decoder_blocks",
        "role_clusters",
        *OLDER_DESIGN,
        "swap_share",
    ),
    "paper": ("keep_layers", "lora_rank", "code_mlp", "gradient_checkpointing"),
}
# All that fitting behaviours alone takes, of the settings of the model and of training.
_OF_BEHAVIOURS = (
    *("recipe", "backbone", "revision", "layer", "context_tokens", "step_tokens", "carried_tokens", "layout"),
    *("behaviours", "behaviours_only", "unit_norm", "max_active"),
    *("minutes", "seed", "validation_share", "micro_batch_tokens"),
)
# These shape no weight, so they may differ from those of the initial model.
_FREE_ON_INIT = ("backbone", "revision", "noise", "max_active", "context_tokens", "carried_tokens")


@dataclass(frozen=True)
class Settings:
    model: ModelConfig
    training: TrainConfig
    reading: ReadOptions
    runtime: Runtime


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        values = plain(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except FileNotFoundError:
        raise SSAEError(f"The settings file {path} does not exist.") from None
    except ValueError as error:
        raise SSAEError(f"{path} is not valid TOML: {error}.") from None
    if tables := [name for name, value in values.items() if isinstance(value, dict)]:
        raise SSAEError(f"{path}: settings stand at the top level. Remove the line [{tables[0]}].")
    typed(values, Settings, origin=str(path))
    return values


def given_settings(
    preset: str | None, config: PathLike | None, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """What the user set, in whichever way."""
    if preset and preset not in PRESETS:
        raise SSAEError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
    given = PRESETS.get(preset or "", {}) | (_read_toml(Path(config)) if config else {}) | plain(overrides)
    typed(given, Settings)
    return given


def defaults(recipe: str) -> dict[str, Any]:
    """The default of each setting of the model and of training, under a recipe."""
    return asdict(ModelConfig()) | asdict(TrainConfig()) | (PAPER_DEFAULTS if recipe == "paper" else {})


def _design(
    given: Mapping[str, Any], usual: Mapping[str, Any], initial: ModelConfig | None
) -> dict[str, Any]:
    """The defaults that come with another design than the usual one. Settings that clash are refused."""
    if given.get("behaviours_only") or (initial and initial.behaviours_only):
        if initial:
            raise SSAEError("Behaviour features are fitted in one go, so --init cannot train them further.")
        for name in usual.keys() - _OF_BEHAVIOURS:
            if given.get(name, usual[name]) != usual[name]:
                raise SSAEError(f"{flag(name)} does not apply to --behaviours-only. Leave it out.")
        if given.get("behaviours") == 0:
            raise SSAEError("--behaviours-only needs --behaviours to be above 0.")
        return BEHAVIOURS_ONLY_DEFAULTS
    if given.get("bag_of_tokens"):
        return {"controller_rate": 0}  # No loss can make counts sparser.
    if given.get("role_clusters") and given.get("behaviours"):
        raise SSAEError("Behaviour features take the place of role features. Leave --role-clusters out.")
    return OLDER_DESIGN if "role_clusters" in given and "behaviours" not in given else {}


def resolve(
    given: Mapping[str, Any], initial: ModelConfig | None = None, resumed: Mapping[str, Any] | None = None
) -> Settings:
    """`resumed` are the settings that earlier work was done under. They outrank the defaults alone."""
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
    usual = defaults(recipe)
    for name in _ONLY_FOR[other]:
        if given.get(name, usual[name]) != usual[name]:
            raise SSAEError(f"{flag(name)} applies to --recipe {other} only.")
    usual |= _design(given, usual, initial)
    (settings,) = typed({**usual, **(resumed or {}), **inherited, **given}, Settings)
    if settings.training.min_sparsity_weight > settings.training.max_sparsity_weight:
        raise SSAEError("--min-sparsity-weight is above --max-sparsity-weight.")
    return settings
