"""Makes the bundled model, with its probe and its explanation, in OUT/math-small. It can be resumed.

python benchmarks/math_small.py DATA_FOLDER OUT

The model that ships is a copy of that folder, with a model card added.
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import sets
import ssae
from scale import TRAINING, sized
from ssae.explaining.job import carry_over
from ssae.model.checkpoint import write_model
from ssae.settings import Use
from ssae.store.inputs import Inputs

DATA, OUT = Path(sys.argv[1]), Path(sys.argv[2])
BUNDLE = OUT / "math-small"
UNSEEN = (sets.PROCESSBENCH_GSM8K, sets.PROCESSBENCH_MATH, sets.MATH_500, sets.SVAMP)


def unseen(traces: list[ssae.Trace]) -> list[ssae.Trace]:
    return sets.without(traces, DATA, *UNSEEN)


school, competition = unseen(sets.school_errors(DATA)), unseen(sets.split_again(sets.olympiad(DATA, 200)))
terse = unseen(sets.read(DATA / "gsm8k/train.jsonl")[:2500])
# Every fifth, so that all twelve authors of a pool take their turn.
traces = terse + [trace for n, trace in enumerate(school) if n % 5 == 0 or not trace.gold] + competition
corpus = ssae.read_traces("word-problems", limit=sized(None, 40))
print(f"{len(terse)} of GSM8K, {len(competition)} of OlympiadBench, {len(traces)} in all", flush=True)

if not (BUNDLE / "config.json").exists():
    model = ssae.train(traces, OUT / "training", **{"epochs": 3} | TRAINING)
    # Matrices in 16 bits halve the file. All that follows is made with the rounded weights.
    trained = dict(model.named_parameters())
    weights = {k: v.half() if k in trained and v.ndim > 1 else v for k, v in model.weights().items()}
    BUNDLE.mkdir(exist_ok=True)
    shutil.copy(OUT / "training/metrics.jsonl", BUNDLE)
    write_model(BUNDLE, model.config, model.backbone.fingerprint, weights, model.provenance)
model = ssae.SSAE.from_pretrained(BUNDLE)

if not (BUNDLE / "explanation").exists():
    found = ssae.explain(traces, model, OUT / "explanation", minutes=sized(6, 0.02))
    # The examples are steps of the public data, so those of the built-in corpus take their place.
    bare = replace(found, features=tuple(replace(feature, examples=()) for feature in found))
    shown = carry_over(bare, Inputs.open(corpus, model, Use()), OUT / "examples")
    features = tuple(
        replace(feature, examples=other.examples[:4]) for feature, other in zip(bare, shown, strict=True)
    )
    (BUNDLE / "explanation").mkdir()
    replace(bare, features=features).save(BUNDLE / "explanation")

if not (BUNDLE / "probe").exists():
    labelled = school + sets.corpus_errors()
    labelled += [trace for trace in competition if trace.steps[0].label is not None]
    settings = {"labels": ["data", "answer"], "inputs": ["naive", "position", "code"], "probes": ["linear"]}
    ssae.probe(labelled, model, OUT / "probe", targets=["correctness"], max_steps=10**6, **settings)
    shutil.copytree(OUT / "probe", BUNDLE / "probe", ignore=shutil.ignore_patterns("*.svg", "replaced"))

print(model.provenance["summary"], ssae.Explanation.load(BUNDLE).summary.scores, sep="\n")
print(f"{sum(path.stat().st_size for path in BUNDLE.rglob('*') if path.is_file()) / 1e6:.1f} MB")
