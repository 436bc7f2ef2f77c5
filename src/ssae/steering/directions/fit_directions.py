"""`directions`: labelled traces and a language model to a folder of steering vectors."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Unpack

from ssae import keywords
from ssae.backbone.chat_template import Chat
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.files import PathLike, digest, exclusive, require_free, require_same
from ssae.llm import LLMConfig, open_llm
from ssae.llm.intervention import require_target
from ssae.llm.local.local_model import LocalLLM
from ssae.llm.stored_vectors import RECORD, VECTORS, Direction
from ssae.sae.model import SSAE
from ssae.settings import Use
from ssae.signatures import takes
from ssae.steering.direction_set import Directions
from ssae.steering.directions.directions_config import DirectionsConfig, Side
from ssae.steering.directions.examples import Labels
from ssae.steering.directions.fitter import Fitter
from ssae.store.corpus import Data
from ssae.store.marks import Marks
from ssae.store.move_inputs import open_moves
from ssae.traces import question_hash
from ssae.validation import listed, typed


def _open_local(language: LLMConfig, use: Use, method: str) -> LocalLLM:
    if language.llm_url:
        raise SSAEError(f"Directions are fitted in a local model's own weights. Leave out {flag('llm_url')}.")
    if language.llm_int8 and method != "mean":
        raise SSAEError(
            f"A vector cannot be trained in 8 bits. Give {flag('method', 'mean')}, or leave out "
            f"{flag('llm_int8')}."
        )
    runtime = use.runtime
    cache_dir = runtime.cache_root if runtime.cache else None
    llm = open_llm(language, device=runtime.device, dtype=runtime.dtype, cache_dir=cache_dir)
    assert isinstance(llm, LocalLLM)
    return llm


def _begun(folder: Path, fitter: Fitter, config: DirectionsConfig, fitting: dict[str, Any]) -> Directions:
    """What the folder holds already, if it was fitted in the same way, or else no directions yet."""
    if not (folder / RECORD).exists():
        return Directions(fitter.target, {}, config.span, config.period, fitting)
    found = Directions.load(folder)
    require_target(found.model, fitter.target.signs, fitter.target.name)
    before = asdict(Chat()) | found.fitting.get("settings", {})
    require_same(folder, "other directions", before, fitting["settings"])
    return found


def _with_side(before: Direction | None, fitter: Fitter, name: str, side: Side) -> Direction:
    layer, vector, record = fitter.fit(name, side, before.layer if before else None)
    if not record["works"]:
        log.warning(
            "No setting steered %s %s enough without garbling, so the best one is kept. Try more "
            f"{flag('updates')} or {flag('trials')}, other {flag('layers')}, or a higher "
            f"{flag('max_tokens')}.",
            *(name, side),
        )
    if before is None:
        vectors = (vector, -vector) if side == "up" else (-vector, vector)
        before = Direction(layer, *vectors, dict.fromkeys(("up", "down"), record["at"]))
    up, down = (vector, before.down) if side == "up" else (before.up, vector)
    return Direction(layer, up, down, before.places | {side: record["at"]}, before.fitting | {side: record})


@takes(Use, LLMConfig, DirectionsConfig)
def directions(
    data: Data,
    out: PathLike,
    model: SSAE | PathLike | None = None,
    *,
    marks: Marks = (),
    **settings: "Unpack[keywords.DirectionsKeywords]",
) -> Directions:
    """Fit a steering vector for each move in a local language model. Calling it again resumes, or adds moves.

    Args:
        data: Traces that show the moves; or their files, store or run. Any model may have written them.
        out: The folder to write.
        model: What labels steps that have no labels, and judges the steered solutions. By default it is a
            store's own model, or else `think-small`.
        marks: Marks from `ssae.teach`, their files, or folders of them. Those of a run are always used.
        **settings: The other flags of `ssae directions`, with underscores, such as `llm` and `moves`.
    """
    use, language, config = typed(listed(settings, "moves"), Use, LLMConfig, DirectionsConfig)
    names, folder = list(dict.fromkeys(map(str, config.moves))), Path(out).expanduser()
    if not names:
        raise SSAEError(f"{flag('moves')} names no move. Give one, such as verify.")
    require_free(folder, RECORD, "directions", early=(VECTORS,))
    llm = _open_local(language, use, config.method)
    inputs = open_moves(data, model, use, answers=False, marks=marks)
    traces = list(inputs.traces)
    labels = Labels(inputs, traces, config)
    labels.require_judged(names)
    fitter = Fitter(llm, labels, traces, config)
    recorded = {name: value for name, value in asdict(config).items() if name not in ("moves", "sides")}
    recorded |= {"data": digest([[t.question, [step.text for step in t.steps]] for t in traces])}
    recorded |= {"judge": inputs.labeller, "chat": llm.chat}
    recorded |= {"max_tokens": fitter.decoding.max_tokens, **asdict(language.chat)}
    questions = sorted({question_hash(trace.question) for trace in traces})
    sides: list[Side] = ["up", "down"] if config.sides == "both" else [config.sides]

    with exclusive(folder):
        found = _begun(folder, fitter, config, {"settings": recorded, "questions": questions})
        done = {(name, side) for name, direction in found.moves.items() for side in direction.fitting}
        wanted = [(name, side) for name in names for side in sides if (name, side) not in done]
        for name in (name for name, side in wanted if side == "up"):
            fitter.require_examples(name)
        for name, side in wanted:
            if side == "down" and not fitter.is_common(name):
                rare = f"{llm.name} seldom shows {name} unsteered, so no vector is fitted to make it rarer."
                if config.sides == "down":
                    raise SSAEError(f"{rare} Raise {flag('max_tokens')} if it comes late in a solution.")
                log.info("%s", rare)
                continue
            direction = _with_side(found.moves.get(name), fitter, name, side)
            found = replace(found, moves=found.moves | {name: direction})
            found.save(folder)
    return found
