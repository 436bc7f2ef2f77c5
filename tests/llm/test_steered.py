import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import ssae
import tiny
from ssae.errors import SSAEError
from ssae.llm import Decoding, LLMConfig, Prompt, open_llm
from ssae.llm.intervention import Gate
from ssae.llm.local.local_model import steered
from ssae.llm.stored_vectors import take_steering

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
    gate = Gate(tokenizer, "boundaries", 2, 0)
    assert gate(ids, written, 12).tolist() == [[0, 0, 1, 1, 0, 0, 1, 1, 0, 1, 1, 0]]
    assert gate(ids, written, 2).tolist() == [[1, 0]]
    assert Gate(tokenizer, "throughout", 2, 0)(ids, written, 12).tolist() == [[0, 0] + [1] * 10]


@pytest.mark.parametrize("empty_line", [["a", ".\n\n"], ["\n", "\n"]])
def test_paragraphs_are_steered_once_a_period_whether_read_at_once_or_token_by_token(empty_line):
    tokenizer = tiny.chat_tokenizer()
    paragraph = [token for text in ("\n", "a", *empty_line, "a") for token in tokenizer.encode(text)]
    ids = torch.tensor(
        [paragraph * 10]
    )  # The first is the prompt, so the reply's 4th, 9th, ... tokens count.
    for period, opening in ((0, range(4, 45, 5)), (20, (9, 29))):
        gate = Gate(tokenizer, "paragraphs", 2, period)
        whole = gate(ids, torch.tensor([45]), 45)[0].tolist()
        assert whole == [number in opening or number - 1 in opening for number in range(1, 46)]
        assert whole == [gate(ids[:, : 5 + n], torch.tensor([n]), 1).item() for n in range(1, 46)]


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


def test_a_reply_that_joins_a_batch_is_steered_as_if_alone():
    def written(size):
        llm = local(llm_batch_size=size)
        llm._model.generation_config.eos_token_id = list(range(0, 800, 12))
        return steered(llm, tiny.directions().steering(BOTH)).generate(PROMPTS, Decoding(100, 0.3, 0.9), 3)

    assert written(4) == written(1)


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


def test_a_started_reply_is_steered_as_if_it_had_been_written():
    folder = tiny.backbone(chat=True)
    llm, directions = local(folder), tiny.directions(folder)
    model, tokenizer = llm.loaded()
    start, prompt = tiny.TRACES[0].steps[0].text + "\n", tiny.TRACES[0].question
    ids = llm.codec.encode(Prompt(prompt, start)).ids
    asked = len(llm.codec.encode(Prompt(prompt)).ids)

    def allowed(_, written):
        return ids[len(written) : len(written) + 1] or list(range(len(tokenizer)))

    with directions.applied(model, tokenizer, BOTH):
        out = model.generate(
            torch.tensor([ids[:asked]]),
            max_length=len(ids) + 8,
            prefix_allowed_tokens_fn=allowed,
            pad_token_id=1,
        )
    prompts = [Prompt(prompt, start), Prompt(prompt, start + start), Prompt(prompt)]
    assert texts(steered(llm, directions.steering(BOTH)), prompts)[0] == tokenizer.decode(out[0, len(ids) :])


def test_the_context_steers_generate_alone_and_leaves_nothing_behind():
    model, tokenizer = local().loaded()
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    batch, directions = tokenizer(PROMPTS, return_tensors="pt", padding=True), tiny.directions()

    def write(given=batch, **options):
        return model.generate(**given, max_new_tokens=8, pad_token_id=1, **options)[:, -8:].tolist()

    plain, logits, attributes = write(), model(**batch).logits, set(vars(model))
    with directions.applied(model, tokenizer, {"verify": 0}):
        assert write() == plain
    with pytest.raises(SSAEError, match="not embeddings"), directions.applied(model, tokenizer, BOTH):
        assert write()[0] == write(tokenizer(PROMPTS[0], return_tensors="pt"))[0] != plain[0]
        assert write(num_beams=3) == write(num_beams=3, use_cache=False)
        assert torch.equal(model(**batch).logits, logits)
        write({"inputs_embeds": torch.zeros(1, 2, 32)})
    assert write() == plain and set(vars(model)) == attributes
    assert not any(module._forward_hooks for module in model.modules())


def test_another_model_is_refused_and_a_copy_in_another_precision_is_not(tmp_path):
    directions, other = tiny.directions(), local(tiny.backbone(seed=1))
    with pytest.raises(SSAEError, match="has other weights"):
        texts(steered(other, directions.steering(BOTH)))
    with pytest.raises(SSAEError, match="has other weights"), directions.applied(*other.loaded(), BOTH):
        pass
    with directions.applied(*other.loaded(), BOTH, check=False):
        pass
    deeper = local(tiny.backbone(num_hidden_layers=3)).loaded()
    with pytest.raises(SSAEError, match="another shape"), directions.applied(*deeper, BOTH, check=False):
        pass
    copy = LLMConfig(str(shutil.copytree(tiny.backbone(), tmp_path / "copy")))
    assert texts(
        steered(open_llm(copy, dtype="bfloat16", cache_dir=None), directions.steering(BOTH)), tokens=2
    )
    if torch.cpu.get_capabilities().get("avx2"):
        assert local(llm_int8=True).signs == directions.model.signs


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"steer": ["verify"]}, "Write MOVE=STRENGTH"),
        ({"steer": ["verify=1", "verify=2"]}, "twice"),
        ({"steer": ["verify=nan"]}, "Give a number"),
        ({"steer": {"verify": "much"}}, "Give a number"),
        ({"steer": ["doubt=1"]}, "Choose from verify, plan"),
        ({"steer": BOTH, "steer_at": "ends"}, "boundaries"),
        ({}, "give both"),
        ({"steer": BOTH, "directions": "nowhere"}, "holds no directions"),
    ],
)
def test_bad_steering_is_refused(settings, message):
    with pytest.raises(SSAEError, match=message):
        take_steering({"directions": tiny.directions()} | settings)


def test_a_folder_of_version_1_opens_and_a_damaged_one_is_refused(tmp_path):
    folder = shutil.copytree(
        Path(__file__).parents[1] / "samples/before-f09910a/directions-v1", tmp_path / "directions"
    )
    found = ssae.Directions.load(folder)
    assert (found.span, found.period, found.moves["plan"].layer) == (3, 4, 2)
    assert found.steering(BOTH).places == ["boundaries"]
    vectors = found.steering({"verify": 2, "plan": -0.5}).vectors
    assert np.allclose(vectors[1], 2 * found.moves["verify"].up) and np.allclose(
        vectors[2], found.moves["plan"].down / 2
    )
    (folder / "directions.safetensors").write_bytes(b"torn")
    with pytest.raises(SSAEError, match="damaged"):
        ssae.Directions.load(folder)
