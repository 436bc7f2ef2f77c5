import json

import pytest
import torch
from torch.testing import assert_close

import ssae
import tiny
from ssae import StepEditor, make_trace
from ssae.backbone.layout import SEPARATOR
from ssae.backbone.next_token import Sampler
from ssae.features.editing import edits
from ssae.sae.guidance import Guide

TRACE = tiny.TRACES[0]


@pytest.fixture(scope="module", params=["frozen", "paper"])
def model(request):
    return tiny.model(recipe=request.param, step_tokens=12)


def test_single_edits_leave_the_other_features_alone(model):
    editor = StepEditor(model, TRACE, 1)
    a, b, c = editor.code.topk(3).indices
    idle = int(editor.code.argmin())
    edited = editor.edit(set={a: 0.25}, scale={str(int(b)): 2}, off=c, on=[idle])
    assert (edited != editor.code).sum() == 4
    assert edited[torch.stack([a, b, c])].tolist() == [0.25, 2 * editor.code[b], 0]
    assert edited[idle] == pytest.approx(0.4 * editor.code.norm())
    assert_close(editor.code, model.bottleneck.passed(model.encode(TRACE).codes[1]), atol=1e-3, rtol=0)


def test_the_edits_of_figure_4():
    code, other = torch.tensor([0.6, 0.8, 0, 0]), torch.tensor([0.8, 0, 0.6, 0])
    assert edits.overlap(code, other) == edits.Overlap(shared=(0,), unique=(1,), other_unique=(2,))
    assert_close(edits.modulated(code, other, 0), torch.tensor([0, 1.0, 0, 0]))
    assert_close(edits.exchanged(code, other), torch.tensor([1, 0, 1, 0]) / 2**0.5)
    assert_close([edits.interpolated(code, other, share) for share in (0, 1)], [code, other])
    assert edits.interpolated(code, other, 0.5).norm() == pytest.approx(1)


def test_an_editor_reads_its_context_once_and_decodes_as_the_model_does(model):
    editor, lengths = StepEditor(model, TRACE, 2), []
    codes = [editor.code, editor.edit(on=3), editor.code]
    expected = [model.decode(editor.context, code, edited_from=editor.code) for code in codes]
    network = model.backbone.lm if model.reads_states else model.decoder
    with network.base_model.layers[0].register_forward_pre_hook(
        lambda _, args: lengths.append(args[0].shape[1])
    ):
        assert [editor.decode(code) for code in codes] == expected
    assert sum(length > 5 for length in lengths) == 1


def test_the_command_and_the_editor_agree(trained, data, cli):
    status, out, _ = cli(
        "steer", data, "-m", trained, "--limit=2", "--step=-1", "--set=3=9", "--set=4=9", "--off=5"
    )
    assert status == 0
    assert "{+" in out
    # In 16 bits, what shares a batch can tip a near tie between two tokens.
    model = ssae.SSAE.from_pretrained(trained, dtype="float32")
    (result,) = ssae.steer(TRACE, model, step=-1, set={3: 9, 4: 9}, off=5)
    editor = StepEditor(model, TRACE, -1)
    assert result.original == TRACE.steps[-1].text
    assert result.reconstruction == editor.decode(editor.code) != result.steered
    assert result.steered == editor.decode(editor.edit(set={3: 9, 4: 9}, off=[5]))
    for left_out, text in (("added", result.reconstruction), ("removed", result.steered)):
        assert "".join(piece for kind, piece in result.diff() if kind != left_out) == text


def test_every_trace_gets_a_json_line(trained, tmp_path, capsys):
    from ssae.cli.main import main

    rows = [
        {"id": name, "question": "Q?", "steps": steps} for name, steps in (("a", ["x"]), ("b", ["x", "y"]))
    ]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert (
        main(["steer", str(path), "-m", str(trained), "--step=1", "--on=2", "--max-tokens=3", "--json"]) == 0
    )
    out, err = capsys.readouterr()
    short, long = map(json.loads, out.splitlines())
    assert (short["id"], short["steered"], long["original"]) == ("a", None, "y")
    assert isinstance(long["steered"], str)
    assert "no step 1" in err


def test_a_second_step_must_have_the_same_context(model):
    first, second, third = (make_trace("Q?", list(steps), id=steps) for steps in ("abc", "abd", "aed"))
    (result,) = ssae.steer([first, second], model, step=2, other_trace="abd", interpolate=1)
    editor = StepEditor(model, second, 2)
    assert (result.other, result.steered) == ("d", editor.decode(editor.code))
    assert result.overlap == StepEditor(model, first, 2).overlap("d")
    with pytest.raises(ssae.SSAEError, match="different contexts in traces abc and aed: step 1 differs"):
        StepEditor(model, first, 2).exchange(third)
    with pytest.raises(ssae.SSAEError, match="the question differs"):
        StepEditor(model, first, 0).modulate(TRACE, 2)


