"""What the scripts that make the bundled models share."""

import shutil
from dataclasses import replace
from pathlib import Path

import ssae
from ssae.features.explain import carry_over
from ssae.sae.checkpoint import write_model
from ssae.settings import Use
from ssae.store.inputs import Inputs

EXAMPLES = 4


def write_halved(model: ssae.SSAE, bundle: Path) -> None:
    """Matrices in 16 bits halve the file. All that follows is made with the rounded weights."""
    halved = {name for name, weight in model.named_parameters() if weight.ndim > 1}
    halved |= {name for name in model.weights() if name.startswith("concepts.")}
    weights = {name: weight.half() if name in halved else weight for name, weight in model.weights().items()}
    bundle.mkdir(exist_ok=True)
    shutil.copy(model.folder / "metrics.jsonl", bundle)
    write_model(bundle, model.config, model.backbone.fingerprint, weights, model.provenance)


def _with_steps(feature: ssae.Feature, source: ssae.Feature | None) -> ssae.Feature:
    typical = source.behaviour.typical_steps[:EXAMPLES] if source and source.behaviour else ()
    return replace(
        feature,
        examples=source.examples[:EXAMPLES] if source else (),
        behaviour=feature.behaviour and replace(feature.behaviour, typical_steps=typical),
    )


def write_explanation(
    found: ssae.Explanation, corpus: list[ssae.Trace], model: ssae.SSAE, work: Path
) -> None:
    """Keep `found` with the model. Its examples are public data, so steps of `corpus` take their place."""
    bare = replace(found, features=tuple(_with_steps(feature, None) for feature in found))
    shown = carry_over(bare, Inputs.open(corpus, model, Use()), work)
    (model.folder / "explanation").mkdir()
    replace(bare, features=tuple(map(_with_steps, bare, shown))).save(model.folder / "explanation")


def megabytes(bundle: Path) -> str:
    return f"{sum(path.stat().st_size for path in bundle.rglob('*') if path.is_file()) / 1e6:.1f} MB"
