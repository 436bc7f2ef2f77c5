"""The paper's settings, and its runs."""

from typing import Any

PAPER_DEFAULTS: dict[str, Any] = {
    "epochs": 30,
    "batch_steps": 128,
    "learning_rate": 1e-6,
    "weight_decay": 0.01,
    "l1_target": 10,
    "sparsity_weight": 1e-4,
    "controller_rate": 0.01,
    "controller_window": 100,
    "revival_weight": 0,
    "overflow_weight": 0,
    "candidates": 0,
    "micro_batch_tokens": 2048,
    "checkpoint_seconds": 600,
}
"""Where the defaults of training `paper` differ from those of `frozen`."""
PAPER_ON_CPU: dict[str, Any] = {"micro_batch_tokens": 256}
"""A CPU is kept busy by small passes, which need little memory."""

_BACKBONES = {"qwen": "Qwen/Qwen2.5-0.5B", "llama": "meta-llama/Llama-3.2-1B"}
_DATA: dict[str, dict[str, Any]] = {
    "gsm8k": {"context_tokens": 1024, "micro_batch_tokens": 4096},
    "numina": {"gradient_checkpointing": True, "micro_batch_tokens": 8192},
    "code": {"gradient_checkpointing": True, "micro_batch_tokens": 8192},
}
# The authors' code does both, though the paper mentions neither.
_AS_RUN = {"architecture": "paper", "unit_norm": True, "code_mlp": True, "validation_share": 0.005}

PRESETS: dict[str, dict[str, Any]] = {
    f"{family}-{data}-l{target}": _AS_RUN | settings | {"backbone": backbone, "l1_target": target}
    for family, backbone in _BACKBONES.items()
    for data, settings in _DATA.items()
    for target in (3, 5, 10)
}
