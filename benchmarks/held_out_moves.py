"""The head's accuracy on a domain, or on an authoring model, that it has not seen.

python benchmarks/held_out_moves.py DATA_FOLDER OUT

To save time each head averages two networks, where that of think-small has five.
"""

import sys
from pathlib import Path

import ssae
import thinking_sets

DATA, OUT = Path(sys.argv[1]), Path(sys.argv[2])
HELD_OUT = ["domain=maths", "domain=physics", "domain=puzzles", "model=DeepSeek-R1", "model=s1.1-32B"]

training, test = thinking_sets.training(DATA), thinking_sets.given(DATA, "test")
fit = ssae.fit_moves(training, "think-small", OUT, test=test, hold_out=HELD_OUT, networks=2)
for scores in (fit.scores, *fit.held_out):
    accuracies = (f"{name} {score.accuracy.value:.3f}" for name, score in scores.methods.items())
    print(scores.scored_on, f"{scores.steps} steps", *accuracies, sep=" | ")
