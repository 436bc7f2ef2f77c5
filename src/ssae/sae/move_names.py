"""The moves and marks that the bundled models name."""

USUAL_MOVES = ("read", "analyze", "plan", "implement", "explore", "verify", "monitor", "answer")
USUAL_MARKS = ("doubt", "backtrack", "checking")
