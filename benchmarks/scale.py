"""How large a benchmark is. `regenerate.py --quick` shrinks each, by naming a tiny backbone in a variable."""

import os

TINY_BACKBONE = "SSAE_BENCHMARK_BACKBONE"
_tiny = os.environ.get(TINY_BACKBONE)

BACKBONE = _tiny or "HuggingFaceTB/SmolLM2-135M"
WRITER = ["--llm", _tiny] if _tiny else ["--llm", "HuggingFaceTB/SmolLM2-1.7B-Instruct", "--llm-int8"]
TRAINING = {"backbone": _tiny, "width": 16, "epochs": 1, "min_updates": 0} if _tiny else {}
"""Settings that outrank a benchmark's own."""


def sized(full, quick):
    return quick if _tiny else full
