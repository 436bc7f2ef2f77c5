"""`ssae vote`."""

import json
import textwrap
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import tyro

import ssae
from ssae.cli.options import CheckerCommand
from ssae.cli.parsing import parse
from ssae.cli.printing import show_table
from ssae.console import log
from ssae.llm.config import LLMConfig, SampleConfig
from ssae.voting.config import StepwiseConfig, VoteConfig

if TYPE_CHECKING:
    from ssae.voting.results import Accuracy

_SHOWN = 30


@dataclass(frozen=True, kw_only=True)
class Vote(CheckerCommand):
    """Choose an answer among each question's solutions. With --llm, vote on each next step instead."""

    out: Annotated[Path | None, tyro.conf.arg(aliases=["-o"], metavar="DIR")] = None
    """Also write the votes here, and a plot of accuracy against the number of samples."""
    voting: VoteConfig = field(default_factory=VoteConfig)
    stepping: StepwiseConfig = field(default_factory=StepwiseConfig)
    language: LLMConfig = field(default_factory=LLMConfig)
    sampling: SampleConfig = field(default_factory=SampleConfig)


def _verdict(accuracy: "Accuracy") -> str:
    gain = accuracy["probe-guided"].gain
    word = "better than" if gain.low > 0 else "worse than" if gain.high < 0 else "not shown to differ from"
    return f"On these questions the probe-guided vote is {word} the majority: {gain:+.1f} points."


def main(args: list[str]) -> None:
    command = parse(Vote, "vote", args)
    voting = ssae.vote(command.data, command.model, command.out, **command.settings(args))
    if command.json:
        for own in voting:
            print(json.dumps({k: v for k, v in asdict(own).items() if k != "steps" or v is not None}))
        return log.info("%s", _verdict(voting.accuracy)) if voting.accuracy else None
    changed = [own for own in voting if own.answer != own.majority_answer]
    rows: list[dict[str, Any]] = [
        {
            "question": textwrap.shorten(own.question, 60),
            "answer": own.answer,
            "majority": own.majority_answer,
        }
        | ({"gold": own.gold} if voting.accuracy else {})
        for own in (voting.votes if len(voting) <= _SHOWN else changed[:_SHOWN])
    ]
    print(f"The scores change the majority's answer to {len(changed)} of {len(voting)} questions.")
    show_table(rows, None if len(voting) <= _SHOWN else "The first of those; --json has every question")
    if accuracy := voting.accuracy:
        rows = [
            {"method": own.name, "accuracy": f"{own.accuracy:.1f}", "over the majority": f"{own.gain:+.1f}"}
            | {"settings": "; ".join(dict.fromkeys(own.settings))}
            for own in accuracy.methods
        ]
        show_table(
            rows, f"{accuracy.questions} questions, up to {accuracy.ks[-1]} samples each; 95% intervals"
        )
        print(f"\n{_verdict(accuracy)}")
