"""Questions to pools of solutions, so that a stopped job goes on where it was."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from ssae.console import log
from ssae.errors import flag
from ssae.files import exclusive
from ssae.llm import Decoding, LLMConfig, Reply, open_llm, reply_cache
from ssae.llm.growing import Chooser, Grower
from ssae.llm.llm_config import SampleConfig
from ssae.llm.local.local_model import steered
from ssae.llm.prompts import STOP, Question, prompt_template
from ssae.llm.sample_file import PoolFile
from ssae.llm.served.stopped import StoppedWriter
from ssae.llm.steering import Steering
from ssae.llm.stopping import Stopper

_RECORDED = ("samples", "temperature", "top_p", "seed")


class SampleWriter:
    """Writes files of samples with one model, which is loaded once."""

    def __init__(self, language: LLMConfig, config: SampleConfig, device: str, dtype: str) -> None:
        self.llm = open_llm(language, device=device, dtype=dtype, cache_dir=None)
        self._language, self._config = language, config
        self._precision = None if self.llm.is_served else "int8" if language.llm_int8 else dtype
        if config.temperature == 0 and config.top_p != SampleConfig.top_p:
            log.warning(f"{flag('top_p')} has no effect at {flag('temperature', 0)}.")

    def write(
        self,
        questions: Sequence[Question],
        path: Path,
        steering: Steering | None = None,
        chooser: Chooser | None = None,
        ask: str = "",
        stopper: Stopper | None = None,
    ) -> None:
        """Add to the file `path` the pools that it lacks.

        Args:
            questions: All the questions of the file.
            path: The file.
            steering: Vectors to add while the model writes.
            chooser: With one, solutions grow a line at a time, and it chooses each.
            ask: One more instruction to follow each question.
            stopper: With one, the thinking may be ended early.
        """
        config = self._config
        # Replies wait here until their pool, and those before it, are whole.
        waiting = path.with_name(f".{path.name}.partial")
        self.llm.keep_replies_in(waiting, job=path.name)
        llm = steered(self.llm, steering, stopper)
        before, after = prompt_template(config, llm.chat, questions)
        if ask:
            after = f"{after}\n\n{ask}" if llm.chat else f" {ask}{after}"
        max_tokens = config.token_limit(llm.chat)
        sampling = {name: getattr(config, name) for name in _RECORDED} | {
            "max_tokens": max_tokens,
            "style": "chat" if llm.chat else "plain",
            "prompt": f"{before}{{question}}{after}",
            **asdict(self._language.chat),
            "revision": llm.revision,
            "precision": self._precision,
        }
        hows = {"steering": steering, "choice": chooser, "stopping": stopper}
        sampling |= {name: how.record for name, how in hows.items() if how}
        file = PoolFile(path, llm, sampling)
        decoding = Decoding(max_tokens, config.temperature, config.top_p, config.seed, STOP if before else ())
        with exclusive(waiting):
            if done := file.resume(questions):
                log.info("%s has %d of its %d questions already.", path, done, len(questions))
            texts = [question.text for question in questions[done:]]
            if chooser and texts:
                llm.require_continuing()
                at_once = max(self._language.llm_batch_size, self._language.llm_concurrency)
                grower = Grower(llm, self.llm, chooser, decoding, (before, after))
                with closing(grower.pools(texts, config.samples, at_once, is_proven=done > 0)) as grown:
                    for question, pool in zip(questions[done:], grown, strict=True):
                        file.add(question, [one.reply for one in pool], [one.costs for one in pool])
            elif texts:
                prompts = [before + text + after for text in texts]
                if stopper and llm.is_served:
                    llm.require_continuing()
                    pools = StoppedWriter(llm, stopper, decoding).pools(prompts, config.samples)
                else:
                    pools = llm.stream(prompts, decoding, config.samples, title="Sampling")
                with closing(pools):
                    _add_in_order(file, questions[done:], pools)
            shutil.rmtree(waiting / reply_cache.FOLDER, ignore_errors=True)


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
