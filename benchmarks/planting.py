"""Stores with a behaviour planted in them, for discovering.py.

Each model-written sentence is read once by the real model, after a real question and two real steps. Its row
then takes the place of a step in another trace, so the backbone need not read the whole store again.
"""

import tomllib
from pathlib import Path

import numpy as np

import ssae
from ssae import CodeStore, Step, Trace

BEHAVIOURS = tomllib.loads((Path(__file__).parent / "labels/planted_behaviours.toml").read_text("utf-8"))
_QUESTION_LETTERS, _STEP_LETTERS = 170, 90


def read_sentences(store: CodeStore, folder: Path) -> CodeStore:
    """A trace for each sentence, which is its last step. Its field `behaviour` says what it shows."""
    if folder.exists():
        return CodeStore(folder)
    contexts = {}
    for _, trace in store.traces():
        before = trace.steps[len(trace.steps) // 2 :][:2]
        if len(trace.question) < _QUESTION_LETTERS and all(len(step.text) < _STEP_LETTERS for step in before):
            contexts[trace.question] = [step.text for step in before]
    random, traces = np.random.default_rng(0), []
    for name, sentences in (BEHAVIOURS["design"] | BEHAVIOURS["scored"]).items():
        questions = random.choice(list(contexts), len(sentences), replace=False).tolist()
        for question, sentence in zip(questions, sentences, strict=True):
            steps = tuple(Step(text, thinking=True) for text in [*contexts[question], sentence])
            traces.append(Trace(str(len(traces)), question, steps, metadata={"behaviour": name}))
    return ssae.encode(traces, "think-small", folder, codes_only=True, cache=False)
