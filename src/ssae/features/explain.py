"""`explain`: from traces and a model to an explanation's folder."""

import hashlib
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Unpack

import numpy as np

from ssae import keywords
from ssae._version import __version__
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.features import tags, taxonomy
from ssae.features.behaviour_names import move_behaviours, with_final_labels
from ssae.features.carrying import carried
from ssae.features.concept_names import strong_levels
from ssae.features.describing import categorise, describe, relabel
from ssae.features.explain_config import ExplainConfig
from ssae.features.mining import Miner
from ssae.features.model_labels import mean_label_score
from ssae.features.scoring import mean_score, pooled_score
from ssae.features.taxonomy_plot import taxonomy_figure
from ssae.figures import save_figure
from ssae.files import PathLike, digest, exclusive, require_free, require_same
from ssae.llm import LLM, LLMConfig, optional_llm
from ssae.records import EXPLAINING_FORMAT
from ssae.runs import CODES
from ssae.sae.model import SSAE
from ssae.sae.token_sae import token_codes, train_token_sae
from ssae.settings import Use
from ssae.signatures import takes
from ssae.store.corpus import Data
from ssae.store.explanations.record import FOLDER, RECORD, Explanation, Feature, Naming, Summary, TagScore
from ssae.store.explanations.steps import Steps
from ssae.store.inputs import Inputs
from ssae.store.selection import Selection
from ssae.store.tables import CodeStore
from ssae.validation import typed

_INPUTS = "explaining.json"
_SEARCH_VERSION = 1


@takes(Use, ExplainConfig, LLMConfig)
def explain(
    data: Data,
    model: SSAE | PathLike | None = None,
    out: PathLike | None = None,
    *,
    test: Data | None = None,
    **settings: "Unpack[keywords.ExplainKeywords]",
) -> Explanation:
    """Give each feature of a model its patterns, scores, examples, label and category.

    Args:
        data: Files, traces, a store of codes or a run.
        model: The model. A store or a run knows its model.
        out: The output folder. By default it is `explanation` in the run's or the model's folder.
        test: The traces to score patterns on. By default some questions of `data` are held out for that.
        settings: The flags of `ssae explain`, with underscores.
    """
    use, config, labelling = typed(settings, Use, ExplainConfig, LLMConfig)
    llm = optional_llm(labelling, use.runtime)
    usual = ExplainConfig()
    if llm is None and (config.llm_features, config.label_tests) != (usual.llm_features, usual.label_tests):
        raise SSAEError(
            f"{flag('llm_features')} and {flag('label_tests')} need {flag('llm')}, the model that writes "
            "the labels."
        )
    if test is not None and config.held_out_share != usual.held_out_share:
        raise SSAEError(
            f"{flag('held_out_share')} does not apply with {flag('test')}, which gives the held-out "
            "questions."
        )
    inputs = Inputs.open(data, model, use)
    explanation = explain_into(
        inputs.output_folder(out, FOLDER), inputs, config, None if test is None else inputs.also(test), llm
    )
    if llm:
        llm.end_job()
    return explanation


def explain_into(
    folder: Path, inputs: Inputs, config: ExplainConfig, test: Inputs | None = None, llm: LLM | None = None
) -> Explanation:
    require_free(folder, _INPUTS, "an explanation")
    # A bad taxonomy or a missing column is named before anything is encoded.
    categories = None if config.taxonomy == "auto" else taxonomy.read_taxonomy(config.taxonomy)
    if config.tags:
        for side in filter(None, (inputs, test)):
            tags.read_tags([step for trace in side.traces for step in trace.steps], config.tags)
    with exclusive(folder):
        _begin(inputs, folder)
        fitted, held_out = map(Steps, _split(inputs, test, folder, config))
        if config.tags and not len(held_out):
            raise SSAEError(
                f"{flag('tags')} needs held-out questions. Give more questions, or {flag('test')}."
            )
        features = _features(inputs)
        searched = [feature.number for feature in features if not feature.is_of_whole_steps]
        miner = Miner(inputs, fitted, searched, config.threshold, _journal(folder, fitted.selection))
        features = miner.mine(features, config.examples, config.minutes)

        features, samples = describe(features, fitted, held_out, config.threshold, strong_levels(fitted))
        if llm:
            features = relabel(features, samples, fitted, held_out, llm, config)
        categories = categories or taxonomy.read_taxonomy(
            taxonomy.taxonomy_for([step.text for step in fitted.rows])
        )
        features = categorise(with_final_labels(features), samples, categories, llm)
        live = [feature for feature in features if not feature.dead]
        tag_scores, naming = _score_tags(config.tags, inputs, fitted, test or inputs, held_out)
        summary = Summary(
            features=len(features),
            dead=len(features) - len(live),
            always_on=sum(feature.always_on for feature in live),
            lexical=sum(feature.lexical for feature in live),
            unsearched=miner.unsearched,
            fitted_steps=len(fitted),
            held_out_steps=len(held_out),
            threshold=config.threshold,
            minutes=miner.seconds / 60,
            scores=mean_score(live, held_out),
            lexical_scores=mean_score([feature for feature in live if feature.lexical], held_out),
            other_scores=mean_score([feature for feature in live if not feature.lexical], held_out),
            paper_protocol=pooled_score([features[number] for number in searched], held_out),
            labeller=llm.name if llm else None,
            label_score=mean_label_score([feature.label_score for feature in live if feature.label_score]),
            taxonomy=taxonomy.shares([*categories, taxonomy.UNCLASSIFIED], live, fitted.totals),
            tags=tag_scores,
            naming=naming,
        )
        recorded = asdict(config) | {"test": test and test.digest}
        explanation = Explanation(
            inputs.identity,
            inputs.digest,
            recorded,
            __version__,
            summary,
            tuple(features),
            move_behaviours(fitted),
        )
        backbone = Path(fitted.selection.store.info.backbone).name
        if summary.taxonomy:
            save_figure(taxonomy_figure({backbone: summary.taxonomy}), folder / "taxonomy.svg")
        explanation.save(folder)
    log.info("The explanation is in %s.", folder)
    return explanation


