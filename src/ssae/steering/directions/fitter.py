"""Fitting one side of one move, from the model's own solutions to the strength that works.

1. The model solves some questions to fit on, and others for validation.
2. A vector is trained on the likelihood of edits to those solutions, with a KL term that keeps the model as
   it was elsewhere. For more of a move an edit opens it, and for less an edit skips one of its steps.
3. Training starts at several layers, and goes on at the one with the lowest loss on the validation solutions.
   Both sides of a move share the layer.
4. The model solves the validation questions under a few strengths, and `trials` says whether one works.
5. If none does, the difference of means is tried in the same way. If that fails too, the best is kept.
"""

import random
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ssae.console import log, progress
from ssae.errors import SSAEError, flag
from ssae.llm import Decoding
from ssae.llm.intervention import Gate, layers_of
from ssae.llm.llm_config import Place, SampleConfig
from ssae.llm.local.local_model import LocalLLM, steered
from ssae.llm.prompts import STOP, prompt_template
from ssae.llm.steering import Steering, Target
from ssae.steering.directions import solution_edits
from ssae.steering.directions.branches import Brancher, ReadSolution
from ssae.steering.directions.candidates import Candidate, Task, mean_differences, states
from ssae.steering.directions.directions_config import DirectionsConfig, Method, Side
from ssae.steering.directions.examples import Labels
from ssae.steering.directions.trials import Rates, Trial, search
from ssae.store.step_labels import Labelled
from ssae.traces import Trace, question_hash, split_steps

_DEPTHS = (0.4, 0.55, 0.7)
_COMMON = 0.05
"""A move is steered down only if the model's own solutions have it in this share of their steps."""
_SOLUTIONS_SCORED = 8
"""Layers are compared on so many of the validation solutions."""


