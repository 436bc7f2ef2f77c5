"""Solutions that grow a line at a time, each line chosen by the caller among several samples.

A solution is the text that the model wrote, with every tag and line break, so the model goes on from the same
tokens as if it had written it in one go.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TypeVar

from ssae.errors import flag
from ssae.llm.asking import UnfitModelError
from ssae.llm.language_model import LLM, Decoding, Prompt, Reply
from ssae.traces.answers.extraction import marked_answer
from ssae.traces.steps.endings import thinks_aloud
from ssae.traces.steps.markup import regions, without_think_tags

_LOOP_STEPS = 64
"""A draft is stuck if so many steps in a row are a few over and over, or so many more lines are empty."""

D = TypeVar("D", bound="Draft")


def step_in(line: str) -> str:
    """The step that a line holds, without think tags. It is empty for a line between paragraphs."""
    return without_think_tags(line).strip()


@dataclass
class Draft:
    """A solution under way."""

    prompt: str
    _: KW_ONLY
    number: int = 0
    """Drafts with the same text share their samples, unless their numbers differ."""
    text: str = ""
    steps: list[str] = field(default_factory=list)
    """Its lines that have text, without think tags."""
    lines: int = 0
    has_ended: bool = False
    cut_off: bool = False
    """Whether something other than the model has ended it."""

    def add(self, line: Reply) -> None:
        """Append a reply of one line. Unless that is cut off, the model has ended the solution with it."""
        self.text += line.text
        self.lines += 1
        if step := step_in(line.text):
            self.steps.append(step)
        self.has_ended = not line.cut_off or not line.text
        self.cut_off = line.cut_off and not line.text

    @property
    def has_concluded(self) -> bool:
        """Whether its last line is whole and it has given its answer, with no thinking or formula open."""
        *earlier, last = regions(self.text)
        reply = self.text[last.start :]
        if not self.text.endswith("\n") or last.thinking or (not earlier and thinks_aloud(reply)):
            return False
        is_open = reply.count("\\[") > reply.count("\\]") or reply.count("$$") % 2
        return not is_open and marked_answer(reply) is not None


def _until_stop(line: Reply, draft: Draft, stop: tuple[str, ...]) -> Reply:
    """The line up to a stop string of the whole solution, which may begin with the draft's line break."""
    before = draft.text[-1:]
    text = before + line.text
    places = [text.index(one) for one in stop if one in text]
    return Reply(text[len(before) : min(places)], cut_off=False) if places else line


def _sample_lines(llm: LLM, drafts: Sequence[Draft], decoding: Decoding, samples: int) -> list[list[Reply]]:
    """`samples` next lines for each draft. Drafts with one text and other numbers get other samples."""
    prompts = [Prompt(draft.prompt, draft.text) for draft in drafts]
    numbers: dict[Prompt, list[int]] = defaultdict(list)
    for prompt, number in sorted({(p, draft.number) for p, draft in zip(prompts, drafts, strict=True)}):
        numbers[prompt].append(number)
    found: dict[Prompt, list[Reply]] = {}
    of_lines, title = replace(decoding, stop=(), one_line=True), f"Line {drafts[0].lines + 1}"
    for count in sorted(set(map(len, numbers.values()))):
        chosen = [prompt for prompt in numbers if len(numbers[prompt]) == count]
        found.update(zip(chosen, llm.generate(chosen, of_lines, count * samples, title=title), strict=True))
    pools = []
    for prompt, draft in zip(prompts, drafts, strict=True):
        first = samples * numbers[prompt].index(draft.number)
        pools.append([_until_stop(line, draft, decoding.stop) for line in found[prompt][first:][:samples]])
    return pools


def _repeats_itself(draft: Draft) -> bool:
    steps = draft.steps
    return len(steps) >= 3 and steps[0] == steps[1] == steps[2]


def _is_to_be_cut_off(llm: LLM, draft: Draft, max_steps: int) -> bool:
    steps = draft.steps
    is_looping = len(steps) >= _LOOP_STEPS and len(set(steps[-_LOOP_STEPS:])) <= _LOOP_STEPS // 8
    is_blank = draft.lines - len(steps) > len(steps) + _LOOP_STEPS
    if len(steps) >= max_steps or is_looping or is_blank:
        return True
    return not llm.has_room(Prompt(draft.prompt, draft.text))


def _require_progress(llm: LLM, drafts: Sequence[Draft]) -> None:
    """Stop with the cause if most of the work is coming to nothing."""
    if 2 * sum(draft.has_ended and not draft.steps for draft in drafts) > len(drafts):
        cause = "Most of its replies are empty"
    elif llm.is_served and 2 * sum(map(_repeats_itself, drafts)) > len(drafts):
        cause = (
            "It writes its first line again and again, as when a server puts plain text in a chat template"
        )
    else:
        return
    llm.end_job()
    raise UnfitModelError(
        f"{llm.name} cannot write step by step. {cause}. Check {flag('llm')} and {flag('llm_style')}."
    )


def write_stepwise(
    llm: LLM,
    drafts: Sequence[D],
    decoding: Decoding,
    choose: Callable[[Sequence[D], list[list[Reply]]], Sequence[Reply]],
    *,
    samples: int,
    max_steps: int,
    is_proven: bool = False,
) -> None:
    """Add lines to each of `drafts` until it ends.

    Args:
        llm: The model that writes.
        drafts: The solutions, which are changed in place.
        decoding: How each line is sampled. Its stop strings end a whole solution.
        choose: Gets the drafts that have not ended and the sampled lines of each, and picks one for each.
        samples: How many lines are sampled for each choice.
        max_steps: A draft is cut off when it has so many steps, is stuck, or fills the model's window.
        is_proven: Whether the model is known to write step by step, so that empty drafts are no fault.
    """

    while live := [draft for draft in drafts if not draft.has_ended]:
        pools = _sample_lines(llm, live, decoding, samples)
        for draft, line in zip(live, choose(live, pools), strict=True):
            draft.add(line)
            if not draft.has_ended and _is_to_be_cut_off(llm, draft, max_steps):
                draft.has_ended = draft.cut_off = True
        if not is_proven:
            _require_progress(llm, drafts)
