"""A model's matrix products in 8 bits, for CPUs: half the memory of float32, and faster.

As in LLM.int8() (Dettmers et al., 2022), the few input columns with outliers stay in floating point.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ssae.backbone.byte_product import LARGEST, ZERO, ByteProduct, has_byte_products, rounded_rows
from ssae.errors import SSAEError, flag

_OUTLIERS = 32
_TINY = 1e-12


class Int8Linear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        has_vnni = bool(torch.cpu.get_capabilities().get("avx512_vnni"))
        whole, self.scales = rounded_rows(layer.weight.detach().float(), all_bits=has_vnni)
        self.product, self.columns = ByteProduct(whole, self.scales), whole.T.contiguous()
        self.bias = layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        sizes = rows.abs()
        excess = (sizes / sizes.mean(1, keepdim=True).clamp_min(_TINY)).amax(0)
        outliers = excess.topk(min(_OUTLIERS, len(excess) // 8)).indices
        scales = sizes.index_fill_(1, outliers, 0).amax(1, keepdim=True).clamp_min(_TINY) / LARGEST
        whole = (rows / scales).index_fill_(1, outliers, 0).add_(ZERO + 0.5).to(torch.uint8)
        outputs = self.product(whole)
        outputs.mul_(scales).addmm_(rows[:, outliers], self.columns[outliers] * self.scales)
        return (outputs if self.bias is None else outputs + self.bias).unflatten(0, inputs.shape[:-1])


def in_8_bits(model: Any) -> Any:
    """`model`, changed in place. All but its linear layers become float32."""
    if not has_byte_products():
        raise SSAEError(
            f"8-bit products need an x86 CPU with AVX2, and oneDNN. Leave out {flag('llm_int8')}."
        )
    places = [
        (parent, name)
        for parent in model.modules()
        for name, child in parent.named_children()
        if type(child) is nn.Linear
    ]
    # GPT-2 has layers of its own kind, and Mamba reads its layers' weights directly.
    if len(places) < 2 or getattr(model, "_is_stateful", False):
        raise SSAEError(
            f"A {model.config.model_type} model cannot run in 8 bits. Leave out {flag('llm_int8')}."
        )
    for parent, name in places:
        setattr(parent, name, Int8Linear(getattr(parent, name)))
    return model.float()
