"""What a step follows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ssae.traces import Step, Trace

HEARD_CHARACTERS = 600
"""The backbone reads this much of what tools and the user said before a step, which may be whole files."""


def heard_before(step: Step) -> str:
    """The part of a step's `context` that the backbone reads: of a long one, its start and its end."""
    text = "\n".join(f"{role.capitalize()}: {said}".rstrip() for role, said in step.context)
    if len(text) <= HEARD_CHARACTERS:
        return text
    return f"{text[: HEARD_CHARACTERS * 2 // 3]} ... {text[-HEARD_CHARACTERS // 3 :]}"


@dataclass(frozen=True)
class Context:
    """A question and the steps so far."""

    question: str
    steps: Sequence[str] = ()
    source: Trace | None = field(default=None, compare=False, repr=False)
    """The trace that they come from. The native layout takes its separators and thinking tags from there,
    and without it joins the steps by line breaks."""

    @staticmethod
    def before(trace: Trace, number: int) -> "Context":
        """The context of the step `number` of `trace`. One past the last step gives that of a next step."""
        return Context(trace.question, tuple(step.text for step in trace.steps[:number]), trace)

    def followed_by(self, step: str) -> Trace:
        """A trace of these steps and then `step`, in the places that the steps of `source` have."""
        source, texts = self.source or Trace("", "", ()), [*self.steps, step]
        placed = [replace(old, text=text) for old, text in zip(source.steps, texts, strict=False)]
        return replace(source, question=self.question, steps=(*placed, *map(Step, texts[len(placed) :])))
