"""What commands share. A command is a dataclass: a field is a flag, and its docstring is the flag's help."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, dataclass_transform

from tyro import conf

from ssae.backbone.runtime import Runtime
from ssae.traces import ReadOptions
from ssae.training.training_config import ModelSettings, TrainConfig

_DATA = conf.arg(metavar="DATA [DATA ...]")
MODEL = conf.arg(aliases=["-m"], metavar="MODEL")
OUT_FOLDER = conf.arg(aliases=["-o"], metavar="DIR")
OUT_FILE = conf.arg(aliases=["-o"], metavar="FILE")

Data = Annotated[conf.Positional[list[str]], _DATA, conf.arg(help_behavior_hint="(required)")]
MoreData = Annotated[list[str] | None, _DATA]
Switch = conf.FlagCreatePairsOff[bool]

Settings = dict[str, Any]
"""The flags that were given, as keywords of the Python function behind a command."""


@dataclass_transform(kw_only_default=True)
class Command:
    """A subclass's docstring opens its help. A field that is a config adds that config's fields as flags."""

    example: ClassVar[str]
    """The arguments of a typical call."""
    everyday: ClassVar[str]
    """The fields that --help shows, with spaces between them. --help-all shows every one."""
    printing: ClassVar[tuple[str, ...]] = ("json",)
    """The fields that shape only what is printed. Every other one is passed to the Python function."""
    repeatable: ClassVar[tuple[str, ...]] = ()
    """The fields whose flag is given once for each value."""

    def __init_subclass__(cls) -> None:
        dataclass(kw_only=True)(cls)


class DataCommand(Command):
    data: Data
    """Files, a folder, a Hub data set, thinking or word-problems, or - for standard input."""
    json: Switch = False
    """Print the result as JSON."""
    reading: ReadOptions = ReadOptions()
    runtime: Runtime = Runtime()


class ModelCommand(DataCommand):
    backbone: str | None = None
    """Where the model's backbone is now, if it has moved."""


class AnalysisCommand(ModelCommand):
    data: Data
    """A run or a store of codes; or files, a folder, a Hub data set, or - for standard input."""
    model: Annotated[str | None, MODEL] = None
    """A model's or a run's folder, a Hub id, math-small or math-large. A run or a store needs none."""


class WithMarks(Command):
    marks: Annotated[tuple[str, ...], conf.arg(metavar="FILE [FILE ...]")] = ()
    """Marks that `ssae teach` wrote, or a folder of them. Those of a run are always used."""


class ThinkingCommand(AnalysisCommand):
    repeatable: ClassVar[tuple[str, ...]] = ("where",)

    model: Annotated[str | None, MODEL] = None
    """A model's or a run's folder, or a Hub id. For files it is think-small, which comes with ssae."""
    where: Annotated[conf.UseAppendAction[list[str]], conf.arg(metavar="CONDITION")] = field(
        default_factory=list
    )
    """Take only traces with FIELD=VALUE, or with !=, <, <=, >, >=, ~ (contains) or !~. It can be repeated."""


class CheckerCommand(AnalysisCommand):
    model: Annotated[str | None, MODEL] = None
    """A model's or a run's folder, a Hub id, or math-large. For files it is math-small by default."""
    probe: Path | None = None
    """The folder with the probe, if `ssae probe` was given one."""


class TrainingCommand(DataCommand):
    out: Annotated[Path, OUT_FOLDER]
    """The output folder. Run the same command again to resume."""
    init: str | None = None
    """Start from this model's weights."""
    preset: str | None = None
    """Settings of one of the paper's runs, such as qwen-gsm8k-l10."""
    config: Path | None = None
    """A TOML file of settings, named as these flags are. Flags outrank it."""
    network: ModelSettings = ModelSettings()
    training: TrainConfig = TrainConfig()


class ExplorerCommand(Command):
    folder: Annotated[conf.Positional[Path], conf.arg(metavar="DIR")]
    """The folder that `ssae run` wrote, or a store of codes."""
    backbone: str | None = None
    """Where the model's backbone is now, if it has moved."""
    runtime: Runtime = Runtime()
