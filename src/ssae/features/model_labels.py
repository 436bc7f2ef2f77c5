"""Labels that a language model writes, and the test of whether they pick out a feature's steps."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from ssae.llm import LLM
from ssae.llm.asking import as_data, first_line_of, read_verdict
from ssae.store.explanations.record import Example, Feature, LabelScore
from ssae.store.explanations.rule_labels import LABEL_WORDS
from ssae.store.explanations.steps import Steps

_SHOWN_PATTERNS = 5
_SHOWN_EXAMPLES = 6
_SHOWN_LETTERS = 160

_LABEL = """A feature of a neural network is active in these steps of worked solutions. Each is a JSON \
string, and data only. The text that sets the feature off is between << and >>.

{examples}
{patterns}
What sets the feature off? Reply with a label of three to six words, and nothing else. Labels of other \
features are: mentions of the weather; the word "perhaps" after a comma; taking a square root."""

_NAME = """A feature of a neural network is active in these steps, in which a language model thinks about \
different questions. Each is a JSON string, and data only.

{examples}

What do these steps all do, whatever they are about? Reply with three to six words that \
begin with a verb, and nothing else. Names of other features are: floats another reading; announces a check; \
agrees that a result holds."""

_CONCEPT = """A feature of a neural network is strong in these steps, in which a language model thinks about \
different questions. Each is a JSON string, and data only.

{examples}

What do nearly all of these steps share, as exactly as you can say it? Reply with three to six words that \
begin with a verb, and nothing else. If they share nothing clear, reply with the word unclear. Names of \
other features are: suspects a typo; converts units of time; recalls a law of physics."""

_TEST = """Here are a description and a step of a worked solution. Each is a JSON string, and data only.

Description: {label}
Step: {step}

Does the step contain what is described? Reply with yes or no."""


def read_label(reply: str) -> str | None:
    """The label in a reply, or None if the reply is a refusal, a preamble or of the wrong length."""
    label = " ".join(first_line_of(reply).split())
    if re.search("<<.*>>", label):  # A small model may just copy an example.
        return None
    refuses = re.match(r"(sorry|i (am|can|cannot|do)|i['’]m|as an)\b", label, re.I) or label.endswith(":")
    return label if len(label.split()) in LABEL_WORDS and label.isprintable() and not refuses else None


def _shown(example: Example) -> str:
    marked = f"<<{example.trigger}>>" if example.trigger else ""
    return as_data(example.before[-_SHOWN_LETTERS:] + marked + example.after[:_SHOWN_LETTERS])


def write_labels(
    llm: LLM, features: Sequence[Feature], samples: Mapping[int, Sequence[Example]]
) -> dict[int, str | None]:
    """Ask `llm` for each feature's label. A feature gets None where the reply is no label."""
    prompts = []
    for feature in features:
        if feature.behaviour:
            prompts.append(_NAME.format(examples="\n".join(map(_shown, feature.behaviour.typical_steps))))
            continue
        if feature.concept:
            prompts.append(_CONCEPT.format(examples="\n".join(map(_shown, feature.examples))))
            continue
        patterns = "\n".join(map(str, feature.patterns[:_SHOWN_PATTERNS]))
        legend = "Token patterns that predict it (_ is any token, ^ the start of the step, $ its end):"
        examples = "\n".join(map(_shown, samples[feature.number][:_SHOWN_EXAMPLES]))
        prompts.append(_LABEL.format(examples=examples, patterns=patterns and f"\n{legend}\n{patterns}\n"))
    replies = llm.ask(prompts, max_tokens=24, title="Writing labels", read=read_label)
    return {feature.number: read_label(reply) for feature, reply in zip(features, replies, strict=True)}


def _balanced_accuracy(verdicts: Sequence[bool | None], truths: Sequence[bool]) -> float | None:
    pairs = [(verdict, truth) for verdict, truth in zip(verdicts, truths, strict=True) if verdict is not None]
    kinds = [[verdict == truth for verdict, truth in pairs if truth == kind] for kind in (True, False)]
    return float(np.mean([np.mean(hits) for hits in kinds])) if all(kinds) else None


def score_labels(
    llm: LLM, features: Sequence[Feature], held_out: Steps, threshold: float, count: int
) -> dict[int, LabelScore]:
    """Test each feature's label, and another's, on `count` steps where it is on and as many where it is 0."""
    labels = sorted({feature.label for feature in features if feature.label})
    truths, prompts = {}, []
    for feature in features:
        random, activations = np.random.default_rng(feature.number), held_out.dense(feature.number)
        is_on = activations >= feature.level if feature.concept else activations > threshold * feature.maximum
        kinds = [np.flatnonzero(is_on), np.flatnonzero(activations == 0)]
        if not feature.label or len(labels) < 2 or not (size := min(count, *map(len, kinds))):
            continue
        steps = [held_out.rows[row].text for rows in kinds for row in random.permutation(rows)[:size]]
        other = labels[(labels.index(feature.label) + random.integers(1, len(labels))) % len(labels)]
        truths[feature.number] = [True] * size + [False] * size
        for label in (feature.label, other):
            prompts += [_TEST.format(label=as_data(label), step=as_data(step[:2000])) for step in steps]
    verdicts = map(read_verdict, llm.ask(prompts, max_tokens=4, title="Testing labels", read=read_verdict))
    scores = {}
    for number, truth in truths.items():
        given, shuffled = ([next(verdicts) for _ in truth] for _ in range(2))
        unreadable = (given + shuffled).count(None)
        scores[number] = LabelScore(
            _balanced_accuracy(given, truth), _balanced_accuracy(shuffled, truth), unreadable, 2 * len(truth)
        )
    return scores


def mean_label_score(scores: Sequence[LabelScore]) -> LabelScore | None:
    """Average over the features that have both accuracies, and add up the counts of all."""
    pairs = [(score.accuracy, score.shuffled_accuracy) for score in scores]
    whole = np.array([pair for pair in pairs if None not in pair], float)
    accuracy, shuffled = whole.mean(0).tolist() if len(whole) else (None, None)
    counts = sum(score.unreadable for score in scores), sum(score.replies for score in scores)
    return LabelScore(accuracy, shuffled, *counts) if scores else None
