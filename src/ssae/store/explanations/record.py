"""What `explain` finds, and how it is stored."""

import difflib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ssae import notebook
from ssae.errors import SSAEError
from ssae.files import PathLike
from ssae.records import EXPLANATION_FORMAT
from ssae.sae.model_record import ModelRecord
from ssae.store.explanations.patterns import Pattern

if TYPE_CHECKING:
    import pandas as pd

    from ssae.sae.model import SSAE

FOLDER = "explanation"
RECORD = "explanation.json"
UNCLASSIFIED = "unclassified"
BEHAVIOUR = "behaviour"
CONCEPT = "concept"

LabelSource = Literal["rule-derived", "model-labelled", "model-written", "built-in", "unlabelled"]


@dataclass(frozen=True)
class Score:
    """How well a feature's patterns predict it on held-out questions."""

    firings: int
    """Held-out steps in which it is above the threshold."""
    rate: float
    precision: float
    recall: float
    f1: float
    always_on_f1: float
    """The F1 of always predicting "on"."""
    word_f1: float
    """The F1 of the single word that predicts it best on the other questions."""
    paper_f1: float
    """As in the paper: any activation counts as on, and any pattern predicts it."""


@dataclass(frozen=True)
class LabelScore:
    """How well a language model that is given the label tells steps with the feature from steps without."""

    accuracy: float | None
    """The balanced accuracy, or None if the model gave no readable reply on one of the two kinds of step."""
    shuffled_accuracy: float | None
    """The same when the model is given another feature's label."""
    unreadable: int
    replies: int


@dataclass(frozen=True)
class LabelCheck:
    """How well a label that was found on other traces fits the steps in which its feature fires here.

    A step fits if it holds the words or the patterns that the label names. A behaviour is checked on its
    strongest steps alone, and a concept on its strong ones. There a step fits if it bears out the claims.
    """

    label: str
    holds: bool
    """Whether `activation_share` is at least halfway from `usual_share` to 1. In a comparison,
    `step_share` must also be at least a half. A behaviour's or a concept's name holds if `step_share` is at
    least halfway from the `usual_fit` to the `fit` that it had where it was found."""
    activation_share: float
    """The share of the feature's activation that falls on steps that fit."""
    step_share: float
    """The share of its steps that fit, however weakly it fires in them."""
    usual_share: float
    """The share of all steps that fit."""
    steps: int
    """How many of the checked steps it is active in."""
    words: tuple[str, ...]
    """The words that go with its strong firings here. A concept has them only if its label fails."""


@dataclass(frozen=True)
class Example:
    trace_id: str
    step: int
    activation: float
    before: str
    trigger: str
    """The tokens that set the feature off. With `before` and `after` they make up the step."""
    after: str


@dataclass(frozen=True)
class Related:
    feature: int
    share: float
    """How often it is on, given that the feature which lists it is."""
    usual_share: float


@dataclass(frozen=True)
class Behaviour:
    """What a behaviour feature's steps do. They are those where it is on and is the strongest behaviour."""

    name: str
    """The name that the rules give it. The feature's label may be a language model's instead."""
    claims: tuple[str, ...]
    """What a step must bear out for the name to fit it."""
    steps: int
    fit: float | None
    """The share of its steps that the name fits. None if the name claims nothing."""
    usual_fit: float | None
    """The share of all steps that the name fits."""
    held_out_fit: float | None
    """As `fit`, on the held-out questions. None if it has fewer than 10 steps there."""
    moves: dict[str, float]
    """The share of its steps that make each move, the commonest first. Empty if moves are not known."""
    marks: dict[str, float]
    openings: dict[str, float]
    """The share of its steps that open with each of its commonest words and pairs of words."""
    typical_steps: tuple[Example, ...]
    """Its strongest steps, each from another question."""
    question_dependence: float | None
    """The share of the variance of being on that the question explains, over all steps."""
    layout_dependence: float | None
    """The R² of being on, regressed on the steps' formatting."""
    follows: tuple[str, ...]
    """Which of "topic" and "layout" explain more than 0.2 of it."""


