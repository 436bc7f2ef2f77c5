"""`discover`: fit features to some traces, and report those that are new or that go with a target.

It reads the steps' vectors from the store, in a few passes that hold some thousands of steps at a time.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ssae import bundled, keywords
from ssae._version import __version__
from ssae.analysis.discovery import names, strange
from ssae.analysis.discovery.contrasts import find_contrasts
from ssae.analysis.discovery.directions import fit_directions
from ssae.analysis.discovery.excerpts import Excerpts
from ssae.analysis.discovery.members import Members
from ssae.analysis.discovery.prediction import predict
from ssae.analysis.discovery.record import Discovery, StrangeStep, StrangeTrace, usual_path
from ssae.analysis.discovery.sides import TargetValues, testable
from ssae.analysis.discovery.step_vectors import CentredVectors
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.files import PathLike, require_replaceable
from ssae.llm import LLMConfig, optional_llm
from ssae.records import DISCOVERY_FORMAT
from ssae.settings import Use
from ssae.signatures import takes
from ssae.store.corpus import Data
from ssae.store.explanations.record import CONCEPT, Explanation
from ssae.store.filters import Where, conditions_of, filtered, selected, selected_fields
from ssae.store.inputs import Inputs
from ssae.store.selection import Selection
from ssae.store.sets import fields_of
from ssae.validation import typed

if TYPE_CHECKING:
    from ssae.sae.model import SSAE

_MOST_FEATURES = 12


@takes(Use, LLMConfig)
def discover(
    data: Data,
    model: "SSAE | PathLike | None" = None,
    *,
    target: str | None = None,
    groups: Sequence[Any] | None = None,
    test: Data | None = None,
    out: PathLike | None = None,
    where: Where = (),
    thinking_only: bool = False,
    **settings: "Unpack[keywords.DiscoverKeywords]",
) -> Discovery:
    """Find kinds of step that go with a field of the traces, or that the model has no feature for.

    Args:
        data: Files, traces, a store or a run.
        model: A model with concept features. A store or a run needs none, and files get `think-small`.
        target: A field of the traces that has two values, several, or numbers.
        groups: Two of the target's values to compare; or one, to set against the rest.
        test: Traces of other questions on which the target is predicted. Without them, folds are used.
        out: The JSON file to save it in. By default it is saved beside a store or in a run, for the report.
        where: Conditions that the traces must meet, those of `test` too, such as "domain=gsm8k".
        thinking_only: Leave out the steps of the write-up.
    """
    use, naming = typed(settings, Use, LLMConfig)
    if target is None and (test is not None or groups is not None):
        raise SSAEError(f"{flag('test')} and {flag('groups')} need {flag('target')}, the field to predict.")
    llm, conditions = optional_llm(naming, use.runtime), conditions_of(where)
    if out is not None:
        _require_replaceable(Path(out).expanduser())
    inputs = Inputs.open(data, model, use, bundled.THINKING_MODEL)
    if CONCEPT not in inputs.groups:
        raise SSAEError(
            "This needs the steps' vectors, and only a model with concept features has them. "
            f"Give {flag('model', 'think-small')}, or a model that was trained with this ssae."
        )
    others = None if test is None else inputs.also(test)
    for unread in filter(None, (inputs, others)):
        if target is not None and not unread.is_stored:  # A misspelt field must not cost an hour's encoding.
            fields = list(fields_of(filtered(unread, conditions).traces))
            TargetValues(fields, target, groups)

    traces = selected(inputs, conditions)
    held_out = None if others is None else selected(others, conditions)
    found = discover_stored(traces, inputs.explanation(), target, groups, held_out, thinking_only)
    features = names.named_by(llm, found.features) if llm and found.features else found.features
    found = replace(found, features=tuple(features), where=tuple(map("".join, conditions)))
    if out is not None:
        found.save(out)
    elif traces.store is inputs.given_store:
        _keep(found, usual_path(traces.store, target))
    if llm:
        llm.end_job()
    return found


def _require_replaceable(path: Path) -> None:
    require_replaceable(path, "a discovery", DISCOVERY_FORMAT.name.encode())


def _keep(found: Discovery, path: Path) -> None:
    """The store may be a colleague's, in a folder that cannot be written. The result is then still given."""
    try:
        _require_replaceable(path)
    except SSAEError as error:
        log.warning("The result is not saved: %s", error)
        return
    found.save(path)
    log.info("Saved in %s.", path)


def discover_stored(
    traces: Selection,
    labels: Explanation | None,
    target: str | None = None,
    groups: Sequence[Any] | None = None,
    test: Selection | None = None,
    thinking_only: bool = False,
) -> Discovery:
    """As `discover`, on some traces of a store that has vectors. Nothing is saved."""
    if target is not None:
        fields = list(selected_fields(traces, target))
        values = TargetValues(fields, target, groups)
        divisions = testable(values.sides(fields), traces.hashes)
    vectors = CentredVectors(traces, thinking_only)
    directions = fit_directions(vectors.sample())
    members = Members.of(vectors, directions)
    if target is None:
        contrasts, prediction, chosen = {}, None, members.newest(directions, _MOST_FEATURES)
    else:
        counted = members.counts, vectors.steps, vectors.questions
        contrasts = find_contrasts(*counted, divisions, directions, _MOST_FEATURES)
        prediction, chosen = predict(vectors, directions, divisions, values, test), list(contrasts)

    novelties = strange.Novelties.of(traces, thinking_only)
    in_traces, alone = novelties.strangest(vectors.questions)
    drawn = {feature: names.drawn_steps(members, feature, vectors.questions) for feature in chosen}
    excerpts = Excerpts(vectors, chain(in_traces, alone, *drawn.values()))
    strangeness = novelties.strangeness(len(traces.numbers))[novelties.places[in_traces]].tolist()
    return Discovery(
        target=target,
        features=tuple(names.described(members, drawn, contrasts, excerpts, labels)),
        auroc=prediction.aurocs["features"].value if prediction else None,
        prediction=prediction,
        strange_traces=tuple(
            StrangeTrace(
                step.trace, step.trace_id, share, strange.reason(step.text, excerpts.usual_words), step
            )
            for step, share in zip(excerpts.examples(in_traces), strangeness, strict=True)
        ),
        strange_steps=tuple(
            StrangeStep(step, novelty, strange.reason(step.text, excerpts.usual_words))
            for step, novelty in zip(excerpts.examples(alone), novelties.values[alone].tolist(), strict=True)
        ),
        traces=int(np.count_nonzero(vectors.steps)),
        steps=int(vectors.steps.sum()),
        questions=len(np.unique(vectors.questions[vectors.steps > 0])),
        fitted_features=len(directions),
        where=(),
        thinking_only=thinking_only,
        model=traces.store.info.model,
        data=traces.store.info.data,
        ssae_version=__version__,
    )
