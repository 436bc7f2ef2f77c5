"""`evaluate`: whether the code matters, and whether it carries what the context lacks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ssae import keywords, notebook
from ssae._version import __version__
from ssae.backbone.batch import Batch
from ssae.backbone.layout import Window
from ssae.errors import SSAEError
from ssae.files import PathLike
from ssae.records import EVALUATION_FORMAT
from ssae.sae.encoding import merge_parts, sorted_batches, step_numbers
from ssae.sae.features_only import NO_DECODER
from ssae.sae.model import SSAE
from ssae.settings import Use
from ssae.signatures import takes
from ssae.store.code_statistics import CodeStatistics, Sparsity
from ssae.store.corpus import Data
from ssae.store.inputs import Inputs, ReadChunk
from ssae.validation import checked, typed

RECORD = "evaluation.json"


@dataclass(frozen=True)
class Likelihoods:
    """Nats per token, on some of the tokens. None where there are none."""

    nll: float | None
    nll_shuffled_code: float | None
    nll_backbone: float | None
    tokens: int


@dataclass(frozen=True)
class Evaluation(Sparsity, notebook.Figures):
    """How well codes give their steps back, beside two baselines, and how sparse they are."""

    nll: float
    """Nats per token with the step's own code. The end of a step counts as a token."""
    nll_shuffled_code: float | None
    """With the code of another step, drawn at random. None if there is only one."""
    nll_backbone: float
    """From the backbone alone, for which a newline ends the step."""
    token_accuracy: float
    """How often the true token is the likeliest, given the true tokens before it."""
    token_accuracy_shuffled_code: float | None
    exact_match: float
    """The share of steps that greedy decoding gives back token for token."""
    exact_match_shuffled_code: float | None
    in_context: Likelihoods
    """On tokens that occur in the step's context."""
    not_in_context: Likelihoods
    bandwidth_bits: float | None
    """Eq. 8 at the measured L1."""
    steps: int
    tokens: int
    features: int
    model: str
    """The model's identity."""
    dtype: str
    ssae_version: str


def read_evaluation(path: Path) -> tuple[Evaluation, str | None]:
    """A run's record, and the digest of what it was made from."""
    record = EVALUATION_FORMAT.read(path)
    inputs = record.pop("inputs", None)
    return checked(Evaluation, record, str(path)), inputs


@takes(Use)
def evaluate(
    data: Data, model: SSAE | PathLike | None = None, **settings: "Unpack[keywords.UseKeywords]"
) -> Evaluation:
    """Measure reconstruction and sparsity.

    Args:
        data: Files, a Hub data set, traces, a store or a run.
        model: A model, or its folder or name. A store or a run knows its model.
        settings: The flags of `ssae evaluate`, with underscores.
    """
    (use,) = typed(settings, Use)
    return measure(Inputs.open(data, model, use, answers=False))


def _in_context(windows: Sequence[Window]) -> np.ndarray:
    """[rows]: whether the target occurs before its step. False for END."""
    found = []
    for window in windows:
        for start, end, _, offset, _ in window.parts.tolist():
            found += [np.isin(window.ids[start:end], window.ids[: max(start - offset, 0)]), np.zeros(1, bool)]
    return np.concatenate(found)


