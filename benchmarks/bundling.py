"""What the scripts that make the bundled models share."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import ssae
from ssae.features.explain import carry_over
from ssae.files import write_text
from ssae.sae.checkpoint import write_model
from ssae.sae.move_head import Ensemble, write_head
from ssae.settings import Use
from ssae.store.corpus import Data
from ssae.store.inputs import Inputs

EXAMPLES, CONCEPT_EXAMPLES, NEIGHBOURS = 3, 2, 3
"""So many are kept of each feature, which holds the package under 30 MB."""


def write_halved(model: ssae.SSAE, bundle: Path) -> None:
    """Matrices in 16 bits halve the file. All that follows is made with the rounded weights."""
    halved = {name for name, weight in model.named_parameters() if weight.ndim > 1}
    subspace = None if model.decodes else "behaviours.subspace"
    halved |= {name for name in model.weights() if name.startswith("concepts.") or name == subspace}
    weights = {name: weight.half() if name in halved else weight for name, weight in model.weights().items()}
    bundle.mkdir(parents=True, exist_ok=True)
    if model.decodes:
        shutil.copy(model.folder / "metrics.jsonl", bundle)
    write_model(bundle, model.config, model.backbone.fingerprint, weights, model.provenance)


def drop_marks(bundle: Path, dropped: list[str]) -> None:
    """Take some marks out of the model's head. Its other outputs stay as they are."""
    head = ssae.SSAE.from_pretrained(bundle).move_head
    record = head.record
    kept = [place for place, name in enumerate([*record.moves, *record.marks]) if name not in dropped]
    weights = {
        name: values[kept] if ".output." in name or name in ("slopes", "shifts") else values
        for name, values in head.ensemble.state_dict().items()
    }
    marks = {name: threshold for name, threshold in record.marks.items() if name not in dropped}
    shutil.rmtree(bundle / "moves")
    about = record.questions, record.novelty_limit, record.fitting, record.latin_only
    write_head(bundle / "moves", Ensemble.of(weights), record.model, record.moves, marks, *about)


def _telling(steps: tuple, feature: ssae.Feature) -> tuple:
    """Each text once. A step that barely sets a feature off would belie its label, unless that is a word."""
    least = 0 if feature.group == "content" else feature.typical / 2
    strong = {(s.before, s.trigger, s.after): s for s in reversed(steps) if s.activation >= least}
    return tuple(step for step in steps if step in strong.values())


def _with_steps(feature: ssae.Feature, source: ssae.Feature | None) -> ssae.Feature:
    if feature.concept:  # A report finds a feature's neighbours on its own traces, and these are many bytes.
        examples = _telling(source.examples[:CONCEPT_EXAMPLES], feature) if source else ()
        return replace(feature, examples=examples, companions=(), successors=())
    typical = source.behaviour.typical_steps[:EXAMPLES] if source and source.behaviour else ()
    return replace(
        feature,
        examples=_telling(source.examples[:EXAMPLES], feature) if source else (),
        companions=feature.companions[:NEIGHBOURS],
        successors=feature.successors[:NEIGHBOURS],
        behaviour=feature.behaviour and replace(feature.behaviour, typical_steps=_telling(typical, feature)),
    )


def write_explanation(found: ssae.Explanation, corpus: Data, model: ssae.SSAE, work: Path) -> None:
    """Keep `found` with the model. Its examples are public data, so steps of `corpus` take their place."""
    bare = replace(found, features=tuple(_with_steps(feature, None) for feature in found))
    shown = carry_over(bare, Inputs.open(corpus, model, Use()), work)
    write_compactly(
        replace(bare, features=tuple(map(_with_steps, bare, shown))), model.folder / "explanation"
    )


def write_compactly(found: ssae.Explanation, folder: Path) -> None:
    """With four digits, no spaces, and nothing of a feature that is as by default."""
    record, usual = asdict(found), asdict(ssae.Feature(-1))
    record["features"] = [
        {name: value for name, value in feature.items() if value != usual[name]}
        for feature in record["features"]
    ]
    rounded = json.loads(found.FORMAT.dumps(record), parse_float=lambda text: float(f"{float(text):.4g}"))
    folder.mkdir(exist_ok=True)
    write_text(folder / found.FILE, json.dumps(rounded, separators=(",", ":"), ensure_ascii=False) + "\n")


def megabytes(bundle: Path) -> str:
    return f"{sum(path.stat().st_size for path in bundle.rglob('*') if path.is_file()) / 1e6:.1f} MB"
