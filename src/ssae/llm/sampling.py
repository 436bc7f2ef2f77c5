"""Questions to pools of solutions, so that a stopped job goes on where it was."""

import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from ssae.console import log
from ssae.files import exclusive
from ssae.llm import Decoding, LLMConfig, Reply, open_llm
from ssae.llm.growing import COSTS, Chooser, Grower
from ssae.llm.llm_config import SampleConfig
from ssae.llm.local import steered
from ssae.llm.pools import PoolFile
from ssae.llm.questions import STOP, Question, prompt_template
from ssae.llm.steering import Steering
from ssae.traces import TraceReader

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
    tokens: int | None = None
    """With `prefer` or `avoid`: the tokens of the samples."""
    extra_tokens: int | None = None
    """The tokens that were written for steps that were not chosen."""
    reread_tokens: int | None = None
    """The tokens of prompts and of earlier steps that the model was given again, once for each line."""


class Sampler:
    """Writes files of samples with one model, which is loaded once."""

    def __init__(self, language: LLMConfig, config: SampleConfig, device: str, dtype: str) -> None:
        self.llm = open_llm(language, device=device, dtype=dtype, cache_dir=None)
        self._language, self._config = language, config
        self._precision = None if self.llm.is_served else "int8" if language.llm_int8 else dtype
        if config.temperature == 0 and config.top_p != SampleConfig.top_p:
            log.warning("--top-p has no effect at --temperature 0.")

    def write(
        self,
        questions: Sequence[Question],
        path: Path,
        steering: Steering | None = None,
        chooser: Chooser | None = None,
        ask: str = "",
    ) -> None:
        """Add to the file `path` the pools that it lacks.

        Args:
            questions: All the questions of the file.
            path: The file.
            steering: Vectors to add while the model writes.
            chooser: With one, solutions grow a line at a time, and it chooses each.
            ask: One more instruction to follow each question.
        """
        config = self._config
        # Replies wait here until their pool, and those before it, are whole.
        waiting = path.with_name(f".{path.name}.partial")
        self.llm.keep_replies_in(waiting)
        llm = steered(self.llm, steering)
        before, after = prompt_template(config, llm.chat, questions)
        if ask:
            after = f"{after}\n\n{ask}" if llm.chat else f" {ask}{after}"
        sampling = {name: getattr(config, name) for name in _RECORDED} | {
            "style": "chat" if llm.chat else "plain",
            "prompt": f"{before}{{question}}{after}",
            "revision": llm.revision,
            "precision": self._precision,
        }
        sampling |= {name: how.record for name, how in (("steering", steering), ("choice", chooser)) if how}
        file = PoolFile(path, llm.name, sampling)
        decoding = Decoding(
            config.max_tokens, config.temperature, config.top_p, config.seed, STOP if before else ()
        )
        with exclusive(waiting):
            if done := file.resume(questions):
                log.info("%s has %d of its %d questions already.", path, done, len(questions))
            texts = [question.text for question in questions[done:]]
            if chooser:
                at_once = max(self._language.llm_batch_size, self._language.llm_concurrency)
                grower = Grower(llm, self.llm, chooser, decoding, (before, after))
                with closing(grower.pools(texts, config.samples, at_once, is_proven=done > 0)) as grown:
                    for question, pool in zip(questions[done:], grown, strict=True):
                        file.add(question, [one.reply for one in pool], [one.costs for one in pool])
            else:
                prompts = [before + text + after for text in texts]
                with closing(llm.stream(prompts, decoding, config.samples, title="Sampling")) as pools:
                    _add_in_order(file, questions[done:], pools)
            shutil.rmtree(waiting / "replies", ignore_errors=True)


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


def summarise(path: Path, model: str, k: int) -> SampleSummary:
    """Summarise the file as any other command will read it."""
    reader = TraceReader(path)
    distinct: list[tuple[int, str]] = []  # For each pool: its number of different texts, and its id.
    cut_off, costs = 0, Counter[str]()
    for _, traces in groupby(reader, lambda trace: trace.question):
        pool = list(traces)
        distinct.append((len({trace.text for trace in pool}), pool[0].id.removesuffix("/0")))
        cut_off += sum(trace.cut_off for trace in pool)
        for trace in pool:
            if "extra_tokens" in trace.metadata:
                costs.update({name: trace.metadata[name] for name in COSTS})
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
        **costs,
    )
