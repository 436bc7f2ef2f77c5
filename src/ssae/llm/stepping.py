"""Solutions that grow a line at a time, each line chosen by the caller among several samples."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from ssae.errors import SSAEError
from ssae.llm.language_model import LLM, Decoding, Prompt, Reply
from ssae.traces.answers.extraction import marked_answer
from ssae.traces.steps.markup import without_think_tags

D = TypeVar("D", bound="Draft")


def step_in(line: str) -> str:
    """The step that a line holds, without think tags. It is empty for a line between paragraphs."""
    return without_think_tags(line).strip()


class Line(NamedTuple):
    """A line that may come next."""

    text: str
    reply: Reply
    """All that the model wrote for it."""


@dataclass
class Draft:
    """A solution under way."""

    prompt: str
    lines: list[str] = field(default_factory=list, kw_only=True)
    """The lines as the model wrote them. An empty one ends a paragraph, and two end the solution."""
    number: int = field(default=0, kw_only=True)
    """Drafts with the same text share their samples, unless their numbers differ."""

    @property
    def start(self) -> str:
        """The text that the model goes on from."""
        return "".join(f"{line}\n" for line in self.lines)

    def add(self, line: Line) -> None:
        self.lines.append(line.text)

    @property
    def steps(self) -> list[str]:
        return [step for step in map(step_in, self.lines) if step]

    @property
    def has_ended(self) -> bool:
        has_stopped = [line.strip() for line in self.lines[-2:]] == ["", ""]
        return has_stopped or marked_answer("\n".join(self.steps)) is not None


def _next_line(reply: Reply) -> str:
    """The reply up to the end of its first step."""
    lines = reply.text.split("\n")
    last = next((number for number, line in enumerate(lines) if step_in(line)), len(lines) - 1)
    # After worked examples, a model ends its solution by making up the next question.
    if lines[last].startswith("Question:"):
        return ""
    return "\n".join(lines[: last + 1]).lstrip("\n")


def _sample_lines(llm: LLM, drafts: Sequence[Draft], decoding: Decoding, samples: int) -> list[list[Line]]:
    prompts = [Prompt(draft.prompt, draft.start) for draft in drafts]
    numbers: dict[Prompt, list[int]] = defaultdict(list)
    for prompt, number in sorted({(p, draft.number) for p, draft in zip(prompts, drafts, strict=True)}):
        numbers[prompt].append(number)
    # Many chat templates trim the line break that ends a started reply. The model then writes it again, which
    # stops it at once. So after an empty line a served model is let run on, and its first step is taken.
    alike = defaultdict(list)
    for prompt, draft in zip(prompts, drafts, strict=True):
        runs_on = llm.is_served and bool(draft.lines) and not draft.lines[-1].strip()
        alike[runs_on, len(numbers[prompt])].append(prompt)
    found: dict[Prompt, list[Reply]] = {}
    for (runs_on, pools), chosen in sorted(alike.items()):
        stopping = replace(decoding, stop=() if runs_on else decoding.stop or ("\n",))
        replies = llm.generate(chosen, stopping, pools * samples, title=f"Line {len(drafts[0].lines) + 1}")
        found.update(zip(chosen, replies, strict=True))
    firsts = [samples * numbers[p].index(draft.number) for p, draft in zip(prompts, drafts, strict=True)]
    return [
        [Line(_next_line(reply), reply) for reply in found[prompt][first : first + samples]]
        for prompt, first in zip(prompts, firsts, strict=True)
    ]


def _require_progress(llm: LLM, drafts: Sequence[Draft], replies: Sequence[Reply]) -> None:
    """Stop with the cause if most of the work is coming to nothing."""

    def most(flags: list[bool]) -> bool:
        return 2 * sum(flags) > len(flags)

    used_up = [r.cut_off and not step_in(r.text) and (llm.is_served or "\n" not in r.text) for r in replies]
    if most([not draft.steps for draft in drafts]) and most(used_up):
        cause = "Most of its replies reach --step-tokens with no text, as when a server hides the thinking"
    elif most([draft.has_ended and not draft.steps for draft in drafts]):
        cause = "Most of its replies are empty"
    elif llm.is_served and most([draft.steps[1:3] == draft.steps[:1] * 2 != [] for draft in drafts]):
        cause = "It writes its first line again and again, as when a server cannot continue a started reply"
    else:
        return
    raise SSAEError(
        f"{llm.name} cannot write step by step. {cause}. Try --llm-style plain, or another model."
    )


def write_stepwise(
    llm: LLM,
    drafts: Sequence[D],
    decoding: Decoding,
    choose: Callable[[Sequence[D], list[list[Line]]], Sequence[Line]],
    *,
    samples: int,
    max_steps: int,
    is_proven: bool = False,
) -> None:
    """Add lines to each of `drafts` until it ends.

    Args:
        llm: The model that writes.
        drafts: The solutions, which are changed in place.
        decoding: How each line is sampled. Without stop strings, a line break stops it.
        choose: Gets the drafts that have not ended and the sampled lines of each, and picks one for each.
        samples: How many lines are sampled for each choice.
        max_steps: A draft is left unfinished when it has so many lines that are not empty.
        is_proven: Whether the model is known to write step by step, so that empty drafts are no fault.
    """

    def goes_on(draft: Draft) -> bool:
        return not draft.has_ended and sum(bool(line.strip()) for line in draft.lines) < max_steps

    while live := list(filter(goes_on, drafts)):
        pools = _sample_lines(llm, live, decoding, samples)
        for draft, line in zip(live, choose(live, pools), strict=True):
            draft.add(line)
        if not is_proven:
            _require_progress(llm, drafts, [line.reply for pool in pools for line in pool])
