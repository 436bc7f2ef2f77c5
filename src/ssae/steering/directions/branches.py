"""The loss of a vector on short branches off a model's own solutions.

A branch starts at the last token of a step. It either follows an edit, whose tokens should become likely, or
follows the solution, where the steered model should stay as it was. Each solution is read once, unsteered,
and its keys and values are kept, so an update computes only the branches.
"""

import inspect
import random
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from ssae.backbone.key_values import KeyValueCache
from ssae.backbone.loading import cache_name
from ssae.backbone.sharing import Lineage, obstacle
from ssae.llm import Prompt
from ssae.llm.intervention import Gate, adding
from ssae.llm.local.tokens import Codec, shared_tokens
from ssae.steering.directions.solution_edits import SolutionEdit
from ssae.store.step_labels import Labelled

_LIKELIEST = 32
"""The unsteered model's distribution is kept as so many tokens, and the rest as one."""
_SEPARATOR_TOKENS = 2
_TINY = 1e-6
_SHARED_TOKENS, _APART_TOKENS = 4096, 1024
"""So much of a solution is fitted on: where its branches share one pass, and where each takes its own."""
_LOGITS_AT_ONCE = 256


class Branch(NamedTuple):
    """Each tensor has a row for each token."""

    start: int
    """The position of its first token."""
    ids: Tensor
    steered: Tensor
    targets: Tensor
    """The next tokens [tokens, `_LIKELIEST`] that are wanted."""
    probabilities: Tensor
    """How likely each should be."""


@dataclass(frozen=True, eq=False)
class ReadSolution:
    """A solution as the unsteered model read it."""

    solution: Labelled
    prompt: str
    ids: list[int]
    first: int
    """The position of the prompt's last token, from which the other tensors start."""
    targets: Tensor
    probabilities: Tensor
    cache: list[tuple[Tensor, Tensor]] | None
    """Each layer's keys and values [tokens, heads, width]. None if the model has a state besides."""


Tree = tuple[ReadSolution, list[Branch]]


