from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

import ssae
import tiny

TRACE = tiny.TRACES[0]


@pytest.fixture(scope="module")
def model():
    return tiny.model(step_tokens=24)


@pytest.fixture(scope="module")
def explanation(model, tmp_path_factory):
    moves = {"So 2 + 3 = 5.": "implement", "Let me check.": "verify"}
    steps = tuple(ssae.Step(text, metadata={"move": move}) for text, move in moves.items())
    traces = [ssae.Trace("labelled", "How many?", steps), *tiny.TRACES[:6]]
    return ssae.explain(
        traces, model, tmp_path_factory.mktemp("moves"), minutes=0, held_out_share=0, cache=False
    )


def direction(code, numbers):
    return torch.nn.functional.normalize(code[numbers.start : numbers.stop], dim=0)


def test_a_step_takes_other_behaviours_and_keeps_its_content(model, explanation):
    content, behaviours = model.groups["content"], model.groups["behaviour"]
    editor, text = ssae.StepEditor(model, TRACE, 1, explanation=explanation), "Wait, is that right?"
    move, typical = next(iter(explanation.move_behaviours.items()))
    other = ssae.StepEditor(model, ssae.make_trace(TRACE.question, [TRACE.steps[0].text, text]), 1).code
    for edited, wanted in (
        (editor.with_move(move), direction(torch.tensor(typical), range(len(typical)))),
        (editor.with_behaviours_of(text), direction(other, behaviours)),
    ):
        assert_close(direction(edited, content), direction(editor.code, content))
        assert_close(direction(edited, behaviours), wanted, atol=1e-2, rtol=0)
        assert not torch.allclose(edited, editor.code)
    assert_close(editor.with_behaviours_of(editor.original), editor.code)

    (by_move,) = ssae.steer([TRACE], model, step=1, move=move, explanation=explanation)
    (by_text,) = ssae.steer([TRACE], model, step=1, behaviours_of=text, explanation=explanation)
    assert by_move.steered == editor.decode(editor.with_move(move))
    assert by_text.steered == editor.decode(editor.with_behaviours_of(text))
    strongest = explanation[behaviours.start + int(direction(editor.code, behaviours).argmax())]
    assert by_move.behaviours[0].split()[0] == str(strongest.number)
    assert editor.edit(off=strongest.label)[strongest.number] == 0


@pytest.mark.parametrize(("claim", "name"), [("with numbers", " is named"), ("with “zebra”", "")])
def test_a_name_that_the_step_contradicts_is_left_out(model, explanation, claim, name):
    def claiming(feature):
        return replace(feature, label="is named", behaviour=replace(feature.behaviour, claims=(claim,)))

    features = tuple(claiming(feature) if feature.behaviour else feature for feature in explanation)
    trace = ssae.make_trace(TRACE.question, ["She has 12 pens."])
    (found,) = ssae.steer([trace], model, step=0, on=0, explanation=replace(explanation, features=features))
    assert found.behaviours[0] == found.behaviours[0].split()[0] + name


def test_a_value_on_the_scale_of_activations_gets_a_warning(model, caplog):
    ssae.StepEditor(model, TRACE, 1).edit(set={0: 6})
    assert "divide it by the step's norm" in caplog.text


def test_edits_of_behaviours_that_cannot_be_made_name_the_cause(model, explanation):
    with pytest.raises(ssae.SSAEError, match="no move 'dream'"):
        ssae.steer([TRACE], model, step=0, move="dream", explanation=explanation)
    with pytest.raises(ssae.SSAEError, match="needs an explanation"):
        ssae.steer([TRACE], model, step=0, move="verify")
    with pytest.raises(ssae.SSAEError, match="Give one of"):
        ssae.steer([TRACE], model, step=0, move="verify", behaviours_of="Hmm.")
    with pytest.raises(ssae.SSAEError, match="no behaviour features"):
        ssae.steer(
            [TRACE], tiny.model(behaviours=0, numbers=0, track_code=False), step=0, behaviours_of="Hmm."
        )
