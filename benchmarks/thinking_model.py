"""A model that thinks: stopping when its answer has settled, steering it away from checking, and `settle`.

python benchmarks/thinking_model.py DATA_FOLDER OUT [PART ...]

With no part named, all are run. Each resumes.

The model thinks once about each question, and is asked for its answer at every place. Asking does not change
what it writes, so every way of stopping is then played through on those answers, with `sample`'s own rules.
"""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import checker_sets
import numpy as np
import torch

import sets
import ssae
from ssae import resampling
from ssae.backbone.loading import text_body
from ssae.backbone.runtime import Runtime
from ssae.llm import LLMConfig, Prompt, Reply
from ssae.llm.choice import open_judge
from ssae.llm.forcing import LEAD, answer_in
from ssae.llm.growing import token_ids
from ssae.llm.language_model import FORCED
from ssae.llm.llm_config import SampleConfig, StopConfig
from ssae.llm.prompts import read_questions
from ssae.llm.sample_writer import SampleWriter
from ssae.llm.stopping import Stopper, Thinking
from ssae.steering.settling.cuts import ask_after_cuts
from ssae.steering.settling.settle_config import SettleConfig
from ssae.traces import ReadOptions, same_answer

DATA, OUT = Path(sys.argv[1]), Path(sys.argv[2])
BUDGET = 1024
"""No arm thinks much longer than this, which is what two cores can afford."""
MODEL = {"llm": "HuggingFaceTB/SmolLM3-3B", "llm_int8": True, "llm_batch_size": 50}
SAMPLING = {"samples": 1, "temperature": 0.6, "top_p": 0.95, "max_tokens": BUDGET + 256}
FILES = {"tuning": OUT / "tuning.jsonl", "test": OUT / "sweep/samples/unsteered.jsonl"}
MATH_LEVELS = (2, 3)


@cache
def questions(part: str) -> list[ssae.Trace]:
    """Half are of GSM8K and half of MATH. None is in the data that think-small learned from."""
    school, competition = (
        checker_sets.joined(
            checker_sets.by_question(sets.without(sets.read(DATA / name), DATA, "thinking/maths.jsonl.xz"))
        )
        for name in ("gsm8k/test.jsonl", sets.MATH_500)
    )
    harder = [t for t in competition if t.metadata["level"] in MATH_LEVELS and "[asy]" not in t.question]
    chosen = slice(25) if part == "test" else slice(-6, None)
    return [
        replace(trace, id=f"{source}-{trace.id}", gold=trace.gold or trace.answer, metadata={"set": source})
        for source, traces in {"GSM8K": school, "MATH": harder}.items()
        for trace in traces[chosen]
    ]


@cache
def writer() -> SampleWriter:
    return SampleWriter(LLMConfig(**MODEL), SampleConfig(**SAMPLING), "auto", "auto")


@dataclass(frozen=True)
class Recorder(Stopper):
    """It asks at every place, notes the answer, and never stops before the budget."""

    log: Path = Path()

    def to_ask(self, thinkings: Sequence[Thinking]) -> list[Thinking]:
        super().to_ask(thinkings)
        return list(thinkings)

    def has_settled(self, answers: Sequence[Reply], question: str = "") -> bool:
        return False

    def ends_with(self, thinking: Thinking, answer: Reply, tokens: int) -> bool:
        place = {name: getattr(thinking, name) for name in ("question", "latest", "tokens", "ended_by")}
        with self.log.open("a") as file:
            print(json.dumps(place | {"answer": answer, "cost": tokens}), file=file)
        return super().ends_with(thinking, answer, tokens)


def _think(part: str) -> None:
    FILES[part].parent.mkdir(parents=True, exist_ok=True)
    recorder = Recorder(StopConfig(BUDGET), log=OUT / f"{part}-places.jsonl")
    writer().write(read_questions(questions(part), ReadOptions()), FILES[part], stopper=recorder)


def think_for_tuning() -> None:
    _think("tuning")


def think() -> None:
    _think("test")


def without_thinking() -> None:
    ssae.sample(questions("test"), OUT / "direct.jsonl", enable_thinking=False, **MODEL | SAMPLING)


