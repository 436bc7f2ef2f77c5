"""Ten live features drawn at random, each on a step that was written for it.

python benchmarks/ten_features.py MODEL

The steps are model-written, for the features of the GSM8K model in the docs. Another model needs its own.
"""

import random
import sys

import torch

import ssae

STEPS = [
    "That leaves 40 - 15 = 25 dollars for clothes.",
    "Minus the 3 broken ones, 9 are left.",
    "The amount she saves is 5 * 4 = 20 dollars.",
    "He now has 12 + 9 = 21 stamps.",
    "Her score is 3 * 7 = 21.",
    "The jar holds 30 + 8 = 38 pennies.",
    "The class brings 2 * 14 = 28 parents.",
    "The cheese costs 3 * 2 = 6 dollars.",
    "The interest is 200 * 0.05 = 10 dollars.",
    "They need 6 * 2 = 12 plates.",
]

model, explanation = ssae.SSAE.from_pretrained(sys.argv[1]), ssae.Explanation.load(sys.argv[1])
encoded = model.encode([ssae.make_trace("How many are there in all?", [step]) for step in STEPS])
activations = torch.cat([trace.codes * trace.norms[:, None] for trace in encoded])
live = [feature for feature in explanation if not feature.dead]
for row, feature in enumerate(random.Random(0).sample(live, len(STEPS))):
    shares = (activations[:, feature.number] / feature.maximum).tolist()
    score = feature.score and f"F1 {feature.score.f1:.2f} ({feature.score.firings})"
    print(feature.number, feature.label, score, *feature.patterns[:3], sep=" | ")
    print(f"  {STEPS[row]} {shares.pop(row):.0%} of its maximum; at most {max(shares):.0%} in the others")
