import json

import pytest
import torch

import ssae
import tiny
from ssae.llm import Decoding, LLMConfig, open_llm
from ssae.llm.intervention import Gate
from ssae.llm.local import steered

OPENING = tiny.TRACES[1].question + " " + tiny.TRACES[2].question
PROMPTS = [f"{OPENING} {text}" for text in ("How many", tiny.TRACES[0].question, "She has 12 apples and")]
BOTH = {"verify": 1, "plan": -0.5}


def local(folder=None, cache_dir=None, **settings):
    config = LLMConfig(str(folder or tiny.backbone()), **settings)
    return open_llm(config, device="cpu", dtype="float32", cache_dir=cache_dir)


def texts(llm, prompts=PROMPTS, tokens=8):
    return [reply.text for (reply,) in llm.generate(prompts, Decoding(tokens))]


def test_the_gate_opens_at_the_prompts_end_and_after_each_step_of_the_reply():
    tokenizer = tiny.chat_tokenizer()
    word, stop, line = (tokenizer.encode(text)[0] for text in ("a", ".", "\n"))
    ids = torch.tensor([[stop, word, word, word, word, word, stop, word, word, line, word, word]])
    written = torch.tensor([9])
    assert Gate(tokenizer, "boundaries", 2)(ids, written, 12).tolist() == [
        [0, 0, 1, 1, 0, 0, 1, 1, 0, 1, 1, 0]
    ]
    assert Gate(tokenizer, "boundaries", 2)(ids, written, 2).tolist() == [[1, 0]]
    assert Gate(tokenizer, "throughout", 2)(ids, written, 12).tolist() == [[0, 0] + [1] * 10]


@pytest.mark.parametrize(
    ("kind", "place"),
    [("llama", "boundaries"), ("gpt2", "throughout"), ("bloom", "boundaries"), ("mamba", "boundaries")],
)
def test_a_steered_batch_writes_what_the_users_generate_writes_without_a_cache(kind, place):
    llm, directions = local(tiny.backbone(kind)), tiny.directions(tiny.backbone(kind), place=place)
    model, tokenizer = llm._model, llm._tokenizer
    options = {"suppress_tokens": list(range(len(tokenizer), model.config.vocab_size)), "pad_token_id": 1}
    expected = []
    with directions.applied(model, tokenizer, BOTH):
        for prompt, use_cache in zip(PROMPTS, (False, True, False), strict=True):
            ids = tokenizer(prompt, return_tensors="pt").input_ids
            out = model.generate(ids, max_new_tokens=8, do_sample=False, use_cache=use_cache, **options)
            expected.append(tokenizer.decode(out[0, ids.shape[1] :]).removesuffix(tokenizer.eos_token))
    assert texts(steered(llm, directions.steering(BOTH))) == expected != texts(llm)


def test_steered_replies_are_cached_apart_and_strength_0_is_unsteered(tmp_path):
    llm, directions = local(cache_dir=tmp_path), tiny.directions()
    plain = texts(llm)
    assert texts(steered(local(), directions.steering({"verify": 0}))) == plain
    others = [directions.steering({"verify": strength}) for strength in (1, -1)]
    others += [directions.steering({"verify": 1}, "throughout"), directions.random().steering({"verify": 1})]
    assert len({tuple(plain), *(tuple(texts(steered(llm, one))) for one in others)}) == 5
    assert texts(llm) == plain


def test_samples_record_their_steering_and_resume_under_no_other(tmp_path, cli, data):
    tiny.directions().save(tmp_path / "directions")
    command = ["sample", data, "--llm", tiny.backbone(), "--samples", 1, "--max-tokens", 4, "--shots", 0]
    steer = ["--directions", tmp_path / "directions", "--steer", "verify=1", "plan=-0.5"]
    out, plain = (["-o", tmp_path / name] for name in ("steered.jsonl", "plain.jsonl"))
    assert cli(*command, *out, *steer, "--limit", 1)[0] == cli(*command, *plain, "--limit", 1)[0] == 0
    assert json.loads(out[1].read_text())["sampling"]["steering"]["strengths"] == BOTH
    for other in (out, [*out, *steer[:-1]], [*plain, *steer]):
        status, _, error = cli(*command, *other, "--limit", 2)
        assert status == 2 and "holds other samples (steering was" in error
    settings = {"llm": tiny.backbone(), "samples": 1, "max_tokens": 4, "shots": 0, "limit": 2}
    assert (
        ssae.sample(data, out[1], directions=tmp_path / "directions", steer=BOTH, **settings).questions == 2
    )
