"""The flags that several commands share."""

from dataclasses import asdict, dataclass, field, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro

from ssae.cli.parsing import Data
from ssae.model.config import ModelConfig, Runtime
from ssae.traces import ReadOptions
from ssae.training.config import TrainConfig

Out = Annotated[Path, tyro.conf.arg(aliases=["-o"], metavar="DIR")]
MoreData = Annotated[list[str] | None, tyro.conf.arg(metavar="DATA [DATA ...]")]
ModelFlag = tyro.conf.arg(aliases=["-m"], metavar="MODEL")


@dataclass(frozen=True, kw_only=True)
class Command:
    data: Data
    """Files, a folder, a Hub data set, or word-problems."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print the result as JSON."""
    reading: ReadOptions = field(default_factory=ReadOptions)
    runtime: Runtime = field(default_factory=Runtime)

    def settings(self, args: list[str]) -> dict[str, Any]:
        """The settings that `args` name. Defaults are left out, or they would outrank a TOML file."""
        named = {arg[2:].split("=")[0].replace("-", "_") for arg in args if arg.startswith("--")}
        groups = [asdict(group) for group in vars(self).values() if is_dataclass(group)]  # type: ignore[arg-type]
        return {k: v for group in groups for k, v in group.items() if k in named or f"no_{k}" in named}


@dataclass(frozen=True, kw_only=True)
class ModelCommand(Command):
    model: Annotated[str, ModelFlag]
    """A model's or a run's folder, a Hub id, or math-small."""
    backbone: str | None = None
    """Where the model's backbone is now, if it has moved."""

    def settings(self, args: list[str]) -> dict[str, Any]:
        return super().settings(args) | {"backbone": self.backbone}


@dataclass(frozen=True, kw_only=True)
class CheckerCommand(ModelCommand):
    model: Annotated[str | None, ModelFlag] = None  # type: ignore[assignment]
    """A model's or a run's folder, or a Hub id. By default math-small, which comes with ssae."""
    probe: Path | None = None
    """The folder with the probe, if `ssae probe` was given one."""

    def settings(self, args: list[str]) -> dict[str, Any]:
        return super().settings(args) | {"probe": self.probe}


@dataclass(frozen=True, kw_only=True)
class TrainingCommand(Command):
    out: Out
    """The output folder. Run the same command again to resume."""
    init: str | None = None
    """Start from this model's weights."""
    preset: str | None = None
    """Settings of one of the paper's runs, such as qwen-gsm8k-l10."""
    config: Path | None = None
    """A TOML file of settings, named as these flags are. Flags outrank it."""
    architecture: ModelConfig = field(default_factory=ModelConfig)
    training: TrainConfig = field(default_factory=TrainConfig)

    def settings(self, args: list[str]) -> dict[str, Any]:
        return super().settings(args) | {"init": self.init, "preset": self.preset, "config": self.config}


@dataclass(frozen=True, kw_only=True)
class RunCommand:
    folder: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="DIR")]
    """The folder that `ssae run` wrote."""
    backbone: str | None = None
    """Where the model's backbone is now, if it has moved."""
    runtime: Runtime = field(default_factory=Runtime)

    def settings(self) -> dict[str, Any]:
        return asdict(self.runtime) | {"backbone": self.backbone}
