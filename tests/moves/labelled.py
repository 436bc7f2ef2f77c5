"""Labelled traces whose moves follow simple rules."""

import random

OPENINGS = {"state": "We are told", "ask": "Let me check.", "end": "The answer is"}


def labelled_rows(questions, seed=0):
    """A sum is `work`, but `check` after "Let me check.", so only its context tells. "Hmm" marks a step."""
    rng = random.Random(seed)
    for number in range(questions):
        acts = ["state"]
        for _ in range(3):
            acts += rng.choice([["work"], ["work", "work"], ["ask", "check", "state"]])
        acts.append("end")
        unsure = [act == "state" and rng.random() < 0.5 for act in acts]
        steps = [
            f"{'Hmm? ' * mark}{OPENINGS.get(act, f'{rng.randint(1, 9)} + 1 =')} {rng.randint(1, 9)}"
            for act, mark in zip(acts, unsure, strict=True)
        ]
        author = "ab"[number % 2]
        yield {
            "question": f"Sum {seed}-{number}?",
            "steps": steps,
            "act": acts,
            "unsure": unsure,
            "by": author,
        }
