"""Makes math-large, with its checker and its explanation, in OUT/math-large. It can be resumed.

python benchmarks/math_large.py DATA_FOLDER OUT [--dtype int8] [--without-processbench]

The model that ships is a copy of that folder, with a model card added.
"""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path

import checker_sets
import error_sets

import bundling
import ssae
from scale import BACKBONE, sized
from ssae.checking.checker.checker import Checker
from ssae.checking.checker.familiarity import Familiarity

SETTINGS = {
    "architecture": "features",
    "backbone": sized("HuggingFaceTB/SmolLM3-3B", BACKBONE),
    "layer": sized(20, None),
    "context_tokens": 4096,
    "step_tokens": 512,
    "error_features": sized(8, 1),
    "validation_share": 0,
    "behaviours": 16,
    "concepts": sized(256, 16),
    "active_concepts": 16,
}
PROBING = {"targets": ["correctness"], "labels": ["data"], "inputs": ["naive"], "codes_only": True}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--dtype", default="auto")
parser.add_argument("--without-processbench", action="store_true", help="learn from none of its parts")
args = parser.parse_args()
BUNDLE = args.out / "math-large"
for_features, for_checker, also = error_sets.for_training(args.data, not args.without_processbench)
everything = for_features + for_checker + also

if not (BUNDLE / "config.json").exists():
    unlabelled = [
        replace(t, steps=tuple(replace(s, label=None) for s in t.steps)) for t in for_checker + also
    ]
    trained = ssae.train(for_features + unlabelled, args.out / "training", dtype=args.dtype, **SETTINGS)
    bundling.write_halved(trained, BUNDLE)
model = ssae.SSAE.from_pretrained(BUNDLE, dtype=args.dtype)

if not (BUNDLE / "probe").exists():
    work = args.out / "probe"
    if not (work / "probing.json").exists():
        ssae.probe(for_checker, model, work, also_train=also, **PROBING)
    # The backbone knows far more maths than so few traces show, so familiarity comes from a larger text.
    familiarity = Familiarity.of(checker_sets.for_verdicts(args.data) + everything)
    shutil.copytree(work, BUNDLE / "probe", ignore=shutil.ignore_patterns("*.svg", "replaced"))
    replace(Checker.read(work / Checker.FILE), familiarity=familiarity).save(BUNDLE / "probe")

if not (BUNDLE / "explanation").exists():
    found = ssae.explain(everything, model, args.out / "explanation", minutes=0)
    own = [trace for trace in everything if trace.id.startswith(error_sets.WRITTEN)]
    bundling.write_explanation(found, own, model, args.out / "examples")

for row in ssae.Probing.load(BUNDLE).checkers:
    print(f"{row.input} | step AUROC {row.auroc:.3f} | F1 {row.first_errors and row.first_errors.f1:.1f}")
print(bundling.megabytes(BUNDLE))
