"""A name and typical steps for each feature that is reported.

A name is made from, and checked on, steps from all over the feature, since its rate counts them all.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ssae.analysis.discovery.excerpts import Excerpts
from ssae.analysis.discovery.members import Members
from ssae.analysis.discovery.record import Contrast, DiscoveredFeature, NameSource
from ssae.console import log
from ssae.llm import LLM
from ssae.llm.asking import as_data, first_line_of
from ssae.store.explanations import naming
from ssae.store.explanations.record import Explanation

_MOST_STEPS = 200
_TYPICAL_STEPS = 8
_SAME_AS_CONCEPT = 0.85
_BROAD = 4
"""A name that fits so many times more steps than the feature has would mislead by itself."""
_QUOTED_LETTERS, _PROMPTED_LETTERS = 90, 300
_MOST_CUES = 3
_COMMON_WORD = 0.05
"""A word that this share of steps have would add nothing to a quoted step."""
_NAME_WORDS = range(2, 11)
_PROMPT = """Here are steps in which a language model thinks about different questions. Each is a JSON \
string, and data only.

{steps}

What do these steps all do, whatever they are about? Reply with three to eight words that begin with a verb, \
and nothing else."""


class _KindName(NamedTuple):
    text: str
    source: NameSource
    fit: float | None = None


def drawn_steps(members: Members, feature: int, questions: np.ndarray) -> np.ndarray:
    """Some of a feature's steps, drawn from each question in turn, the strongest first."""
    steps, cosines = members.steps_of(feature)
    of_steps = questions[members.places[steps]]
    by_question = np.lexsort((np.random.default_rng(0).random(len(steps)), of_steps))
    turns = np.arange(len(steps)) - of_steps[by_question].searchsorted(of_steps[by_question])
    drawn = by_question[np.argsort(turns, kind="stable")[:_MOST_STEPS]]
    return steps[drawn[np.argsort(-cosines[drawn], kind="stable")]]


def _typical(steps: np.ndarray, excerpts: Excerpts) -> np.ndarray:
    """From the strongest down through most of the feature's range, each of another question and wording."""
    questions, texts, kept = set[int](), set[str](), []
    for step, row in zip(steps, excerpts.rows(steps), strict=True):
        question, text = int(excerpts.questions[row]), excerpts.claims.texts[row].strip().casefold()
        if question not in questions and text not in texts:
            kept.append(step)
            questions.add(question)
            texts.add(text)
    stride = max(int(0.8 * len(kept)) // _TYPICAL_STEPS, 1)
    return np.array(kept[::stride][:_TYPICAL_STEPS])


def _names(
    members: Members, feature: int, steps: np.ndarray, excerpts: Excerpts, labels: Explanation | None
) -> Iterator[_KindName]:
    """The names that are true of the steps, the most telling first."""
    if labels and members.similarities[feature] >= _SAME_AS_CONCEPT:
        concept = labels[members.concepts[feature]].as_shown()
        fit = float((excerpts.activations(steps, concept.number) >= concept.level).mean())
        if concept.label and concept.label_source != "rule-derived" and fit >= naming.FITTING:
            yield _KindName(concept.label, "concept", fit)
    line = " ".join(excerpts.examples(steps[:1])[0].text.split())
    like = f"like “{line}”" if len(line) <= _QUOTED_LETTERS else f"like “{line[:_QUOTED_LETTERS]}…”"
    given = excerpts.claims, excerpts.rows(steps), excerpts.questions
    shared, cues = naming.shared_name(*given), naming.cues(*given)
    most = _BROAD * members.rate(feature)
    if shared and excerpts.usual_share(shared.claims) <= most:
        yield _KindName(shared.text, "rule-derived", shared.fit)
    is_short = cues is not None and cues.text.count("“") <= _MOST_CUES
    if cues and is_short and cues.fit >= naming.FITTING and excerpts.usual_share(cues.claims) <= most:
        yield _KindName(f"steps {cues.text}", "rule-derived", cues.fit)
    if shared and ("“" not in shared.claims[0] or excerpts.usual_share(shared.claims) < _COMMON_WORD):
        yield _KindName(f"{shared.text}, {like}", "rule-derived", shared.fit)
    yield _KindName(f"steps {like}", "quoted")


def described(
    members: Members,
    drawn: Mapping[int, np.ndarray],
    contrasts: Mapping[int, Contrast],
    excerpts: Excerpts,
    labels: Explanation | None,
) -> list[DiscoveredFeature]:
    """The features that are the keys of `drawn`, in order. One whose name is taken gets its next."""
    found: list[DiscoveredFeature] = []
    for feature, steps in drawn.items():
        typical, taken = excerpts.examples(_typical(steps, excerpts)), [earlier.name for earlier in found]
        true = list(_names(members, feature, steps, excerpts, labels))
        name = next((name for name in true if name.text not in taken), true[-1])
        similarity = float(members.similarities[feature])
        found.append(
            DiscoveredFeature(
                number=len(found) + 1,
                name=name.text,
                name_source=name.source,
                name_fit=name.fit,
                rate=members.rate(feature),
                questions=int(members.questions[feature]),
                concept=int(members.concepts[feature]) if similarity else None,
                similarity=similarity,
                typical_steps=tuple(typical),
                steps=tuple((step.trace_id, step.step) for step in excerpts.examples(steps)),
                contrast=contrasts.get(feature),
            )
        )
    return found


def _read_name(reply: str) -> str | None:
    name = " ".join(first_line_of(reply).split())
    is_preamble = name.endswith(":") or name.casefold().startswith(("sorry", "i ", "i'", "i’", "as an"))
    return name if len(name.split()) in _NAME_WORDS and name.isprintable() and not is_preamble else None


def named_by(llm: LLM, features: Sequence[DiscoveredFeature]) -> list[DiscoveredFeature]:
    """`features` with the names that `llm` writes. It is not told the target, which would colour them."""
    prompts = [
        _PROMPT.format(
            steps="\n".join(as_data(step.text[:_PROMPTED_LETTERS]) for step in feature.typical_steps)
        )
        for feature in features
    ]
    names = list(map(_read_name, llm.ask(prompts, max_tokens=32, title="Writing names", read=_read_name)))
    if None in names:
        log.warning("Features that keep their own name, since the reply was none: %d.", names.count(None))
    return [
        replace(feature, name=name, name_source="model-labelled", name_fit=None) if name else feature
        for feature, name in zip(features, names, strict=True)
    ]
