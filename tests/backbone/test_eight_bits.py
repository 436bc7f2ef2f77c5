import pytest
import torch
import torch.nn.functional as F

import tiny
from ssae import SSAEError

pytestmark = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="8 bits need AVX2")


@pytest.mark.parametrize(("kind", "changes"), [("llama", {}), ("smollm3", {"no_rope_layer_interval": 1})])
def test_states_in_8_bits_are_near_those_in_float32_and_do_not_depend_on_the_batch(kind, changes):
    folder = tiny.backbone(kind, **changes)
    exact, rough = tiny.model(folder), tiny.model(folder, dtype="int8")
    windows = tiny.windows(exact, tiny.TRACES[:12])
    wanted, found = (model.read_states(windows, codes_only=True) for model in (exact, rough))
    assert rough.backbone.precision == "int8" and not torch.equal(wanted.middle, found.middle)
    assert F.cosine_similarity(wanted.middle.float(), found.middle.float()).min() > 0.98
    alone = rough.read_states(windows[3:4], codes_only=True)
    torch.testing.assert_close(alone.middle, found.split(windows)[3].middle, atol=0.02, rtol=0)


def test_another_architecture_is_refused():
    with pytest.raises(SSAEError, match="Llama's architecture"):
        tiny.model(tiny.backbone("gpt2"), dtype="int8")
