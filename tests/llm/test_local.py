import shutil

import pytest
import torch
import transformers

import ssae
import tiny
from ssae.backbone.chat_template import Chat
from ssae.backbone.next_token import choose
from ssae.errors import SSAEError
from ssae.llm import Decoding, LLMConfig, Prompt, Reply, open_llm
from ssae.llm.intervention import layers_of
from ssae.llm.local.int8 import Int8Linear
from ssae.llm.local.tokens import Codec

PROMPTS = ["How many", tiny.TRACES[0].question, "She has 12 apples and"]
WARM = Decoding(8, temperature=1.0, top_p=0.9)
TEMPLATE = "<s>user\n{{ messages[0].content }}<|endoftext|>{% if add_generation_prompt %}<s>bot\n{% endif %}"


def local(folder=None, cache_dir=None, **settings):
    config = LLMConfig(str(folder or tiny.backbone()), **settings)
    return open_llm(config, device="cpu", dtype="float32", cache_dir=cache_dir)


def passes(llm):
    """A list that gets the shape of the tokens of each pass."""
    shapes = []
    llm._model.get_input_embeddings().register_forward_hook(lambda _, ids, out: shapes.append(ids[0].shape))
    return shapes


@pytest.fixture
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(tiny.backbone())


@pytest.mark.parametrize("kind", ["llama", "qwen2", "gpt2", "bloom", "mamba"])
def test_a_batch_writes_what_transformers_writes_for_each_prompt_alone(kind):
    llm = local(tiny.backbone(kind))
    model, tokenizer = llm._model, llm._tokenizer
    spare = list(range(len(tokenizer), model.config.vocab_size))
    texts = []
    for prompt in PROMPTS:
        ids = tokenizer(prompt, return_tensors="pt").input_ids
        out = model.generate(ids, max_new_tokens=6, do_sample=False, suppress_tokens=spare, pad_token_id=1)
        texts.append(tokenizer.decode(out[0, ids.shape[1] :]).removesuffix(tokenizer.eos_token))
    stop = texts[0][:2]  # So that one sequence leaves the batch early.
    written = llm.generate(PROMPTS, Decoding(6, stop=(stop,)))
    assert [reply.text for (reply,) in written] == [text.partition(stop)[0] for text in texts]
    assert any(reply.cut_off for (reply,) in written)


@pytest.mark.parametrize(
    ("kind", "changes", "shares"),
    [
        ("llama", {}, True),
        ("gpt2", {}, True),
        ("mistral", {"sliding_window": 8}, False),
        ("mamba", {}, False),
    ],
)
def test_a_common_opening_is_read_once_where_that_is_exact(kind, changes, shares):
    folder, prompts = tiny.backbone(kind, **changes), [f"{tiny.TRACES[1].text}\n{end}" for end in PROMPTS]
    llm, decoding = local(folder), Decoding(40, 0.3, 0.9)  # In a flat distribution, rounding decides a draw.
    shapes = passes(llm)
    assert llm.generate(prompts, decoding, 2) == local(folder, llm_batch_size=1).generate(
        prompts, decoding, 2
    )
    longest = max(len(llm._tokenizer(prompt).input_ids) for prompt in prompts)
    assert (max(tokens for _, tokens in shapes) < longest) == shares


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs an x86 CPU")
def test_8_bit_products_stay_close_despite_an_outlying_column():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(64, 32), torch.randn(2, 5, 64)
    layer.weight.data[:, 7] = 0
    inputs[..., 7] *= 1000
    assert (Int8Linear(layer)(inputs) - layer(inputs)).norm() < 0.03 * layer(inputs).norm()
    ids = torch.arange(2, 22)[None]
    rounded, exact = (local(llm_int8=int8)._model(ids).logits for int8 in (True, False))
    assert 0 < (rounded - exact).norm() < 0.15 * exact.norm()
    with pytest.raises(SSAEError, match="cannot run in 8 bits"):
        local(tiny.backbone("gpt2"), llm_int8=True).ask(["a"], max_tokens=1)


def test_a_sample_depends_on_its_seed_and_number_and_not_on_its_batch():
    pools = local().generate(PROMPTS, WARM, 4)
    assert all(len(set(pool)) == 4 for pool in pools)
    assert local(llm_batch_size=1).generate(PROMPTS[2:], WARM, 3) == [pools[2][:3]]
    assert local().generate(PROMPTS[2:], Decoding(8, 1.0, 0.9, seed=1), 4) != pools[2:]


