"""`probe`: from traces and their codes to tables of probes, and to the checker."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Unpack

import numpy as np
import torch

from ssae import keywords
from ssae._version import __version__
from ssae.checking.checker import checker as checkers
from ssae.checking.checker.checker_training import Trained, train_checker
from ssae.checking.checker.evidence import Evidence
from ssae.checking.checker.regression import LabelledSteps
from ssae.checking.probes.data import ProbeData, choose_data, corrupted, traces_of
from ssae.checking.probes.labels import ProbeLabels, require_labels, sources_for
from ssae.checking.probes.probe_config import ProbeConfig
from ssae.checking.probes.probes_plot import probe_figure
from ssae.checking.probes.probing import FOLDER, RECORD, Probing
from ssae.checking.probes.splits import Partition
from ssae.checking.probes.table import probe_target
from ssae.checking.probes.views import Views
from ssae.checking.steps.readings import ReadSteps
from ssae.console import log
from ssae.device import choose_device
from ssae.figures import save_figure
from ssae.files import PathLike, digest, exclusive, require_free, set_aside
from ssae.llm import LLM, LLMConfig, optional_llm
from ssae.sae.model import SSAE
from ssae.settings import Use
from ssae.signatures import takes
from ssae.store.corpus import Data
from ssae.store.inputs import Inputs
from ssae.traces import FOLDS
from ssae.validation import typed

_FIGURE = "probes.svg"


@takes(Use, ProbeConfig, LLMConfig)
def probe(
    data: Data,
    model: SSAE | PathLike | None = None,
    out: PathLike | None = None,
    *,
    test: Data | None = None,
    also_train: Data | None = None,
    **settings: "Unpack[keywords.ProbeKeywords]",
) -> Probing:
    """Probe the codes beside their baselines, and train the checker that `check` and `vote` use.

    Args:
        data: Files, traces, a store or a run.
        model: The model, its folder or its name. A store or a run needs none.
        out: The folder for the results. By default they go beside the model.
        test: The data to score on. Without it, each fold of `data` is scored in turn.
        also_train: More data, which is learned from and not scored.
        **settings: The flags of `ssae probe`, with underscores.
    """
    use, config, judging = typed(settings, Use, ProbeConfig, LLMConfig)
    llm = optional_llm(judging, use.runtime)
    inputs = Inputs.open(data, model, use, pooled=True, shallow=config.codes_only)
    tested, added = (None if more is None else inputs.also(more) for more in (test, also_train))
    probing = probe_into(
        inputs.output_folder(out, FOLDER), inputs, config, tested, added, llm, use.runtime.device
    )
    if llm:
        llm.end_job()
    return probing


def _probed(
    given: Sequence[ProbeData], config: ProbeConfig, device: torch.device, llm: LLM | None
) -> tuple[Probing, checkers.Checker | None]:
    inputs, traces = given[0].inputs, traces_of(given)
    sources = sources_for(traces, config)
    cut_off = sum(trace.cut_off for trace in traces)
    if "answer" in sources and cut_off:
        log.warning("Traces that were cut off, and so have no final answer to label them: %d.", cut_off)
    parts = [*given, *(corrupted(given, config.seed) if "corruptions" in sources else ())]
    steps = ReadSteps(reading for part in parts for reading in part.readings(not config.codes_only))
    may_train, is_scored = np.array(
        [(part.may_train, part.is_scored) for part in parts for _ in part.traces]
    ).T
    partition = Partition(steps.questions, may_train.repeat(steps.counts), is_scored.repeat(steps.counts))
    views = Views(inputs, steps, np.flatnonzero(may_train[: len(traces)]).tolist())
    if config.codes_only:
        config = replace(config, inputs=tuple(name for name in config.inputs if name != "logprobs"))
    labels = ProbeLabels(inputs, views, steps, int(steps.counts[: len(traces)].sum()), config, llm)
    verdicts = {source: labels.correctness(source) for source in sources}
    targets = [
        target
        for name in dict.fromkeys(config.targets)
        for target in (verdicts.values() if name == "correctness" else [labels.target(name)])
    ]
    tables = [probe_target(target, partition, views, config, device) for target in targets]

    trained = Trained()
    if verdicts:
        evidence = Evidence.of({source: verdict.values for source, verdict in verdicts.items()}, steps.counts)
        labelled = LabelledSteps(evidence, partition, np.cumsum(steps.counts) - steps.counts)
        origin = " and ".join(verdict.labels for verdict in verdicts.values())
        read = [reading.trace for reading in steps.readings]
        trained = train_checker(inputs.identity, read, labelled, origin, views, config)
    probing = Probing(
        model=inputs.identity,
        data=digest(
            [(trace.question, [(step.text, step.label) for step in trace.steps]) for trace in traces]
        ),
        settings=asdict(config) | {"llm": llm and llm.name},
        ssae_version=__version__,
        scored_on=f"{FOLDS} folds of questions, in turn" if may_train.all() else "the test questions",
        tables=tuple(filter(None, tables)),
        checker_labels=trained.checker.labels if trained.checker else None,
        checkers=trained.scores,
        agreement=labels.agreement(),
        cut_off=cut_off,
        verdicts=trained.verdicts,
    )
    errors = len(inputs.groups.get("error", ()))
    return probing, trained.checker and replace(trained.checker, error_features=errors)


def probe_into(
    folder: Path,
    inputs: Inputs,
    config: ProbeConfig,
    test: Inputs | None = None,
    also_train: Inputs | None = None,
    llm: LLM | None = None,
    device: str = "auto",
    recorded: dict[str, str] | None = None,
) -> Probing:
    """Probe `inputs`, and write the results into `folder`.

    The probes of stored codes train on `device`. `recorded` is added to the settings in the record.
    """
    require_free(folder, RECORD, "probes", early=(checkers.RECORD, _FIGURE, "replaced"))
    parts = choose_data(inputs, config, test, also_train)
    require_labels(traces_of(parts), config, llm is not None)
    where = choose_device(device) if inputs.is_stored else inputs.model.device
    with exclusive(folder):
        probing, checker = _probed(parts, config, where, llm)
        probing = replace(probing, settings=probing.settings | (recorded or {}))
        folder.mkdir(parents=True, exist_ok=True)
        for name in (RECORD, checkers.RECORD) if checker else (RECORD,):
            if (folder / name).exists():
                set_aside(folder / name)
        if checker:
            checker.save(folder)
        save_figure(probe_figure(probing.tables), folder / _FIGURE)
        probing.save(folder)  # It marks the stage as finished, so it comes last.
    log.info("The probes are in %s.", folder)
    return probing
