"""`probe`: from traces and a model to tables of probes, and to the checker."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ssae._version import __version__
from ssae.console import log
from ssae.errors import SSAEError
from ssae.files import exclusive, require_free, set_aside
from ssae.llm import LLM
from ssae.model.base import SSAE
from ssae.probing import checker
from ssae.probing.checker_training import train_checker
from ssae.probing.config import ProbeConfig
from ssae.probing.corruptions import corruptions, is_sound
from ssae.probing.evidence import Evidence
from ssae.probing.labels import Labels, sources_for
from ssae.probing.readings import Steps, read_traces
from ssae.probing.regression import LabelledSteps
from ssae.probing.results import RECORD, CheckerScore, Probing
from ssae.probing.splits import Partition
from ssae.probing.table import probe_target
from ssae.probing.views import Views
from ssae.store.inputs import Inputs
from ssae.store.states import StateSource
from ssae.traces import FOLDS, Trace, question_hash


def _sampled(traces: Iterable[Trace], most_steps: int, seed: int) -> list[Trace]:
    """The traces with steps, of as many random questions as have about `most_steps`."""
    steps = Counter[int]()
    for trace in traces:
        steps[question_hash(trace.question)] += len(trace.steps)
    questions = sorted(+steps)
    order = [questions[n] for n in np.random.default_rng(seed).permutation(len(questions))]
    count = int(np.searchsorted(np.cumsum([steps[own] for own in order]), most_steps, "right"))
    if len(kept := set(order[: max(count, FOLDS)])) < len(order):
        log.info("Using %d of the %d questions; see --max-steps.", len(kept), len(order))
    return [trace for trace in traces if trace.steps and question_hash(trace.question) in kept]


@dataclass(frozen=True)
class ProbeData:
    """Traces by their part: trained on, scored, or both, in turn."""

    trained: list[Trace]
    crossed: list[Trace]
    tested: list[Trace]

    @staticmethod
    def of(
        data: Iterable[Trace], test: Iterable[Trace] | None, also: Iterable[Trace], config: ProbeConfig
    ) -> "ProbeData":
        own, tested, more = (
            _sampled(given, config.max_steps, config.seed) for given in (data, test or [], also)
        )
        if not own or (test is not None and not tested):
            raise SSAEError("The data has no steps. Give questions with worked solutions.")
        if test is None:
            return ProbeData(more, own, [])
        asked = {question_hash(trace.question) for trace in test}
        trained = [trace for trace in own + more if question_hash(trace.question) not in asked]
        if not trained:
            raise SSAEError(
                "Every question of the data is also in --test. Leave --test out to score by folds."
            )
        if shared := len(own + more) - len(trained):
            log.warning("Traces left out of the data, since --test has their questions too: %d.", shared)
        return ProbeData(trained, [], tested)

    @property
    def traces(self) -> list[Trace]:
        return self.trained + self.crossed + self.tested

    def corrupted(self, seed: int) -> "ProbeData":
        parts = (self.trained, self.crossed, self.tested)
        return ProbeData(*(corruptions([trace for trace in own if is_sound(trace)], seed) for own in parts))

    def parts(self) -> np.ndarray:
        """For each trace: 0 if it is trained on, 1 if crossed, 2 if tested."""
        return np.repeat([0, 1, 2], [len(self.trained), len(self.crossed), len(self.tested)])


def write_probes(
    model: SSAE, material: ProbeData, states: StateSource, folder: Path, config: ProbeConfig, llm: LLM | None
) -> Probing:
    require_free(folder, RECORD, "probes")
    sources = sources_for(material.traces, config)
    made = material.corrupted(config.seed) if "corruptions" in sources else ProbeData([], [], [])
    with exclusive(folder):
        inputs = Inputs.read_by(states, material.traces + made.traces)
        steps = Steps(read_traces(inputs))
        parts = np.append(material.parts(), made.parts())
        partition = Partition(
            steps.questions, (parts < 2).repeat(steps.counts), (parts > 0).repeat(steps.counts)
        )
        views = Views(inputs, steps, np.flatnonzero(material.parts() < 2).tolist())
        labels = Labels(model, steps, int(steps.counts[: len(material.traces)].sum()), config, llm)
        verdicts = [labels.correctness(source) for source in sources]
        targets = [
            target
            for name in dict.fromkeys(config.targets)
            for target in (verdicts if name == "correctness" else [labels.target(name)])
        ]
        tables = [probe_target(target, partition, views, config, model.device) for target in targets]
        found, scores = None, tuple[CheckerScore, ...]()
        if verdicts:
            of_steps = {source: verdict.values for source, verdict in zip(sources, verdicts, strict=True)}
            by_answer = of_steps.pop("answer", None)
            evidence = Evidence.of(list(of_steps.values()), by_answer, steps.counts)
            source = " and ".join(verdict.labels for verdict in verdicts)
            labelled = LabelledSteps(evidence, partition, np.cumsum(steps.counts) - steps.counts)
            found, scores = train_checker(model.identity(), labelled, source, views, config.inputs)
        probing = Probing(
            model=model.identity(),
            data=inputs.corpus.digest,
            settings=asdict(config) | {"llm": llm and llm.name},
            ssae_version=__version__,
            scored_on="the test questions" if material.tested else f"{FOLDS} folds of questions, in turn",
            tables=tuple(table for table in tables if table),
            checker_labels=found.labels if found else None,
            checkers=scores,
            agreement=labels.agreement(),
        )
        folder.mkdir(parents=True, exist_ok=True)
        for name, result in ((RECORD, probing), (checker.RECORD, found)):
            if result:
                if (folder / name).exists():
                    set_aside(folder / name)
                result.save(folder)
    return probing