def _choose_questions(traces: Sequence[Trace], config: DirectionsConfig) -> tuple[list[str], list[str]]:
    """Training and validation questions, drawn from the shorter half, since those cost less to read."""
    questions = sorted(
        {question_hash(t.question): t.question for t in traces if t.question}.values(), key=len
    )
    wanted = config.training_questions + config.validation_questions
    if len(questions) < 8:
        raise SSAEError(f"Directions need traces of at least 8 questions, and the data has {len(questions)}.")
    chosen = random.Random(config.seed).sample(
        questions[: max(wanted, len(questions) // 2)], min(wanted, len(questions))
    )
    held = min(config.validation_questions, max(len(chosen) * config.validation_questions // wanted, 2))
    if len(chosen) < wanted:
        log.warning("The data has only %d questions, so the strength rests on %d.", len(chosen), held)
    return chosen[held:], chosen[:held]


@dataclass(frozen=True)
class Attempt:
    method: Method
    place: Place
    candidate: Candidate
    trials: list[Trial]

    @property
    def best(self) -> Trial:
        return max(self.trials, key=lambda trial: trial.merit)

    @property
    def vector(self) -> np.ndarray:
        return (self.best.scale * self.candidate.vector).cpu().numpy()

    def described(self) -> dict[str, Any]:
        """The method, the losses by which its layer was chosen, and each strength that was tried."""
        losses = {str(layer): loss for layer, loss in sorted(self.candidate.losses.items())}
        return {
            "method": self.method,
            "at": self.place,
            "losses": losses,
            "trials": list(map(asdict, self.trials)),
        }


class Fitter:
    """What the moves share: the model, its own solutions, and what it computed on them."""

    def __init__(
        self, llm: LocalLLM, labels: Labels, traces: Sequence[Trace], config: DirectionsConfig
    ) -> None:
        self._llm, self._labels, self._config = llm, labels, config
        self.training, self.validation = _choose_questions(traces, config)
        sampling = SampleConfig(instruction=config.instruction, max_tokens=config.max_tokens)
        before, after = prompt_template(sampling, llm.chat, [])
        self.decoding = Decoding(
            sampling.token_limit(llm.chat),
            sampling.temperature,
            sampling.top_p,
            config.seed,
            STOP if before else (),
        )
        model, tokenizer = llm.loaded()
        model.requires_grad_(False)
        depth, width = len(layers_of(model)), model.config.get_text_config().hidden_size
        self.target = Target(llm.name, llm.revision, model.config.model_type, depth, width, llm.signs)
        self._layers = sorted(set(config.layers or (max(round(share * depth), 1) for share in _DEPTHS)))
        if self._layers[-1] > depth:
            raise SSAEError(f"{flag('layers')} has {self._layers[-1]}, and {llm.name} has {depth} layers.")
        gate = Gate(tokenizer, "boundaries", config.span, 0)
        self._brancher = Brancher(model, llm.codec, gate, lambda question: before + question + after)

    def _brancher_at(self, place: Place) -> Brancher:
        """Any paragraph may come to be steered, so training leaves none out."""
        return replace(self._brancher, gate=Gate(self._llm.loaded()[1], place, self._config.span, 0))

    def solve(self, questions: Sequence[str], title: str, steering: Steering | None = None) -> list[Labelled]:
        prompts = list(map(self._brancher.prompt_of, questions))
        pools = steered(self._llm, steering).generate(prompts, self.decoding, title=title)
        traces = [
            Trace(str(n), question, tuple(split_steps(reply.text)), reply.text, cut_off=reply.cut_off)
            for n, (question, (reply,)) in enumerate(zip(questions, pools, strict=True))
        ]
        return self._labels.judge(traces)

    @cached_property
    def _unsteered(self) -> list[Labelled]:
        return self.solve(self.validation + self.training, "Solving unsteered")

    @cached_property
    def _trunks(self) -> tuple[list[ReadSolution], list[ReadSolution]]:
        """Those of training and of validation."""
        held = len(self.validation)
        parts = [
            [self._brancher.shortened(one) for one in part if one.shows]
            for part in (self._unsteered[held:], self._unsteered[:held])
        ]
        if not all(parts):
            raise SSAEError(
                f"{self._llm.name} writes no steps for the data's questions. Try "
                f"{flag('llm_style', 'plain')}."
            )
        parts[1] = parts[1][:_SOLUTIONS_SCORED]
        self._warn_of_rereading(parts[0])
        trunks: tuple[list[ReadSolution], list[ReadSolution]] = [], []
        with progress("Reading the solutions", sum(map(len, parts))) as advance:
            for read, part in zip(trunks, parts, strict=True):
                for solution in part:
                    read.append(self._brancher.read(solution))
                    advance(1)
        return trunks

    def _warn_of_rereading(self, solutions: Sequence[Labelled]) -> None:
        if self._config.method != "mean" and not self._brancher.keeps_tokens:
            log.warning(
                "%s cannot go on from the middle of a text that it has read, so each update reads about 16 "
                f"solutions of up to %d tokens again. That is slow; {flag('method', 'mean')} needs no "
                "updates.",
                *(self._llm.name, max(map(self._brancher.length, solutions))),
            )

    @cached_property
    def _opening(self) -> str:
        """What the model most often writes before its first step, such as the tag that opens its thinking."""
        traces = [trace for trace, _ in self._unsteered if trace.steps]
        openings = [trace.text[: trace.steps[0].start] for trace in traces]
        return statistics.mode(openings or [""])

    @cached_property
    def _norms(self) -> dict[int, float]:
        """The median, since a few tokens have huge states."""
        found = states(self._brancher, self._trunks[0][0].ids, self._layers)
        return {layer: found[layer].norm(dim=1).median().item() for layer in self._layers}

    def _examples(self, name: str) -> list[Labelled]:
        held = set(map(question_hash, self.validation))
        return [one for one in self._labels.of(name) if question_hash(one.trace.question) not in held]

    def _place(self, side: Side, method: Method) -> Place:
        """A small model that is led into a move at every step falls into a loop of it."""
        has_paragraphs = 2 * sum("\n\n" in one.trace.text.strip() for one in self._unsteered) > len(
            self._unsteered
        )
        is_spaced = side == "up" and method == "trained" and has_paragraphs
        return self._config.steer_at or ("paragraphs" if is_spaced else "boundaries")

    def task(self, name: str, side: Side, place: Place, layer: int | None) -> Task:
        brancher = self._brancher_at(place)
        examples = self._examples(name)
        editor = (
            solution_edits.inserting(examples, name, place == "paragraphs")
            if side == "up"
            else solution_edits.skipping(name)
        )

        def free(trunk: ReadSolution) -> list[range]:
            return brancher.tokens_of(trunk, name) if side == "down" else []

        norms = {number: norm for number, norm in self._norms.items() if layer in (None, number)}
        return Task(f"{name} {side}", brancher, editor, free, *self._trunks, norms, self._config.seed)

    def require_examples(self, name: str) -> None:
        """Fail before anything is sampled, if the data shows too little of the move."""
        solution_edits.openings(self._examples(name), name)

    def is_common(self, name: str) -> bool:
        """Whether the model makes the move often enough to be steered away from it."""
        held = len(self.validation)
        return all(
            Rates.of(part, name).steps >= _COMMON for part in (self._unsteered[:held], self._unsteered[held:])
        )

    def _candidate(self, name: str, side: Side, task: Task, method: Method) -> Candidate:
        if method == "trained":
            return task.trained(self._config.updates)
        means = mean_differences(self._brancher, self._examples(name), name, list(task.norms), self._opening)
        return task.scaled({layer: mean if side == "up" else -mean for layer, mean in means.items()})

    def _rates(self, name: str, candidate: Candidate, place: Place, scale: float) -> Rates:
        added = {(candidate.layer, place): (scale * candidate.vector).cpu().numpy()}
        steering = Steering(self.target, added, self._config.span, self._config.period, {name: scale})
        return Rates.of(self.solve(self.validation, f"Trying {name} at {scale:.2f}", steering), name)

    def fit(self, name: str, side: Side, layer: int | None) -> tuple[int, np.ndarray, dict[str, Any]]:
        """The layer, the vector at strength 1 or -1, and its record. Methods are tried until one works."""
        config = self._config
        before = Rates.of(self._unsteered[: len(self.validation)], name)
        methods: list[Method] = ["trained", "mean"] if config.method == "auto" else [config.method]
        tried: list[Attempt] = []
        for method in methods:
            place = self._place(side, method)
            try:
                candidate = self._candidate(name, side, self.task(name, side, place, layer), method)
            except SSAEError:
                if not tried:
                    raise
                break  # The data is unfit for the second method, and the first has a result to keep.
            trials = search(partial(self._rates, name, candidate, place), before, side, config.trials)
            tried.append(Attempt(method, place, candidate, trials))
            if tried[-1].best.works:
                break
        chosen = max(tried, key=lambda one: one.best.merit)
        layer, vector = chosen.candidate.layer, chosen.vector
        record = {
            "works": chosen.best.works,
            "method": chosen.method,
            "at": chosen.place,
            "norm": float(np.linalg.norm(vector)) / self._norms[layer],
            "unsteered": asdict(before),
            "steered": asdict(chosen.best.rates),
            "tried": [one.described() for one in tried],
        }
        return layer, vector, record
