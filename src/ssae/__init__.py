"""Step-level sparse autoencoders: read a language model's reasoning step by step.

What this module exports is the public API. Each name is imported on first use, since torch takes seconds.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ssae._version import __version__

if TYPE_CHECKING:
    from ssae.analyses import explain
    from ssae.codes.evaluation import Evaluation, evaluate
    from ssae.codes.store import CodeStore
    from ssae.codes.writing import encode
    from ssae.errors import SSAEError
    from ssae.explaining.comparison import Comparison, compare
    from ssae.explaining.results import Explanation, Feature
    from ssae.llm.sampling import SampleSummary, sample
    from ssae.model.base import SSAE
    from ssae.model.encoded import Context, EncodedTrace
    from ssae.pipeline import run
    from ssae.steering.editor import StepEditor
    from ssae.steering.job import Steered, steer
    from ssae.traces import Step, Trace, make_trace, read_traces
    from ssae.training.job import train

__all__ = [
    "SSAE",
    "CodeStore",
    "Comparison",
    "Context",
    "EncodedTrace",
    "Evaluation",
    "Explanation",
    "Feature",
    "SSAEError",
    "SampleSummary",
    "Steered",
    "Step",
    "StepEditor",
    "Trace",
    "__version__",
    "compare",
    "encode",
    "evaluate",
    "explain",
    "make_trace",
    "read_traces",
    "run",
    "sample",
    "steer",
    "train",
]

_HOMES = {
    "analyses": ("explain",),
    "codes.evaluation": ("Evaluation", "evaluate"),
    "codes.store": ("CodeStore",),
    "codes.writing": ("encode",),
    "errors": ("SSAEError",),
    "explaining.comparison": ("Comparison", "compare"),
    "explaining.results": ("Explanation", "Feature"),
    "llm.sampling": ("SampleSummary", "sample"),
    "model.base": ("SSAE",),
    "model.encoded": ("Context", "EncodedTrace"),
    "pipeline": ("run",),
    "steering.editor": ("StepEditor",),
    "steering.job": ("Steered", "steer"),
    "traces": ("Step", "Trace", "make_trace", "read_traces"),
    "training.job": ("train",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"ssae.{module}"), name)
    raise AttributeError(f"module 'ssae' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
