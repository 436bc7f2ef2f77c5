"""`explain`: from traces and a model to an explanation's folder."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ssae._version import __version__
from ssae.codes.token_sae import token_codes, train_token_sae
from ssae.console import log
from ssae.errors import OutdatedError, SSAEError
from ssae.explaining import tags, taxonomy
from ssae.explaining.config import ExplainConfig
from ssae.explaining.describing import categorise, describe, relabel
from ssae.explaining.mining import Miner
from ssae.explaining.model_labels import mean_label_score
from ssae.explaining.results import RECORD, Explanation, Summary, TagScore
from ssae.explaining.scoring import mean_score, pooled_score
from ssae.explaining.steps import Steps, question_hashes
from ssae.files import Format, digest, exclusive, require_free
from ssae.llm import LLM
from ssae.store.inputs import Inputs
from ssae.store.tables import CodeStore

_INPUTS_FORMAT = Format("ssae-explaining", 1)
_INPUTS = "explaining.json"
_SEARCH_VERSION = 1


@dataclass(frozen=True)
class _Side:
    """The fitted steps or the held-out ones, and where they come from."""

    inputs: Inputs
    steps: Steps

    @property
    def traces(self) -> list[int]:
        return np.unique(self.steps.traces).tolist()


def store_for(inputs: Inputs, folder: Path) -> CodeStore:
    """The codes of `inputs`. In a run's folder they may be there already."""
    wanted = (inputs.model.identity(), inputs.corpus.digest, inputs.model.backbone.precision)
    try:
        beside = CodeStore(folder.parent / "codes")
        if (beside.info.model, beside.info.data, beside.info.dtype) == wanted:
            return beside
    except SSAEError:
        pass
    return inputs.encode_into(folder / f"codes-{digest(wanted)[:8]}")


def _questions(store: CodeStore, most_steps: int) -> np.ndarray:
    """The hashes of a sample of the questions, ascending, that has about `most_steps` steps."""
    hashes = np.concatenate([question_hashes(table) for table in store.tables(["question"])])
    questions, steps = np.unique(hashes, return_counts=True)
    order = np.random.default_rng(0).permutation(len(questions))
    kept = order[: max(int(np.searchsorted(np.cumsum(steps[order]), most_steps, "right")), 2)]
    if len(kept) < len(questions):
        log.info("Using %d of the %d questions; see --max-steps.", len(kept), len(questions))
    return questions[np.sort(kept)]


def _steps_of(store: CodeStore, questions: np.ndarray) -> Steps:
    table = store.table(["trace", "question"])
    return Steps(store, table["trace"].to_numpy()[np.isin(question_hashes(table), questions)])


def _split(inputs: Inputs, test: Inputs | None, folder: Path, config: ExplainConfig) -> tuple[_Side, _Side]:
    """The lowest hashes are held out, so the model's own validation questions are among them."""
    store = other = store_for(inputs, folder)
    fitted = _questions(store, config.max_steps)
    if test:
        held_out = _questions(other := store_for(test, folder), config.max_steps)
        if (shared := np.isin(fitted, held_out)).all():
            raise SSAEError("Every question of the data is also in --test. Give other questions to test on.")
        if shared.any():
            log.warning("Questions left out of the data, since --test has them too: %d.", shared.sum())
        fitted = fitted[~shared]
    else:
        count = min(int(np.ceil(config.held_out_share * len(fitted))), len(fitted) - 1)
        held_out, fitted = fitted[:count], fitted[count:]
        if config.held_out_share and not count:
            log.warning("The data has one question, so none is held out and no pattern is scored.")
    return _Side(inputs, _steps_of(store, fitted)), _Side(test or inputs, _steps_of(other, held_out))