def test_the_backbone_goes_on_greedily_from_the_new_step():
    model = tiny.model(step_tokens=6)
    (result,) = ssae.steer(TRACE, model, step=1, on=3, continue_steps=1)
    ids = model.layout.context(ssae.Context(TRACE.question, [TRACE.steps[0].text, result.steered]))
    ids = [model.layout.separator if token == SEPARATOR else token for token in ids]
    for _ in range(6):
        ids.append(int(model.backbone.lm(torch.tensor([ids])).logits[0, -1].argmax()))
    assert result.continuation == (model.layout.text(ids[-6:]),)


def test_features_are_found_by_the_labels_beside_the_model(trained, tmp_path):
    model = ssae.SSAE.from_pretrained(trained)
    with pytest.raises(ssae.SSAEError, match="Run `ssae explain` first"):
        StepEditor(model, TRACE, 0).edit(on="plums")
    model.save_pretrained(tmp_path)
    explanation = ssae.explain(tiny.TRACES[:8], tmp_path, minutes=0)
    labels = [feature.label for feature in explanation]
    feature = next(found for found in explanation if found.label and labels.count(found.label) == 1)
    editor = StepEditor(ssae.SSAE.from_pretrained(tmp_path), TRACE, 0)
    assert editor.edit(set={feature.label: 7})[feature.number] == 7
    with pytest.raises(ssae.SSAEError, match=f"of model {explanation.model}, but this model is"):
        StepEditor(tiny.model(), TRACE, 0, explanation=explanation).edit(on=1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--step=0 --set=999=1", "no feature 999. The model's features are 0 to 127"),
        ("--step=0 --off=-1", "no feature -1"),
        ("--step=0 --set=3", "give FEATURE=NUMBER"),
        ("--step=0 --set=3=nan", "must be a number, 0 or more"),
        ("--step=0 --set=3=1 --off=3", "edited twice"),
        ("--step=0 --on=3 --max-tokens=9999", "writes steps of at most"),
        ("--step=0", "No edit is given"),
        ("--step=50 --on=3", "No trace has a step 50"),
        ("--step=0 --exchange", "needs a second step"),
        ("--step=0 --other=x --interpolate=2", "from 0 to 1"),
        ("--step=0 --other-trace=x --exchange", "No trace has the id 'x'"),
        ("--step=0 --other-trace=planted-0-1 --exchange", "different contexts"),
    ],
)
def test_bad_edits_get_one_message(flags, message, trained, data, cli):
    status, _, err = cli("steer", data, "-m", trained, "--limit=2", *flags.split())
    assert status == 2
    assert message in err


def test_guidance_rules_a_removed_token_out_and_writes_an_added_one_once():
    """Token n sets feature n off. The decoder would write 0, 0, 0 and end, whatever the code."""
    guide, seen = Guide([5 * torch.eye(4)[:2], 5 * torch.eye(4)[2:]], size=5), []
    unedited = torch.tensor([[0.6, 0, 0, 0, 0.8]]).repeat(4, 1)
    codes = unedited.clone()
    codes[1, 0], codes[2, 3], codes[3, 4] = 0, 0.4, 5

    def predict(tokens, live):
        seen.append(float(codes[2, 3]))
        return torch.tensor([[3.0, 2, 0, -99]]).repeat(len(live), 1), torch.full(
            (len(live),), 9.0 * (len(seen) > 3)
        )

    steps = Sampler(0, 1, None, 4).generate(guide.hold(predict, codes, unedited), 4, 9, "cpu")
    assert steps == [[0, 0, 0], [1, 1, 1], [0, 0, 0, 3], [0, 0, 0]]
    assert seen == pytest.approx([0.25] * 4 + [0.15])


def test_under_guidance_a_larger_value_reaches_the_decoder():
    guide, unedited = Guide([5 * torch.eye(4)], size=4), torch.tensor([[1.0, 0, 0, 0]]).repeat(4, 1)
    codes = unedited.clone()
    codes[:, 3] = torch.tensor([0.3, 0.5, 1, 9])
    guided = guide.hold(lambda _, live: (torch.zeros(4, 4), torch.zeros(4)), codes, unedited)
    logits, _ = guided(None, torch.arange(4))
    assert codes[:, 3].tolist() == pytest.approx([0.25, 0.35, 0.85, 8.85])
    assert (logits[:, 3].diff() > 0).all()
    guided(torch.full((4,), 3), torch.arange(4))
    assert codes[:, 3].tolist() == pytest.approx([0.15, 0.25, 0.75, 8.75])


def test_an_edit_that_changes_nothing_is_told(model, caplog):
    first, second = (StepEditor(model, trace, 0).code for trace in tiny.TRACES[:2])
    in_one, in_none = int(((first > 0) & (second == 0)).nonzero()[0]), int((first + second).argmin())
    ssae.steer(tiny.TRACES[:2], model, step=0, scale={in_one: 2}, off=in_none, max_tokens=1)
    assert f"Feature {in_one} is not active in 1 of 2" in caplog.text
    assert f"Feature {in_none} is not active in 2 of 2" in caplog.text
