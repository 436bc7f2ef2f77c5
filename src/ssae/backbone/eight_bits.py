"""The lower layers of a Llama model with their matrix products in 8 bits, for CPUs without bfloat16.

A few dimensions of a transformer's states are far larger than the rest, and would leave the others hardly any
of 8 bits. So every input is first turned by a random rotation, which spreads them out, as in QuaRot (Ashkboos
et al., 2024). All rotations but one are folded into the weights. Each token has a scale of its own, so its
state does not depend on what else is read.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ssae.backbone.byte_product import LARGEST, ZERO, ByteProduct, has_byte_products, rounded_rows
from ssae.errors import SSAEError, flag

_BLOCK = 64
"""The feed-forward layer's inner state is rotated in blocks of at most this many numbers."""
_TOKENS_AT_ONCE = 256
"""The feed-forward layer takes so many tokens at a time, so that its inner state stays in the CPU's cache."""


def require_eight_bits(config: Any, device: torch.device) -> None:
    if device.type != "cpu" or not has_byte_products():
        raise SSAEError(f"{flag('dtype')} int8 needs an x86 CPU with AVX2, as the device.")
    if (
        config.model_type not in ("llama", "smollm3")
        or getattr(config, "sliding_window", None)
        or config.attention_bias
        or config.mlp_bias
        or config.hidden_act != "silu"
    ):
        raise SSAEError(
            f"{flag('dtype')} int8 needs a backbone with Llama's architecture, such as SmolLM2 or SmolLM3."
        )


def _rotation(size: int) -> Tensor:
    return torch.linalg.qr(torch.randn(size, size, generator=torch.Generator().manual_seed(0)))[0]


def _in_blocks(rows: Tensor, rotation: Tensor) -> Tensor:
    """Rotate each run of `len(rotation)` columns."""
    return (rows.reshape(-1, len(rotation)) @ rotation).view(rows.shape)


def _as_bytes(rows: Tensor) -> tuple[Tensor, Tensor]:
    """[tokens, n] as unsigned bytes, and the scale of each token [tokens, 1]."""
    scales = rows.abs().amax(1, keepdim=True).clamp_min_(1e-12) / LARGEST
    return torch.addcdiv(torch.tensor(ZERO + 0.5), rows, scales).to(torch.uint8), scales


def _product(weight: Tensor) -> ByteProduct:
    return ByteProduct(*rounded_rows(weight))


class _Layer:
    """One layer, over a residual stream that has been turned by `turn`."""

    def __init__(self, layer: Any, turn: Tensor) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self._head_size, self._epsilon = attention.head_dim, layer.input_layernorm.variance_epsilon
        self._has_positions = getattr(attention, "use_rope", True)  # Every fourth layer of SmolLM3 has none.
        projections = attention.q_proj, attention.k_proj, attention.v_proj
        self._heads = [len(projection.weight) // self._head_size for projection in projections]
        query, key, value = (projection.weight for projection in projections)
        of_values = _rotation(self._head_size)
        self._of_inner = _rotation(math.gcd(mlp.down_proj.in_features, _BLOCK))

        fused = torch.cat([self._paired(query), self._paired(key), _in_blocks(value.T, of_values).T])
        self._attend = _product(fused * layer.input_layernorm.weight @ turn)
        self._out = _product(turn.T @ _in_blocks(attention.o_proj.weight, of_values))
        gains = layer.post_attention_layernorm.weight
        self._gate, self._up = (_product(each.weight * gains @ turn) for each in (mlp.gate_proj, mlp.up_proj))
        self._down = _product(turn.T @ _in_blocks(mlp.down_proj.weight, self._of_inner))

    def _paired(self, weight: Tensor) -> Tensor:
        """Rows in the order in which the rotary embedding is one product of complex numbers."""
        return weight.unflatten(0, (-1, 2, self._head_size // 2)).transpose(1, 2).flatten(0, 2)

    def _normalised(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Bytes and scales, after the RMS norm. A rotation does not change that norm."""
        whole, scales = _as_bytes(states)
        squares = torch.linalg.vector_norm(states, dim=1, keepdim=True).square() / states.shape[1]
        return whole, scales * (squares + self._epsilon).rsqrt()

    def add_to(self, states: Tensor, phases: Tensor) -> None:
        """Pass `states` [sequences, tokens, d] through, in place. `phases` are [tokens, 1, head size / 2]."""
        rows = states.flatten(0, 1)
        whole, scales = self._normalised(rows)
        heads = self._attend(whole).mul_(scales).view(*states.shape[:2], -1, self._head_size)
        if self._has_positions:
            queries_and_keys = heads[:, :, : self._heads[0] + self._heads[1]]
            torch.view_as_complex(queries_and_keys.unflatten(3, (-1, 2))).mul_(phases)
        query, key, value = heads.transpose(1, 2).split(self._heads, 1)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
        whole, scales = _as_bytes(attended.transpose(1, 2).reshape(len(rows), -1))
        rows.addcmul_(self._out(whole), scales)

        for some in rows.split(_TOKENS_AT_ONCE):
            whole, scales = self._normalised(some)
            inner = F.silu(self._gate(whole).mul_(scales), inplace=True).mul_(self._up(whole))
            whole, inner_scales = _as_bytes(_in_blocks(inner, self._of_inner))
            some.addcmul_(self._down(whole), scales * inner_scales)


class EightBitLayers:
    """The first `layers` layers of `body`, a Llama model in float32."""

    @torch.no_grad()
    def __init__(self, body: Any, layers: int) -> None:
        self._embed, self._rotary = body.embed_tokens, body.rotary_emb
        self._turn = _rotation(body.config.hidden_size)
        self._layers = [_Layer(layer, self._turn) for layer in body.layers[:layers]]

    @torch.no_grad()
    def __call__(self, ids: Tensor) -> Tensor:
        """[sequences, tokens] to the states after the last layer, [sequences, tokens, d]."""
        states = self._embed(ids) @ self._turn
        cosines, sines = (
            half[0].chunk(2, 1)[0] for half in self._rotary(states, torch.arange(ids.shape[1])[None])
        )
        phases = torch.complex(cosines, sines)[:, None]
        for layer in self._layers:
            layer.add_to(states, phases)
        return states @ self._turn.T