def _score_tags(fitted: _Side, held_out: _Side, column: str) -> tuple[TagScore, ...]:
    sides = fitted, held_out
    here, there = (tags.read_tags(side.steps.metadata(), column) for side in sides)
    sae = train_token_sae(fitted.inputs, fitted.traces)
    pooled, others = (token_codes(sae, side.inputs, side.traces).pooled.tocsc() for side in sides)
    names = list(map(str, range(pooled.shape[1])))
    features = tags.Columns(fitted.steps.activations, held_out.steps.activations, names)
    words = tags.word_columns(fitted.steps, held_out.steps)
    return tags.score_tags(here, there, features, words, tags.Columns(pooled, others, names))


def begin_explanation(inputs: Inputs, folder: Path) -> None:
    now = {"model": inputs.model.identity(), "data": inputs.corpus.digest}
    if (folder / RECORD).exists():
        before = _INPUTS_FORMAT.read(folder / _INPUTS)
        if changes := [
            f"{name} was {before[name]}, is {now[name]}" for name in now if before[name] != now[name]
        ]:
            raise OutdatedError(f"{folder} holds another explanation ({'; '.join(changes)}). Give a new -o.")
    folder.mkdir(parents=True, exist_ok=True)
    _INPUTS_FORMAT.write(folder / _INPUTS, now)


def write_explanation(
    inputs: Inputs, folder: Path, config: ExplainConfig, test: Inputs | None = None, llm: LLM | None = None
) -> Explanation:
    model = inputs.model
    require_free(folder, _INPUTS, "an explanation")
    categories = None if config.taxonomy == "auto" else taxonomy.read_taxonomy(config.taxonomy)
    for own in (inputs, test or inputs) if config.tags else ():
        tags.read_tags([step.metadata for trace in own.traces for step in trace.steps], config.tags or "")
    with exclusive(folder):
        begin_explanation(inputs, folder)
        sides = _split(inputs, test, folder, config)
        fitted, held_out = (side.steps for side in sides)
        if config.tags and not len(held_out):
            raise SSAEError("--tags needs held-out questions. Give more questions, or --test.")
        # A journal is in the row and token numbers of its fitted steps.
        questions = hashlib.sha256(fitted.questions.tobytes()).hexdigest()
        key = [_SEARCH_VERSION, model.identity(), inputs.corpus.digest, model.backbone.precision, questions]
        miner = Miner(model, fitted, config.threshold, folder / f"search-{digest(key)[:8]}.jsonl")
        mined = miner.mine(config.examples, config.minutes)
        if (unsearched := sum(not own.examples for own in mined.values())) and config.minutes:
            log.warning(
                "Features that the time budget left without patterns: %d. Give more minutes.", unsearched
            )

        features, samples = describe(mined, fitted, held_out, config.threshold, model.roles)
        if llm:
            features = relabel(features, samples, held_out, llm, config)
        texts = fitted.table["text"].to_pylist()
        categories = categories or taxonomy.read_taxonomy(taxonomy.taxonomy_for(texts))
        features = categorise(features, samples, categories, llm)
        live = [own for own in features if not own.dead]
        summary = Summary(
            features=len(features),
            dead=len(features) - len(live),
            always_on=sum(own.always_on for own in live),
            lexical=sum(own.lexical for own in live),
            unsearched=unsearched,
            fitted_steps=len(fitted),
            held_out_steps=len(held_out),
            threshold=config.threshold,
            minutes=miner.seconds / 60,
            scores=mean_score(live, held_out),
            lexical_scores=mean_score([own for own in live if own.lexical], held_out),
            other_scores=mean_score([own for own in live if not own.lexical], held_out),
            paper_protocol=pooled_score(features, held_out),
            labeller=llm.name if llm else None,
            label_score=mean_label_score([own.label_score for own in live if own.label_score]),
            taxonomy=taxonomy.shares(categories, live, fitted.activations.sum(0, dtype=np.float64)),
            tags=_score_tags(*sides, config.tags) if config.tags else (),
        )
        settings = asdict(config) | {"test": test and test.corpus.digest}
        explanation = Explanation(
            model.identity(), inputs.corpus.digest, settings, __version__, summary, tuple(features)
        )
        explanation.save(folder)
    return explanation