def test_a_prompt_is_read_once_and_finished_samples_leave_the_batch():
    llm = local()
    (whole,) = llm.generate(PROMPTS[:1], WARM, 6)
    llm._model.generation_config.eos_token_id = list(range(0, 800, 5))
    shapes = passes(llm)
    (ended,) = llm.generate(PROMPTS[:1], WARM, 6)
    sizes = [rows for rows, _ in shapes[1:]]
    assert shapes[0][0] == 1 and all(tokens == 1 for _, tokens in shapes[1:])
    assert sizes == sorted(sizes, reverse=True) and sizes[0] > sizes[-1]
    for short, long in zip(ended, whole, strict=True):
        assert long.text.startswith(short.text.rstrip("\ufffd"))
        assert short.cut_off == (short.text == long.text)


def ending_early(**settings):
    llm = local(**settings)
    llm._model.generation_config.eos_token_id = list(range(0, 800, 12))
    return llm


COOL = Decoding(40, 0.3, 0.9)  # In a flat distribution, rounding decides a draw.


def test_a_reply_that_ends_leaves_its_row_to_one_that_waits():
    llm = ending_early(llm_batch_size=4)
    shapes = passes(llm)
    assert llm.generate(PROMPTS, COOL, 5) == ending_early(llm_batch_size=1).generate(PROMPTS, COOL, 5)
    last_prompt = max(number for number, (_, tokens) in enumerate(shapes) if tokens > 1)
    assert min(rows for rows, tokens in shapes[:last_prompt] if tokens == 1) >= 2


@pytest.mark.parametrize("kind", ["llama", "mamba"])
def test_when_memory_runs_out_the_replies_go_on_in_a_smaller_batch(kind):
    llm = local(tiny.backbone(kind))
    whole, shapes = llm.generate(PROMPTS[:2], COOL, 3), passes(llm)

    def run_out(layer, inputs, output):
        if len(shapes) > 30 and shapes[-1][0] > most:
            raise torch.OutOfMemoryError("CUDA out of memory")

    most = 3
    layers_of(llm._model)[0].register_forward_hook(run_out)
    assert llm.generate(PROMPTS[:2], COOL, 3) == whole and len(shapes) < 60
    most = 0
    with pytest.raises(SSAEError, match="single reply"):
        llm.generate(PROMPTS[:2], COOL, 3)


def test_a_reply_that_is_stuck_in_a_loop_is_cut_off(monkeypatch):
    monkeypatch.setattr("ssae.llm.local.writer._LOOP_TOKENS", 16)
    monkeypatch.setattr("ssae.llm.local.writer._LONGEST_PERIOD", 4)
    llm = local()
    shapes = passes(llm)
    llm.generate(PROMPTS[:1], Decoding(40, 1.0))
    assert len(shapes) == 40
    monkeypatch.setattr("ssae.llm.local.writer.choose", lambda *_: torch.tensor([300 + len(shapes) % 3]))
    assert llm.generate(PROMPTS[:1], Decoding(400))[0][0].cut_off and len(shapes) == 40 + 16


def test_one_line_ends_with_the_token_that_breaks_it(monkeypatch):
    llm = local(tiny.backbone(chat=True))
    script = iter(llm._tokenizer.encode("\nShe has 3.\n\nSo"))
    monkeypatch.setattr("ssae.llm.local.writer.choose", lambda *_: torch.tensor([next(script)]))
    assert llm.generate(["Why?"], Decoding(40, one_line=True)) == [[Reply("\nShe has 3.\n\n", cut_off=True)]]


def test_a_stop_string_that_spans_tokens_ends_the_writing():
    llm = local()
    ((whole,),) = llm.generate(PROMPTS[:1], Decoding(20))
    stop, shapes = whole.text[3:15], passes(llm)
    assert llm.generate(PROMPTS[:1], Decoding(20, stop=(stop,))) == [[Reply(whole.text[:3], False)]]
    assert len(shapes) < 20


@pytest.mark.parametrize("top_p", [0.3, 0.9, 1.0])
def test_tokens_are_drawn_from_the_nucleus_by_their_chances(top_p):
    logits = torch.randn(400, generator=torch.Generator().manual_seed(0)) / 3
    draws = (torch.arange(2000) + 0.5) / 2000
    drawn = choose(logits.expand(2000, -1), draws, 0.7, top_p).bincount(minlength=400) / 2000
    expected = transformers.TopPLogitsWarper(top_p)(None, logits[None] / 0.7)[0].softmax(0)
    assert (drawn - expected).abs().max() < 0.0006