@dataclass(frozen=True)
class Concept:
    """A concept feature's strong steps. Its label and its examples speak of these alone."""

    level: float
    """The activation from which it is strong."""
    strong_rate: float
    """The share of steps in which it is strong."""
    questions: int
    """How many questions those steps come from."""
    moves: dict[str, float]
    """The moves that a fifth or more of them make, with their shares, the commonest first."""
    follows: tuple[str, ...]
    """"topic" if the question explains over 0.2 of its variance; "layout" if they share a rare format."""
    claims: tuple[str, ...] = ()
    """What its label is checked by: the claims of a rule-derived one, or words that go with a model's."""
    fit: float | None = None
    """The share of its strong steps that bore out the claims, where they were found."""
    usual_fit: float | None = None
    """The share of all steps that did."""


@dataclass(frozen=True)
class Judgement:
    """How a model-written name fared on strong steps of other questions, judged by another model."""

    steps: int
    fit: float
    """The share of them that it fits. Below 0.7 it is not the feature's label."""


@dataclass(frozen=True)
class Feature(notebook.Tabular):
    """What is known of one feature. Its activations are those before a code is scaled to unit norm."""

    number: int
    dead: bool = False
    """It is active in none of the steps that patterns are fitted to."""
    always_on: bool = False
    rate: float = 0.0
    """The share of steps in which it is active."""
    maximum: float = 0.0
    typical: float = 0.0
    """Its median activation where it is above the threshold."""
    label: str | None = None
    label_source: LabelSource = "unlabelled"
    label_score: LabelScore | None = None
    cluster: int | None = None
    """The most frequent feature among those with similar labels."""
    category: str | None = None
    word: str | None = None
    """The single word that predicts it best."""
    lexical: bool = False
    """Whether that word explains it, with an F1 of 0.8 or more."""
    patterns: tuple[Pattern, ...] = ()
    searched: int = 0
    """How many examples were pruned and ablated."""
    score: Score | None = None
    examples: tuple[Example, ...] = ()
    """The strongest, then some from each fifth of its range. A concept's are typical of its strong steps,
    and each is from another question."""
    histogram: tuple[int, ...] = ()
    """How many steps lie in each tenth of its range."""
    companions: tuple[Related, ...] = ()
    successors: tuple[Related, ...] = ()
    """Features that tend to be on in the next step."""
    label_check: LabelCheck | None = None
    """How the label fares on this run's traces, if it came with the model."""

    group: str = "content"
    """The name of its group among the model's features."""
    behaviour: Behaviour | None = None
    """The evidence for its name, if it is a live behaviour feature."""
    concept: Concept | None = None
    """Its level and the evidence for its name, if it is a live concept feature."""
    judgement: Judgement | None = None
    """The score of its label, if that is model-written."""

    @property
    def level(self) -> float:
        """The activation from which it is counted and listed. Only a concept's is above 0."""
        return self.concept.level if self.concept else 0.0

    @property
    def is_behaviour(self) -> bool:
        return self.group == BEHAVIOUR

    @property
    def is_of_whole_steps(self) -> bool:
        """Whether it describes a step as a whole, so that no token sets it off and it has no patterns."""
        return self.group in (BEHAVIOUR, CONCEPT)

    def patterns_above(self, threshold: float) -> list[Pattern]:
        """The patterns that predict it to be on."""
        return [pattern for pattern in self.patterns if pattern.activation > threshold]

    def as_shown(self) -> "Feature":
        """The feature without its label and its category, if the label fails on these traces."""
        if self.label_check is None or self.label_check.holds:
            return self
        category = None if self.is_of_whole_steps else UNCLASSIFIED
        return replace(self, label=None, label_source="unlabelled", cluster=None, category=category)

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each example."""
        import pandas as pd

        rows = (asdict(each) | {"text": each.before + each.trigger + each.after} for each in self.examples)
        return pd.DataFrame(rows, columns=["trace_id", "step", "activation", "text", "trigger"])

    def _repr_html_(self) -> str:
        about = [f"{self.number}: {self.label}" if self.label else str(self.number), self.label_source]
        if self.label_check and not self.label_check.holds:
            about.append("the label does not hold on these traces")
        about.append(f"active in {self.rate:.1%} of steps")
        if self.concept:
            about.append(f"strong, from {self.level:.1f}, in {self.concept.strong_rate:.2%}")
            about += [f"follows {what}" for what in self.concept.follows]
        if self.judgement and self.label_source == "model-written":
            about.append(f"fits {self.judgement.fit:.0%} of {self.judgement.steps} held-out strong steps")
        elif self.behaviour and self.behaviour.fit is not None:
            about.append(f"“{self.behaviour.name}” fits {self.behaviour.fit:.0%} of its strongest steps")
        if self.score and self.score.firings:
            about.append(f"pattern F1 {self.score.f1:.2f}, always on {self.score.always_on_f1:.2f}")
        rows = [["patterns", "   ".join(map(str, self.patterns[:8]))]] if self.patterns else []
        for example in self.examples:
            rows.append(
                [
                    f"{example.activation:.1f}",
                    notebook.marked([example.before, example.trigger, example.after], [1]),
                ]
            )
        return notebook.table(" · ".join(about), ["activation", "step"], rows)


@dataclass(frozen=True)
class MeanScore:
    """Means over the searched features of a group that are on in at least 10 held-out steps."""

    features: int
    activation_share: float
    """Their share of all held-out activation."""
    precision: float
    recall: float
    f1: float
    always_on_f1: float
    word_f1: float


@dataclass(frozen=True)
class PooledScore:
    """The paper's protocol: counts pooled over the 50 features that are active most often."""

    precision: float
    recall: float
    f1: float
    always_on_f1: float