class _Tally:
    """Running means, by figure and by the source of the prediction: "true", "shuffled" or "backbone"."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str, str], float] = defaultdict(float)
        self._counts: dict[tuple[str, str], int] = defaultdict(int)

    def add(self, figure: str, source: str, values: Tensor) -> None:
        self._sums[figure, source] += values.sum().item()
        self._counts[figure, source] += len(values)

    def include(self, other: "_Tally") -> None:
        for key, count in other._counts.items():
            self._sums[key] += other._sums[key]
            self._counts[key] += count

    def mean(self, figure: str, source: str) -> Any:
        count = self._counts[figure, source]
        return self._sums[figure, source] / count if count else None

    def likelihoods(self, figure: str) -> Likelihoods:
        true, shuffled, backbone = (self.mean(figure, source) for source in ("true", "shuffled", "backbone"))
        return Likelihoods(true, shuffled, backbone, tokens=self._counts[figure, "true"])

    def add_nll(self, source: str, batch: Batch, nll: Tensor) -> None:
        """`nll` is [rows]."""
        seen = torch.from_numpy(_in_context(batch.windows)).to(nll.device)
        self.add("all", source, nll)
        self.add("seen", source, nll[seen])
        self.add("new", source, nll[~seen & (batch.remaining > 0)])

    def add_decoding(
        self, source: str, model: SSAE, batches: list[Batch], codes: Tensor, step: Tensor
    ) -> None:
        """Score the batches' parts under `codes` [steps, features]. `step` [parts] says which is whose."""
        misses, by_batch = [], codes[step].split([len(batch.sizes) for batch in batches])
        for batch, batch_codes in zip(batches, by_batch, strict=True):
            nll, hit = model.score(batch, batch_codes.to(model.device))
            self.add_nll(source, batch, nll)
            self.add("hit", source, hit)
            misses.append(batch.sum_by_part(~hit).cpu().float())
        is_whole = step.bincount() == 1  # `decode` writes one part.
        self.add("exact", source, (merge_parts(torch.cat(misses)[:, None], step)[:, 0] == 0) & is_whole)


def _score(
    model: SSAE, chunk: ReadChunk, earlier: Tensor, random: np.random.Generator
) -> tuple[_Tally, Tensor]:
    """A chunk's figures and its codes [steps, features]. `earlier` are the codes of the chunk before."""
    tally, steps = _Tally(), step_numbers(chunk.by_trace)
    batched = list(sorted_batches(model, chunk.windows, chunk.states))
    step = torch.from_numpy(np.concatenate([steps[i] for indices, _ in batched for i in indices]))
    batches = [batch for _, batch in batched]
    values = torch.cat([model.activate(batch).values for batch in batches])
    codes, _ = model.bottleneck.to_codes(merge_parts(values.cpu(), step))
    for batch in batches:
        assert batch.states is not None
        tally.add_nll("backbone", batch, -batch.states.logprobs)
    tally.add_decoding("true", model, batches, codes, step)
    # Each step borrows the code of another, from this chunk or the one before.
    if len(pool := torch.cat([codes, earlier])) > 1:
        others = (np.arange(len(codes)) + random.integers(1, len(pool), len(codes))) % len(pool)
        tally.add_decoding("shuffled", model, batches, pool[others], step)
    return tally, codes


@torch.no_grad()
def measure(inputs: Inputs, numbers: Iterable[int] | None = None) -> Evaluation:
    """Evaluate on the traces with these `numbers`, or on all."""
    model = inputs.model
    if not model.decodes:
        raise SSAEError(f"{NO_DECODER} `ssae explain` describes its features.")
    tally, statistics, random = _Tally(), CodeStatistics(model.bottleneck.features), np.random.default_rng(0)
    earlier = torch.empty(0, model.bottleneck.features)
    for chunk in inputs.read_states(numbers, "Evaluating"):
        of_chunk, codes = model.backbone.within_memory(partial(_score, model, chunk, earlier, random))
        tally.include(of_chunk)
        statistics.add(sparse.csr_array(codes.numpy()))
        earlier = codes

    sparsity = statistics.result()
    return Evaluation(
        **asdict(sparsity),
        **asdict(tally.likelihoods("all")),
        token_accuracy=tally.mean("hit", "true"),
        token_accuracy_shuffled_code=tally.mean("hit", "shuffled"),
        exact_match=tally.mean("exact", "true"),
        exact_match_shuffled_code=tally.mean("exact", "shuffled"),
        in_context=tally.likelihoods("seen"),
        not_in_context=tally.likelihoods("new"),
        bandwidth_bits=model.bottleneck.bandwidth_bits(sparsity.l1),
        steps=statistics.steps,
        features=model.bottleneck.features,
        model=model.identity(),
        dtype=model.backbone.precision,
        ssae_version=__version__,
    )
