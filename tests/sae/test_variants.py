import numpy as np
import pytest
import torch
from torch.testing import assert_close

import tiny
from ssae.backbone.layout import SEPARATOR
from ssae.backbone.sharing import SHAREABLE
from ssae.sae.variants import Variant, VariantReader

CASES = [
    *((kind, "frozen") for kind in ("bloom", *sorted(SHAREABLE))),
    ("llama", "paper"),
    ("bloom", "paper"),
]


@pytest.mark.parametrize(("kind", "recipe"), CASES)
def test_a_variant_has_the_activations_of_the_same_step_read_whole(kind, recipe):
    model = tiny.model(tiny.backbone(kind), recipe=recipe)
    model.backbone.batch_tokens = 24  # Several passes over the contexts, and over the variants.
    contexts = [w.ids[:start] for w in tiny.windows(model, tiny.TRACES[:2]) for start in w.parts.start[:3:2]]
    contexts.append(np.array([SEPARATOR], np.int32))
    rewritings = [(300, 301, 302), (300, 301), (300, 305, 302, 7), (9,), (300, 301)]
    variants = [Variant(number, ids) for ids in rewritings for number in range(len(contexts))]
    with torch.no_grad():
        whole = [model.activate(tiny.batch_of_ids(model, contexts[n], ids)).values for n, ids in variants]
    codes, norms = model.bottleneck.to_codes(torch.cat(whole))
    reader = VariantReader(model, contexts)
    assert codes.any()
    for _ in range(2):  # The first reading leaves nothing behind.
        assert_close(reader.read(variants), codes * norms[:, None], atol=5e-3, rtol=1e-3)


def test_layers_above_the_one_that_is_read_are_not_computed():
    model, called = tiny.model(layer=1), []
    for number, layer in enumerate(model.backbone.lm.base_model.layers):
        layer.register_forward_hook(lambda *_, number=number: called.append(number))
    VariantReader(model, [np.array([5, 6, SEPARATOR], np.int32)]).read([Variant(0, (7, 8))])
    assert called == [0, 0]
