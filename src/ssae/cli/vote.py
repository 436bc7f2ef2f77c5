"""`ssae vote`."""

import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import ssae
from ssae.checking.voting.vote_config import StepwiseConfig, VoteConfig
from ssae.cli.command import OUT_FOLDER, CheckerCommand, Settings
from ssae.cli.printing import show_json, show_table, show_text
from ssae.console import log
from ssae.llm.llm_config import LLMConfig, SampleConfig

if TYPE_CHECKING:
    from ssae.checking.voting.votes import Accuracy

_VOTES_SHOWN = 30
_QUESTION_WIDTH = 60


class VoteCommand(CheckerCommand):
    """Choose an answer among each question's solutions. With --llm, vote on each next step instead."""

    example = "pools.jsonl -o votes"
    everyday = "data model out tau llm json"

    out: Annotated[Path | None, OUT_FOLDER] = None
    """Also write the votes here, and a plot of accuracy against the number of samples."""
    voting: VoteConfig = VoteConfig()
    stepping: StepwiseConfig = StepwiseConfig()
    language: LLMConfig = LLMConfig()
    sampling: SampleConfig = SampleConfig()


def _verdict(accuracy: "Accuracy") -> str:
    gain = accuracy["probe-guided"].gain
    word = "better than" if gain.low > 0 else "worse than" if gain.high < 0 else "not shown to differ from"
    return f"On these questions the probe-guided vote is {word} the majority: {gain:+.1f} points."


def _show_votes(voting: "ssae.Voting") -> None:
    changed = [vote for vote in voting if vote.answer != vote.majority_answer]
    show_text(f"The scores change the majority's answer to {len(changed)} of {len(voting)} questions.")
    all_fit = len(voting) <= _VOTES_SHOWN
    rows = [
        {
            "question": textwrap.shorten(vote.question, _QUESTION_WIDTH),
            "answer": vote.answer,
            "majority": vote.majority_answer,
        }
        | ({"gold": vote.gold} if voting.accuracy else {})
        for vote in (voting.votes if all_fit else changed[:_VOTES_SHOWN])
    ]
    show_table(rows, None if all_fit else "The first of those; --json has every question")


def _show_accuracy(accuracy: "Accuracy") -> None:
    rows = [
        {
            "method": method.name,
            "accuracy": f"{method.accuracy:.1f}",
            "over the majority": f"{method.gain:+.1f}",
            "settings": "; ".join(dict.fromkeys(method.settings)),
        }
        for method in accuracy.methods
    ]
    show_table(rows, f"{accuracy.questions} questions, up to {accuracy.ks[-1]} samples each; 95% intervals")
    show_text(f"\n{_verdict(accuracy)}")


def main(command: VoteCommand, settings: Settings) -> None:
    voting = ssae.vote(**settings)
    if command.json:
        for vote in map(asdict, voting):
            show_json({name: value for name, value in vote.items() if name != "steps" or value is not None})
        if voting.accuracy:
            log.info("%s", _verdict(voting.accuracy))
    else:
        _show_votes(voting)
        if voting.accuracy:
            _show_accuracy(voting.accuracy)
