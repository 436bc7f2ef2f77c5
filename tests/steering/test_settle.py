import json

import pytest

import mock_server
import ssae
import thinkers
import tiny
from mock_server import started
from ssae.errors import SSAEError
from ssae.llm.forcing import LEAD
from ssae.moves.ribbon import Legend, Ribbon, ribbon_html
from ssae.store.events import Events

STEPS = [
    "Let me read the question.",
    "It could be 5 at first sight.",
    "Let me work it out properly.",
    "No, the sum comes to 7.",
    "Let me check that again.",
    "Yes, that is what I get.",
]
THINKING = "<think>\n" + "\n\n".join(STEPS)


def answer_after(thinking):
    return "7" if "comes to 7" in thinking else "5" if "be 5" in thinking else "1"


@pytest.fixture
def traces(tmp_path):
    rows = [
        {"id": f"t{n}", "question": f"What is {n} plus {7 - n}?", "gold": "7", "half": n % 2}
        | {"response": f"{THINKING}\n</think>\n\nThe answer is 7."}
        for n in range(8)
    ]
    rows.append({"id": "cut", "question": "And 3 plus 4, again?", "response": THINKING, "half": 0})
    (tmp_path / "traces.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return tmp_path / "traces.jsonl"


@pytest.fixture
def served(server):
    thinkers.answers_when_asked(server, "vLLM", answer_after)
    return {"llm": "mock", "llm_url": server.url}


@pytest.mark.parametrize("kind", ["vLLM", "llama-server", "Ollama"])
def test_each_trace_gets_its_flips_and_the_step_where_it_settles(server, served, traces, with_head, kind):
    thinkers.answers_when_asked(server, kind, answer_after)
    settling = ssae.settle(traces, with_head, **served)
    first, *_, cut_off = settling
    assert [(cut.step, cut.answer) for cut in first.cuts] == list(enumerate("1155777", -1))
    assert [cut.probability for cut in first.cuts] == pytest.approx([0.95] * 7)
    assert (first.flips, first.settled_step) == ((1, 3), 3)
    assert (cut_off.flips, cut_off.settled_step) == ((1, 3), None)
    assert settling.after_settling.value == pytest.approx(1 - first.cuts[4].tokens / first.tokens)
    assert [settling.budgets[at].accuracy.value for at in (0, -1)] == [0, 1]
    assert f"{THINKING}\n</think>\n\n{LEAD}" in map(started, server.bodies)
    assert "In 1 of 9 traces it cannot be told" in " ".join(settling.findings)
    assert len(settling.to_pandas()) == 9 * 7


def test_few_cuts_are_spread_from_no_thinking_to_all_of_it(served, traces, with_head):
    (first, *others) = ssae.settle(traces, with_head, cuts=3, where="half=1", **served)
    assert [cut.step for cut in first.cuts] == [-1, 2, 5] and first.settled_step == 5
    assert (first.id, len(others)) == ("t1", 3)


def test_the_store_carries_the_findings_and_is_not_read_again(
    served, traces, with_head, tmp_path, backbone_reads
):
    ssae.annotate(traces, with_head, tmp_path / "store")
    backbone_reads.clear()
    settling = ssae.settle(tmp_path / "store", out=tmp_path / "out", **served)
    assert not backbone_reads
    assert ssae.Settling.load(tmp_path / "out") == settling
    table = ssae.table(tmp_path / "out/codes")
    assert table["settled_step"].tolist()[:8] == [3] * 8 and table["answer_flips"].tolist() == [2] * 9
    steps = ssae.CodeStore(tmp_path / "out/codes").to_pandas()
    assert steps["forced_answer"].tolist()[:6] == list("155777")
    trace, legend = ssae.CodeStore(tmp_path / "out/codes").trace(0), Legend.of(["plan"], [])
    ribbon = Ribbon.of(trace, ["plan"] * 7, [()] * 7, legend)
    assert (ribbon.settled, ribbon.flips) == (3, [1, 3]) and "answer settled" in ribbon_html(ribbon, legend)
    assert ssae.settle(tmp_path / "store", out=tmp_path / "out", **served) == settling
    with pytest.raises(SSAEError, match="other answers"):
        ssae.settle(tmp_path / "store", out=tmp_path / "out", cuts=3, **served)


def test_the_move_of_the_steps_that_flip_the_answer_is_found(served, traces, with_head, monkeypatch):
    """Steps 1 and 3 flip it, and are `implement`. Steps 4 and 5 are `verify`, and come too late."""
    named = Events.named

    def by_place(events, table):
        has, steps = named(events, table) & False, table["step"].to_numpy()
        for name, places in {"implement": [1, 3], "plan": [0, 2], "verify": [4, 5]}.items():
            has[:, events.moves.index(name)] = (steps[:, None] == places).any(1)
        return has

    monkeypatch.setattr(Events, "named", by_place)
    found = {event.label: event for event in ssae.settle(traces, with_head, **served).with_flips}
    shares = {name: (found[name].at_flips, found[name].elsewhere) for name in ("implement", "plan", "verify")}
    assert shares == {"implement": (1, 0), "plan": (0, 1), "verify": (0, 0)}
    assert found["implement"].q < 0.05 < found["verify"].q


def test_samples_are_asked_as_they_were_sampled(server, served, with_head, tmp_path):
    thinkers.answers_when_asked(server, "vLLM", answer_after, f"{THINKING}\n</think>\n\nIt is 7.")
    mode = {"system_prompt": "Be brief.", "instruction": "Think hard."}
    ssae.sample(tiny.TRACES[:1], tmp_path / "samples.jsonl", samples=1, **mode, **served)
    prompt = server.bodies[-1]["prompt"]
    ssae.settle(tmp_path / "samples.jsonl", with_head, **served)
    assert "Be brief." in prompt and all(body["prompt"].startswith(prompt) for body in server.bodies)


def test_thinking_is_switched_on_where_the_template_would_close_it(
    server, served, traces, with_head, monkeypatch
):
    template = mock_server.template
    monkeypatch.setattr(
        mock_server, "template", lambda turns, enable_thinking=False: template(turns, enable_thinking)
    )
    assert ssae.settle(traces, with_head, limit=1, **served).settings["enable_thinking"] is True
    assert {started(body).count("<think>") for body in server.bodies} == {1}
    ssae.settle(traces, with_head, limit=1, enable_thinking=False, **served)
    assert started(server.bodies[-1]).startswith("<think></think>")
    assert started(server.bodies[-1]).count("think>") == 2


def test_cuts_past_the_window_are_left_out(monkeypatch, with_head):
    thinkers.give_grammar(monkeypatch)
    long = ssae.make_trace("Count.", [f"So that makes {number} of them." for number in range(60)])
    (settled,) = ssae.settle([long], with_head, llm=tiny.backbone(chat=True), cuts=12)
    assert 2 < len(settled.cuts) < 12 and settled.settled_step is None


def test_a_server_that_takes_no_raw_prompt_is_refused(server, traces, with_head):
    with pytest.raises(SSAEError, match="cannot go on exactly"):
        ssae.settle(traces, with_head, llm="mock", llm_url=server.url)


@pytest.mark.draws
def test_the_command_asks_a_local_model_and_draws_its_plot(cli, monkeypatch, traces, with_head, tmp_path):
    thinkers.give_grammar(monkeypatch)
    flags = ["-m", with_head, "--llm", tiny.backbone(chat=True), "-o", tmp_path / "out"]
    status, out, _ = cli("settle", traces, *flags)
    assert status == 0 and "of the thinking comes after the answer has settled" in " ".join(out.split())
    assert "mean tokens of thinking" in (tmp_path / "out/accuracy.svg").read_text()
    found = cli("settle", traces, *flags, "--json")[1]
    assert {cut["answer"] for trace in found["traces"] for cut in trace["cuts"]} == {"3", "7"}
