"""Analyses as a user calls them: settings in, and a folder with the result and its figures out."""

from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub.constants import HF_HUB_CACHE

from ssae import bundled
from ssae.console import log
from ssae.errors import SSAEError
from ssae.figures import save_figure
from ssae.files import PathLike, require_free, set_aside
from ssae.llm import LLM, LLMConfig, optional_llm
from ssae.llm.config import SampleConfig
from ssae.llm.questions import read_questions
from ssae.model.base import SSAE
from ssae.probing import results as probings
from ssae.probing.checker import require_checker
from ssae.probing.config import ProbeConfig
from ssae.probing.figure import probe_figure
from ssae.probing.job import ProbeData, write_probes
from ssae.probing.labels import require_labels
from ssae.probing.results import Probing
from ssae.settings import Use
from ssae.store.corpus import Data, open_traces
from ssae.store.inputs import open_model
from ssae.store.states import StateSource
from ssae.validation import field_names, flag, typed
from ssae.voting import results as votings
from ssae.voting.config import StepwiseConfig, VoteConfig
from ssae.voting.figure import voting_figure
from ssae.voting.results import Voting
from ssae.voting.scores import Scorer
from ssae.voting.solutions import vote_on
from ssae.voting.stepwise import vote_stepwise


def _folder(model: SSAE, out: PathLike | None, name: str) -> Path:
    folder = model.beside(name) if out is None else Path(out)
    if folder is None or (
        out is None and (folder.is_relative_to(HF_HUB_CACHE) or folder.is_relative_to(bundled.MODEL))
    ):
        raise SSAEError(f"The model has no folder of its own to keep the {name} in. Give one with -o.")
    return folder


def probe(
    data: Data,
    model: SSAE | PathLike,
    out: PathLike | None = None,
    *,
    test: Data | None = None,
    also_train: Data | None = None,
    **settings: Any,
) -> Probing:
    """Probe the codes and their baselines, and train the probe of `check`, into `out` or beside the model.

    Probes are scored on `test`, or else on each fold of `data` in turn. `also_train` is learned from and not
    scored. `settings` are the flags of `ssae probe`, with underscores.
    """
    use, config, judging = typed(settings, Use, ProbeConfig, LLMConfig)
    reading, runtime = use.reading, use.runtime
    llm = optional_llm(judging, runtime)
    tested, more = (None if own is None else open_traces(own, reading) for own in (test, also_train))
    material = ProbeData.of(open_traces(data, reading), tested, more or [], config)
    require_labels(material.traces, config, llm is not None)
    model = open_model(model, use)
    states = StateSource(model, runtime, pooled=True)
    return probe_into(_folder(model, out, probings.FOLDER), model, material, states, config, llm)


def probe_into(
    folder: Path,
    model: SSAE,
    material: ProbeData,
    states: StateSource,
    config: ProbeConfig,
    llm: LLM | None = None,
) -> Probing:
    probing = write_probes(model, material, states, folder, config, llm)
    save_figure(probe_figure(probing.tables), folder / "probes.svg")
    log.info("The probes are in %s.", folder)
    return probing


def _scorer(model: SSAE | PathLike | None, probe: PathLike | None, use: Use) -> Scorer:
    model = open_model(model or bundled.MODEL, use)
    return Scorer(model, require_checker(model, probe), StateSource(model, use.runtime, pooled=True))


def vote(
    data: Data,
    model: SSAE | PathLike | None = None,
    out: PathLike | None = None,
    *,
    probe: PathLike | None = None,
    **settings: Any,
) -> Voting:
    """Choose an answer for each question, among its solutions in `data`, or step by step with `llm`.

    `model` is `math-small` by default. With `out`, the result and its plot are also written there.
    `settings` are the flags of `ssae vote`.
    """
    use, config, stepping, sampling, language = typed(
        settings, Use, VoteConfig, StepwiseConfig, SampleConfig, LLMConfig
    )
    is_stepwise = settings.get("llm") is not None or settings.get("llm_url") is not None
    unfit = (
        field_names(VoteConfig) if is_stepwise else field_names(StepwiseConfig) + field_names(SampleConfig)
    )
    if name := next((name for name in ("max_tokens", *unfit) if name in settings and name != "tau"), None):
        raise SSAEError(
            f"{flag(name)} does not apply to voting {'with' if is_stepwise else 'without'} --llm."
        )
    reading, runtime = use.reading, use.runtime
    if out is not None:
        require_free(Path(out), votings.RECORD, "votes")
    scorer = partial(_scorer, model, probe, use)
    if llm := optional_llm(language, runtime):
        voting = vote_stepwise(read_questions(data, reading), llm, sampling, stepping, config.tau, scorer)
    else:
        voting = vote_on(open_traces(data, reading), config, scorer)
    if out is not None:
        keep_votes(Path(out), voting)
    return voting


def keep_votes(folder: Path, voting: Voting) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / votings.RECORD).exists():
        set_aside(folder / votings.RECORD)
    voting.save(folder)
    (folder / "accuracy.svg").unlink(missing_ok=True)
    if voting.accuracy:
        save_figure(voting_figure(voting.accuracy), folder / "accuracy.svg")
