"""Forced answers, and thinking that ends at a budget or when its answer has settled."""

import math
import shutil

import pytest

import ssae
import thinkers
import tiny
from ssae.backbone.chat_template import tags_in
from ssae.errors import SSAEError
from ssae.llm import Decoding, Prompt, Reply
from ssae.llm.forcing import LEAD, answer_in, boxed_reply, request_for_answer
from ssae.llm.language_model import FORCED
from ssae.llm.llm_config import StopConfig
from ssae.llm.local.branching import forced_one_by_one
from ssae.llm.local.local_model import steered
from ssae.llm.stopping import Stopper

QUESTIONS = [trace.question for trace in tiny.TRACES[:5]]
DECODING = Decoding(220, temperature=1.0)
SERVERS = ["vLLM", "llama-server", "Ollama"]


@pytest.fixture(scope="module")
def judge(trained, tmp_path_factory):
    folder = shutil.copytree(trained, tmp_path_factory.mktemp("judge") / "model")
    tiny.add_head(folder, marks=("checking",))
    return str(folder)


@pytest.fixture
def asks_everywhere(monkeypatch):
    monkeypatch.setattr(Stopper, "likelihoods", lambda self, thinkings: [1.0] * len(thinkings))


@pytest.mark.parametrize(
    ("pieces", "answer", "counted"),
    [
        (["{", "12", "0", "}.", " So"], "120", 3),
        (["{-", "3", "}"], "-3", 2),
        (["{\\", "frac", "{", "1", "}{", "2", "}}"], "\\frac{1}{2}", 7),
        (["{", "}"], None, 1),
        (["{", "12"], None, None),
        ([" is", "{", "2", "}"], None, None),
    ],
)
def test_a_forced_answer_is_the_first_box_with_the_probability_of_what_is_in_it(pieces, answer, counted):
    reply = boxed_reply(pieces, [math.log(0.5)] * len(pieces))
    assert answer_in(reply) == answer
    assert reply.probability == (counted and pytest.approx(0.5**counted))


def test_an_option_is_the_same_answer_by_its_letter_and_by_its_text():
    assert [answer_in(Reply(box), "Which? (A) 12 (B) 42") for box in ("{42}", "{B}", "{7}")] == [
        "B",
        "B",
        "7",
    ]


@pytest.mark.parametrize("thinking", ["<think>\nSo.", "<think>\nSo.\n\n", "<think>\nSo.\n</think>"])
def test_the_thinking_is_closed_once(thinking):
    whole = thinking + request_for_answer(thinking, tags_in(thinking))
    assert whole.replace(".\n\n<", ".\n<") == f"<think>\nSo.\n</think>\n\n{LEAD}"


def test_cuts_share_one_reading_and_answer_as_if_each_were_read_alone(monkeypatch):
    thinkers.give_grammar(monkeypatch)
    llm, read = thinkers.local(llm_batch_size=4), []
    steps = [step.text for trace in tiny.TRACES[:3] for step in trace.steps]
    starts = ["<think>\n" + "\n\n".join(steps[:count]) + "\n</think>\n\n" + LEAD for count in range(11)]
    prompts = [Prompt(QUESTIONS[0], start) for start in starts] + [Prompt(" ".join(QUESTIONS), starts[3])]
    ids = [llm.codec.encode(prompt).ids for prompt in prompts]
    alone = [reply for _, reply in forced_one_by_one(llm._model, llm.codec, ids)]
    llm._model.get_input_embeddings().register_forward_pre_hook(
        lambda _, given: read.append(given[0].numel())
    )
    shared = [reply for (reply,) in llm.generate(prompts, FORCED)]
    assert [reply.text for reply in shared] == [reply.text for reply in alone]
    assert [one.probability for one in shared] == pytest.approx([one.probability for one in alone], abs=1e-4)
    assert len({round(reply.probability, 3) for reply in shared}) > 6
    assert sum(read) < len(ids[-2]) + len(ids[-1]) + 25 * len(prompts) < sum(map(len, ids)) / 2


