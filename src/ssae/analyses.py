"""Analyses as a user calls them: settings in, and a folder with the result and its figures out."""

from pathlib import Path
from typing import Any

from huggingface_hub.constants import HF_HUB_CACHE

from ssae.codes.inputs import Inputs
from ssae.console import log
from ssae.errors import SSAEError
from ssae.explaining.config import ExplainConfig
from ssae.explaining.job import usual_folder, write_explanation
from ssae.explaining.results import Explanation
from ssae.explorer.figures import taxonomy_figure
from ssae.files import PathLike, atomic
from ssae.llm import LLM, LLMConfig, open_llm
from ssae.model.base import SSAE
from ssae.model.config import Runtime
from ssae.traces import ReadOptions
from ssae.training.corpus import Data
from ssae.training.settings import resolve_use
from ssae.training.states import cache_root
from ssae.validation import field_names, require_known, take


def explain(
    data: Data,
    model: SSAE | PathLike,
    out: PathLike | None = None,
    *,
    test: Data | None = None,
    **settings: Any,
) -> Explanation:
    """Explain every feature into the folder `out`, by default beside the model.

    Patterns are scored on `test`, or else on some questions of `data` that they are not fitted to. `settings`
    are the flags of `ssae explain`, with underscores.
    """
    groups = (ExplainConfig, LLMConfig, ReadOptions, Runtime)
    require_known(
        settings, ["backbone", *(name for group in groups for name in field_names(group))], "Settings"
    )
    config, labelling = take(ExplainConfig, settings), take(LLMConfig, settings)
    llm = _llm(labelling, resolve_use(settings)[1])
    inputs = Inputs.open(data, model, settings)
    folder = usual_folder(inputs.model) if out is None else Path(out)
    if folder is None or (out is None and folder.is_relative_to(HF_HUB_CACHE)):
        raise SSAEError("The model has no folder of its own to keep the explanation in. Give one with -o.")
    held_out = None if test is None else Inputs.open(test, inputs.model, settings)
    return explain_into(folder, inputs, config, held_out, llm)


def _llm(config: LLMConfig, runtime: Runtime) -> LLM | None:
    if config == LLMConfig():
        return None
    return open_llm(config, device=runtime.device, dtype=runtime.dtype, cache_dir=cache_root(runtime))


def explain_into(
    folder: Path, inputs: Inputs, config: ExplainConfig, test: Inputs | None = None, llm: LLM | None = None
) -> Explanation:
    explanation = write_explanation(inputs, folder, config, test, llm)
    with atomic(folder / "taxonomy.svg") as draft:
        draft.write_bytes(
            taxonomy_figure({Path(inputs.model.config.backbone).name: explanation.summary.taxonomy})
        )
    log.info("The explanation is in %s.", folder)
    return explanation
