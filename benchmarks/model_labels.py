"""How well a language model labels steps from a description, on a store of thinking/moves.jsonl.

python benchmarks/model_labels.py STORE [--llm HuggingFaceTB/SmolLM3-3B] [--llm-url URL] [--int8]

Each mark has ten random true steps, five random false ones, and five false ones that `ssae teach` asks about
after five examples. Those are near misses, and they are what a labeller mostly meets.
"""

import argparse
import json
from collections import Counter

import numpy as np
import pandas as pd

import ssae
from ssae.llm import LLMConfig, open_llm
from ssae.moves.teaching.model_labels import verdicts_of

DESCRIPTIONS = {
    "admits_error": "Says that its own earlier work was, or may have been, mistaken.",
    "flawed_question": "Suspects that the question itself has a typo, a mistake or a trick, or is a riddle.",
    "second_method": "Proposes or announces another way to solve or confirm the same thing.",
}
SHORT_SYSTEM_PROMPT = "/system_override /no_think"
"""SmolLM3's template otherwise adds a long preamble."""


def main(store: str, config: LLMConfig) -> None:
    llm, random = open_llm(config, cache_dir=None), np.random.default_rng(0)
    steps = ssae.CodeStore(store).table(["trace_id", "step", "step_metadata"]).to_pandas()
    labels = pd.DataFrame(map(json.loads, steps["step_metadata"]))
    right, total = Counter[str](), Counter[str]()
    for name, description in DESCRIPTIONS.items():
        truth = labels[name].to_numpy()
        true, false = (random.permutation(np.flatnonzero(truth == side)).tolist() for side in (True, False))
        mark = ssae.teach(store, "new", labels=steps.iloc[true[:5]].assign(label=True))
        asked = [mark.steps.row(ask.trace_id, ask.step) for ask in mark.asks(40)]
        kinds = {
            "true": true[5:15],
            "random": false[:5],
            "near misses": [row for row in asked if not truth[row]][:5],
        }
        rows = [(kind, row) for kind, of_kind in kinds.items() for row in of_kind]
        verdicts = verdicts_of(llm, [mark.steps.ask(row) for _, row in rows], description)
        for (kind, row), verdict in zip(rows, verdicts, strict=True):
            for group in (kind, name, "all"):
                right[group] += verdict.label == bool(truth[row])
                total[group] += 1
        print(", ".join(f"{group} {right[group]} of {count}" for group, count in total.items()), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("store")
    parser.add_argument("--llm", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--llm-url")
    parser.add_argument("--int8", action="store_true")
    args = parser.parse_args()
    system = SHORT_SYSTEM_PROMPT if "SmolLM3" in args.llm else None
    settings = {"llm_int8": args.int8, "enable_thinking": False, "system_prompt": system}
    main(args.store, LLMConfig(llm=args.llm, llm_url=args.llm_url, **settings))
