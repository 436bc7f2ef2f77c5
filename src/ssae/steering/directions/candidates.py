"""The two ways to a vector: training it on edits, and a difference of mean states."""

import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ssae.backbone.reading import LayerReachedError
from ssae.console import progress
from ssae.errors import SSAEError, flag
from ssae.llm import Prompt
from ssae.llm.intervention import layers_of
from ssae.steering.directions.branches import Brancher, ReadSolution, Tree
from ssae.steering.directions.solution_edits import Editor
from ssae.store.step_labels import Labelled
from ssae.traces import Step
from ssae.traces.steps.markup import regions

_SOLUTIONS = 4
"""An update sees so many solutions."""
_BRANCHES = {"paragraphs": (3, 1), "boundaries": (2, 2), "throughout": (2, 3)}
"""In each, so many edits and so many places that should stay. A vector that is seldom added may be firm."""
_STEP = 0.08
"""An update moves the vector by about this share of a state's norm."""
_SHARE_OF_UPDATES_PER_LAYER = 0.2
"""Each layer is trained for this share of the updates, and the best one then for the rest."""
_MEAN_NORMS = (0.125, 0.25, 0.5)
"""The lengths that a difference of means is scored at, as shares of a state's norm."""
_MEAN_TRACES, _MEAN_TOKENS = 12, 768
"""So many traces are read, each for so many tokens after its prompt."""
_STEPS_BEFORE = 8
"""A trace is read from so many steps before the first that shows the move."""


class Candidate(NamedTuple):
    layer: int
    vector: Tensor
    losses: dict[int, float]
    """The loss on validation solutions by which the layers were compared."""


@dataclass(frozen=True)
class Task:
    """One side of one move."""

    title: str
    brancher: Brancher
    editor: Editor
    free: Callable[[ReadSolution], Sequence[range]]
    """The positions at which the model need not stay as it was."""
    training: Sequence[ReadSolution]
    validation: Sequence[ReadSolution]
    norms: dict[int, float]
    """The usual norm of a state, for each layer that may be chosen."""
    seed: int

    def _tree(self, trunk: ReadSolution, draw: random.Random) -> Tree:
        edited, unchanged = _BRANCHES[self.brancher.gate.place]
        edits = filter(None, (self.editor(trunk.solution, draw) for _ in range(edited)))
        branches = [self.brancher.edited(trunk, edit) for edit in edits]
        free = self.free(trunk)
        branches += filter(None, (self.brancher.unchanged(trunk, draw, free) for _ in range(unchanged)))
        return trunk, sorted(branches, key=lambda branch: -branch.start)

    def _editable(self, trunks: Sequence[ReadSolution]) -> list[ReadSolution]:
        if found := [trunk for trunk in trunks if self.editor(trunk.solution, random.Random(0))]:
            return found
        raise SSAEError(
            f"The model's solutions have no place to steer {self.title}. Raise {flag('max_tokens')}."
        )

    @cached_property
    def _held_out(self) -> list[Tree]:
        draw = random.Random(self.seed)
        return [self._tree(trunk, draw) for trunk in self._editable(self.validation)]

    @torch.no_grad()
    def validation_loss(self, layer: int, vector: Tensor) -> float:
        parts = [self._held_out[n : n + _SOLUTIONS] for n in range(0, len(self._held_out), _SOLUTIONS)]
        return sum(self.brancher.loss(part, layer, vector).item() for part in parts) / len(parts)

    def trained(self, updates: int) -> Candidate:
        """Start a vector at each layer, and go on with the one that does best on the validation solutions."""
        model = self.brancher.model
        width = model.config.get_text_config().hidden_size
        vectors = {layer: torch.zeros(width, device=model.device, requires_grad=True) for layer in self.norms}
        optimizers = {
            layer: torch.optim.Adam([vector], betas=(0.8, 0.95)) for layer, vector in vectors.items()
        }
        early = round(updates * _SHARE_OF_UPDATES_PER_LAYER) if len(vectors) > 1 else 0
        editable = self._editable(self.training)

        def update(layer: int, number: int) -> None:
            draw = random.Random(f"{self.seed} {number}")  # Each layer sees the same branches.
            trees = [
                self._tree(trunk, draw) for trunk in draw.sample(editable, min(_SOLUTIONS, len(editable)))
            ]
            optimizer, decay = optimizers[layer], min(1, 2 * (1 - number / updates))
            optimizer.param_groups[0]["lr"] = _STEP * decay * self.norms[layer] / width**0.5
            optimizer.zero_grad()
            with torch.enable_grad():
                loss = self.brancher.loss(trees, layer, vectors[layer])
                loss.backward()
            if not (loss.isfinite() and vectors[layer].grad.isfinite().all()):  # type: ignore[union-attr]
                raise SSAEError(
                    f"The language model's gradients are not finite. Try {flag('dtype', 'float32')}."
                )
            optimizer.step()
            advance(1, f"layer {layer}, loss {loss.item():.2f}")

        with progress(f"Training {self.title}", updates + early * (len(vectors) - 1)) as advance:
            losses = {}
            for layer, vector in vectors.items():
                for number in range(early):
                    update(layer, number)
                losses[layer] = self.validation_loss(layer, vector)
            best = min(losses, key=losses.__getitem__)
            for number in range(early, updates):
                update(best, number)
        return Candidate(best, vectors[best].detach(), losses)

    def scaled(self, differences: dict[int, Tensor]) -> Candidate:
        """The one of `differences`, and the length, that does best on the validation solutions."""
        vectors = [
            (layer, torch.nn.functional.normalize(difference, dim=0) * share * self.norms[layer])
            for layer, difference in differences.items()
            for share in _MEAN_NORMS
        ]
        scored = sorted(((self.validation_loss(*one), *one) for one in vectors), key=lambda one: one[0])
        return Candidate(*scored[0][1:], {layer: loss for loss, layer, _ in reversed(scored)})


