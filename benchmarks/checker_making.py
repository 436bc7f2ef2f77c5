"""Makes the checker of `math-small`: a probe of steps by `ssae probe`, and verdicts from the text of more."""

import shutil
from dataclasses import replace
from pathlib import Path

import checker_sets
import numpy as np

import ssae
from ssae.checking.checker.checker import Checker, require_checker
from ssae.checking.checker.evidence import Evidence
from ssae.checking.checker.familiarity import Familiarity
from ssae.checking.checker.regression import LabelledSteps
from ssae.checking.checker.verdict_training import VerdictTraining
from ssae.checking.probes.probe_config import ProbeConfig
from ssae.checking.probes.splits import Partition
from ssae.settings import Use
from ssae.store.inputs import Inputs
from ssae.traces import question_hash

SETTINGS = {
    "targets": ["correctness"],
    "labels": ["data", "answer"],
    "inputs": ["naive"],
    "max_steps": 10**6,
}


def checker_in(folder: Path | None, model: ssae.SSAE | str) -> Checker:
    return require_checker(Inputs.open([ssae.Trace("", "", ())], model, Use()), folder)


def _verdicts(traces: list[ssae.Trace]) -> VerdictTraining:
    """Each trace counts as one labelled step, since no step is scored."""
    labels, everywhere = np.array(list(map(checker_sets.is_right, traces)), float), np.ones(len(traces), bool)
    questions = np.array([question_hash(trace.question) for trace in traces], np.uint64)
    evidence = Evidence.of({"data": labels}, everywhere.astype(int))
    data = LabelledSteps(evidence, Partition(questions, everywhere, everywhere), np.arange(len(traces)))
    return VerdictTraining(traces, data, None, ProbeConfig.false_alarms)


def write_checker(data: Path, model: ssae.SSAE | str, work: Path, out: Path) -> None:
    """The probe of steps is kept in `work`, so that it is trained only once."""
    if not (work / "probing.json").exists():
        ssae.probe(checker_sets.for_steps(data) + checker_sets.olympiad(data), model, work, **SETTINGS)
    checker, traces = checker_in(work, model), checker_sets.for_verdicts(data)
    verdicts = _verdicts(traces)
    shutil.copytree(work, out, ignore=shutil.ignore_patterns("*.svg", "replaced"), dirs_exist_ok=True)
    replace(
        checker,
        probe=replace(checker.probe, solutions=verdicts.solutions(None)),
        fold_probes=tuple(
            replace(p, solutions=verdicts.solutions(n)) for n, p in enumerate(checker.fold_probes)
        ),
        questions=tuple(sorted({*checker.questions, *(f"{question_hash(t.question):016x}" for t in traces)})),
        familiarity=Familiarity.of(traces),
        votes_by=verdicts.votes_by(),
    ).save(out)
    replace(ssae.Probing.load(work), verdicts=tuple(verdicts.scores())).save(out)
