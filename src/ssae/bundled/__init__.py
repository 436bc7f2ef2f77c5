"""What comes with the package. Its texts are model-written, for this project, and under its licence."""

from pathlib import Path

QUESTIONS = Path(__file__).with_name("questions.jsonl")
"""A line per word problem: `id`, `question`, `gold`, the `expression` that gives it, `topic` and `author`."""
CORPUS = Path(__file__).with_name("word-problems.jsonl")
"""The same problems, with solutions sampled from SmolLM2-1.7B-Instruct. As data, its name is its stem."""
THINKING = Path(__file__).with_name("thinking.jsonl")
"""Twelve questions, each with a trace of thinking in each of two styles, which were written to differ."""
DATA = {path.stem: path for path in (CORPUS, THINKING)}
MODEL = Path(__file__).with_name("math-small")
"""A model of worked solutions, with its probe and its explanation."""
LARGE_MODEL = Path(__file__).with_name("math-large")
"""The same on a backbone of 3 billion parameters, with error features and no decoder."""
THINKING_MODEL = Path(__file__).with_name("think-small")
"""A model of thinking, with its head for moves and its explanation."""
MODELS = {folder.name: folder for folder in (MODEL, LARGE_MODEL, THINKING_MODEL)}
EARLIER = Path(__file__).with_name("earlier")
"""For each model that has been replaced, a folder named by its identity, with its explanation.json."""


def earlier_explanation(identity: str) -> Path | None:
    """The folder with the explanation of a model that an earlier release bundled. Its stores need it."""
    known = {folder.name: folder for folder in EARLIER.glob("*/")}
    return known.get(identity)
