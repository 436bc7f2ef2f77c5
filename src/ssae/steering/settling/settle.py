"""`settle`: close the thinking after each step, ask for the answer, and see when it stops changing."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np

from ssae import keywords
from ssae._version import __version__
from ssae.backbone.chat_template import Chat
from ssae.backbone.runtime import Runtime
from ssae.console import log, progress, without_notes
from ssae.errors import SSAEError, flag
from ssae.figures import save_figure
from ssae.files import PathLike, atomic, digest, exclusive, require_free, require_same
from ssae.llm import LLM, LLMConfig, open_llm, require_named
from ssae.llm.growing import counting_tokenizer
from ssae.runs import CODES
from ssae.settings import Use
from ssae.signatures import takes
from ssae.steering.settling.budgets import budgets, share_after_settling
from ssae.steering.settling.cuts import ask_after_cuts, last_thought, recorded_sampling
from ssae.steering.settling.flips import FDR, flip_events
from ssae.steering.settling.settle_config import SettleConfig
from ssae.steering.settling.settling import RECORD, SettledTrace, Settling
from ssae.steering.settling.settling_plot import settling_figure
from ssae.store.corpus import Data
from ssae.store.filters import Where, conditions_of, selected
from ssae.store.inputs import Inputs
from ssae.store.marks import Marks
from ssae.store.move_inputs import open_moves
from ssae.store.selection import Selection
from ssae.store.settled import Cut, flips_of, with_cuts
from ssae.traces import Trace, question_hash, same_answer
from ssae.validation import field_names, typed

if TYPE_CHECKING:
    from ssae.sae.model import SSAE

FIGURE = "accuracy.svg"
_NAMED = 3
"""So many of the events that go with a flip are named in a finding."""


def _as_sampled(language: LLMConfig, traces: Sequence[Trace]) -> LLMConfig:
    """Unless the user sets the model's mode, it is the one in which `sample` had it write these traces."""
    recorded = [recorded_sampling(trace) for trace in traces if trace.metadata.get("model") == language.llm]
    modes = {(one.get("style"), Chat(*map(one.get, field_names(Chat)))) for one in recorded if one}
    if language.chat != Chat() or language.llm_style != "auto" or not modes:
        return language
    if len(modes) > 1:
        raise SSAEError(
            f"The traces were sampled in several modes. Choose those of one with {flag('where')}."
        )
    style, chat = modes.pop()
    return replace(language, llm_style="plain" if style == "plain" else "auto", **asdict(chat))


def _open(language: LLMConfig, traces: Sequence[Trace], runtime: Runtime) -> LLM:
    """Thinking is switched on for traces that think, where the template would close it before they begin."""
    cache_dir = runtime.cache_root if runtime.cache else None
    opened = partial(open_llm, device=runtime.device, dtype=runtime.dtype, cache_dir=cache_dir)
    llm = opened(language := _as_sampled(language, traces))
    llm.require_continuing()
    example = next((trace.text for trace in traces if any(step.thinking for step in trace.steps)), None)
    if example is None or language.enable_thinking is not None:
        return llm
    is_closed = llm.own_tags(example) and not llm.think_tags(example)
    return opened(replace(language, enable_thinking=True)) if is_closed else llm


def _thinks_to_its_end(trace: Trace) -> bool:
    is_unfinished = trace.cut_off and (trace.steps[-1].thinking or not any(s.thinking for s in trace.steps))
    return not is_unfinished and trace.metadata.get("thinking_ended_by") not in ("budget", "settled")


def _settled(trace: Trace, cuts: tuple[Cut, ...]) -> SettledTrace:
    flips = flips_of(cuts)
    is_known = (
        _thinks_to_its_end(trace) and cuts[-1].step == last_thought(trace) and cuts[-1].answer is not None
    )
    return SettledTrace(trace.id, cuts, flips, max(flips, default=-1) if is_known else None, trace.gold)


def _ask(
    llm: LLM, inputs: Inputs, traces: Mapping[int, Trace], config: SettleConfig
) -> dict[int, SettledTrace]:
    tokenizer, found = counting_tokenizer(llm, inputs.model.layout), {}
    with progress("Asking for answers", sum(len(trace.steps) for trace in traces.values())) as advance:
        for number, trace in traces.items():
            with without_notes():
                cuts = ask_after_cuts(llm, trace, config, tokenizer)
            if not cuts:
                raise SSAEError(f"The question of trace {trace.id} does not fit the window of {llm.name}.")
            found[number] = _settled(trace, cuts)
            advance(len(trace.steps))
    return found


