"""What the checker of `math-small` learns from, and what it is scored on. No question is in both."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import sets
import ssae
from scale import sized
from ssae.traces import question_hash

OLYMPIAD = "errors/processbench_olympiadbench.json"
PRMBENCH = "errors/prmbench.jsonl.xz"
SVAMP_POOLS = "pools/svamp_12_half.jsonl"
SVAMP_LEARNED = sized(120, 4)
"""So many of its questions are learned from. The others are reported."""
REPORTED = (sets.PROCESSBENCH_GSM8K, sets.PROCESSBENCH_MATH, sets.SVAMP)

Traces = list[ssae.Trace]


def by_question(traces: Iterable[ssae.Trace]) -> list[Traces]:
    """The traces of each question, in the order of the questions' hashes."""
    pools: dict[int, Traces] = {}
    for trace in traces:
        pools.setdefault(question_hash(trace.question), []).append(trace)
    return [pools[key] for key in sorted(pools)]


def joined(pools: Iterable[Traces]) -> Traces:
    return [trace for pool in pools for trace in pool]


def unreported(data: Path, name: str) -> Traces:
    return sets.without(sets.read(data / name), data, *REPORTED)


def is_right(trace: ssae.Trace) -> bool:
    """By its steps' labels, or else by its final answer."""
    labels = [step.label for step in trace.steps]
    return False not in labels and (all(labels) or bool(trace.correct))


def taken_as_right(traces: Traces) -> Traces:
    return [replace(trace, correct=True) for trace in traces]


def _some(pool: Traces, right: int, wrong: int) -> Traces:
    return [t for t in pool if t.correct][:right] + [t for t in pool if t.correct is False][:wrong]


def _in_paragraphs(trace: ssae.Trace, text: str) -> ssae.Trace:
    """`trace` with `text` for its solution, and a paragraph to a step if it has several."""
    paragraphs = [part.strip() for part in text.split("\n\n") if part.strip()]
    made = ssae.make_trace(trace.question, paragraphs if len(paragraphs) > 1 else text, trace.id)
    return replace(made, gold=trace.gold, correct=trace.correct)


def mr_gsm8k(data: Path, questions: int | None = 620) -> Traces:
    return joined(by_question(unreported(data, "errors/mr_gsm8k.json"))[:questions])


def contrasts(data: Path, questions: int = 60) -> Traces:
    """Two right and two wrong solutions to each question. Each author is right about half of the time, so
    that its style says nothing."""
    lead, chosen = Counter[tuple[str, str]](), []

    def author(trace: ssae.Trace) -> tuple[str, str]:
        return trace.metadata["model"], trace.metadata["prompt"]

    for pool in by_question(unreported(data, "pools/gsm8k_12.jsonl")):
        right, wrong = ([t for t in pool if t.correct is kind and t.answer] for kind in (True, False))
        if min(len(right), len(wrong)) >= 2:
            right = sorted(right, key=lambda trace: lead[author(trace)])[:2]
            wrong = sorted(wrong, key=lambda trace: -lead[author(trace)])[:2]
            lead.update(map(author, right))
            lead.subtract(map(author, wrong))
            chosen += right + wrong
    return chosen[: 4 * questions]


def corpus() -> Traces:
    pools = by_question(ssae.read_traces("word-problems", limit=sized(None, 40)))
    return [_in_paragraphs(trace, trace.text) for pool in pools for trace in _some(pool, 2, 2)]


def olympiad(data: Path, questions: int = 80) -> Traces:
    """One solution to each question. Where there is a choice, every third is a wrong one."""
    pools = by_question(unreported(data, OLYMPIAD))[:questions]
    return [min(pool, key=lambda trace: is_right(trace) == (n % 3 == 0)) for n, pool in enumerate(pools)]


def math_samples(data: Path, right: int = 1) -> Traces:
    return joined(
        _some(pool, right, right + 1) for pool in by_question(unreported(data, "pools/math_8.jsonl"))
    )


def replies(data: Path) -> Traces:
    """What thinking models write after their thinking, which is in the style of today's chat models."""
    traces = unreported(data, "thinking/maths.jsonl.xz")
    pools = by_question(trace for trace in traces if "</think>" in trace.text and trace.correct)
    chosen = [
        pool[n % len(pool)] for n, pool in enumerate(pools) if n < 250 or pool[0].metadata["domain"] == "math"
    ]
    return [_in_paragraphs(trace, trace.text.rpartition("</think>")[2]) for trace in chosen][: sized(None, 8)]


def references(data: Path) -> Traces:
    """Right solutions that people wrote."""
    return taken_as_right(unreported(data, "gsm8k/train.jsonl")[:200] + unreported(data, sets.MATH_500)[:200])


def distractors(data: Path) -> Traces:
    """Solutions to questions that often give a number which is not needed."""
    pools = by_question(sets.read(data / SVAMP_POOLS))[:SVAMP_LEARNED]
    return [trace for n, pool in enumerate(pools) for trace in pool[n % 6 :: 6] if trace.answer]


def prmbench(data: Path) -> Traces:
    """Right solutions, each with one copy into which a model wrote an error."""
    groups: dict[str, Traces] = {}
    for trace in unreported(data, PRMBENCH):
        groups.setdefault(trace.metadata["group"], []).append(trace)
    pairs = []
    for n, group in enumerate(list(groups.values())[::8][: sized(70, 4)]):
        right, wrong = ([t for t in group if is_right(t) is kind] for kind in (True, False))
        pairs += [*right, wrong[n % len(wrong)]] if right and wrong else []
    return pairs


def for_steps(data: Path) -> Traces:
    """What the probe of steps learns from, without any row of ProcessBench. The backbone reads all of it.

    Each style has right and wrong solutions. One with right ones alone would teach that its style is right.
    """
    return mr_gsm8k(data) + contrasts(data) + corpus() + math_samples(data)


def for_verdicts(data: Path) -> Traces:
    """What the verdicts learn from. Only its text is used, so it can hold many right solutions of each style.

    PRMBench gives only its right solutions, since its inserted errors give themselves away by their wording.
    """
    originals = list(filter(is_right, unreported(data, PRMBENCH)))[:: sized(3, 50)]
    school = mr_gsm8k(data, None) + contrasts(data, 200) + distractors(data) + corpus()
    competition = unreported(data, OLYMPIAD) + math_samples(data, 2) + originals
    return school + competition + references(data) + replies(data)
