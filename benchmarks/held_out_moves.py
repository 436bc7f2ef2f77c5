"""The head's accuracy on a domain, or on an authoring model, that it has not seen.

python benchmarks/held_out_moves.py DATA_FOLDER OUT [MODEL]

To save time each head averages two networks, where that of think-small has five.
"""

import sys
from pathlib import Path

import ssae
import thinking_sets
from scale import sized

DATA, OUT = Path(sys.argv[1]), Path(sys.argv[2])
MODEL = sys.argv[3] if len(sys.argv) > 3 else "think-small"
DOMAINS = ["domain=maths", "domain=physics", "domain=puzzles"]
HELD_OUT = ["model=DeepSeek-R1", *sized(["model=s1.1-32B", *DOMAINS], [])]

training, test = thinking_sets.training(DATA), thinking_sets.given(DATA, "test")
fit = ssae.fit_moves(training, MODEL, OUT, test=test, hold_out=HELD_OUT, networks=2)
for scores in (fit.scores, *fit.held_out):
    accuracies = (f"{name} {score.accuracy.value:.3f}" for name, score in scores.methods.items())
    print(scores.scored_on, f"{scores.steps} steps", *accuracies, sep=" | ")
