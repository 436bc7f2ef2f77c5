"""Whether greedy decoding gives a step's numbers back, all of them and in order.

python benchmarks/content.py DATA_FOLDER TRACES MODEL [MODEL ...]

It decodes the steps of the first TRACES of GSM8K test, and counts those that have a number.
"""

import re
import sys
from pathlib import Path
from statistics import fmean

import torch

import ssae

NUMBER = re.compile(r"\d+(?:[.,]\d+)*")

traces = ssae.read_traces(Path(sys.argv[1]) / "gsm8k/test.jsonl", limit=int(sys.argv[2]))
steps = [step.text for trace in traces for step in trace.steps]
for name in sys.argv[3:]:
    model = ssae.SSAE.from_pretrained(name)
    encoded = model.encode(traces)
    contexts = [context for trace in encoded for context in trace.contexts]
    decoded = model.decode(contexts, torch.cat([trace.codes for trace in encoded]), max_tokens=96)
    pairs = [(NUMBER.findall(step), NUMBER.findall(text)) for step, text in zip(steps, decoded, strict=True)]
    back = [numbers == found for numbers, found in pairs if numbers]
    print(f"{name}: {fmean(back):.1%} of {len(back)} steps get their numbers back", flush=True)
    for step, text in zip(steps[:6], decoded, strict=False):
        print(f"  {step}\n  {text}")
