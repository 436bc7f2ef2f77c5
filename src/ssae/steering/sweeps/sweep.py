"""`sweep`: sample the questions in each arm, judge the solutions, and compare the arms."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Unpack, get_args

from ssae import keywords
from ssae._version import __version__
from ssae.backbone.runtime import Runtime
from ssae.console import log
from ssae.errors import OutdatedError, SSAEError, flag
from ssae.figures import save_figure
from ssae.files import PathLike, digest, require_free
from ssae.llm.choice import MoveChooser, open_judge, open_stopper
from ssae.llm.growing import counting_tokenizer
from ssae.llm.language_model import CannotContinueError
from ssae.llm.llm_config import BudgetConfig, ChoiceConfig, LLMConfig, Place, Preference, StopConfig
from ssae.llm.local.local_model import steered
from ssae.llm.prompts import read_questions
from ssae.llm.sample_writer import SampleWriter
from ssae.llm.steering import Steering
from ssae.signatures import takes
from ssae.steering.direction_set import Directions
from ssae.steering.sweeps.instructions import INSTRUCTIONS
from ssae.steering.sweeps.measuring import Key, finished_changes, judged, measured
from ssae.steering.sweeps.sweep_config import Method, SweepConfig, SweepSampling
from ssae.steering.sweeps.sweep_findings import findings
from ssae.steering.sweeps.sweep_plot import sweep_figure
from ssae.steering.sweeps.sweep_results import RECORD, Sweep
from ssae.store.inputs import Inputs
from ssae.store.marks import Marks
from ssae.traces import ReadOptions, Source, question_hash
from ssae.validation import listed, typed

_FIGURE = "sweep.svg"
_SAMPLES = "samples"
_UNSTEERED = f"{_SAMPLES}/unsteered.jsonl"
_ORDER = ("unsteered", *get_args(Method))


@dataclass(frozen=True)
class _ArmPlan:
    """How one arm is sampled."""

    key: Key
    steering: Steering | None = None
    chooser: MoveChooser | None = None
    ask: str = ""

    @property
    def file(self) -> str:
        """An arm with other vectors or another instruction has another file, so nothing is overwritten."""
        move, method, strength = self.key
        if method == "unsteered":
            return _UNSTEERED
        how = digest([self.steering and self.steering.record, self.chooser and self.chooser.record, self.ask])
        return f"{_SAMPLES}/{re.sub(r'[^A-Za-z0-9]', '_', move)[:40]}-{method}{strength:+g}-{how[:8]}.jsonl"


@dataclass(frozen=True)
class _Planner:
    config: SweepConfig
    directions: Directions | None
    place: Place | None
    choice: ChoiceConfig
    sampling: SweepSampling
    judge: Inputs

    @property
    def moves(self) -> Sequence[str]:
        moves = list(dict.fromkeys(self.config.moves or (self.directions.moves if self.directions else ())))
        if not moves:
            raise SSAEError(f"Name the moves to steer with {flag('moves')}, or give {flag('directions')}.")
        known = list(chain(*self.judge.names))
        for move in moves:
            is_feature = move.isdecimal() and int(move) in self.judge.groups.get("behaviour", ())
            if not (is_feature or move in known):
                raise SSAEError(
                    f"The judge knows no move or mark {move!r}. Choose from {', '.join(known)}, or give a "
                    f"taught one with {flag('marks')}."
                )
        return moves

    def _arm(self, key: Key) -> _ArmPlan | None:
        move, method, strength = key
        if method == "choice":
            side: dict[str, Any] = {"prefer" if strength > 0 else "avoid": (move,)}
            preference = Preference(**asdict(self.choice), **side)
            return _ArmPlan(key, chooser=MoveChooser(preference, self.judge, self.sampling.temperature))
        if method == "prompt":
            if ask := self.config.ask or (move in INSTRUCTIONS and INSTRUCTIONS[move][strength < 0]):
                return _ArmPlan(key, ask=ask)
            log.warning(
                f"No instruction is built in for %s, so it has no prompt arm. Give {flag('ask')}.", move
            )
            return None
        if self.directions is None:
            raise SSAEError(f"The {method} arm needs {flag('directions')}. Fit them with `ssae directions`.")
        directions = self.directions.random(self.sampling.seed) if method == "random" else self.directions
        return _ArmPlan(key, steering=directions.steering({move: strength}, self.place))

    def plans(self) -> Iterator[_ArmPlan]:
        """Every arm. A bad setting is refused here, before anything is sampled."""
        usual = ("vector", "random", "prompt") if self.directions else ("prompt", "choice")
        moves, methods = self.moves, dict.fromkeys(self.config.arms or usual)
        strengths = sorted(set(self.config.strengths) - {0})
        signs = sorted({1.0 if strength > 0 else -1.0 for strength in strengths})
        if self.config.ask and ("prompt" not in methods or len(moves) * len(signs) != 1):
            raise SSAEError(
                f"{flag('ask')} is for the prompt arm of one move, with {flag('strengths')} of one sign."
            )
        for move in moves:
            yield _ArmPlan(Key(move, "unsteered", 0.0))
            for method in methods:
                levels = strengths if method in ("vector", "random") else signs
                yield from filter(None, (self._arm(Key(move, method, level)) for level in levels))


def _earlier(folder: Path, questions: int, judge: str) -> tuple[dict[Key, str], int]:
    """The files of the arms in the folder's record that can stand beside new ones, and its `fitted_on`."""
    if not (folder / RECORD).exists():
        return {}, 0
    earlier = Sweep.load(folder)
    if (earlier.questions, earlier.judge) != (questions, judge):
        log.info("Earlier arms had fewer questions or another judge. Ask for one again to include it.")
        return {}, 0
    kept = (arm for arm in earlier if (folder / arm.file).exists())
    return {Key(arm.move, arm.method, arm.strength): arm.file for arm in kept}, earlier.fitted_on