@dataclass(frozen=True)
class Brancher:
    model: Any
    codec: Codec
    gate: Gate
    prompt_of: Callable[[str], str]

    def _ids(self, prompt: str, start: str) -> list[int]:
        return self.codec.encode(Prompt(prompt, start)).ids

    def length(self, solution: Labelled) -> int:
        return len(self._ids(self.prompt_of(solution.trace.question), solution.trace.text))

    def obstacle(self, tokens: int) -> str | None:
        """Why branches cannot share the keys and values of a solution this long. None if they can."""
        return obstacle(self.model.config, tokens + self.gate.span + _SEPARATOR_TOKENS)

    @cached_property
    def keeps_tokens(self) -> bool:
        """Whether the model remembers only each token's keys and values, so that it can go on from any."""
        config = self.model.config.get_text_config()
        if (getattr(config, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope"):
            return False  # A token's keys depend on how long the text is.
        # A layer that borrows another's keys, as in Gemma 4, has a dummy.
        kinds = {type(layer).__name__ for layer in DynamicCache(config=config).layers}
        is_stateful = getattr(self.model, "_is_stateful", False)
        return not is_stateful and kinds <= {"DynamicLayer", "DynamicSlidingWindowLayer", "DummyLayer"}

    def shortened(self, solution: Labelled) -> Labelled:
        """The solution's first steps, as many as are affordable, and at least one."""
        trace, shows = solution
        limit = _APART_TOKENS if self.obstacle(_SHARED_TOKENS) else _SHARED_TOKENS
        if self.length(solution) <= limit:
            return solution

        def first(count: int) -> Labelled:
            text = trace.text[: trace.steps[count - 1].end]
            return Labelled(replace(trace, steps=trace.steps[:count], text=text, cut_off=True), shows[:count])

        fitting = bisect_right(range(1, len(shows) + 1), limit, key=lambda count: self.length(first(count)))
        return first(max(fitting, 1))

    @torch.no_grad()
    def read(self, solution: Labelled) -> ReadSolution:
        prompt = self.prompt_of(solution.trace.question)
        ids = self._ids(prompt, solution.trace.text)
        first = min(len(self._ids(prompt, "")), len(ids)) - 1
        cache = KeyValueCache(self.model, DynamicCache())  # Its sliding layers, too, keep every token.
        given = cache.arguments() if self.keeps_tokens else {"use_cache": False}
        logits = self.model(input_ids=torch.tensor([ids], device=self.model.device), **given).logits
        likeliest = [
            part.float().softmax(1).topk(_LIKELIEST) for part in logits[0, first:].split(_LOGITS_AT_ONCE)
        ]
        probabilities, targets = map(torch.cat, zip(*likeliest, strict=True))
        # Those of all solutions would not fit on a GPU beside the model.
        kept = [
            (one.keys[0].transpose(0, 1).cpu(), one.values[0].transpose(0, 1).cpu()) for one in cache.layers
        ]
        return ReadSolution(solution, prompt, ids, first, targets, probabilities, kept or None)

    def _steered(self, trunk: ReadSolution, ids: list[int], last: int) -> Tensor:
        written = torch.tensor([len(ids) - 1 - trunk.first], device=self.model.device)
        return self.gate(written.new_tensor([ids]), written, last)[0]

    def edited(self, trunk: ReadSolution, edit: SolutionEdit) -> Branch:
        """The branch that follows `edit` for as long as a boundary is steered."""
        kept = trunk.solution.trace.text[: edit.kept]
        is_own = edit.text in trunk.solution.trace.text  # Only the model's own words may hold its tags.
        ids = self._ids(trunk.prompt, kept + (edit.text if is_own else self.codec.as_text(edit.text)))
        shared = shared_tokens([ids, trunk.ids])
        start = min(len(self._ids(trunk.prompt, kept)), shared, len(ids) - 1) - 1
        ids = ids[: start + 1 + self.gate.span + _SEPARATOR_TOKENS]
        tokens = trunk.targets.new_tensor(ids[start:])
        probabilities = trunk.probabilities.new_zeros(len(tokens) - 1, _LIKELIEST)
        probabilities[:, 0] = 1
        steered = self._steered(trunk, ids[:-1], len(tokens) - 1)
        return Branch(start, tokens[:-1], steered, tokens[1:, None].expand(-1, _LIKELIEST), probabilities)

    def unchanged(
        self, trunk: ReadSolution, draw: random.Random, avoid: Sequence[range] = ()
    ) -> Branch | None:
        """A branch that follows the solution from a place where steering sets in, outside `avoid`."""
        steered = self._steered(trunk, trunk.ids, len(trunk.ids) - trunk.first)
        sets_in = steered if steered.all() else steered & ~torch.cat([steered.new_zeros(1), steered[:-1]])
        places = sets_in.nonzero()[:, 0].tolist()
        if not places:
            return None
        allowed = [place for place in places if not any(trunk.first + place in span for span in avoid)]
        place = draw.choice(allowed or places)
        rows = slice(place, place + self.gate.span + _SEPARATOR_TOKENS)
        ids = trunk.targets.new_tensor(trunk.ids[trunk.first :][rows])
        return Branch(trunk.first + place, ids, steered[rows], trunk.targets[rows], trunk.probabilities[rows])

    def tokens_of(self, trunk: ReadSolution, name: str) -> list[range]:
        """The positions that lead into or belong to the steps that show `name`."""
        trace, shows = trunk.solution
        ends = [len(self._ids(trunk.prompt, trace.text[: step.end])) - 1 for step in trace.steps]
        starts = [trunk.first, *ends]
        return [range(starts[n], ends[n]) for n, labels in enumerate(shows) if name in labels]

    def loss(self, trees: Sequence[Tree], layer: int, vector: Tensor) -> Tensor:
        """The mean over branches of the divergence from their targets, summed over their tokens."""
        shares = all(trunk.cache and not self.obstacle(len(trunk.ids)) for trunk, _ in trees)
        read = self._read_shared if shares else self._read_apart
        branches = [branch for _, branches in trees for branch in branches]
        # Before its first steered token, no vector can change a branch.
        reached = torch.cat([branch.steered.cumsum(0) > 0 for branch in branches])
        targets = torch.cat([branch.targets for branch in branches])[reached]
        wanted = torch.cat([branch.probabilities for branch in branches])[reached]
        logprobs = read(trees, layer, vector)[reached].float().log_softmax(1).gather(1, targets)
        rest = (1 - wanted.sum(1)).clamp(min=_TINY)
        rest_now = (1 - (logprobs.exp() * (wanted > 0)).sum(1)).clamp(min=_TINY)
        divergence = (wanted.xlogy(wanted) - wanted * logprobs).sum(1) + rest * (rest / rest_now).log()
        return divergence.sum() / len(branches)

    def _read_shared(self, trees: Sequence[Tree], layer: int, vector: Tensor) -> Tensor:
        """The logits [tokens, vocabulary] of all branches. Those of a trunk lie end to end in one row."""

        def rows(part: Callable[[int, Branch], Tensor], padding: int = 0) -> Tensor:
            joined = [torch.cat([part(n, branch) for n, branch in enumerate(found)]) for _, found in trees]
            return pad_sequence(joined, batch_first=True, padding_value=padding)

        # `Lineage` wants the branches that share a token to be consecutive.
        assert all(a.start >= b.start for _, found in trees for a, b in pairwise(found))
        ids, steered = rows(lambda _, branch: branch.ids), rows(lambda _, branch: branch.steered)
        number = rows(lambda n, branch: torch.full_like(branch.ids, n), -1)
        position = rows(lambda _, branch: branch.start + torch.arange(len(branch.ids)).to(branch.ids))
        starts = pad_sequence(
            [ids.new_tensor([b.start for b in found]) for _, found in trees], batch_first=True
        )
        length = int(starts.max())
        before = torch.arange(length, device=ids.device).expand(len(trees), -1)
        followers = (before[:, :, None] < starts[:, None]).sum(2)
        keys = Lineage(
            torch.cat([before, position], 1),
            torch.cat([torch.zeros_like(before), number], 1),
            torch.cat([followers - 1, number], 1),
        )
        cache = DynamicCache()
        for index, layers in enumerate(zip(*(trunk.cache or () for trunk, _ in trees), strict=True)):
            both = (
                pad_sequence([kept[:length] for kept in part], batch_first=True)
                for part in zip(*layers, strict=True)
            )
            cached_keys, cached_values = (part.to(ids.device).transpose(1, 2) for part in both)
            cache.update(cached_keys, cached_values, index)
        given = Lineage(position, number, number).attention(keys, self.model.dtype) | {
            cache_name(self.model): cache
        }
        with adding(self.model, layer, vector, lambda: steered):
            return self.model(input_ids=ids, use_cache=True, **given).logits[number >= 0]

    def _read_apart(self, trees: Sequence[Tree], layer: int, vector: Tensor) -> Tensor:
        """As `_read_shared`, for any architecture: each branch takes a pass of its own."""
        keeps_few = "logits_to_keep" in inspect.signature(self.model.forward).parameters
        logits = []
        for trunk, branches in trees:
            for branch in branches:
                given, unread = self._before(trunk, branch.start)
                ids = torch.cat([branch.ids.new_tensor(unread), branch.ids])
                steered = torch.cat([branch.steered.new_zeros(len(unread)), branch.steered])[None]
                if keeps_few:
                    given["logits_to_keep"] = len(branch.ids)
                with adding(self.model, layer, vector, steered.clone):
                    logits.append(self.model(input_ids=ids[None], **given).logits[0, -len(branch.ids) :])
        return torch.cat(logits)

    def _before(self, trunk: ReadSolution, start: int) -> tuple[dict[str, Any], list[int]]:
        """The model's arguments for a branch at `start`, and the tokens before it that must be read again."""
        if trunk.cache is None:
            return {"use_cache": False}, trunk.ids[:start]
        cache = DynamicCache()
        for index, both in enumerate(trunk.cache):
            keys, values = (part[:start].to(self.model.device).transpose(0, 1)[None] for part in both)
            cache.update(keys, values, index)
        return {"use_cache": True, cache_name(self.model): cache}, []
