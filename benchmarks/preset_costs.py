"""Estimates what the presets cost, from the tokens that stand-in files need. Nothing is trained.

python benchmarks/preset_costs.py DATA_FOLDER
"""

import sys
from pathlib import Path

from transformers import AutoTokenizer

import ssae
from ssae.backbone.layout import TokenLayout
from ssae.sae.config import ModelConfig

FLOPS, EPOCHS = 200e12, 30
# Parameters in the layers, and in the head.
BACKBONES = {"qwen": (0.36e9, 0.136e9), "llama": (0.97e9, 0.263e9)}
# The stand-in, the traces, and passes per update: 3, or 4 with gradient checkpointing.
DATA = {
    "gsm8k": ("gsm8k/aug_format_valid.txt", 385_000, 3),
    "numina": ("errors/processbench_math_half.json", 860_000, 4),
    "code": ("code/mbpp.jsonl", 1_000_000, 4),
}

layout = TokenLayout(AutoTokenizer.from_pretrained(ModelConfig.backbone), 2048, 256, reserved=1)
for name, (file, size, passes) in DATA.items():
    traces = ssae.read_traces(Path(sys.argv[1]) / file, answers=False)
    windows = [window for trace in traces for window in layout.lay_out(trace)]
    targets = sum(window.rows for window in windows) / len(traces)
    # The encoder's pass, the decoder's trunk, and its branches.
    tokens = sum(len(w.ids) + w.parts.start[-1] + w.rows + len(w.parts) for w in windows) / len(traces)
    hours = {
        family: round(2 * passes * (layers * tokens + head * targets) * size * EPOCHS / FLOPS / 3600)
        for family, (layers, head) in BACKBONES.items()
    }
    print(f"{name}: {size:,} traces of {tokens:.0f} tokens and {targets:.0f} targets; GPU hours {hours}")
