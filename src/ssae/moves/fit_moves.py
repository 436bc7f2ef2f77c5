"""`fit_moves`: labelled traces to a head that travels with a model."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np
from scipy import sparse

from ssae import keywords
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.files import PathLike, exclusive, require_free
from ssae.moves.fit_config import FitConfig
from ssae.moves.fitting import Fitted, Reading, Start, fit
from ssae.moves.labels import UNLABELLED, LabelledTrace, Scheme, all_labels, read_examples
from ssae.moves.scores import HeadScores, MoveFit, Rivals, score_on, score_on_folds
from ssae.sae import folders
from ssae.sae.checkpoint import SavedModel
from ssae.sae.model import SSAE
from ssae.sae.move_head import Ensemble, MoveHead, write_head
from ssae.sae.move_record import FOLDER, RECORD, HeadRecord
from ssae.settings import Use
from ssae.signatures import takes
from ssae.store.corpus import Data
from ssae.store.inputs import Inputs
from ssae.traces import FOLDS, Trace, question_hash
from ssae.traces.steps.scripts import is_in_another_script
from ssae.validation import typed

_FAMILIAR_SHARE = 0.99
_LEAST_OTHER_SCRIPT = 0.05
"""Thinking models lapse into Chinese now and then, which is too little to learn its moves from."""


def _value(trace: Trace, field: str) -> str | None:
    return None if trace.metadata.get(field) is None else str(trace.metadata[field])


def _values_to_hold_out(names: Sequence[str], scored: Sequence[Trace]) -> Iterator[tuple[str, str]]:
    for name in names:
        field, is_one, value = name.partition("=")
        values = sorted({found for trace in scored if (found := _value(trace, field)) is not None})
        if not values or (is_one and value not in values):
            known = values or sorted({key for trace in scored for key in trace.metadata})
            raise SSAEError(
                f"{flag('hold_out')} is {name!r}, but the scored traces have {', '.join(known):.300}."
            )
        yield from ((field, held) for held in ([value] if is_one else values))


@dataclass(frozen=True)
class _Fitter:
    """Fits a head on the code of one model, and the same head on its dense vector."""

    model: SSAE
    scheme: Scheme
    config: FitConfig
    start: Start | None

    def on_code(self, seen: Sequence[LabelledTrace], title: str = "Fitting") -> Fitted:
        concepts = self.model.concepts
        directions = concepts.dictionary.decoder.cpu() if concepts else None
        reading = Reading(lambda example: example.activations, list(self.model.groups.values()), directions)
        return fit(seen, self.scheme, self.config, reading, self.start, title)

    def on_vector(self, seen: Sequence[LabelledTrace]) -> Fitted | None:
        if seen[0].vectors is None:
            return None
        reading = Reading(
            lambda example: sparse.csr_array(example.vectors), [range(seen[0].vectors.shape[1])]
        )
        config = (
            replace(self.config, networks=len(self.start.ensemble.networks)) if self.start else self.config
        )
        return fit(seen, self.scheme, config, reading, title="Fitting the baseline on the dense vector")

    def held_out(
        self, field: str, value: str, seen: Sequence[LabelledTrace], scored: Sequence[LabelledTrace]
    ) -> HeadScores | None:
        """Score the traces that have this value with a head that has seen neither it nor their questions."""
        scored = [example for example in scored if _value(example.trace, field) == value]
        asked = {example.question for example in scored}
        seen = [e for e in seen if _value(e.trace, field) != value and e.question not in asked]
        if len({example.question for example in seen}) < FOLDS:
            log.warning("%s = %s is not held out, since too few questions would be left.", field, value)
            return None
        fitted = self.on_code(seen, f"Fitting without {value}")
        return score_on(f"{field} = {value}", fitted, Rivals(None, False), seen, scored, self.scheme)


def _questions(traces: Iterable[Trace]) -> set[int]:
    return {question_hash(trace.question) for trace in traces}


def _without_questions(asked: set[int], traces: dict[int, Trace]) -> dict[int, Trace]:
    kept = {number: trace for number, trace in traces.items() if question_hash(trace.question) not in asked}
    if len(kept) < len(traces):
        log.info(f"Traces left out because {flag('test')} has their question: %d.", len(traces) - len(kept))
    return kept


def _head_to_build_on(model: SSAE, traces: Sequence[Trace], config: FitConfig) -> MoveHead | None:
    """The model's head, unless it reads states, or has learned nothing that these traces do not hold."""
    head = model.move_head
    if config.afresh or head is None or head.record.reads != "code":
        return None
    learned = head.record.questions
    return None if learned and set(learned) <= _questions(traces) else head


def _novelty_limit(examples: Sequence[LabelledTrace], built_on: HeadRecord | None) -> float | None:
    """A head is familiar with what its model was fitted to, and with nearly all that it learned from."""
    novelties = [e.novelty[e.labels[:, 0] != UNLABELLED] for e in examples if e.novelty is not None]
    if not novelties:
        return None
    earlier = built_on.novelty_limit if built_on else None
    return max(earlier or 1.0, float(np.quantile(np.concatenate(novelties), _FAMILIAR_SHARE)))


