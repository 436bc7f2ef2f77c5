"""Eq. 1 to 4 with one padded pass per step: what the `paper` recipe is tested and timed against.

It borrows a model's weights and nothing of its layout, masks, losses or caches.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ssae import Trace
from ssae.sae.paper import PaperNetwork


class Example(NamedTuple):
    context: list[list[int]]
    """The question and each earlier step."""
    step: list[int]


def examples(model: PaperNetwork, traces: list[Trace]) -> list[Example]:
    tokenizer, found = model.backbone.tokenizer, []
    for trace in traces:
        pieces = [tokenizer(trace.question)["input_ids"]]
        pieces += [tokenizer(step.text, add_special_tokens=False)["input_ids"] for step in trace.steps]
        found += [Example(pieces[:number], pieces[number]) for number in range(1, len(pieces))]
    return found


def _embed(network: torch.nn.Module, ids: list[int]) -> Tensor:
    return network.get_input_embeddings()(torch.tensor(ids, dtype=torch.long, device=network.device))


def _joined(network: torch.nn.Module, pieces: list[list[int]], separator: Tensor) -> Tensor:
    return torch.cat([part for ids in pieces for part in (separator, _embed(network, ids))][1:])


def _padded(lines: list[Tensor]) -> dict[str, Tensor]:
    mask = pad_sequence([line.new_ones(len(line), dtype=torch.long) for line in lines], batch_first=True)
    return {"inputs_embeds": pad_sequence(lines, batch_first=True), "attention_mask": mask}


def encode(model: PaperNetwork, batch: list[Example]) -> Tensor:
    lines = [_joined(model.encoder, [*e.context, e.step], model.encoder_separator[None]) for e in batch]
    with model.mixed_precision():
        hidden = model.encoder(**_padded(lines), use_cache=False).last_hidden_state
    last = torch.stack([states[len(line) - 1] for states, line in zip(hidden, lines, strict=True)])
    codes = model.projector(model.standard_state(last.float())).relu()
    return F.normalize(codes) if model.config.unit_norm else codes


def logits_after(
    model: PaperNetwork, batch: list[Example], codes: Tensor, last_only: bool = False
) -> list[Tensor]:
    """Each example's logits after the code and after each token of the step. END is the last column."""
    decoder, newline = model.decoder, model.layout.separator
    lines = [
        torch.cat(
            [
                _joined(decoder, example.context, _embed(decoder, [newline])),
                model.decoder_separator[None],
                model.code_mlp(code.view(model.config.expansion, -1)),
                _embed(decoder, example.step),
            ]
        )
        for example, code in zip(batch, codes, strict=True)
    ]
    with model.mixed_precision():
        read = decoder(**_padded(lines), use_cache=False, output_hidden_states=True)
    wanted = torch.zeros(read.logits.shape[:2], dtype=torch.bool, device=codes.device)
    for row, line, example in zip(wanted, lines, batch, strict=True):
        row[len(line) - 1 - (0 if last_only else len(example.step)) : len(line)] = True
    logits = read.logits[wanted].float()
    end = logits[:, newline, None] + model.end(read.hidden_states[-1][wanted].float())
    return list(torch.cat([logits, end], 1).split(wanted.sum(1).tolist()))


def step_nlls(model: PaperNetwork, batch: list[Example], codes: Tensor) -> Tensor:
    """Eq. 4 for each example."""
    return torch.stack(
        [
            F.cross_entropy(logits, torch.tensor([*example.step, logits.shape[1] - 1], device=logits.device))
            for logits, example in zip(logits_after(model, batch, codes), batch, strict=True)
        ]
    )


def decode(model: PaperNetwork, batch: list[Example], codes: Tensor, max_tokens: int) -> list[list[int]]:
    """Greedy, reading everything again for each token. A step that has ended leaves the batch."""
    drafts = [Example(example.context, []) for example in batch]
    live, known = list(range(len(batch))), len(model.backbone.tokenizer)
    for _ in range(max_tokens):
        logits = torch.cat(
            logits_after(model, [drafts[index] for index in live], codes[live], last_only=True)
        )
        tokens = torch.cat([logits[:, :known], logits[:, -1:]], 1).argmax(1).tolist()
        going = [(index, token) for index, token in zip(live, tokens, strict=True) if token < known]
        for index, token in going:
            drafts[index].step.append(token)
        if not (live := [index for index, _ in going]):
            break
    return [draft.step for draft in drafts]
