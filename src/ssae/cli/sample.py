"""`ssae sample`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import ssae
from ssae.backbone.runtime import DType
from ssae.cli.command import OUT_FILE, Command, Data, Settings, Switch
from ssae.cli.printing import show
from ssae.llm.llm_config import LLMConfig, Preference, SampleConfig, SteerConfig, StopConfig
from ssae.traces import ReadOptions


class SampleCommand(Command):
    """Sample solutions to each question from a language model. Here --limit counts questions."""

    example = "questions.jsonl -o pools.jsonl --llm Qwen/Qwen2.5-0.5B-Instruct"
    everyday = "data out llm llm_url samples max_tokens stop_when_settled limit directions steer prefer"

    data: Data
    """The questions: files, a folder or a Hub data set."""
    out: Annotated[Path, OUT_FILE]
    """The JSON Lines file to write. Run the same command again to resume."""
    json: Switch = False
    """Print the summary as JSON."""
    device: str = "auto"
    """For a local model: cpu, cuda, cuda:1, mps, ...; auto takes CUDA, else MPS, else the CPU."""
    dtype: DType = "auto"
    """A local model's precision; auto is 16 bits where the hardware is fast at them."""
    model: LLMConfig = LLMConfig()
    sampling: SampleConfig = SampleConfig()
    stopping: StopConfig = StopConfig()
    steering: SteerConfig = SteerConfig()
    preference: Preference = Preference()
    reading: ReadOptions = ReadOptions()


def main(command: SampleCommand, settings: Settings) -> None:
    show(asdict(ssae.sample(**settings)), command.json)