@cache
def places(part: str) -> list[list[dict]]:
    """For each question, its places in order. The last is where its thinking ended."""
    by_prompt: dict[str, dict[int, dict]] = {}
    for row in map(json.loads, (OUT / f"{part}-places.jsonl").read_text().splitlines()):
        rows = by_prompt.setdefault(row["question"], {})
        if row["tokens"] <= max(rows, default=0):  # A stopped run began this question again.
            rows.clear()
        rows[row["tokens"]] = row | {"answer": Reply(*row["answer"])}
    prompts = (f"{trace.question}\n\n{SampleConfig.instruction}" for trace in questions(part))
    return [[row for _, row in sorted(by_prompt.get(prompt, {}).items())] for prompt in prompts]


Outcome = tuple[str | None, int]
"""The answer, and the tokens of thinking and of asking."""
Policy = Callable[[list[dict]], Outcome]


def _answer(row: dict) -> str | None:
    return answer_in(row["answer"], row["question"])


def _stopped(rows: list[dict], stopper: Stopper, is_asked: Callable[[dict, Thinking], bool]) -> Outcome:
    thinking = Thinking(rows[0]["question"])
    for row in rows:
        thinking.latest, thinking.ended_by = row["latest"], row["ended_by"]
        if row["ended_by"] or is_asked(row, thinking):
            thinking.tokens = row["tokens"]
            if stopper.ends_with(thinking, row["answer"], row["cost"]):
                return _answer(row), row["tokens"] + thinking.asking_tokens
    return None, SAMPLING["max_tokens"] + thinking.asking_tokens


def by_code(probability: float = StopConfig.stop_probability) -> Policy:
    config = StopConfig(stop_when_settled=True, stop_probability=probability)
    stopper = Stopper(config, open_judge(None, Runtime(cache=False)))
    return lambda rows: _stopped(rows, stopper, lambda row, _: _is_likely(stopper, row))


def _is_likely(stopper: Stopper, row: dict) -> bool:
    if "likely" not in row:
        row["likely"] = bool(stopper.to_ask([Thinking(row["question"], latest=row["latest"])]))
    return row["likely"]


def at_intervals(tokens: int) -> Policy:
    stopper = Stopper(StopConfig(stop_when_settled=True))
    return lambda rows: _stopped(rows, stopper, lambda row, so_far: row["tokens"] >= so_far.tokens + tokens)


def within(budget: float) -> Policy:
    def policy(rows: list[dict]) -> Outcome:
        row = next((row for row in rows if row["tokens"] >= budget or row["ended_by"]), None)
        return (_answer(row), row["tokens"]) if row else (None, SAMPLING["max_tokens"])

    return policy


def in_hindsight(rows: list[dict]) -> Outcome:
    """It stops where the answer has in fact settled, and asking is free. No rule can do this."""
    answers = list(map(_answer, rows))
    flips = [n for n in range(1, len(rows)) if not same_answer(answers[n - 1], answers[n])]
    return answers[-1], rows[max(flips, default=0)]["tokens"]


def _played(part: str, policy: Policy) -> list[Outcome]:
    return [policy(rows) if rows else (None, SAMPLING["max_tokens"]) for rows in places(part)]


def _show(part: str, arms: dict[str, list[Outcome]], kept: np.ndarray | slice = slice(None)) -> None:
    """Each arm beside the first, paired by question."""
    traces, figures = questions(part), {}
    for name, outcomes in arms.items():
        right = np.array(
            [same_answer(t.gold, answer) for t, (answer, _) in zip(traces, outcomes, strict=True)]
        )
        figures[name] = right[kept], np.array([tokens for _, tokens in outcomes], float)[kept]
    (all_right, all_tokens), asked = next(iter(figures.values())), np.arange(len(traces))[kept]
    is_math = np.array([trace.metadata["set"] == "MATH" for trace in traces])[kept]
    for name, (right, tokens) in figures.items():
        now, before = (resampling.jackknife(asked, resampling.share(hits)) for hits in (right, all_right))
        share = resampling.estimate(100 * resampling.ratio(tokens, all_tokens))
        print(
            f"{name} | tokens {tokens.mean():.0f}, {share:.0f}% | right {right.mean():.0%} (GSM8K "
            f"{right[~is_math].mean():.0%}, MATH {right[is_math].mean():.0%}) | change "
            f"{resampling.estimate(100 * (now - before)):+.0f}",
            flush=True,
        )


