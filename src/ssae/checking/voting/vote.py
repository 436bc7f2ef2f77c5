"""`vote`: from the user's arguments to votes, and to a folder that holds them."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ssae import bundled, keywords
from ssae.checking.voting.scores import Scorer
from ssae.checking.voting.solutions import vote_on
from ssae.checking.voting.stepwise import vote_stepwise
from ssae.checking.voting.vote_config import StepwiseConfig, VoteConfig
from ssae.checking.voting.votes import RECORD, Voting
from ssae.checking.voting.votes_plot import voting_figure
from ssae.errors import SSAEError, flag
from ssae.figures import save_figure
from ssae.files import PathLike, require_free, set_aside
from ssae.llm import LLMConfig, optional_llm
from ssae.llm.llm_config import SampleConfig
from ssae.llm.prompts import read_questions
from ssae.settings import Use
from ssae.signatures import takes
from ssae.store.corpus import Data
from ssae.store.inputs import Inputs
from ssae.validation import field_names, typed

if TYPE_CHECKING:
    from ssae.sae.model import SSAE

_FIGURE = "accuracy.svg"
_ONLY_WITHOUT_LLM = [name for name in field_names(VoteConfig) if name != "tau"]
_ONLY_WITH_LLM = field_names(StepwiseConfig) + field_names(SampleConfig)


@takes(Use, VoteConfig, StepwiseConfig, SampleConfig, LLMConfig)
def vote(
    data: Data,
    model: SSAE | PathLike | None = None,
    out: PathLike | None = None,
    *,
    probe: PathLike | None = None,
    **settings: Unpack[keywords.VoteKeywords],
) -> Voting:
    """Choose an answer for each question, among its solutions, or step by step with the setting `llm`.

    Args:
        data: Files, traces, a store or a run.
        model: The model, its folder or its name. By default it is a store's own, or else `math-small`.
        out: A folder to write the votes and their plot to.
        probe: The folder with the checker, if it is not beside the model.
        **settings: The flags of `ssae vote`, with underscores.
    """
    use, config, stepping, sampling, language = typed(
        settings, Use, VoteConfig, StepwiseConfig, SampleConfig, LLMConfig
    )
    llm = optional_llm(language, use.runtime)
    for name in ("max_tokens", *_ONLY_WITHOUT_LLM) if llm else _ONLY_WITH_LLM:
        if name in settings:
            raise SSAEError(
                f"{flag(name)} does not apply to voting {'with' if llm else 'without'} {flag('llm')}."
            )
    if out is not None:
        require_free(Path(out), RECORD, "votes", early=(_FIGURE, "replaced"))
    # Step by step, --limit counts questions, so it is left to `read_questions`.
    unlimited = replace(use, reading=replace(use.reading, limit=None))
    inputs = Inputs.open(data, model, unlimited if llm else use, default=bundled.MODEL, pooled=True)
    scorer = Scorer(inputs, probe)
    if llm:
        questions = read_questions(inputs.traces, use.reading)
        voting = vote_stepwise(questions, llm, sampling, stepping, config.tau, scorer)
    else:
        voting = vote_on(inputs.numbered(), config, scorer)
    if out is not None:
        keep_votes(Path(out), voting)
    return voting


def keep_votes(folder: Path, voting: Voting) -> None:
    """Write the votes and their plot. Earlier votes are set aside."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in (RECORD, _FIGURE):
        if (folder / name).exists():
            set_aside(folder / name)
    if voting.accuracy:
        save_figure(voting_figure(voting.accuracy), folder / _FIGURE)
    voting.save(folder)  # It marks the stage as finished, so it comes last.