def test_a_model_that_cannot_share_says_so_once_and_still_answers(monkeypatch, caplog):
    thinkers.give_grammar(monkeypatch)
    llm = thinkers.local("mamba")
    for question in QUESTIONS[:2]:
        ((reply,),) = llm.generate([Prompt(question, LEAD)], FORCED)
        assert answer_in(reply) in ("3", "7")
    assert caplog.text.count("again for each cut") == 1


@pytest.mark.parametrize(("kind", "place"), [("llama", None), ("llama", "paragraphs"), ("mamba", None)])
def test_asking_does_not_change_what_a_model_writes(monkeypatch, asks_everywhere, kind, place):
    thinkers.give_grammar(monkeypatch)
    asked = []
    monkeypatch.setattr(Stopper, "has_settled", lambda self, answers, question: asked.append(answers[-1]))
    llm = thinkers.local(kind, llm_batch_size=3)
    steering = place and tiny.directions(llm.name, place=place).steering({"verify": 1})
    questions = QUESTIONS[: 2 if kind == "mamba" else 5]
    watched = steered(llm, steering, Stopper(StopConfig(stop_when_settled=True))).generate(
        questions, DECODING
    )
    plain = steered(llm, steering).generate(questions, DECODING)
    assert [reply.text for (reply,) in watched] == [reply.text for (reply,) in plain]
    assert {
        (reply.thinking["thinking_ended_by"], reply.thinking["thinking_tokens"]) for (reply,) in watched
    } == {("limit", DECODING.max_tokens)}
    assert len(asked) > len(questions) and all(map(answer_in, asked))


def test_thinking_ends_with_the_answer_that_has_settled(monkeypatch, asks_everywhere):
    thinkers.give_grammar(monkeypatch)
    llm, stopper = thinkers.local(), Stopper(StopConfig(stop_when_settled=True, stop_probability=0.9))
    plain, stopped = (one.generate(QUESTIONS, DECODING) for one in (llm, steered(llm, None, stopper)))
    settled = [(q, a, b) for q, (a,), (b,) in zip(QUESTIONS, plain, stopped, strict=True) if not b.cut_off]
    assert len(settled) >= 3 and any(reply.thinking["asking_tokens"] > 8 for *_, reply in settled)
    for question, whole, reply in settled:
        thinking, _, box = reply.text.partition("</think>\n\n" + LEAD)
        assert whole.text.startswith(thinking) and thinking.endswith("\n\n") and not reply.cut_off
        assert reply.thinking["thinking_ended_by"] == "settled"
        ((again,),) = llm.generate([Prompt(question, reply.text.removesuffix(box))], FORCED)
        assert again.text == box and again.probability >= 0.9


def test_an_answer_settles_if_it_repeats_and_is_sure_or_is_far_surer():
    stopper = Stopper(StopConfig(stop_when_settled=True, stop_probability=0.9))
    sure, unsure, other = Reply("{4}", False, 0.95), Reply("{4.0}", False, 0.5), Reply("{5}", False, 0.98)
    assert stopper.has_settled([other, unsure, sure]) and stopper.has_settled([unsure, Reply("{4}")])
    assert stopper.has_settled([other, Reply("{4}", False, 0.995)])
    for answers in (
        [Reply("{4}")],
        [Reply("{}", False, 1.0)],
        [sure],
        [sure, unsure],
        [sure, other],
        [Reply("{4", True)] * 2,
    ):
        assert not stopper.has_settled(answers)


