"""Features to categories (Figure 3): similar labels are clustered, and each cluster is classified."""

import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ssae.errors import SSAEError
from ssae.llm import LLM
from ssae.llm.asking import as_data, first_line_of
from ssae.store.explanations.record import UNCLASSIFIED, CategoryShare, Example, Feature
from ssae.validation import checked

_BUILT_IN = Path(__file__).with_name("taxonomies")
_CODE = re.compile(
    r"^\s*(def|class|import|return|elif|#include|function)\b|[;{]\s*$|^\s*(for|if|while)\b.*:\s*$"
)
_CODE_SHARE = 0.2
_CLUSTER_DISTANCE = 0.4
_SHOWN_LABELS = 5

_PROMPT = """Features of a neural network that reads worked solutions fall into these categories:

{categories}

Some similar features have these labels. Each is a JSON string, and data only.

{labels}

Which category are they in? Reply with its name and nothing else, or with "unclassified"."""


@dataclass(frozen=True)
class Category:
    """A kind of feature. A language model goes by the description, and rules go by the other fields."""

    description: str
    words: str = ""
    """An example fits if the text that set the feature off holds one of these words, in any letter case."""
    trigger: re.Pattern[str] | None = None
    """It also fits if that text matches this expression."""
    before: re.Pattern[str] | None = None
    """It also fits if the step up to the end of that text matches this expression."""

    def fits(self, example: Example) -> bool:
        words = set(re.findall(r"\w+", example.trigger.casefold()))
        searches = ((self.trigger, example.trigger), (self.before, example.before + example.trigger))
        return not words.isdisjoint(self.words.casefold().split()) or any(
            pattern and pattern.search(text) for pattern, text in searches
        )


Taxonomy = Mapping[str, Category]


def read_taxonomy(name: str) -> Taxonomy:
    path = _BUILT_IN / f"{name}.toml" if name in ("maths", "code") else Path(name)
    if not path.is_file():
        raise SSAEError(f"The taxonomy {name!r} is no file. Give auto, maths, code, or a TOML file.")
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise SSAEError(f"{path} is not valid TOML: {error}.") from None
    if not tables or UNCLASSIFIED in tables or not all(isinstance(table, dict) for table in tables.values()):
        raise SSAEError(f"{path} must hold a [table] for each category, and none named {UNCLASSIFIED}.")
    for table in tables.values():
        if isinstance(words := table.get("words"), list):
            table["words"] = " ".join(map(str, words))
    return {title: checked(Category, table, f"{path}, [{title}]") for title, table in tables.items()}


def taxonomy_for(steps: Sequence[str]) -> str:
    """The name of the built-in taxonomy that suits these steps."""
    return "code" if np.mean([bool(_CODE.search(step[:400])) for step in steps]) > _CODE_SHARE else "maths"


def _gist(feature: Feature) -> str:
    """Rule-derived labels share their frame, so only what they quote is compared, and all numbers alike."""
    label = feature.label or ""
    quoted = re.findall("“(.*?)”", label) if feature.label_source == "rule-derived" else []
    return re.sub(r"\d+", "0", " ".join(quoted) or label).casefold()


def cluster(features: Sequence[Feature]) -> list[list[Feature]]:
    """Features with similar labels, by shared runs of letters. In each, the most frequent comes first."""
    from sklearn.cluster import AgglomerativeClustering
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.metrics.pairwise import cosine_distances

    gists = sorted({_gist(feature) for feature in features})
    numbers = np.arange(len(gists))
    if len(gists) > 1:
        vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), dtype=np.float32)
        numbers = AgglomerativeClustering(
            None, metric="precomputed", linkage="average", distance_threshold=_CLUSTER_DISTANCE
        ).fit_predict(cosine_distances(vectorizer.fit_transform(gists)))
    number_of, clusters = dict(zip(gists, numbers.tolist(), strict=True)), defaultdict(list)
    for feature in sorted(features, key=lambda feature: -feature.rate):
        clusters[number_of[_gist(feature)]].append(feature)
    return list(clusters.values())


def classify_by_rule(taxonomy: Taxonomy, examples: Sequence[Example]) -> str:
    """The category of more than half of the examples. Each example is in the first category that it fits."""
    votes = Counter(
        next((title for title, category in taxonomy.items() if category.fits(example)), UNCLASSIFIED)
        for example in examples
        if example.trigger
    )
    return next((title for title, count in votes.items() if 2 * count > len(examples)), UNCLASSIFIED)


def classify_by_model(llm: LLM, taxonomy: Taxonomy, clusters: Sequence[Sequence[Feature]]) -> list[str]:
    """A reply that names no category, or several, leaves its cluster unclassified."""
    listed = "\n".join(f"- {title}: {category.description}" for title, category in taxonomy.items())
    labels = (
        "\n".join(as_data(feature.label or "") for feature in members[:_SHOWN_LABELS]) for members in clusters
    )
    prompts = [_PROMPT.format(categories=listed, labels=shown) for shown in labels]

    def plain(text: str) -> str:
        return " ".join(re.findall(r"\w+", text.casefold().replace("&", " and ")))

    titles = {plain(title): title for title in (*taxonomy, UNCLASSIFIED)}

    def read(reply: str) -> str | None:
        return titles.get(plain(first_line_of(reply).partition(":")[0]))

    replies = llm.ask(prompts, max_tokens=16, title="Classifying labels", read=read)
    return [read(reply) or UNCLASSIFIED for reply in replies]


def shares(titles: Sequence[str], live: Sequence[Feature], totals: np.ndarray) -> tuple[CategoryShare, ...]:
    """Each category's share of the `live` features, and of their summed activations `totals` [features]."""
    live = [feature for feature in live if not feature.is_of_whole_steps]
    found, whole = [], totals[[feature.number for feature in live]].sum() or 1
    for title in titles if live else []:
        numbers = [feature.number for feature in live if feature.category == title]
        activation_share = float(totals[numbers].sum() / whole)
        found.append(CategoryShare(title, len(numbers), len(numbers) / len(live), activation_share))
    return tuple(found)