@dataclass(frozen=True)
class CategoryShare:
    category: str
    features: int
    feature_share: float
    activation_share: float


@dataclass(frozen=True)
class Detection:
    """A rule that picks out the steps with one tag: any of `chosen` is above its bound."""

    chosen: tuple[str, ...]
    hits: int
    predicted: int
    f1: float


@dataclass(frozen=True)
class TagScore:
    """Rules are chosen on the fitted questions, and scored on the held-out ones."""

    tag: str
    steps: int
    always_on_f1: float
    best_feature: Detection
    five_features: Detection
    five_words: Detection
    five_token_features: Detection
    """The features are those of a token-level SAE, each at its largest over the step."""


@dataclass(frozen=True)
class Naming:
    """Accuracies on the held-out steps. Each feature stands for the commonest tag of the steps it leads."""

    steps: int
    strongest_behaviour: float
    strongest_token_feature: float
    commonest_tag: float


@dataclass(frozen=True)
class Summary:
    features: int
    dead: int
    always_on: int
    lexical: int
    unsearched: int
    """Live features that the time budget left no example for."""
    fitted_steps: int
    held_out_steps: int
    threshold: float
    minutes: float
    """The time that the search for patterns took."""
    scores: MeanScore | None
    lexical_scores: MeanScore | None
    other_scores: MeanScore | None
    paper_protocol: PooledScore | None
    labeller: str | None
    """The language model that wrote labels."""
    label_score: LabelScore | None
    """The mean over features."""
    taxonomy: tuple[CategoryShare, ...]
    tags: tuple[TagScore, ...]
    naming: Naming | None = None
    """With --tags: how well a step's strongest behaviour feature tells its tag."""