def carry_over(known: Explanation, inputs: Inputs, folder: Path) -> Explanation:
    """Keep in `folder` the explanation that came with a model, on the traces of `inputs`."""
    _begin(inputs, folder)
    explanation = carried(known, Selection.of(_store_for(inputs, folder)))
    explanation.save(folder)
    return explanation


def _features(inputs: Inputs) -> list[Feature]:
    """Each feature with its group, and with its label if the architecture fixes that."""
    groups = {number: name for name, numbers in inputs.groups.items() for number in numbers}
    labels = {}
    if inputs.groups["content"] or "error" in inputs.groups:
        try:
            labels = inputs.model.built_in_labels()
        except SSAEError as error:  # A store can be explained without its model, if nothing is searched.
            log.warning("Any features for digits are labelled like other features. %s", error)
    return [
        Feature(number, group=group, label=labels[number], label_source="built-in")
        if number in labels
        else Feature(number, group=group)
        for number, group in sorted(groups.items())
    ]


def _begin(inputs: Inputs, folder: Path) -> None:
    """Record what the explanation is made from. A finished one of another model or other data is refused."""
    now = {"model": inputs.identity, "data": inputs.digest}
    if (folder / RECORD).exists():
        require_same(
            folder,
            "another explanation",
            EXPLAINING_FORMAT.read(folder / _INPUTS),
            now,
            f"Give a new {flag('out')}.",
        )
    folder.mkdir(parents=True, exist_ok=True)
    EXPLAINING_FORMAT.write(folder / _INPUTS, now)


def _store_for(inputs: Inputs, folder: Path) -> CodeStore:
    """The codes of `inputs`. Files are not encoded again if the run beside `folder` has their codes."""
    if inputs.is_stored:
        return inputs.store
    head = inputs.head and inputs.head.identity
    wanted = (inputs.identity, inputs.digest, inputs.model.backbone.precision, head)
    with suppress(SSAEError):
        of_run = CodeStore(folder.parent / CODES)
        if (of_run.info.model, of_run.info.data, of_run.info.dtype, of_run.info.head) == wanted:
            return of_run
    return inputs.store


def _sampled(inputs: Inputs, folder: Path, most_steps: int) -> Selection:
    whole = Selection.of(_store_for(inputs, folder))
    sample = whole.sample(most_steps)
    if (kept := len(set(sample.hashes))) < (questions := len(set(whole.hashes))):
        log.info(f"Using %d of the %d questions; see {flag('max_steps')}.", kept, questions)
    return sample


def _split(
    inputs: Inputs, test: Inputs | None, folder: Path, config: ExplainConfig
) -> tuple[Selection, Selection]:
    """The traces to fit patterns to, and those to score them on."""
    data = _sampled(inputs, folder, config.max_steps)
    if test:
        held_out = _sampled(test, folder, config.max_steps)
        shared = np.isin(data.hashes, held_out.hashes)
        if shared.all():
            raise SSAEError(
                f"Every question of the data is also in {flag('test')}. Give other questions to test on."
            )
        if shared.any():
            log.warning(
                f"Questions left out of the data, since {flag('test')} has them too: %d.",
                len(set(data.hashes[shared])),
            )
        return data.where(~shared), held_out
    # The lowest hashes are held out, so that the model's validation questions are among them.
    questions = np.unique(data.hashes)
    count = min(int(np.ceil(config.held_out_share * len(questions))), len(questions) - 1)
    if config.held_out_share and not count:
        log.warning("The data has one question, so none is held out and no pattern is scored.")
    return data.where(data.hashes >= questions[count]), data.where(data.hashes < questions[count])


def _journal(folder: Path, fitted: Selection) -> Path:
    """A journal speaks of rows and tokens by number, so its name depends on all that decides those."""
    info, questions = fitted.store.info, hashlib.sha256(fitted.hashes.repeat(fitted.lengths).tobytes())
    key = [_SEARCH_VERSION, info.model, info.data, info.dtype, questions.hexdigest()]
    return folder / f"search-{digest(key)[:8]}.jsonl"


def _score_tags(
    column: str | None, inputs: Inputs, fitted: Steps, test: Inputs, held_out: Steps
) -> tuple[tuple[TagScore, ...], Naming | None]:
    if not column:
        return (), None
    fitted_traces, held_out_traces = fitted.selection.numbers.tolist(), held_out.selection.numbers.tolist()
    sae = train_token_sae(inputs, fitted_traces)
    fitted_pooled = token_codes(sae, inputs, fitted_traces).pooled.tocsc()
    held_out_pooled = token_codes(sae, test, held_out_traces).pooled.tocsc()
    names = list(map(str, range(max(fitted_pooled.shape[1], fitted.features))))
    tagged = tags.read_tags(fitted.rows, column), tags.read_tags(held_out.rows, column)
    token_features = tags.Columns(fitted_pooled, held_out_pooled, names)
    features = tags.Columns(fitted.activations, held_out.activations, names)
    scores = tags.score_tags(*tagged, features, tags.word_columns(fitted, held_out), token_features)
    if not fitted.behaviours:
        return scores, None
    strongest = fitted.strongest_behaviours, held_out.strongest_behaviours
    return scores, tags.score_naming(*tagged, strongest, token_features)
