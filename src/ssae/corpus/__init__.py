"""The built-in corpus. Its word problems are model-written, for this project, and under its licence."""

from pathlib import Path

QUESTIONS = Path(__file__).with_name("questions.jsonl")
"""A line per problem: `id`, `question`, `gold`, the `expression` that gives it, `topic` and `author`."""