def test_only_the_chat_template_writes_control_tokens(tokenizer):
    tokenizer.chat_template = TEMPLATE
    tokenizer.add_tokens(["<tool_call>"])
    codec = Codec(tokenizer, Chat())
    usual = tokenizer.apply_chat_template([{"role": "user", "content": "Hi"}], add_generation_prompt=True)
    assert codec.encode(Prompt("Hi")).ids == usual["input_ids"]
    ids = codec.encode(Prompt("a<|endoftext|><s><tool_call>b", "So <|endoftext|>")).ids
    assert [token for token in ids if token in tokenizer.added_tokens_decoder] == [0, 1, 0]
    assert (
        tokenizer.decode(ids) == "<s>user\na<|endoftext|><s><tool_call>b<|endoftext|><s>bot\nSo <|endoftext|>"
    )


def test_a_started_reply_keeps_the_control_tokens_that_the_model_wrote(tokenizer):
    tokenizer.chat_template = TEMPLATE
    tokenizer.add_tokens(["<|channel|>", "<|message|>"], special_tokens=True)
    codec, start = Codec(tokenizer, Chat()), "<|channel|>analysis<|message|>Hm."
    own = tokenizer.encode(start, add_special_tokens=False)
    assert codec.encode(Prompt("Hi", start)).ids == codec.encode(Prompt("Hi")).ids + own
    assert own[0] not in codec.encode(Prompt(start, codec.as_text(start))).ids


def test_the_template_gets_the_system_prompt_and_its_switches_but_not_todays_date(tokenizer):
    tokenizer.chat_template = "{{ strftime_now('%d %B %Y') }} {{ enable_thinking }} {{ reasoning_effort }} "
    tokenizer.chat_template += "{{ messages | map(attribute='content') | join('/') }}"
    ids = Codec(tokenizer, Chat("Be brief.", False, "low")).encode(Prompt("Hi")).ids
    assert tokenizer.decode(ids) == "01 January 2025 False low Be brief./Hi"
    with pytest.raises(SSAEError, match="no switch `enable_thinking`"):
        local(tiny.backbone(chat=True), enable_thinking=True).ask(["a"], max_tokens=1)
    with pytest.raises(SSAEError, match="no chat template"):
        local(system_prompt="Be brief.").ask(["a"], max_tokens=1)


def test_a_think_tag_of_the_template_belongs_to_the_reply(tokenizer):
    tokenizer.chat_template = TEMPLATE + "<think>\n\n"
    codec = Codec(tokenizer, Chat())
    fresh, started = codec.encode(Prompt("Hi")), codec.encode(Prompt("Hi", "<think>\nWell"))
    assert (fresh.opening, started.opening) == ("<think>\n", "")
    assert tokenizer.decode(started.ids) == tokenizer.decode(fresh.ids) + "Well"
    assert codec.encode(Prompt("Hi", "Well")).ids == started.ids


def test_cached_replies_load_no_model_and_changed_weights_are_asked_anew(tmp_path):
    folder = shutil.copytree(tiny.backbone(), tmp_path / "model")
    replies = local(folder, tmp_path).ask(PROMPTS, max_tokens=4)
    again = local(folder, tmp_path)
    assert again.ask(PROMPTS, max_tokens=4) == replies
    assert not {"_model", "_tokenizer"} & set(vars(again))
    shutil.copy(f"{tiny.backbone(seed=1)}/model.safetensors", folder)
    assert local(folder, tmp_path).ask(PROMPTS, max_tokens=4) != replies


def test_the_window_cuts_a_reply_off_and_refuses_a_longer_prompt():
    llm = local(tiny.backbone("gpt2"))
    shapes = passes(llm)
    assert llm.generate(["\x01" * 509], Decoding(50))[0][0].cut_off
    assert len(shapes) == 3
    with pytest.raises(SSAEError, match=r"512 tokens.*511"):
        llm.ask(["\x01" * 512], max_tokens=5)


def test_what_is_no_chat_model_or_no_model_is_refused(tmp_path):
    with pytest.raises(SSAEError, match="no chat template"):
        local(llm_style="chat").ask(["a"], max_tokens=1)
    with pytest.raises(SSAEError, match="cannot be loaded"):
        local(tmp_path).ask(["a"], max_tokens=1)


def test_a_base_model_is_sampled_after_worked_examples(tmp_path):
    out = tmp_path / "samples.jsonl"
    ssae.sample(
        tiny.TRACES[:2], out, llm=tiny.backbone(), samples=3, max_tokens=4, device="cpu", dtype="float32"
    )
    traces = ssae.read_traces(out)
    assert [trace.question for trace in traces] == [t.question for t in tiny.TRACES[:2] for _ in range(3)]
    assert traces[0].metadata["sampling"]["prompt"].count("Question:") == 5
    assert traces[0].metadata["sampling"]["style"] == "plain"
    with pytest.raises(SSAEError, match="precision was float32, is int8"):
        ssae.sample(tiny.TRACES[:3], out, llm=tiny.backbone(), samples=3, max_tokens=4, llm_int8=True)
