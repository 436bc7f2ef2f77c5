"""Files to traces. Nothing here imports torch.

Each of three rooms imports only from those after it.

- `files` turns files and Python objects into rows, and tells which field of a row holds what.
- `answers` finds final answers, and compares them.
- `steps` splits text into steps.

`reader` runs them in order: `assembly` makes a row's traces, `cut_off` tells which stop early, and `judging`
gives the verdict.
"""

from ssae.traces.answers.equivalence import group_answers, same_answer
from ssae.traces.answers.extraction import extract_answer
from ssae.traces.options import ReadOptions
from ssae.traces.questions import FOLDS, question_fold, question_hash, question_key
from ssae.traces.reader import Source, TraceReader, make_trace, read_traces
from ssae.traces.steps.splitting import split_steps
from ssae.traces.summary import ReadSummary
from ssae.traces.trace import Message, Step, Trace

__all__ = [
    "FOLDS",
    "Message",
    "ReadOptions",
    "ReadSummary",
    "Source",
    "Step",
    "Trace",
    "TraceReader",
    "extract_answer",
    "group_answers",
    "make_trace",
    "question_fold",
    "question_hash",
    "question_key",
    "read_traces",
    "same_answer",
    "split_steps",
]