@torch.no_grad()
def states(brancher: Brancher, ids: Sequence[int], layers: Sequence[int]) -> dict[int, Tensor]:
    """The outputs [tokens, width] of `layers`. Those above the last are not computed."""
    model, found = brancher.model, {}

    def keep(layer: int, module: Any, inputs: Any, output: Any) -> None:
        found[layer] = (output[0] if isinstance(output, tuple) else output)[0].float()
        if layer == max(layers):
            raise LayerReachedError

    with ExitStack() as hooks, suppress(LayerReachedError):
        for layer in layers:
            hooks.enter_context(layers_of(model)[layer - 1].register_forward_hook(partial(keep, layer)))
        model.base_model(input_ids=torch.tensor([ids], device=model.device), use_cache=False)
    return found


def _as_own(brancher: Brancher, steps: Sequence[Step], opening: str) -> Iterator[tuple[str, str]]:
    """For each of another's `steps`, the reply up to it and with it, in the tags of the model that reads.

    `opening` is what that model writes before its first step. Where it thinks and the steps stop thinking, it
    closes its thinking.
    """
    codec, text = brancher.codec, opening
    is_thinking = regions(opening)[-1].thinking
    for before, step in zip([steps[0], *steps], steps, strict=False):
        if is_thinking and before.thinking and not step.thinking:
            text, is_thinking = text.rstrip() + (codec.tags.closes if codec.tags else "\n</think>\n\n"), False
        with_step = text + codec.as_text(step.text)
        yield text, with_step
        text = f"{with_step}\n\n"


def mean_differences(
    brancher: Brancher, traces: Sequence[Labelled], name: str, layers: Sequence[int], opening: str
) -> dict[int, Tensor]:
    """At each layer, the mean state just before a step of the move, minus that before other steps.

    This is SEAL's vector (arXiv 2504.07986), from stretches of the traces that show the move most often.
    """
    window = getattr(brancher.model.config, "max_position_embeddings", None) or sys.maxsize
    richest = sorted(traces, key=lambda one: -sum(name in labels for labels in one.shows))[:_MEAN_TRACES]
    read: dict[bool, list[Tensor]] = {True: [], False: []}
    with progress(f"Averaging the states of {name}", len(richest)) as advance:
        for trace, shows in richest:
            prompt, places = brancher.prompt_of(trace.question), {}
            limit = min(len(brancher.codec.encode(Prompt(prompt)).ids) + _MEAN_TOKENS, window)
            first = next((n for n, labels in enumerate(shows) if name in labels), 0)
            stretch = slice(max(first - _STEPS_BEFORE, 0), None)
            replies = _as_own(brancher, trace.steps[stretch], opening) if trace.steps else ()
            for (before, with_step), labels in zip(replies, shows[stretch], strict=True):
                longer = brancher.codec.encode(Prompt(prompt, with_step)).ids
                if len(longer) > limit:
                    break
                if labels:
                    lead = brancher.codec.encode(Prompt(prompt, f"{before}A")).ids
                    places[len(lead) - 2] = name in labels
                ids = longer
            if places:
                found = torch.stack([one.cpu() for one in states(brancher, ids, layers).values()], 1)
                for place, shown in places.items():
                    read[shown].append(found[place])
            advance(1)
    if not all(read.values()):
        raise SSAEError(f"A difference of means needs steps with {name} and without, after short questions.")
    difference = torch.stack(read[True]).mean(0) - torch.stack(read[False]).mean(0)
    return dict(zip(sorted(layers), difference.to(brancher.model.device), strict=True))