def _is_latin_only(examples: Sequence[LabelledTrace], built_on: HeadRecord | None) -> bool:
    """Whether next to none of the steps that a head has learned from are in another script."""
    texts = [step.text for example in examples for step in example.trace.steps]
    share = np.mean([is_in_another_script(text) for text in texts])
    return bool(share < _LEAST_OTHER_SCRIPT) and (built_on is None or built_on.latin_only)


def _is_worse(scores: HeadScores) -> bool:
    current = scores.methods.get("current")
    return current is not None and scores.methods["head"].mistakes > current.mistakes


def _require_room(out: Path, model: SSAE) -> None:
    """A copy of `model` may go to a new folder, or to one that holds a copy already."""
    require_free(out, folders.CONFIG, "an SSAE")
    if (out / folders.CONFIG).exists() and not model.equals_saved(SavedModel.read(out)):
        raise SSAEError(f"{out} holds another model. Give a new folder.")


@takes(Use, FitConfig)
def fit_moves(
    data: Data,
    model: SSAE | PathLike | None = None,
    out: PathLike | None = None,
    *,
    test: Data | None = None,
    **settings: "Unpack[keywords.FitMovesKeywords]",
) -> MoveFit:
    """Fit a head to labelled steps, so that the model names moves and marks whenever it encodes.

    The head reads the code. If the model has a head that knows all of the data's moves, the new one starts
    from it, so a few corrections are enough. The two are compared on questions that neither has learned
    from, and a new head that makes more mistakes is not put in place.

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
    everything = list(inputs.traces)
    base = _head_to_build_on(inputs.model, everything, config)
    scheme = Scheme.of(everything, config, base.record if base else None)
    start = None
    if base and isinstance(base.ensemble, Ensemble) and base.record.moves == scheme.moves:
        start = Start(base.ensemble, list(base.record.marks.values()))

    test_inputs = None if test is None else inputs.also(test, answers=False)
    tested = scheme.labelled(test_inputs) if test_inputs else {}
    if test_inputs and not tested:
        raise SSAEError(f"No step of {flag('test')} has a move in {scheme.move_field!r}.")
    traces = _without_questions(_questions(tested.values()), scheme.labelled(inputs))
    if len(questions := _questions(traces.values())) < FOLDS:
        raise SSAEError(
            f"A head needs labelled traces of at least {FOLDS} questions, and has {len(questions)}."
        )
    to_hold_out = list(_values_to_hold_out(config.hold_out, list((tested or traces).values())))

    # A head would flatter itself on the questions that it has learned from, and so would one built on it.
    current = inputs.head
    learned = set(current.questions or ()) if current else set()
    has_unlearned = bool((_questions(tested.values()) or questions) - learned)
    compares = current is not None and set(scheme.moves) <= set(current.moves) and has_unlearned
    spoiled = learned if compares else set()
    if start and not has_unlearned:
        raise SSAEError(
            "The model's head has learned from all of the questions that would be scored, so a new one "
            f"cannot be compared with it. Give {flag('test')} with other questions, or the model that it "
            "was built on."
        )
    if out is not None:
        _require_room(Path(out), inputs.model)
    folder = inputs.output_folder(None, FOLDER) if out is None else folders.home(Path(out)) / FOLDER
    require_free(folder, RECORD, "a head for moves")

    with exclusive(folder.parent):
        seen = read_examples(inputs, traces, scheme)
        scored = read_examples(test_inputs, tested, scheme) if test_inputs else []
        scored = [example for example in scored if example.question not in spoiled]
        fitter = _Fitter(inputs.model, scheme, config, start)
        fitted = fitter.on_code(seen)
        rivals = Rivals(fitter.on_vector(seen), compares)
        if scored:
            scores = score_on("the test data", fitted, rivals, seen, scored, scheme)
        else:
            scores = score_on_folds(fitted, rivals, seen, scheme, spoiled)
        held_out = tuple(filter(None, (fitter.held_out(*held, seen, scored or seen) for held in to_hold_out)))
        marks = dict(zip(scheme.marks, fitted.calibration.thresholds, strict=True))
        steps = int((all_labels(seen)[:, 0] != UNLABELLED).sum())
        result = MoveFit(str(folder), start is not None, scheme.moves, marks, steps, scores, held_out)

        is_new_copy = out is not None and not (Path(out) / folders.CONFIG).exists()
        if out is not None and is_new_copy:
            inputs.model.save_pretrained(out)
        if _is_worse(scores) and not config.keep_worse:
            log.warning(
                "The new head makes more mistakes than the model's current one, which therefore stays. "
                f"Give more labels, or {flag('keep_worse', True)}."
            )
            return replace(result, folder=None)
        if is_new_copy:
            shutil.rmtree(folder, ignore_errors=True)  # A copy of the old head came along.
        fitting = {name: asdict(result)[name] for name in ("steps", "scores", "held_out")} | asdict(config)
        known = sorted(questions | learned if start else questions)
        built_on = current if start else None
        limit, latin_only = _novelty_limit(seen, built_on), _is_latin_only(seen, built_on)
        write_head(
            folder, fitted.ensemble, inputs.identity, scheme.moves, marks, known, limit, fitting, latin_only
        )
    vars(inputs.model).pop("move_head", None)  # The caller's model must not go on with its old head.
    return result
