"""A matrix product in 8 bits on the CPU, through oneDNN."""

import torch
from torch import Tensor

LARGEST, ZERO = 127, 128
"""An input is an unsigned byte, which lies at most `LARGEST` from `ZERO`."""


def has_byte_products() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx2")) and torch.backends.mkldnn.is_available()


def rounded_rows(weight: Tensor, all_bits: bool = False) -> tuple[Tensor, Tensor]:
    """[outputs, inputs] as signed bytes, and the scale of each output.

    Without VNNI, pairs of products are summed in 16 bits, which weights of `all_bits` would overflow.
    """
    scales = weight.abs().amax(1).clamp_min(1e-12) / (LARGEST if all_bits else LARGEST // 2)
    return (weight / scales[:, None]).round_().to(torch.int8), scales


class ByteProduct:
    """A matrix from `rounded_rows` that multiplies bytes. The caller applies the scales of the inputs."""

    def __init__(self, whole: Tensor, scales: Tensor) -> None:
        packed = torch.ops.onednn.qlinear_prepack(whole, None)
        self._weight = packed, scales, torch.zeros(len(whole), dtype=torch.long), None

    def __call__(self, rows: Tensor) -> Tensor:
        """[rows, inputs] to float32 [rows, outputs]."""
        as_floats = 1.0, 0, torch.float32
        return torch.ops.onednn.qlinear_pointwise(rows, 1.0, ZERO, *self._weight, *as_floats, "none", [], "")
