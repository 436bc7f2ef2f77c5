"""Makes the bundled model, with its probe and its explanation, in OUT/math-small. It can be resumed.

python benchmarks/math_small.py DATA_FOLDER OUT

The model that ships is a copy of that folder, with a model card added.
"""

import sys
from pathlib import Path

from checker_making import write_checker

import bundling
import sets
import ssae
from scale import TRAINING, sized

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
    settings = {"epochs": 3} | TRAINING
    bundling.write_halved(ssae.train(traces, OUT / "training", **settings), BUNDLE)
model = ssae.SSAE.from_pretrained(BUNDLE)

if not (BUNDLE / "explanation").exists():
    found = ssae.explain(traces, model, OUT / "explanation", minutes=sized(6, 0.02))
    bundling.write_explanation(found, corpus, model, OUT / "examples")

if not (BUNDLE / "probe").exists():
    write_checker(DATA, model, OUT / "probe", BUNDLE / "probe")

print(model.provenance["summary"], ssae.Explanation.load(BUNDLE).summary.scores, sep="\n")
print(bundling.megabytes(BUNDLE))
