"""`evaluate`: whether the code matters, and whether it carries what the context lacks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ssae._version import __version__
from ssae.codes.statistics import CodeStatistics, Sparsity
from ssae.console import progress
from ssae.files import Format, PathLike
from ssae.model.base import SSAE
from ssae.model.batch import Batch
from ssae.model.bottleneck import bandwidth_bits, to_codes
from ssae.model.encoding import merge_parts, sorted_batches, step_numbers
from ssae.model.layout import Window
from ssae.settings import Use
from ssae.store.corpus import Data
from ssae.store.inputs import Inputs
from ssae.validation import checked, typed

FORMAT = Format("ssae-evaluation", 1)
RECORD = "evaluation.json"


@dataclass(frozen=True)
class Likelihoods:
    """Nats per token, on some of the tokens. None where there are none."""

    nll: float | None
    nll_shuffled_code: float | None
    nll_backbone: float | None
    tokens: int


@dataclass(frozen=True)
class Evaluation(Sparsity):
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
    record = FORMAT.read(path)
    inputs = record.pop("inputs", None)
    return checked(Evaluation, record, str(path)), inputs


def evaluate(data: Data, model: SSAE | PathLike | None = None, **settings: Any) -> Evaluation:
    """Measure reconstruction and sparsity. `settings` are the flags of `ssae evaluate`, with underscores."""
    (use,) = typed(settings, Use)
    inputs = Inputs.open(data, model, use, answers=False)
    return measure(inputs, np.ones(len(inputs.corpus), bool))


def _in_context(windows: Sequence[Window]) -> np.ndarray:
    """[rows]: whether the target occurs before its step. False for END."""
    found = []
    for window in windows:
        for start, end, _, offset, _ in window.parts.tolist():
            found += [np.isin(window.ids[start:end], window.ids[: max(start - offset, 0)]), np.zeros(1, bool)]
    return np.concatenate(found)


class _Tally:
    def __init__(self) -> None:
        self._sums: Counter[tuple[str, str]] = Counter()
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, figure: str, source: str, values: Tensor) -> None:
        self._sums[figure, source] += values.sum().item()  # type: ignore[assignment]
        self._counts[figure, source] += len(values)

    def mean(self, figure: str, source: str) -> Any:
        count = self._counts[figure, source]
        return self._sums[figure, source] / count if count else None

    def likelihoods(self, figure: str) -> Likelihoods:
        means = (self.mean(figure, source) for source in ("own", "shuffled", "backbone"))
        return Likelihoods(*means, tokens=self._counts[figure, "own"])  # type: ignore[misc]


def _tally_batch(model: SSAE, batch: Batch, codes: dict[str, Tensor], tally: _Tally) -> dict[str, Tensor]:
    """Add the batch's tokens to `tally`, and return for each source of codes the [parts] that missed."""
    assert batch.states is not None
    seen = torch.from_numpy(_in_context(batch.windows)).to(model.device)
    nlls, missed = {"backbone": -batch.states.logprobs}, {}
    for source, own in codes.items():
        nlls[source], hit = model.score(batch, own)
        tally.add("hit", source, hit)
        missed[source] = batch.sum_by_part(~hit).cpu().float()
    for source, nll in nlls.items():
        tally.add("all", source, nll)
        tally.add("seen", source, nll[seen])
        tally.add("new", source, nll[~seen & (batch.remaining > 0)])
    return missed


@torch.no_grad()
def measure(inputs: Inputs, chosen: np.ndarray) -> Evaluation:
    """Evaluate on the windows of the corpus where `chosen`, which holds whole traces."""
    model, corpus = inputs.model, inputs.corpus
    traces = [own for own in corpus.by_trace() if own and chosen[own.start]]
    inputs.states.reserve(corpus.take(np.flatnonzero(chosen)))
    tally, statistics, random = _Tally(), CodeStatistics(model.features), np.random.default_rng(0)
    earlier = torch.empty(0, model.features)

    with progress("Evaluating", corpus.tokens[chosen].sum()) as advance:
        for chunk in inputs.chunks(enumerate(traces), advance):
            laid_out = [own for _, own in chunk]
            windows = [window for own in laid_out for window in own]
            steps = step_numbers(laid_out)
            batches = list(sorted_batches(model, windows, inputs.states.read(windows)))
            step = torch.from_numpy(np.concatenate([steps[i] for indices, _ in batches for i in indices]))
            values = torch.cat([model.activate(batch).values for _, batch in batches])
            codes, _ = to_codes(merge_parts(values.cpu(), step), model.config)
            statistics.add(sparse.csr_array(codes.numpy()))

            sources = {"own": codes[step].to(model.device)}
            if len(pool := torch.cat([codes, earlier])) > 1:
                others = (np.arange(len(codes)) + random.integers(1, len(pool), len(codes))) % len(pool)
                sources["shuffled"] = pool[others][step].to(model.device)
            earlier, first, missed = codes, 0, []
            for _, batch in batches:
                parts = slice(first, first := first + len(batch.sizes))
                missed.append(_tally_batch(model, batch, {k: v[parts] for k, v in sources.items()}, tally))
            for source in sources:
                misses = merge_parts(torch.cat([own[source] for own in missed])[:, None], step)
                # `decode` writes one part.
                tally.add("exact", source, (misses[:, 0] == 0) & (step.bincount() == 1))

    sparsity = statistics.result()
    return Evaluation(
        **asdict(sparsity),
        **asdict(tally.likelihoods("all")),
        token_accuracy=tally.mean("hit", "own"),
        token_accuracy_shuffled_code=tally.mean("hit", "shuffled"),
        exact_match=tally.mean("exact", "own"),
        exact_match_shuffled_code=tally.mean("exact", "shuffled"),
        in_context=tally.likelihoods("seen"),
        not_in_context=tally.likelihoods("new"),
        bandwidth_bits=bandwidth_bits(sparsity.l1, model.config.noise, model.features),
        steps=statistics.steps,
        features=model.features,
        model=model.identity(),
        dtype=model.backbone.precision,
        ssae_version=__version__,
    )
