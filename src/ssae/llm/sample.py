"""`sample`: solutions from a language model, steered or not."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ssae.backbone.runtime import Runtime
from ssae.console import log
from ssae.errors import SSAEError
from ssae.files import PathLike
from ssae.llm.llm_config import LLMConfig, SampleConfig, SteerConfig
from ssae.llm.questions import read_questions
from ssae.llm.sampling import Sampler, SampleSummary, summarise
from ssae.steering.choice_config import ChoiceConfig, Preference
from ssae.steering.direction_set import take_steering
from ssae.traces import ReadOptions, Source, Trace
from ssae.validation import field_names, flag, listed, typed


def sample(
    data: Source | Iterable[Trace],
    out: PathLike,
    *,
    device: str = "auto",
    dtype: str = "auto",
    **settings: Any,
) -> SampleSummary:
    """Write solutions to each question to a file, and return its summary. Calling it again resumes it.

    Args:
        data: The questions: files, a folder, a Hub data set, or traces.
        out: The JSON Lines file to write.
        device: Where a local model runs: cpu, cuda, cuda:1, mps or auto.
        dtype: A local model's precision.
        **settings: The flags of `ssae sample`, such as `llm`, `llm_url`, `samples` and `max_tokens`.
            `steer` also takes a mapping, such as `{"verify": 1}`, and `directions` loaded ones.
    """
    steering = take_steering(settings)
    language, config, _, preference, reading = typed(
        listed(settings, "prefer", "avoid"), LLMConfig, SampleConfig, SteerConfig, Preference, ReadOptions
    )
    path = Path(out).expanduser()
    if path.is_dir():
        raise SSAEError(f"{path} is a folder. Give a file, such as {path / 'samples.jsonl'}.")
    sampler, chooser = Sampler(language, config, device, dtype), None
    if preference.prefer or preference.avoid:
        from ssae.steering.choice import MoveChooser, open_judge

        judge = open_judge(preference.judge, Runtime(device, cache=False))
        chooser = MoveChooser(preference, judge, config.temperature)
    elif given := [name for name in field_names(ChoiceConfig) if name in settings]:
        raise SSAEError(f"{flag(given[0])} applies only with --prefer or --avoid.")
    is_elsewhere = device not in ("auto", "cpu") and not chooser
    if (sampler.llm.is_served or language.llm_int8) and (is_elsewhere or dtype != "auto"):
        log.warning("--device and --dtype have no effect with --llm-url or --llm-int8.")
    sampler.write(read_questions(data, reading), path, steering, chooser)
    return summarise(path, sampler.llm.name, config.samples)
