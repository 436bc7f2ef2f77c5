"""Eq. 9: a linear probe and the paper's MLP, trained in one way on every input."""

import copy
import math

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from ssae.checking.probes.probe_config import Kind
from ssae.checking.probes.targets import ProbeTask
from ssae.checking.probes.views import Matrix

_WIDTHS = (1024, 512)  # The paper's.
_BATCH = 256
_LEAST_UPDATES, _MOST_UPDATES = 12, 200
"""A round is an epoch, kept within these bounds. The validation loss is measured after each."""
_MOST_ROUNDS, _MOST_SETBACKS = 30, 3
_LEAST_GAIN = 0.005
"""A round that lowers the validation loss by less than this share is a setback."""


def standardised(matrix: Matrix, rows: np.ndarray) -> Tensor:
    """Columns centred and scaled by `rows`. One that hardly varies, as a rare feature, is not blown up."""
    values = torch.from_numpy(matrix.toarray() if isinstance(matrix, sparse.csr_array) else matrix).float()
    spread, centre = torch.std_mean(values[rows], 0, correction=0)
    return (values - centre) / ((spread + spread.mean()) / 2).clamp_min(1e-6)


def _network(kind: Kind, width: int, naive: Tensor) -> nn.Module:
    """A probe that starts as the naive baseline."""
    layers: list[nn.Module] = []
    for hidden in _WIDTHS if kind == "mlp" else ():
        layers += [nn.Linear(width, hidden), nn.ReLU()]
        width = hidden
    last = nn.Linear(width, len(naive))
    with torch.no_grad():
        last.weight.zero_()
        last.bias.copy_(naive)
    return nn.Sequential(*layers, last)


def fit(
    kind: Kind, values: Tensor, task: ProbeTask, training: np.ndarray, validation: np.ndarray, seed: int
) -> nn.Module:
    """Train with Adam from a high rate. After each setback, go on from the best state at a quarter of it."""
    device, wanted = values.device, task.wanted.to(values.device)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = _network(kind, values.shape[1], task.naive).to(device)
    # A linear probe's outputs move with the root of its width, so its rate falls with that.
    rate = 1e-3 if kind == "mlp" else (0.1 if len(task.naive) == 1 else 0.3) / math.sqrt(values.shape[1])
    optimizer = torch.optim.AdamW(network.parameters(), rate, fused=device.type != "mps")
    updates = min(max(len(training) // _BATCH, _LEAST_UPDATES), _MOST_UPDATES)
    random = np.random.default_rng(seed)

    @torch.no_grad()
    def validation_loss() -> float:
        return float(task.loss(network(values[validation]), wanted[validation]))

    best, lowest, setbacks = copy.deepcopy(network.state_dict()), validation_loss(), 0
    for _ in range(_MOST_ROUNDS):
        size = min(_BATCH, len(training))
        for batch in np.resize(random.permutation(training), (updates, size)):
            optimizer.zero_grad()
            with torch.enable_grad():
                task.loss(network(values[batch]), wanted[batch]).backward()
            optimizer.step()
        is_setback = not (loss := validation_loss()) < (1 - _LEAST_GAIN) * lowest
        if loss < lowest:
            best, lowest = copy.deepcopy(network.state_dict()), loss
        if is_setback:
            network.load_state_dict(best)
            optimizer.param_groups[0]["lr"] /= 4
            if (setbacks := setbacks + 1) == _MOST_SETBACKS:
                break
    return network.requires_grad_(False)
