import numpy as np
import pytest
import torch
import torch.nn.functional as F

import ssae
import tiny
from ssae import SSAEError, make_trace
from ssae.backbone.layout import Window
from ssae.sae.dictionary import Dictionary
from ssae.sae.vectors import StepVectors, novelty, token_weights


@pytest.fixture(scope="module")
def model():
    return tiny.model()


def test_a_kind_of_step_that_many_questions_share_gets_a_feature_and_a_loop_does_not():
    torch.manual_seed(0)
    kinds, loop = F.normalize(torch.randn(6, 48)), F.normalize(torch.randn(1, 48))
    kind, questions = (
        torch.randint(6, (600,)),
        torch.cat([torch.randint(1, 40, (600,)), torch.zeros(600).long()]),
    )
    vectors = F.normalize(torch.cat([kinds[kind] + 0.08 * torch.randn(600, 48), loop.expand(600, -1)]))
    dictionary = Dictionary(48, features=24, active=3)
    dictionary.fit(vectors.half(), questions)
    activations = dictionary(vectors[:600])
    assert (activations > 0).sum(1).max() == 3
    assert ((kinds @ dictionary.encoder.T).amax(1) > 0.95).all()
    assert ((dictionary.encoder @ loop.T) > 0.9).sum() <= 1
    assert F.cosine_similarity(activations @ dictionary.decoder, vectors[:600]).mean() > 0.8


def test_one_long_question_leaves_most_features_to_the_others():
    torch.manual_seed(0)
    short = F.normalize(F.pad(torch.randn(400, 16), (0, 16)))
    long = F.normalize(F.pad(torch.randn(4000, 16), (16, 0)))
    dictionary = Dictionary(32, features=40, active=2)
    dictionary.fit(torch.cat([short, long]), torch.cat([torch.arange(400) % 2 + 1, torch.zeros(4000).long()]))
    assert (dictionary.encoder[:, :16].norm(dim=1) > 0.9).sum() > 20


def test_a_word_weighs_more_than_a_common_one_a_digit_or_one_of_the_question():
    texts = ["typo", "the", "7", "apples", "pears", "x"]
    windows = []
    for number in range(60):
        question = [3 + number % 2, 100 + number]
        step = [1] * 6 + [5] * 200 + ([0, 2, question[0]] if number % 3 == 0 else [])
        windows.append(Window.of([*question, -1, *step], [(3, 3 + len(step), 0, 0, 2 + len(step))], 2))
    typo, *others = token_weights(windows, 6, texts.__getitem__)[:4]
    assert all(typo > 5 * other for other in others)


def test_novelty_is_above_1_where_training_steps_do_not_vary():
    torch.manual_seed(0)
    spread = torch.cat([torch.ones(16), torch.full((16,), 0.05)])
    vectors = StepVectors(32, vocabulary=1)
    vectors.fit(torch.randn(2000, 3, 32) * spread)
    assert (novelty(vectors.excess(torch.randn(2000, 3, 32) * spread)) > 1).float().mean() < 0.03
    assert (novelty(vectors.excess(torch.randn(100, 3, 32))) > 1).all()


def test_concepts_leave_the_other_features_and_the_decoder_as_they_are(model):
    plain = tiny.model(concepts=0)
    plain.load_weights({name: w for name, w in model.weights().items() if not name.startswith("concepts.")})
    with_concepts, without = model.encode(tiny.TRACES[0]), plain.encode(tiny.TRACES[0])
    assert model.groups["concept"] == range(plain.features, model.features)
    torch.testing.assert_close(with_concepts.codes[:, : plain.features], without.codes)
    texts = [
        each.decode(e.contexts, e.codes, max_tokens=4)
        for each, e in ((model, with_concepts), (plain, without))
    ]
    assert texts[0] == texts[1]
    expected = model.concepts.dictionary(with_concepts.vectors)
    torch.testing.assert_close(with_concepts.activations[:, plain.features :], expected)
    with pytest.raises(SSAEError, match="is a concept feature"):
        ssae.StepEditor(model, tiny.TRACES[0], 0).edit(on=plain.features)


def test_a_store_keeps_each_steps_vector_in_a_byte_for_each_number(model, tmp_path):
    trace = make_trace("How many?", ["She has 3 pens.", "", "So 3 + 4 = 7."])
    stored, encoded = next(ssae.encode([trace], model, tmp_path / "codes").encoded()), model.encode(trace)
    np.testing.assert_allclose(stored.vectors, encoded.vectors, atol=0.01)
    assert len(stored.rows["vector"][0].as_py()) == encoded.vectors.shape[1]
    assert not stored.activations[[1]].nnz
