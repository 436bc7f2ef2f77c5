"""`ssae sample`."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated

import tyro

import ssae
from ssae.cli.parsing import Data, parse
from ssae.cli.printing import show
from ssae.llm.config import LLMConfig, SampleConfig
from ssae.model.config import DType
from ssae.traces import ReadOptions


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Sample solutions to each question from a language model. Here --limit counts questions."""

    data: Data
    """The questions: files, a folder or a Hub data set."""
    out: Annotated[Path, tyro.conf.arg(aliases=["-o"], metavar="FILE")]
    """The JSON Lines file to write. Run the same command again to resume."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print the summary as JSON."""
    device: str = "auto"
    """For a local model: cpu, cuda, cuda:1, mps, ...; auto takes CUDA, else MPS, else the CPU."""
    dtype: DType = "auto"
    """A local model's precision; auto is 16 bits where the hardware is fast at them."""
    model: LLMConfig = field(default_factory=LLMConfig)
    sampling: SampleConfig = field(default_factory=SampleConfig)
    reading: ReadOptions = field(default_factory=ReadOptions)


def main(args: list[str]) -> None:
    command = parse(Sample, "sample", args)
    settings = asdict(command.model) | asdict(command.sampling) | asdict(command.reading)
    summary = ssae.sample(command.data, command.out, device=command.device, dtype=command.dtype, **settings)
    show(asdict(summary), command.json)