@dataclass(frozen=True, repr=False)
class Explanation(ModelRecord, notebook.Tabular):
    """What each feature of one model means. `explanation[7]` is feature 7."""

    FORMAT = EXPLANATION_FORMAT
    FOLDER = FOLDER
    FILE = RECORD
    MISSING = "explanation. Run `ssae explain`, and give the folder it wrote."

    model: str
    """The model's identity."""
    data: str
    """A digest of the traces."""
    settings: dict[str, Any]
    ssae_version: str
    summary: Summary
    features: tuple[Feature, ...]
    move_behaviours: dict[str, tuple[float, ...]] = field(default_factory=dict)
    """For each move, the activations of the behaviour features in a step that is typical of it."""

    def __repr__(self) -> str:
        return f"Explanation({len(self)} features of model {self.model})"

    def __len__(self) -> int:
        return len(self.features)

    def __iter__(self) -> Iterator[Feature]:
        return iter(self.features)

    def __getitem__(self, number: int) -> Feature:
        return self.features[number]

    @property
    def behaviours(self) -> list[Feature]:
        """The live behaviour features."""
        return [feature for feature in self if feature.behaviour]

    @property
    def concepts(self) -> list[Feature]:
        """The live concept features."""
        return [feature for feature in self if feature.concept]

    @cached_property
    def groups(self) -> dict[str, range]:
        """The features of each group."""
        firsts = {feature.group: feature.number for feature in reversed(self.features)}
        lasts = {feature.group: feature.number for feature in self}
        return {group: range(firsts[group], last + 1) for group, last in lasts.items()}

    @cached_property
    def levels(self) -> np.ndarray:
        """[features]: each one's `level`."""
        return np.array([feature.level for feature in self], np.float32)

    @property
    def is_carried(self) -> bool:
        """Whether the labels and patterns were found on other traces than those of `data`."""
        return self.settings.get("made_from", self.data) != self.data

    def is_made_from(self, data: str) -> bool:
        """Whether the labels and patterns were found on the traces with the digest `data`."""
        return data == self.data and not self.is_carried

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each feature. One whose label fails on these traces has none."""
        import pandas as pd

        columns = [
            "number",
            "group",
            "label",
            "label_source",
            "category",
            "rate",
            "typical",
            "maximum",
            "dead",
        ]
        rows = ([getattr(feature, name) for name in columns] for feature in map(Feature.as_shown, self))
        return pd.DataFrame(rows, columns=columns)

    def search(self, text: str) -> list[Feature]:
        """The features whose label holds `text`, in any case: words last, and the most frequent first."""
        found = (feature for feature in self if _plain(text) in _plain(feature.label or "") and feature.label)
        return sorted(
            found, key=lambda feature: (not feature.is_behaviour, not feature.concept, -feature.rate)
        )

    def find(self, text: str) -> Feature:
        """The one feature that `text` names: by its whole label, by its word, or by a part of its label."""
        found = self.search(text)
        whole = [feature for feature in found if _plain(feature.label or "") == _plain(text)]
        whole = whole or [each for each in found if each.behaviour and each.behaviour.name == text.strip()]
        by_word = [feature for feature in self if feature.lexical and feature.word == _plain(text)]
        if len(found := whole or by_word or found) == 1:
            return found[0]
        if found:
            listed = "; ".join(f"{feature.number}, {feature.label}" for feature in found[:8])
            raise SSAEError(f"{text!r} fits {len(found)} features ({listed}). Give the number of one.")
        close = difflib.get_close_matches(text, [feature.label for feature in self if feature.label], 3, 0.4)
        hint = f" The nearest are: {'; '.join(close)}." if close else ""
        raise SSAEError(f"No feature has {text!r} in its label.{hint}")


def find_explanation(
    identity: str, beside: Path | None, given: Explanation | PathLike | None
) -> Explanation | None:
    """The explanation that is `given`, or else the one in the folder `beside`, if it is of this model."""
    if given is None:
        found = Explanation.load(beside) if beside and (beside / RECORD).exists() else None
        return found if found and found.model == identity else None
    found = given if isinstance(given, Explanation) else Explanation.load(given)
    if found.model != identity:
        raise SSAEError(f"The explanation is of model {found.model}, but this model is {identity}.")
    return found


def explanation_of(model: "SSAE", given: Explanation | PathLike | None = None) -> Explanation | None:
    """As `find_explanation`, for a model that is loaded."""
    return find_explanation(model.identity(), model.beside(FOLDER), given)


def _plain(label: str) -> str:
    return " ".join(label.translate(str.maketrans("", "", '“”"')).casefold().split())