def tune() -> None:
    policies = {f"up to {BUDGET}": within(np.inf)} | {
        f"sure at {p}": by_code(p) for p in (0.8, 0.9, 0.95, 0.99)
    }
    _show("tuning", {name: _played("tuning", policy) for name, policy in policies.items()})


def stopping() -> None:
    arms = {f"up to {BUDGET}": _played("test", within(np.inf)), "when settled": _played("test", by_code())}
    spent = sum(tokens for _, tokens in arms["when settled"])
    budget = min(range(BUDGET), key=lambda n: abs(sum(t for _, t in _played("test", within(n))) - spent))
    arms[f"a budget of {budget}"] = _played("test", within(budget))
    arms |= {f"asked every {n} tokens": _played("test", at_intervals(n)) for n in (32, 128, 256)}
    arms["in hindsight"] = _played("test", in_hindsight)
    if (OUT / "direct.jsonl").exists():
        tokenizer = writer().llm._tokenizer
        direct = ssae.read_traces(OUT / "direct.jsonl")
        arms["no thinking (the reply)"] = [(t.answer, len(token_ids(tokenizer, t.text))) for t in direct]
    _show("test", arms)
    endings = [rows[-1]["ended_by"] if rows else None for rows in places("test")]
    print("The thinking was ended by", Counter(endings), "\nWhere the model ended it:")
    _show("test", dict(list(arms.items())[:2]), np.array(endings) == "model")


def _directions(method: str, **sizes: int) -> None:
    """The vectors are fitted to the model's own thinking on the tuning questions."""
    fitting = {
        "moves": "checking",
        "sides": "down",
        "layers": [20],
        "max_tokens": BUDGET * 3 // 4,
    }
    model = MODEL | ({"llm_int8": False} if method == "trained" else {})
    found = ssae.directions(FILES["tuning"], OUT / method, method=method, **fitting, **sizes, **model)
    print(json.dumps(found.moves["checking"].fitting, indent=1))


def by_means() -> None:
    _directions("mean", training_questions=2, validation_questions=8, trials=2)


def by_training() -> None:
    _directions("trained", training_questions=6, validation_questions=4, trials=1)


def _sweep(folder: str, traces: list[ssae.Trace], *arms: str) -> None:
    settings = (
        {"moves": "checking", "strengths": -1, "thinking_budget": BUDGET, "dtype": "int8"} | MODEL | SAMPLING
    )
    found = ssae.sweep(traces, OUT / folder, directions=OUT / "trained", arms=arms, **settings)
    for part in ("measures", "change", "over_random"):
        print(part, found.to_pandas(part).set_index("method").T.to_string(), sep="\n")
    print(*found.findings, sep="\n")


def steering() -> None:
    _sweep("sweep", questions("test"), "vector")


def steering_baselines() -> None:
    """On every second question, which is what two cores can afford."""
    _sweep("baselines", questions("test")[::2], "vector", "random", "prompt")


def settling_speed() -> None:
    """Process time, against one pass over each trace that stops before the head."""
    llm, traces = writer().llm, ssae.read_traces(FILES["test"])[::17]
    model, seconds = llm.loaded()[0], np.zeros(2)
    llm.keep_replies_in(None)
    llm.generate([Prompt("1 + 1?", LEAD)], FORCED)  # A first pass is slower than later ones.
    for trace in traces:
        ids = llm.codec.encode(Prompt(f"{trace.question}\n\n{SampleConfig.instruction}", trace.text)).ids
        start = time.process_time()
        with torch.inference_mode():
            text_body(model)(input_ids=torch.tensor([ids], device=model.device), use_cache=False)
        middle = time.process_time()
        ask_after_cuts(llm, trace, SettleConfig(cuts=16), llm._tokenizer)
        seconds += middle - start, time.process_time() - middle
    print(f"{len(traces)} traces: 16 cuts take {seconds[1] / seconds[0]:.2f} times as long as one reading")


PARTS = (
    think_for_tuning,
    tune,
    think,
    without_thinking,
    stopping,
    by_means,
    by_training,
    steering,
    steering_baselines,
    settling_speed,
)
if __name__ == "__main__":
    for name in sys.argv[3:] or [part.__name__ for part in PARTS]:
        {part.__name__: part for part in PARTS}[name]()
