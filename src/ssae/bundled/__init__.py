"""What comes with the package. Its texts are model-written, for this project, and under its licence."""

from pathlib import Path

QUESTIONS = Path(__file__).with_name("questions.jsonl")
"""A line per word problem: `id`, `question`, `gold`, the `expression` that gives it, `topic` and `author`."""
CORPUS = Path(__file__).with_name("word-problems.jsonl")
"""The same problems, with solutions sampled from SmolLM2-1.7B-Instruct. As data, its name is its stem."""
MODEL = Path(__file__).with_name("math-small")
"""A model with its probe and its explanation."""
