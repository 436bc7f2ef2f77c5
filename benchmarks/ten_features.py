"""Ten behaviour features drawn at random, each with its most typical step.

python benchmarks/ten_features.py MODEL
"""

import random
import sys

import ssae

live = [feature for feature in ssae.Explanation.load(sys.argv[1]).behaviours if not feature.dead]
for feature in sorted(random.Random(0).sample(live, min(10, len(live))), key=lambda feature: feature.number):
    found = feature.behaviour
    step = "".join(step.before + step.trigger + step.after for step in found.typical_steps[:1])
    figures = (f"{share:.0%}" if share is not None else "" for share in (found.fit, found.usual_fit))
    print("", feature.number, feature.label, *figures, " ".join(step.split()), "", sep=" | ")
print(f"{sum(bool(feature.behaviour.follows) for feature in live)} of {len(live)} follow topic or layout")
