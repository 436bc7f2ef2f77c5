"""Step-level sparse autoencoders: read a language model's reasoning step by step.

What this module exports is the public API. Each name is imported on first use, since torch takes seconds.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ssae._version import __version__

if TYPE_CHECKING:
    from ssae.codes.evaluation import Evaluation, evaluate
    from ssae.errors import SSAEError
    from ssae.explaining.comparison import Comparison, compare
    from ssae.explaining.job import explain
    from ssae.explaining.results import Explanation, Feature
    from ssae.explorer.report import report
    from ssae.explorer.serving import serve
    from ssae.llm.sampling import SampleSummary, sample
    from ssae.model.base import SSAE
    from ssae.model.context import Context
    from ssae.model.encoded import EncodedTrace
    from ssae.pipeline import run
    from ssae.probing.checking import Checked, check, first_errors
    from ssae.probing.job import probe
    from ssae.probing.results import Probing
    from ssae.steering.editor import StepEditor
    from ssae.steering.job import Steered, steer
    from ssae.store.job import encode
    from ssae.store.tables import CodeStore
    from ssae.traces import Step, Trace, make_trace, read_traces
    from ssae.training.job import train
    from ssae.voting.job import vote
    from ssae.voting.results import Vote, Voting

__all__ = [
    "SSAE",
    "Checked",
    "CodeStore",
    "Comparison",
    "Context",
    "EncodedTrace",
    "Evaluation",
    "Explanation",
    "Feature",
    "Probing",
    "SSAEError",
    "SampleSummary",
    "Steered",
    "Step",
    "StepEditor",
    "Trace",
    "Vote",
    "Voting",
    "__version__",
    "check",
    "compare",
    "encode",
    "evaluate",
    "explain",
    "first_errors",
    "make_trace",
    "probe",
    "read_traces",
    "report",
    "run",
    "sample",
    "serve",
    "steer",
    "train",
    "vote",
]

_HOMES = {
    "codes.evaluation": ("Evaluation", "evaluate"),
    "store.tables": ("CodeStore",),
    "store.job": ("encode",),
    "errors": ("SSAEError",),
    "explaining.comparison": ("Comparison", "compare"),
    "explaining.job": ("explain",),
    "explaining.results": ("Explanation", "Feature"),
    "explorer.report": ("report",),
    "explorer.serving": ("serve",),
    "llm.sampling": ("SampleSummary", "sample"),
    "model.base": ("SSAE",),
    "model.context": ("Context",),
    "model.encoded": ("EncodedTrace",),
    "pipeline": ("run",),
    "probing.checking": ("Checked", "check", "first_errors"),
    "probing.job": ("probe",),
    "probing.results": ("Probing",),
    "steering.editor": ("StepEditor",),
    "steering.job": ("Steered", "steer"),
    "traces": ("Step", "Trace", "make_trace", "read_traces"),
    "training.job": ("train",),
    "voting.job": ("vote",),
    "voting.results": ("Vote", "Voting"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"ssae.{module}"), name)
    raise AttributeError(f"module 'ssae' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
