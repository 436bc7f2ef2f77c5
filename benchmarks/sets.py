"""The sets of traces that several benchmarks use, from the data folder."""

from functools import cache
from pathlib import Path

import ssae
from ssae.traces import question_hash

STRONG_AUTHORS = ("gpt4", "gpt-3.5-turbo")
PROCESSBENCH_GSM8K = "errors/processbench_gsm8k.json"
PROCESSBENCH_MATH = "errors/processbench_math_half.json"
MATH_500 = "math500/test.json"
SVAMP = "questions/svamp.jsonl"


@cache
def read(path: Path) -> list[ssae.Trace]:
    return ssae.read_traces(path)


def questions_in(data: Path, *files: str) -> set[int]:
    return {question_hash(trace.question) for name in files for trace in read(data / name)}


def without(traces: list[ssae.Trace], data: Path, *files: str) -> list[ssae.Trace]:
    """Those whose question is in none of `files`."""
    reported = questions_in(data, *files)
    return [trace for trace in traces if question_hash(trace.question) not in reported]


def first_questions(traces: list[ssae.Trace], count: int | None) -> list[ssae.Trace]:
    kept = set(list(dict.fromkeys(trace.question for trace in traces))[:count])
    return [trace for trace in traces if trace.question in kept]


def weak(traces: list[ssae.Trace]) -> list[ssae.Trace]:
    return [trace for trace in traces if trace.metadata["model"] not in STRONG_AUTHORS]


def olympiad(data: Path, count: int) -> list[ssae.Trace]:
    """Labelled solutions to different questions, none in MATH."""
    traces = without(read(data / "errors/processbench_olympiadbench.json"), data, MATH_500, PROCESSBENCH_MATH)
    by_question = {question_hash(trace.question): trace for trace in traces}
    return [by_question[key] for key in sorted(by_question)[:count]]


def split_again(traces: list[ssae.Trace]) -> list[ssae.Trace]:
    """Half keep their long steps. The others are split anew, and lose their labels."""
    texts = ((trace, "\n\n".join(step.text for step in trace.steps)) for trace in traces[1::2])
    return traces[::2] + [ssae.make_trace(trace.question, text, trace.id) for trace, text in texts]


def school_errors(data: Path) -> list[ssae.Trace]:
    """Right and wrong grade-school solutions in several styles, to no question of ProcessBench."""
    pools = first_questions(read(data / "pools/gsm8k_12.jsonl"), 300)
    return without(read(data / "errors/mr_gsm8k.json") + pools, data, PROCESSBENCH_GSM8K)
