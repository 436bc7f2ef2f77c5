"""Whether a step that gets the behaviour features of another move is decoded as that move, with no guidance.

python benchmarks/swaps.py DATA_FOLDER [MODEL [SPLIT]]

Each case takes the behaviours of a random step that has the wanted move and another question. The random edit
puts the same values on features drawn at random. A classifier of words, which shares nothing with the model
but the labelled steps, judges the text; so does the model's head, if it has one.
"""

import random
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import ssae
import thinking_sets
from scale import sized

DATA, MODEL, SPLIT = Path(sys.argv[1]), *sys.argv[2:], *["think-small", "test"][len(sys.argv) - 2 :]
CASES_PER_MOVE, CONTEXT_STEPS, MOST_TOKENS, LONGEST_QUESTION = sized(15, 1), 3, 40, 500

model, draw = ssae.SSAE.from_pretrained(MODEL), random.Random(0)
traces = [trace for trace in thinking_sets.given(DATA, SPLIT) if len(trace.question) < LONGEST_QUESTION]
places = [
    (trace, n)
    for trace in traces
    for n in range(CONTEXT_STEPS, len(trace.steps))
    if len(trace.steps[n].text) < 120
]
stretches = [replace(trace, steps=trace.steps[n - CONTEXT_STEPS : n + 1]) for trace, n in places]


def move(stretch: ssae.Trace) -> str:
    return stretch.steps[-1].metadata["move"]


wanted, edited, donors = [], [], []
for name in sorted(set(map(move, stretches))) * CASES_PER_MOVE:
    wanted.append(name)
    edited.append(draw.choice([stretch for stretch in stretches if move(stretch) != name]))
    donors.append(
        draw.choice([s for s in stretches if move(s) == name and s.question != edited[-1].question])
    )

encoded = model.encode(edited + donors)
steps, others = torch.stack([trace.codes[-1] * trace.norms[-1] for trace in encoded]).chunk(2)
group, shuffled = model.groups["behaviour"], others.clone()
for row in shuffled:
    row[group.start :] = row[draw.sample(group, len(group))]
edits = {"no edit": steps, "random edit": shuffled, "another move's behaviours": others}
codes = torch.cat([model.bottleneck.with_behaviours(steps, source) for source in edits.values()])
contexts = [trace.contexts[-1] for trace in encoded[: len(edited)]]
decoded = np.array(model.decode(contexts * len(edits), codes, max_tokens=MOST_TOKENS)).reshape(len(edits), -1)

labelled = [step for trace in thinking_sets.added(DATA) for step in trace.steps]
judge = make_pipeline(
    TfidfVectorizer(
        ngram_range=(1, 2), min_df=3, token_pattern=r"\w+|[^\w\s]", lowercase=False, sublinear_tf=True
    ),
    LogisticRegression(C=5, max_iter=200),
).fit([step.text for step in labelled], [step.metadata["move"] for step in labelled])


def kept(before: str, after: str) -> float:
    words = set(re.findall(r"\w+", before.lower()))
    return len(words & set(re.findall(r"\w+", after.lower()))) / max(len(words), 1)


print(f"{len(edited)} cases | wanted move, by words | by the head | the step's words that stay")
for name, texts in zip(edits, decoded.tolist(), strict=True):
    by_head = np.nan
    if model.move_head:
        rewritten = [
            replace(s, steps=(*s.steps[:-1], ssae.Step(text))) for s, text in zip(edited, texts, strict=True)
        ]
        by_head = np.mean(
            [
                found.moves[-1] == goal
                for found, goal in zip(ssae.annotate(rewritten, model), wanted, strict=True)
            ]
        )
    stay = np.mean([kept(stretch.steps[-1].text, text) for stretch, text in zip(edited, texts, strict=True)])
    print(f"{name} | {np.mean(judge.predict(texts) == wanted):.1%} | {by_head:.1%} | {stay:.1%}", flush=True)
for case in range(min(16, len(edited))):
    print(f"{move(edited[case])} to {wanted[case]} | {edited[case].steps[-1].text} | {decoded[-1, case]}")
