import json

import pytest

import ssae
import stores
import tiny
from ssae.cli.main import main
from ssae.store.inputs import Inputs


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    lines = ["set up: Ana has pens", "check: Is it?", "check: Yes", "---", "work: [red]Many more pens\x1b"]
    fields = [{"model": "R1", "k": 1}, {"model": "QwQ", "k": 2}, {"model": "R1-Distill", "k": 3.0}, {}]
    traces = [stores.trace(f"q{n}", lines, metadata=metadata) for n, metadata in enumerate(fields)]
    return stores.write(tmp_path_factory.mktemp("store"), traces)


def test_a_step_comes_with_its_trace_place_and_neighbours(store, capsys):
    assert main(["find", str(store), "--move", "check", "--mark", "doubt", "--json"]) == 0
    lines = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [(line["id"], line["step"]) for line in lines] == [(f"t-q{n}", 1) for n in range(4)]
    assert (lines[0]["before"], lines[0]["text"], lines[0]["after"]) == (["Ana has pens"], "Is it?", ["Yes"])


def test_a_feature_ranks_by_activation_and_a_short_list_puts_repeats_last(store):
    assert [step.step for step in ssae.find(store, feature=0)] == [3] * 4 + [0] * 4
    assert [step.step for step in ssae.find(store, feature=0, top=2)] == [3, 0]
    assert [step.step for step in ssae.find(store, feature=0, top=2, order="data")] == [0, 3]
    assert set(ssae.find(store, feature=0, thinking_only=True).to_pandas()["step"]) == {0}
    assert ssae.find(store, feature=1).to_pandas().empty


@pytest.mark.parametrize(
    ("where", "traces"),
    [
        (["model=R1"], [0]),
        (["model=R1", "model=QwQ"], [0, 1]),
        (["model!=R1"], [1, 2]),
        (["model~r1", "k>=2"], [2]),
        (["model!~r1"], [1]),
        (["k=3"], [2]),
    ],
)
def test_filters_choose_traces(store, where, traces):
    assert [step.trace for step in ssae.find(store, move="work", where=where)] == traces


def test_a_step_is_printed_as_text(store, cli):
    assert "> [red]Many more pens\\x1b" in cli("find", store, "--move", "work")[1]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({}, "Say what to find"),
        ({"move": "verify"}, "set up, work, check"),
        ({"feature": 6}, "from 0 to 5"),
        ({"move": "work", "top": 0}, "top is 0"),
        ({"like": "Hmm."}, "needs the model"),
    ],
)
def test_a_bad_request_is_named(store, asked, message):
    with pytest.raises(ssae.SSAEError, match=message):
        ssae.find(store, **asked)


def test_likeness_goes_by_what_a_step_does_and_not_by_its_words(store, tmp_path, monkeypatch):
    def read_as_a_check(inputs):
        lines = [
            [f"{'check' if 'Surely' in s.text else 'work'}: {s.text}" for s in t.steps] for t in inputs.traces
        ]
        return ssae.CodeStore(stores.write(tmp_path, [stores.trace("q", each) for each in lines])).encoded()

    monkeypatch.setattr(Inputs, "encoded", read_as_a_check)
    found = ssae.find(store, like="Surely many more pens")
    assert [step.text for step in found.steps[:8]] == ["Yes"] * 4 + ["Is it?"] * 4
    assert found[0].score == pytest.approx(1)


def test_a_model_finds_the_text_itself_to_be_most_like_it(with_head):
    text = "zig zag zig"
    traces = [ssae.make_trace(t.question, [t.steps[0].text, text, t.steps[-1].text]) for t in tiny.TRACES[:6]]
    assert ssae.find(traces, with_head, like=text)[0].text == text


def test_the_command_takes_several_examples(with_head, tmp_path, cli):
    texts = ["zig zag zig", "hop hop hop"]
    traces = [ssae.make_trace(t.question, [t.steps[0].text, *texts]) for t in tiny.TRACES[:6]]
    ssae.encode(traces, with_head, tmp_path / "codes")
    status, out, _ = cli("find", tmp_path / "codes", "--like", texts[0], "--like", texts[1], "--top", 2)
    assert status == 0
    assert all(f"> {text}" in out for text in texts)
    assert "shares: " in out
