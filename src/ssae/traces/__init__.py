"""Files to traces. Nothing here imports torch.

- Files: `sources` finds them, `snapshots` holds them still, and `containers` turns each into rows.
- Fields: `formats` renames those of known tools, `layout` tells which holds what, and `data` pairs each row
  with its layout.
- Steps: `assembly` makes a row's traces, with `chat` for replies, `splitting` and `given_steps` for steps,
  and `endings` for what was cut off.
- Answers: `extraction` finds them, `equivalence` compares them, and `judging` gives the verdict.

`reader` runs these in order.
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
