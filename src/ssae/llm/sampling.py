"""`sample`: questions to pools of solutions, so that a stopped job goes on where it was."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from ssae.console import log
from ssae.errors import SSAEError
from ssae.files import PathLike, exclusive
from ssae.llm import Decoding, LLMConfig, Reply, open_llm
from ssae.llm.config import SampleConfig, SteerConfig
from ssae.llm.directions import take_steering
from ssae.llm.local import steered
from ssae.llm.pools import PoolFile
from ssae.llm.questions import STOP, Question, prompt_template, read_questions
from ssae.traces import ReadOptions, Source, Trace, TraceReader
from ssae.validation import typed

_RECORDED = ("samples", "temperature", "top_p", "max_tokens", "seed")


@dataclass(frozen=True)
class SampleSummary:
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
    """The share of samples that are correct, among those with a gold answer."""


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
    language, config, _, reading = typed(settings, LLMConfig, SampleConfig, SteerConfig, ReadOptions)
    path = Path(out).expanduser()
    if path.is_dir():
        raise SSAEError(f"{path} is a folder. Give a file, such as {path / 'samples.jsonl'}.")
    # Replies wait here until their pool, and those before it, are whole.
    waiting = path.with_name(f".{path.name}.partial")
    llm = steered(open_llm(language, device=device, dtype=dtype, cache_dir=waiting), steering)
    if (llm.is_served or language.llm_int8) and (device not in ("auto", "cpu") or dtype != "auto"):
        log.warning("--device and --dtype have no effect with --llm-url or --llm-int8.")
    if config.temperature == 0 and config.top_p != SampleConfig.top_p:
        log.warning("--top-p has no effect at --temperature 0.")
    questions = read_questions(data, reading)
    before, after = prompt_template(config, llm.chat, questions)
    sampling = {name: getattr(config, name) for name in _RECORDED} | {
        "style": "chat" if llm.chat else "plain",
        "prompt": f"{before}{{question}}{after}",
        "revision": llm.revision,
        "precision": None if llm.is_served else "int8" if language.llm_int8 else dtype,
    }
    if steering:
        sampling["steering"] = steering.record
    file = PoolFile(path, llm.name, sampling)
    decoding = Decoding(
        config.max_tokens, config.temperature, config.top_p, config.seed, STOP if before else ()
    )
    with exclusive(waiting):
        if done := file.resume(questions):
            log.info("%s has %d of its %d questions already.", path, done, len(questions))
        prompts = [before + question.text + after for question in questions[done:]]
        with closing(llm.stream(prompts, decoding, config.samples, title="Sampling")) as pools:
            _add_in_order(file, questions[done:], pools)
        shutil.rmtree(waiting / "replies", ignore_errors=True)
    return _summarise(path, llm.name, config.samples)


def _add_in_order(
    file: PoolFile, questions: Sequence[Question], pools: Iterable[tuple[int, list[Reply]]]
) -> None:
    """Pools finish in any order, and each waits until those before it are in the file."""
    whole: dict[int, list[Reply]] = {}
    written = 0
    for index, replies in pools:
        whole[index] = replies
        while written in whole:
            file.add(questions[written], whole.pop(written))
            written += 1


def _summarise(path: Path, model: str, k: int) -> SampleSummary:
    """Summarise the file as any other command will read it."""
    reader = TraceReader(path)
    distinct: list[tuple[int, str]] = []  # For each pool: its number of different texts, and its id.
    cut_off = 0
    for _, traces in groupby(reader, lambda trace: trace.question):
        pool = list(traces)
        distinct.append((len({trace.text for trace in pool}), pool[0].id.removesuffix("/0")))
        cut_off += sum(trace.cut_off for trace in pool)
    if narrow := [(count, name) for count, name in distinct if k > 1 and count <= max(k // 4, 1)]:
        fewest, worst = min(narrow)
        log.warning(
            "In %d of %d pools the samples are mostly copies: question %s has %d distinct of %d. "
            "Raise --temperature or --top-p; a server may also be ignoring them.",
            *(len(narrow), len(distinct), worst, fewest, k),
        )
    read = reader.summary
    return SampleSummary(
        file=str(path),
        model=model,
        questions=len(distinct),
        samples=read.traces,
        cut_off=cut_off,
        without_answer=read.traces - read.with_answer,
        distinct=sum(count for count, _ in distinct) / len(distinct),
        accuracy=read.correct / read.judged if read.judged else None,
    )
