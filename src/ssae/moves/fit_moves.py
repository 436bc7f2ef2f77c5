"""`fit_moves`: labelled traces to a head that travels with a model."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ssae.console import log
from ssae.errors import SSAEError
from ssae.files import PathLike, exclusive, require_free
from ssae.moves.fit_config import FitConfig
from ssae.moves.fitting import all_labels, fit
from ssae.moves.labels import UNLABELLED, Example, Scheme, read_examples
from ssae.moves.scores import MoveFit, Scores, score_on, score_on_folds
from ssae.sae import folders
from ssae.sae.checkpoint import SavedModel
from ssae.sae.model import SSAE
from ssae.sae.move_head import write_head
from ssae.sae.move_record import FOLDER, RECORD
from ssae.settings import Use
from ssae.store.corpus import Data
from ssae.store.inputs import Inputs
from ssae.traces import FOLDS, Trace, question_hash
from ssae.validation import typed


def _value(trace: Trace, field: str) -> str | None:
    return None if trace.metadata.get(field) is None else str(trace.metadata[field])


def _values_to_hold_out(names: Sequence[str], scored: Sequence[Trace]) -> Iterator[tuple[str, str]]:
    for name in names:
        field, is_one, value = name.partition("=")
        values = sorted({found for trace in scored if (found := _value(trace, field)) is not None})
        if not values or (is_one and value not in values):
            known = values or sorted({key for trace in scored for key in trace.metadata})
            raise SSAEError(f"--hold-out is {name!r}, but the scored traces have {', '.join(known):.300}.")
        yield from ((field, held) for held in ([value] if is_one else values))


def _held_out(
    field: str,
    value: str,
    seen: Sequence[Example],
    scored: Sequence[Example],
    scheme: Scheme,
    config: FitConfig,
) -> Scores | None:
    """Score the traces that have this value with a head that has seen neither it nor their questions."""
    scored = [example for example in scored if _value(example.trace, field) == value]
    asked = {example.question for example in scored}
    seen = [e for e in seen if _value(e.trace, field) != value and e.question not in asked]
    if len({example.question for example in seen}) < FOLDS:
        log.warning("%s = %s is not held out, since too few questions would be left.", field, value)
        return None
    fitted = fit(seen, scheme, config, f"Fitting without {value}")
    return score_on(f"{field} = {value}", fitted, seen, scored, scheme)


def _without_questions_of(test: Sequence[Trace], traces: Sequence[Trace]) -> list[Trace]:
    asked = {question_hash(trace.question) for trace in test}
    kept = [trace for trace in traces if question_hash(trace.question) not in asked]
    if len(kept) < len(traces):
        log.info("Traces left out because --test has their question: %d.", len(traces) - len(kept))
    return kept


def _require_room(out: Path, model: SSAE) -> None:
    """A copy of `model` may go to a new folder, or to one that holds a copy already."""
    require_free(out, folders.CONFIG, "an SSAE")
    if (out / folders.CONFIG).exists() and not model.equals_saved(SavedModel.read(out)):
        raise SSAEError(f"{out} holds another model. Give a new folder.")


def fit_moves(
    data: Data,
    model: SSAE | PathLike | None = None,
    out: PathLike | None = None,
    *,
    test: Data | None = None,
    **settings: Any,
) -> MoveFit:
    """Fit a head to labelled steps, so that the model names moves and marks whenever it encodes.

    Args:
        data: Traces whose steps have a move and any marks in their `metadata`; or their files, store or run.
        model: The model, its folder or its name. By default it is a store's own.
        out: A folder for a copy of the model with the new head. By default the head goes beside the model,
            and one that is there already is moved to `replaced/`.
        test: Labelled traces to score the head on. It is fitted on none of their questions.
        **settings: The other flags of `ssae fit-moves`, with underscores.
    """
    use, config = typed(settings, Use, FitConfig)
    inputs = Inputs.open(data, model, use, answers=False)
    traces = list(inputs.traces)
    scheme = Scheme.of(traces, config)
    tested = [] if test is None else scheme.labelled(list(inputs.also(test, answers=False).traces))
    if test is not None and not tested:
        raise SSAEError(f"No step of --test has a move in {scheme.move_field!r}.")
    traces = _without_questions_of(tested, scheme.labelled(traces))
    if (questions := len({question_hash(trace.question) for trace in traces})) < FOLDS:
        raise SSAEError(f"A head needs labelled traces of at least {FOLDS} questions, and has {questions}.")
    to_hold_out = list(_values_to_hold_out(config.hold_out, tested or traces))
    if out is not None:
        _require_room(Path(out), inputs.model)
    folder = inputs.output_folder(None, FOLDER) if out is None else folders.home(Path(out)) / FOLDER
    require_free(folder, RECORD, "a head for moves")

    with exclusive(folder.parent):
        examples = list(read_examples(inputs, traces + tested, scheme))
        seen, scored = examples[: len(traces)], examples[len(traces) :]
        fitted = fit(seen, scheme, config)
        if scored:
            scores = score_on("the test data", fitted, seen, scored, scheme)
        else:
            scores = score_on_folds(fitted, seen, scheme)
        held_out = [_held_out(*held, seen, scored or seen, scheme, config) for held in to_hold_out]
        marks = dict(zip(scheme.marks, fitted.calibration.thresholds, strict=True))
        steps = int((all_labels(seen)[:, 0] != UNLABELLED).sum())
        result = MoveFit(str(folder), scheme.moves, marks, steps, scores, tuple(filter(None, held_out)))

        if out is not None and not (Path(out) / folders.CONFIG).exists():
            inputs.model.save_pretrained(out)
            shutil.rmtree(Path(out) / FOLDER, ignore_errors=True)  # A copy of the old head came along.
        fitting = {name: asdict(result)[name] for name in ("steps", "scores", "held_out")}
        write_head(folder, fitted.ensemble, inputs.identity, scheme.moves, marks, fitting | asdict(config))
    vars(inputs.model).pop("move_head", None)  # The caller's model must not go on with its old head.
    return result