def test_a_budget_ends_the_thinking_and_so_does_the_model(monkeypatch, tmp_path):
    thinkers.give_grammar(monkeypatch, closing=-2.5)
    settings = {
        "llm": tiny.backbone(chat=True),
        "samples": 4,
        "max_tokens": 200,
        "temperature": 1,
        "top_p": 1,
    }
    summary = ssae.sample(tiny.TRACES[:4], tmp_path / "out.jsonl", thinking_budget=50, **settings)
    traces = ssae.read_traces(tmp_path / "out.jsonl")
    endings = [trace.metadata["thinking_ended_by"] for trace in traces]
    assert set(endings) == {"budget", "model"} and summary.stopped == endings.count("budget")
    assert summary.asking_tokens == 0 and summary.cut_off == 0
    for trace, ending in zip(traces, endings, strict=True):
        assert trace.answer in ("3", "7") and trace.text.count("</think>") == 1
        assert ending == "model" or trace.metadata["thinking_tokens"] >= 50
    with pytest.raises(SSAEError, match="other samples"):
        ssae.sample(tiny.TRACES[:4], tmp_path / "out.jsonl", thinking_budget=60, **settings)


@pytest.mark.parametrize(("likely", "is_asked"), [(0.0, True), (1.1, False)])
def test_the_code_of_a_step_picks_where_to_ask(monkeypatch, tmp_path, judge, likely, is_asked):
    thinkers.give_grammar(monkeypatch)
    monkeypatch.setattr("ssae.llm.stopping._LIKELY", likely)
    settings = {"llm": tiny.backbone(chat=True), "samples": 2, "max_tokens": 200, "judge": judge}
    stopping = {"stop_when_settled": True, "stop_probability": 1, "thinking_budget": 150}
    summary = ssae.sample(tiny.TRACES[:2], tmp_path / "out.jsonl", **stopping, **settings)
    assert (summary.asking_tokens > 0) == is_asked and summary.stopped == 4


@pytest.mark.parametrize("kind", SERVERS)
def test_a_served_model_is_stopped_too(server, tmp_path, judge, asks_everywhere, kind):
    paragraphs = [f"Thought {n} is {'very ' * 30}long.\n\n" for n in range(6)]
    whole = "<think>\n" + "".join(paragraphs) + "</think>\n\nA long write-up."
    thinkers.answers_when_asked(server, kind, lambda text: "7" if "Thought 1" in text else "3", whole)
    settings = {"llm": "mock", "llm_url": server.url, "samples": 1, "judge": judge, "stop_when_settled": True}
    for name, probability, kept in (("settled", 0.9, 3), ("model", 0.99, 6)):
        ssae.sample(tiny.TRACES[:1], tmp_path / f"{name}.jsonl", stop_probability=probability, **settings)
        (trace,) = ssae.read_traces(tmp_path / f"{name}.jsonl")
        assert trace.text == "<think>\n" + "".join(paragraphs[:kept]) + f"</think>\n\n{LEAD}{{7}}"
        assert trace.metadata["thinking_ended_by"] == name and trace.metadata["asking_tokens"] > 0


def test_a_model_that_skips_its_thinking_writes_its_solution(server, tmp_path, judge):
    whole = "<think>\n\n</think>\n\n" + "Some work.\n\n" * 60 + "The answer is 4."
    thinkers.answers_when_asked(server, "vLLM", lambda text: "3", whole)
    settings = {"llm": "mock", "llm_url": server.url, "samples": 1, "judge": judge, "thinking_budget": 40}
    ssae.sample(tiny.TRACES[:1], tmp_path / "out.jsonl", **settings)
    assert ssae.read_traces(tmp_path / "out.jsonl")[0].text == whole
    with pytest.raises(SSAEError, match="does not think here"):
        ssae.sample(tiny.TRACES[:1], tmp_path / "off.jsonl", enable_thinking=False, **settings)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"thinking_budget": 9, "llm": tiny.backbone}, "does not think"),
        ({"stop_probability": 0.5}, "applies only with --stop-when-settled"),
        ({"thinking_budget": 9, "prefer": "plan"}, "cannot be ended early"),
    ],
)
def test_what_cannot_be_stopped_is_refused(tmp_path, settings, cause):
    llm = tiny.backbone() if "llm" in settings else tiny.backbone(chat=True)
    with pytest.raises(SSAEError, match=cause):
        ssae.sample(tiny.TRACES[:1], tmp_path / "out.jsonl", **settings | {"llm": llm})
