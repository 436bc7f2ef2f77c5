import pytest
import torch

import ssae
import tiny
from ssae.backbone.batch import Batch
from ssae.backbone.layout import Window
from ssae.sae.digits import Digits

TOKENS = ["+", "Ġ", *"0123456789", "12", "345", "Ġ67", "Ġ8"]


class Vocabulary:
    def get_vocab(self):
        return {text: number for number, text in enumerate(TOKENS)}


def encoded(*tokens, numbers=3):
    digits = Digits(numbers, Vocabulary(), len(TOKENS))
    # The context ends in a digit, which must not count.
    batch = Batch([Window.of_step([TOKENS.index("9")], [TOKENS.index(text) for text in tokens])], "cpu")
    return digits, batch, *digits.encode(batch, torch.ones(len(batch.tokens)))


def spelled(*tokens):
    digits, _, values, triggers = encoded(*tokens)
    return {digits.labels()[n]: int(triggers[0, n]) for n in values[0].nonzero()[:, 0]}


def test_each_digit_sets_off_the_feature_of_its_number_and_place():
    assert spelled("4", "8", "+", "8") == {
        "1st number’s 1st digit is 4": 0,
        "1st number’s 2nd digit is 8": 1,
        "2nd number’s 1st digit is 8": 3,
    }


@pytest.mark.parametrize(
    ("tokens", "single"),
    [(["12", "345"], "12345"), (["12", "Ġ67", "3", "Ġ8"], "12Ġ673Ġ8"), (["1", "+", "345", "+"], "1+345+")],
)
def test_the_features_do_not_depend_on_how_a_tokenizer_cuts_numbers(tokens, single):
    assert spelled(*tokens).keys() == spelled(*single).keys()


def test_numbers_and_places_past_the_slots_set_nothing_off():
    assert spelled(*"12345+6+7+8").keys() == spelled(*"1234+6+7").keys()


def test_the_decoder_is_shown_the_digit_that_is_due():
    digits, batch, values, _ = encoded(*"48+7")
    due = digits.due(batch.by_part(batch.tokens), values)[0, :, :, 0]
    shown = [[int(slot.argmax()) if slot.any() else None for slot in row] for row in due]
    assert shown == [[None, 4], [8, 7], [None, 7], [None, 7], [None, None]]


def test_two_steps_with_the_same_digits_in_another_order_get_other_features():
    model = tiny.model(expansion=8)
    traces = [ssae.make_trace("How many?", [f"She has {number} pens."]) for number in (48, 84)]
    labels = model.built_in_labels()
    found = [{labels[n] for n in labels if trace.codes[0, n] > 0} for trace in model.encode(traces)]
    assert found == [
        {"1st number’s 1st digit is 4", "1st number’s 2nd digit is 8"},
        {"1st number’s 1st digit is 8", "1st number’s 2nd digit is 4"},
    ]


def test_decoding_token_by_token_sees_the_same_code_as_training():
    model = tiny.model(expansion=8, max_active=0)
    trace = tiny.sums(1)[0]
    found, batch = model.encode(trace), tiny.batch(model, [trace])
    with torch.no_grad():
        hidden, _ = model.read_out(batch, found.codes)
        expected = model.backbone.head.logits(hidden[: batch.sizes[0]])

        class Contexts:
            finals = iter(batch.states.final)

            def feed(self, tokens, live):
                return next(self.finals)[None]

        predict, live = (
            model.predictor(
                found.codes[:1, : model.bottleneck.features], batch.tokens[:1], lambda _: Contexts()
            ),
            torch.tensor([0]),
        )
        fed = [None, *batch.tokens[1 : batch.sizes[0], None]]
        stepwise = torch.cat([predict(token, live)[0] for token in fed])
    torch.testing.assert_close(stepwise, expected, atol=1e-3, rtol=1e-3)