def _in_order(files: dict[Key, str]) -> dict[Key, str]:
    moves = list(dict.fromkeys(key.move for key in files))
    ordered = sorted(files, key=lambda key: (moves.index(key.move), _ORDER.index(key.method), key.strength))
    return {key: files[key] for key in ordered}


@takes(SweepConfig, LLMConfig, SweepSampling, BudgetConfig, ChoiceConfig, ReadOptions, Runtime)
def sweep(
    data: Source,
    out: PathLike,
    *,
    directions: Directions | PathLike | None = None,
    steer_at: Place | None = None,
    marks: Marks = (),
    **settings: "Unpack[keywords.SweepKeywords]",
) -> Sweep:
    """Measure what steering a move does to a model's solutions, beside a random vector and a prompt.

    Calling it again resumes it. Calls with other moves, strengths or arms add to the same folder: they share
    its unsteered arm, and the result holds the arms of all of them.

    Args:
        data: The questions: files, a folder, a Hub data set, or traces.
        out: The folder for the samples of each arm, the record and the plot.
        directions: What `ssae.directions` fitted in this model, or its folder.
        steer_at: `paragraphs`, `boundaries` or `throughout`. By default, where each vector was fitted.
        marks: Marks from `ssae.teach`, their files, or folders of them.
        **settings: The other flags of `ssae sweep`, such as `llm`, `moves`, `strengths` and `arms`.
    """
    configs = (SweepConfig, LLMConfig, SweepSampling, BudgetConfig, ChoiceConfig, ReadOptions, Runtime)
    config, language, sampling, budget, choice, reading, runtime = typed(
        listed(settings, "moves", "strengths", "arms"), *configs
    )
    folder = Path(out).expanduser()
    require_free(folder, _UNSTEERED, "a sweep", early=(_SAMPLES,))
    if not (directions is None or isinstance(directions, Directions)):
        directions = Directions.load(directions)
    sampler = SampleWriter(language, sampling, runtime.device, runtime.dtype)
    judge = open_judge(choice.judge, runtime).marked(marks)
    assert judge.labeller is not None
    plans = list(_Planner(config, directions, steer_at, choice, sampling, judge).plans())
    stopper = open_stopper(StopConfig(budget.thinking_budget), sampler.llm, lambda: judge)
    if stopper and any(plan.chooser for plan in plans):
        raise SSAEError(
            f"The choice arm takes no {flag('thinking_budget')}. Name others with {flag('arms')}."
        )
    for plan in plans:
        steered(sampler.llm, plan.steering)  # It refuses a served model.
    if any(plan.chooser and not (folder / plan.file).exists() for plan in plans):
        try:
            sampler.llm.require_continuing()
        except CannotContinueError as error:
            raise CannotContinueError(
                f"{error} With {flag('arms', 'prompt')}, the sweep needs none of that."
            ) from None
    questions = read_questions(data, reading)
    used = set(directions.fitting.get("questions", ())) if directions else set()
    if fitted_on := sum(question_hash(question.text) in used for question in questions):
        log.warning("The directions were fitted on %d of these questions. Sweep over others.", fitted_on)

    # What may be refused goes first: other settings than the folder's, or else directions of another model.
    is_begun = (folder / _UNSTEERED).exists()
    to_sample = {plan.file: plan for plan in sorted(plans, key=lambda p: not (is_begun or p.steering))}
    for number, (file, plan) in enumerate(to_sample.items(), 1):
        log.info("Arm %d of %d: %s", number, len(to_sample), folder / file)
        try:
            sampler.write(questions, folder / file, plan.steering, plan.chooser, plan.ask, stopper)
        except OutdatedError as error:
            raise OutdatedError(str(error).replace("a new file", "a new folder")) from None

    files, fitted_before = _earlier(folder, len(questions), judge.labeller)
    files, fitted_on = (
        _in_order(files | {plan.key: plan.file for plan in plans}),
        max(fitted_on, fitted_before),
    )
    tokenizer = counting_tokenizer(sampler.llm, judge.model.layout)
    solutions = {file: judged(judge.also(folder / file), tokenizer) for file in dict.fromkeys(files.values())}
    arms = measured(files, solutions)
    said = tuple(findings(arms, len(questions), fitted_on, finished_changes(files, solutions)))
    max_tokens = sampling.token_limit(sampler.llm.chat)
    found = Sweep(
        sampler.llm.name,
        judge.labeller,
        len(questions),
        asdict(sampling) | asdict(budget) | asdict(language.chat) | {"max_tokens": max_tokens},
        __version__,
        arms,
        said,
        fitted_on,
    )
    save_figure(sweep_figure(found), folder / _FIGURE)
    found.save(folder)
    return found
