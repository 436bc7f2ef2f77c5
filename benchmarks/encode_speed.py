"""`encode` from an empty cache, against a bare forward pass that computes the same backbone outputs.

python benchmarks/encode_speed.py DATA_FOLDER MODEL [TRACES]
"""

import sys
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence

import ssae
from measuring import seconds_of
from ssae.backbone.layout import SEPARATOR, by_length

path, model = Path(sys.argv[1]) / "gsm8k/test.jsonl", ssae.SSAE.from_pretrained(sys.argv[2])
count = int(sys.argv[3]) if len(sys.argv) > 3 else 440
traces = ssae.read_traces(path, limit=count)
windows = [window for trace in traces for window in model.layout.lay_out(trace)]
lines = [
    torch.tensor(w.ids).long().masked_fill(torch.tensor(w.ids == SEPARATOR), model.layout.separator)
    for w in windows
]


@torch.inference_mode()
def bare(chosen: range) -> None:
    """Two layers' states and the targets' log-probabilities, at step positions. Nothing is read or kept."""
    lm = model.backbone.lm
    for batch in by_length([len(lines[index]) for index in chosen], model.backbone.batch_tokens):
        ids = pad_sequence([lines[index] for index in batch], batch_first=True).to(model.device)
        wanted = torch.zeros_like(ids, dtype=torch.bool)
        for row, index in zip(wanted, batch, strict=True):
            row[windows[index].parts.start[0] - 1 : len(lines[index])] = True
        read = lm.base_model(ids, output_hidden_states=True, use_cache=False)
        read.hidden_states[model.layer][wanted].cpu()
        final, targets = read.last_hidden_state[wanted], ids.roll(-1, 1)[wanted]
        for states, next_ids in zip(final.split(160), targets.split(160), strict=True):
            F.cross_entropy(lm.get_output_embeddings()(states).float(), next_ids, reduction="none").cpu()


def ours() -> None:
    with tempfile.TemporaryDirectory() as folder:
        ssae.encode(path, model, Path(folder, "codes"), cache_dir=folder, limit=count)


bare(range(min(12, len(lines))))
# In the order ABBA, so that a drift in the machine's speed favours neither.
first, *encodes, last = map(
    seconds_of, (lambda: bare(range(len(lines))), ours, ours, lambda: bare(range(len(lines))))
)
tokens = 2 * sum(map(len, lines))
print(f"{count} traces, {model.backbone.precision} on {model.device}")
print(f"bare pass {tokens / (first + last):,.0f} tokens/s, encode {tokens / sum(encodes):,.0f} tokens/s")
print(f"encode runs at {(first + last) / sum(encodes):.0%} of the bare pass")
