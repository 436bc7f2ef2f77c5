"""`sample`: solutions from a language model, steered or not."""

from collections import Counter
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Unpack

from ssae import keywords, notebook
from ssae.backbone.runtime import Runtime
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.files import PathLike
from ssae.llm.choice import MoveChooser, open_judge, open_stopper
from ssae.llm.growing import COSTS
from ssae.llm.llm_config import ChoiceConfig, LLMConfig, Preference, SampleConfig, SteerConfig, StopConfig
from ssae.llm.prompts import read_questions
from ssae.llm.sample_writer import SampleWriter
from ssae.llm.stored_vectors import take_steering
from ssae.signatures import takes
from ssae.traces import ReadOptions, Source, Trace, TraceReader
from ssae.validation import field_names, listed, typed


@dataclass(frozen=True)
class SampleSummary(notebook.Figures):
    """What a file of samples holds."""

    file: str
    model: str
    questions: int
    samples: int
    cut_off: int
    without_answer: int
    distinct: float
    """Different texts in a pool, on average."""
    accuracy: float | None
    """The share of samples that are correct, among those with a gold answer. Cut off is wrong."""
    cut_off_share: float
    """The share of samples that were cut off. With more tokens, accuracy could be up to that much higher."""
    tokens: int | None = None
    """With `prefer` or `avoid`: the tokens of the samples."""
    extra_tokens: int | None = None
    """The tokens that were written for steps that were not chosen."""
    reread_tokens: int | None = None
    """The tokens of prompts and of earlier steps that the model was given again, once for each line."""
    thinking_tokens: int | None = None
    """With `stop_when_settled` or `thinking_budget`: the tokens of all thinking."""
    asking_tokens: int | None = None
    """The tokens that went into asking for answers which did not end a sample."""
    stopped: int | None = None
    """The samples whose thinking was ended for them."""


def is_solved(sample: Trace) -> bool | None:
    """The one rule for the accuracy of samples. Without a gold answer it is None, and cut off is wrong."""
    return None if sample.gold is None else bool(sample.correct) and not sample.cut_off


def summarise(path: Path, model: str, k: int) -> SampleSummary:
    """Summarise the file as any other command will read it."""
    reader = TraceReader(path)
    distinct: list[tuple[int, str]] = []  # For each pool: its number of different texts, and its id.
    cut_off, costs, outcomes = 0, Counter[str](), Counter[bool | None]()
    for _, traces in groupby(reader, lambda trace: trace.question):
        pool = list(traces)
        distinct.append((len({trace.text for trace in pool}), pool[0].id.removesuffix("/0")))
        cut_off += sum(trace.cut_off for trace in pool)
        outcomes.update(map(is_solved, pool))
        for trace in pool:
            if "extra_tokens" in trace.metadata:
                costs.update({name: trace.metadata[name] for name in COSTS})
            if "asking_tokens" in trace.metadata:
                costs.update({name: trace.metadata[name] for name in ("thinking_tokens", "asking_tokens")})
                costs["stopped"] += trace.metadata["thinking_ended_by"] in ("budget", "settled")
    if narrow := [(count, name) for count, name in distinct if k > 1 and count <= max(k // 4, 1)]:
        fewest, worst = min(narrow)
        log.warning(
            "In %d of %d pools the samples are mostly copies: question %s has %d distinct of %d. Raise "
            f"{flag('temperature')} or {flag('top_p')}; a server may also be ignoring them.",
            *(len(narrow), len(distinct), worst, fewest, k),
        )
    read, with_gold = reader.summary, outcomes[True] + outcomes[False]
    if cut_off:
        log.warning(
            f"%d of %d samples were cut off, and count as wrong. A higher {flag('max_tokens')} may let them "
            "end.",
            *(cut_off, read.traces),
        )
    return SampleSummary(
        file=str(path),
        model=model,
        questions=len(distinct),
        samples=read.traces,
        cut_off=cut_off,
        without_answer=read.traces - read.with_answer,
        distinct=sum(count for count, _ in distinct) / len(distinct),
        accuracy=outcomes[True] / with_gold if with_gold else None,
        cut_off_share=cut_off / read.traces,
        **costs,
    )


@takes(LLMConfig, SampleConfig, StopConfig, SteerConfig, Preference, ReadOptions)
def sample(
    data: Source,
    out: PathLike,
    *,
    device: str = "auto",
    dtype: str = "auto",
    **settings: "Unpack[keywords.SampleKeywords]",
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
    rest = dict(settings)
    steering = take_steering(rest)
    configs = (LLMConfig, SampleConfig, StopConfig, SteerConfig, Preference, ReadOptions)
    language, config, stopping, _, preference, reading = typed(listed(rest, "prefer", "avoid"), *configs)
    path = Path(out).expanduser()
    if path.is_dir():
        raise SSAEError(f"{path} is a folder. Give a file, such as {path / 'samples.jsonl'}.")
    sampler, chooser = SampleWriter(language, config, device, dtype), None
    judge = cache(partial(open_judge, preference.judge, Runtime(device, cache=False)))
    stopper = open_stopper(stopping, sampler.llm, judge)
    if preference.prefer or preference.avoid:
        if stopper:
            raise SSAEError(
                f"Thinking cannot be ended early with {flag('prefer')} or {flag('avoid')}. Leave those out."
            )
        chooser = MoveChooser(preference, judge(), config.temperature)
    elif given := set(field_names(ChoiceConfig)) & set(settings) - ({"judge"} if stopper else set()):
        raise SSAEError(f"{flag(min(given))} applies only with {flag('prefer')} or {flag('avoid')}.")
    is_elsewhere = device not in ("auto", "cpu") and not judge.cache_info().currsize
    if (sampler.llm.is_served or language.llm_int8) and (is_elsewhere or dtype != "auto"):
        log.warning(
            f"{flag('device')} and {flag('dtype')} have no effect with {flag('llm_url')} or "
            f"{flag('llm_int8')}."
        )
    sampler.write(read_questions(data, reading), path, steering, chooser, stopper=stopper)
    return summarise(path, sampler.llm.name, config.samples)
