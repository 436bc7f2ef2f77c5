"""Word problems with planted structure: every step has a known kind, and some are wrong on purpose."""

import json
import operator
import random
from dataclasses import dataclass
from pathlib import Path

from ssae.errors import SSAEError
from ssae.files import output_file, require_replaceable
from ssae.traces.planted_wording import NAMES, OPENERS, STEPS, STORY, THINGS, UNITS
from ssae.traces.trace import Step, Trace

_OPERATIONS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.floordiv,
}
_LARGEST = 999


@dataclass(frozen=True)
class _Event:
    """One change to the count. The first event of a problem sets it."""

    kind: str
    amount: int
    unit: str | None

    @property
    def spoken(self) -> str:
        return f"{self.amount // UNITS[self.unit]} {self.unit}" if self.unit else str(self.amount)


def _event(kind: str, rng: random.Random) -> _Event:
    if kind in ("multiply", "divide"):
        return _Event(kind, rng.randint(2, 9), None)
    if rng.random() < 0.25:
        unit = rng.choice(list(UNITS))
        return _Event(kind, rng.randint(2, 9) * UNITS[unit], unit)
    return _Event(kind, rng.randint(2, 99), None)


def _counts(events: list[_Event], slip_at: int = 0, slip: int = 0) -> list[int] | None:
    """The count after each event; None unless all are whole and in range."""
    counts = [events[0].amount]
    for index, event in enumerate(events[1:], 1):
        count = _OPERATIONS[event.kind](counts[-1], event.amount) + (slip if index == slip_at else 0)
        if not 2 <= count <= _LARGEST or (event.kind == "divide" and counts[-1] % event.amount):
            return None
        counts.append(count)
    return counts


def _problem(rng: random.Random) -> tuple[list[_Event], list[int], int, list[int]]:
    """Events, the right counts, the event where a slip can be planted, and the counts with that slip.

    Every problem is drawn with a slip, used or not, so wrong and right traces have the same kind of question.
    """
    while True:
        kinds = ["start", *rng.choices(list(_OPERATIONS), k=rng.randint(2, 4))]
        slip_at = rng.randrange(1, len(kinds))
        for _ in range(300):  # Keep the kinds while redrawing numbers, or divisions would be rare.
            events = [_event(kind, rng) for kind in kinds]
            right = _counts(events)
            wrong = right and _counts(events, slip_at, rng.choice((-1, 1)) * rng.randint(1, 12))
            if right and wrong and len(str(right[slip_at])) == len(str(wrong[slip_at])):
                return events, right, slip_at, wrong


def _trace(trace_id: str, rng: random.Random, wrong_share: float) -> Trace:
    events, right, slip_at, wrong = _problem(rng)
    slips = rng.random() < wrong_share
    counts = wrong if slips else right
    name, other = rng.sample(NAMES, 2)
    cast = {"name": name, "other": other, "things": rng.choice(THINGS)}
    story = [rng.choice(STORY[event.kind]).format(n=event.spoken, **cast) for event in events]
    steps: list[Step] = []

    def say(kind: str, is_wrong: bool = False, **numbers: object) -> None:
        text = rng.choice(OPENERS) + rng.choice(STEPS[kind]).format(**cast, **numbers) + "."
        start = sum(len(step.text) + 1 for step in steps)
        # As in ProcessBench, steps after the first wrong one are neither right nor wrong.
        label = not is_wrong if all(step.label for step in steps) else None
        text = text[0].upper() + text[1:]
        steps.append(Step(text, start, start + len(text), label=label, metadata={"kind": kind}))

    for kind in rng.choice((["given"], ["given", "plan"], ["plan", "given"])):
        say(kind, n=events[0].spoken)
    for index, event in enumerate(events):
        if event.unit:
            say("convert", n=event.spoken, b=UNITS[event.unit], c=event.amount)
        if index:
            numbers = {"a": counts[index - 1], "b": event.amount, "c": counts[index]}
            say(event.kind, slips and index == slip_at, **numbers)
            if rng.random() < 0.25:
                say("check", False, **numbers)
    say("conclude", c=counts[-1])
    return Trace(
        trace_id,
        " ".join([*story, rng.choice(STORY["ask"]).format(**cast)]),
        tuple(steps),
        text="\n".join(step.text for step in steps),
        answer=str(counts[-1]),
        gold=str(right[-1]),
        correct=counts[-1] == right[-1],
    )


def planted_traces(count: int, seed: int = 0, wrong_share: float = 0.25) -> list[Trace]:
    """`count` traces of distinct questions, with each step's kind in `Step.metadata["kind"]`.

    About `wrong_share` of them have one step with a wrong result, which the later steps build on.
    """
    if count < 0 or not 0 <= wrong_share <= 1:
        raise SSAEError("The count must be 0 or more, and the share of wrong traces between 0 and 1.")
    rng = random.Random(seed)
    traces: dict[str, Trace] = {}
    while len(traces) < count:
        trace = _trace(f"planted-{seed}-{len(traces)}", rng, wrong_share)
        traces.setdefault(trace.question, trace)
    return list(traces.values())


def write_planted(path: str | Path, count: int, seed: int = 0, wrong_share: float = 0.25) -> None:
    """Write `planted_traces` as JSON Lines."""
    require_replaceable(Path(path), "planted traces", b'{"id": "planted-')
    traces = planted_traces(count, seed, wrong_share)
    with output_file(Path(path)) as draft, draft.open("w", encoding="utf-8") as file:
        for trace in traces:
            row = {
                "id": trace.id,
                "question": trace.question,
                "steps": [step.text for step in trace.steps],
                "labels": [step.label for step in trace.steps],
                "kind": [step.metadata["kind"] for step in trace.steps],
                "gold": trace.gold,
            }
            file.write(json.dumps(row) + "\n")


def _main() -> None:
    import argparse

    parser = argparse.ArgumentParser(prog="python -m ssae.traces.planted", description=__doc__)
    parser.add_argument("out", help="the JSON Lines file to write")
    parser.add_argument("--count", type=int, default=1000, help="how many traces (default: 1000)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--wrong-share", type=float, default=0.25, help="traces with a wrong step (default: 0.25)"
    )
    args = parser.parse_args()
    try:
        write_planted(args.out, args.count, args.seed, args.wrong_share)
    except (SSAEError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    _main()