def _findings(settling: Settling, traces: Sequence[Trace]) -> Iterator[str]:
    known = [trace for trace in settling if trace.settled_step is not None]
    if share := settling.after_settling:
        yield (
            f"{share:.0%} of the thinking comes after the answer has settled, in the {len(known):,} traces "
            f"where that can be told. In {sum(one.settled_step == -1 for one in known):,} of them the answer "
            "is the same with no thinking at all."
        )
    if unknown := len(traces) - len(known):
        yield (
            f"In {unknown:,} of {len(traces):,} traces it cannot be told, since the thinking did not reach "
            "its own end within the model's window, or the model gave no answer there."
        )
    differing = sum(
        bool(trace.answer and one.cuts[-1].answer) and not same_answer(trace.answer, one.cuts[-1].answer)
        for trace, one in zip(traces, settling, strict=True)
    )
    if differing:
        yield (
            f"In {differing:,} traces the answer that {settling.llm} gives after all the thinking is not the "
            "trace's own. What settles is always the former."
        )
    none, whole = settling.budgets[0].accuracy, settling.budgets[-1].accuracy
    if none and whole:
        yield f"The answer is right in {none:.0%} with no thinking, and in {whole:.0%} with all of it."
    rising = [one.name for one in settling.with_flips if one.q <= FDR and one.difference.value > 0]
    if rising:
        yield f"More frequent where the answer flips: {'; '.join(rising[:_NAMED])}."
    elif settling.with_flips:
        yield "No move, mark or feature is shown to be more frequent where the answer flips."


def _write_store(inputs: Inputs, chosen: Selection, settled: Mapping[int, SettledTrace], folder: Path) -> str:
    """Write the traces with the findings among their fields, and give the store's digest."""
    traces = [
        with_cuts(trace, one.cuts, one.flips, one.settled_step) if (one := settled.get(number)) else trace
        for number, trace in chosen.store.traces(chosen.numbers.tolist())
    ]
    with atomic(folder) as draft:
        written = inputs.of(traces, chosen.store).write_store(draft, logprobs=False).info.data
        shutil.rmtree(folder, ignore_errors=True)
    return written


@takes(Use, LLMConfig, SettleConfig)
def settle(
    data: Data,
    model: "SSAE | PathLike | None" = None,
    out: PathLike | None = None,
    *,
    where: Where = (),
    marks: Marks = (),
    **settings: "Unpack[keywords.SettleKeywords]",
) -> Settling:
    """Ask a language model for its answer after the steps of each trace. Calling it again resumes it.

    Args:
        data: Files, traces, a store or a run. The results mean most if `llm` wrote the traces.
        model: What names the moves and features. A store that has moves needs none. Files get `think-small`.
        out: A folder for the record, the plot, and a store `codes` whose traces carry the findings.
        where: Conditions that the traces must meet, such as "domain=gsm8k".
        marks: Marks from `ssae.teach`, their files, or folders of them. Those of a run are always used.
        **settings: The other flags of `ssae settle`, with underscores, such as `llm` and `cuts`.
    """
    use, language, config = typed(settings, Use, LLMConfig, SettleConfig)
    folder = None if out is None else Path(out).expanduser()
    if folder:
        require_free(folder, RECORD, "forced answers", early=(FIGURE,))
    require_named(language)
    inputs = open_moves(data, model, use, marks=marks)
    chosen = selected(inputs, conditions_of(where))
    traces = dict(chosen.store.traces(chosen.numbers.tolist()))
    if runs := [traces.pop(number) for number, trace in list(traces.items()) if trace.is_run]:
        log.warning("Runs with tools or several turns, which are left out: %d.", len(runs))
    if not traces:
        raise SSAEError("The data has no trace of one turn with steps, so there is nothing to cut.")
    llm = _open(language, list(traces.values()), use.runtime)
    recorded = (
        asdict(config) | asdict(llm.config.chat) | {"traces": digest([chosen.store.info.data, list(traces)])}
    )
    if folder and (folder / RECORD).exists():
        before = Settling.load(folder)
        require_same(
            folder, "other answers", before.settings | {"llm": before.llm}, recorded | {"llm": llm.name}
        )

    with exclusive(folder) if folder else nullcontext():
        settled = _ask(llm, inputs, traces, config)
        found = tuple(settled.values())
        questions = np.array([question_hash(trace.question) for trace in traces.values()], np.uint64)
        settling = Settling(
            llm=llm.name,
            settings=recorded,
            ssae_version=__version__,
            traces=found,
            after_settling=share_after_settling(found, questions),
            budgets=budgets(found, questions),
            with_flips=flip_events(chosen, settled, inputs.explanation()),
            findings=(),
        )
        settling = replace(settling, findings=tuple(_findings(settling, list(traces.values()))))
        if folder:
            settling.save(folder)  # It marks the folder as ours, whatever happens to the rest.
            save_figure(settling_figure(settling), folder / FIGURE)
            settling = replace(settling, data=_write_store(inputs, chosen, settled, folder / CODES))
            settling.save(folder)
    llm.end_job()
    return settling
