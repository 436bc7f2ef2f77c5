"""Tables 2 and 3 and Figure 3 on subsets: other L1 targets, another backbone, and other kinds of data.

python benchmarks/features.py DATA_FOLDER OUT [NAME ...]

Each model is trained and explained on some traces, and scored on others. With no name, all are run, and
OUT/taxonomy.svg is drawn. Finished work is not done again.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import sets
import ssae
from scale import TRAINING, sized
from ssae.features.taxonomy_plot import taxonomy_figure
from ssae.figures import save_figure

DATA, OUT = Path(sys.argv[1]), Path(sys.argv[2])
MINUTES = sized(4, 0)
RUNS = {
    "l1-3": ("gsm8k", {"l1_target": 3, "sparsity_weight": 0.05, "max_sparsity_weight": 2}),
    "l1-4.5": ("gsm8k", {}),
    "l1-10": ("gsm8k", {"l1_target": 10, "max_active": 0}),
    "gpt2": ("gsm8k", {"backbone": "openai-community/gpt2"}),
    "maths": ("maths", {}),
    "mbpp": ("mbpp", {}),
}
PANELS = {
    "l1-4.5": "GSM8K, SmolLM2-135M",
    "gpt2": "GSM8K, GPT-2",
    "maths": "Competition maths, SmolLM2-135M",
    "mbpp": "MBPP, SmolLM2-135M",
}


def traces_of(name: str) -> tuple[list[ssae.Trace], list[ssae.Trace]]:
    if name == "gsm8k":
        train, test = DATA / "gsm8k/train.jsonl", DATA / "gsm8k/test.jsonl"
        return ssae.read_traces(train, limit=600), ssae.read_traces(test, limit=200)
    if name == "mbpp":
        traces = ssae.read_traces(DATA / "code/mbpp.jsonl", limit=520)
        return traces[: sized(400, 10)], traces[sized(400, 10) :]
    return sets.split_again(sets.olympiad(DATA, 140)), ssae.read_traces(DATA / "math500/test.json", limit=120)


for name in sys.argv[3:] or RUNS:
    (data, settings), result = RUNS[name], OUT / name / "figures.json"
    if not result.exists():
        fitted, held_out = traces_of(data)
        model = ssae.train(fitted, OUT / name, validation_share=0, **settings | TRAINING)
        evaluation = asdict(ssae.evaluate(held_out, model))
        summary = asdict(ssae.explain(fitted, model, test=held_out, minutes=MINUTES).summary)
        shown = ("nll", "nll_backbone", "l0", "l1", "activation_ratio", "jaccard")
        result.write_text(json.dumps({key: evaluation[key] for key in shown} | summary))
    print(name, result.read_text(), flush=True)
if not sys.argv[3:]:
    shares = {title: ssae.Explanation.load(OUT / name).summary.taxonomy for name, title in PANELS.items()}
    save_figure(taxonomy_figure(shares), OUT / "taxonomy.svg")
