"""What `SSAE.encode` returns."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor

from ssae import notebook
from ssae.backbone.context import Context
from ssae.traces import Trace

_SHOWN = 5
"""How many features of a step fit in a row of a notebook's table."""


@dataclass(frozen=True, eq=False)
class EncodedTrace(notebook.OfTraces):
    """A trace with a code for each of its steps. The tensors are on the CPU."""

    trace: Trace
    codes: Tensor
    """[steps, features]."""
    norms: Tensor
    """[steps]: a code times its norm gives the activations before normalisation."""
    tokens: list[list[str]]
    """Each step's text, cut at its token boundaries."""
    triggers: Tensor | None
    """[steps, features]: the index in `tokens` that set a feature off, or -1. None for `paper`."""
    logprobs: Tensor | None
    """[steps]: the backbone's log-probability of the step's tokens, summed. None unless asked for."""
    vectors: Tensor | None = None
    """[steps, width]: the dense vectors that the concept features encode. None for a model without those."""
    novelty: Tensor | None = None
    """[steps]: above 1, a step is unlike nearly all that the model was fitted to. None likewise."""

    @property
    def activations(self) -> Tensor:
        """[steps, features]: the codes times their norms. These can be compared between steps."""
        return self.codes * self.norms[:, None]

    def _repr_html_(self) -> str:
        """Each step with its strongest features, and the tokens that set those off marked."""
        rows = []
        for step, (code, tokens) in enumerate(zip(self.activations, self.tokens, strict=True)):
            strongest = [n for n in code.argsort(descending=True)[:_SHOWN].tolist() if code[n] > 0]
            marked = [] if self.triggers is None else self.triggers[step, strongest].tolist()
            listed = ", ".join(f"{n} ({code[n]:.1f})" for n in strongest)
            rows.append([str(step), notebook.marked(tokens, marked), listed])
        return notebook.table(self.trace.question, ["step", "text", "strongest features"], rows)

    @property
    def contexts(self) -> list[Context]:
        """The context of each step."""
        return [Context.before(self.trace, number) for number in range(len(self.trace.steps))]

    def _rows(self) -> Iterator[notebook.TraceRow]:
        for number, code in enumerate(self.activations):
            active = code.argsort(descending=True)[: int((code > 0).sum())]
            found: dict[str, object] = {"features": active.tolist(), "activations": code[active].tolist()}
            for name, by_step in (("logprob", self.logprobs), ("novelty", self.novelty)):
                if by_step is not None:
                    found[name] = by_step[number].item()
            yield self.trace.step_row(number, found)
