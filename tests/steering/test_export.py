import json
import shutil
import socket
import subprocess
import time
import urllib.request
from dataclasses import replace

import gguf
import numpy as np
import pytest
import torch
import transformers

import ssae
import tiny
from ssae.errors import SSAEError
from ssae.llm.intervention import adding


def at_layers(directions, layers, **layer_of):
    moves = {name: replace(directions.moves[name], layer=layer) for name, layer in layer_of.items()}
    return replace(directions, model=replace(directions.model, layers=layers), moves=moves)


def test_the_file_has_the_names_and_the_layer_numbers_of_llama_cpp(cli, tmp_path):
    directions = at_layers(tiny.directions(place="throughout"), 4, verify=2, plan=4)
    directions.save(tmp_path / "directions")
    command = ["export", tmp_path / "directions", "-o", tmp_path / "v.gguf", "--steer", "verify=2", "plan=-1"]
    assert cli(*command)[0] == 0
    read = gguf.GGUFReader(tmp_path / "v.gguf")
    names = ("general.architecture", "controlvector.model_hint", "controlvector.layer_count")
    assert [read.fields[name].contents() for name in names] == ["controlvector", "llama", 3]
    assert [tensor.name for tensor in read.tensors] == ["direction.1", "direction.2", "direction.3"]
    assert {tensor.tensor_type for tensor in read.tensors} == {gguf.GGMLQuantizationType.F32}
    expected = [2 * directions.moves["verify"].up, np.zeros(32), directions.moves["plan"].down]
    assert np.array_equal([tensor.data for tensor in read.tensors], expected)


def test_what_cannot_be_exported_is_refused_and_no_other_file_is_replaced(tmp_path):
    directions, path = tiny.directions(place="throughout"), tmp_path / "model.gguf"
    with pytest.raises(SSAEError, match="first layer"):
        ssae.export(directions, path, steer={"verify": 1})
    with pytest.raises(SSAEError, match="other than 0"):
        ssae.export(directions, path, steer={"plan": 0})
    assert ssae.export(directions, path, steer={"plan": 1}) == ssae.export(directions, path, steer=["plan=2"])
    path.write_bytes(b"GGUF general.architecture llama")
    with pytest.raises(SSAEError, match="other than a control vector"):
        ssae.export(directions, path, steer={"plan": 1})
    assert path.read_bytes().endswith(b"llama")


def test_only_what_was_shown_to_work_at_every_token_is_exported(tmp_path):
    def export(place, strength, works):
        directions = tiny.directions(place=place)
        plan = replace(directions.moves["plan"], fitting={"up": {"works": works}})
        return ssae.export(
            replace(directions, moves={"plan": plan}), tmp_path / "v", steer={"plan": strength}
        )

    for *case, fault in (
        ("paragraphs", 1, True, "at paragraphs only"),
        ("throughout", -1, True, "not fitted to be steered down"),
        ("throughout", 1, False, "no strength steered"),
    ):
        with pytest.raises(SSAEError, match=f"{fault}.*--moves plan .*--steer-at throughout"):
            export(*case)
    assert not (tmp_path / "v").exists() and export("throughout", 1, True).exists()


def convert(folder, model, path):
    """A Qwen2 model, whose weights llama.cpp takes as they are."""
    config, core = model.config, json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))["model"]
    writer = gguf.GGUFWriter(path, "qwen2")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(512)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    spare = [f"<spare{n}>" for n in range(config.vocab_size - len(core["vocab"]))]
    writer.add_token_list(sorted(core["vocab"], key=core["vocab"].get) + spare)
    writer.add_token_merges([" ".join(pair) for pair in core["merges"]])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN2, config.num_hidden_layers)
    for name, weight in model.state_dict().items():
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def served_logprobs(flags, ids):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    body = json.dumps({"prompt": ids, "n_predict": 1, "n_probs": 20, "temperature": 0}).encode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    exact = ["-t", "1", "-ctk", "f32", "-ctv", "f32", "-fa", "off"]
    with subprocess.Popen(["llama-server", "--port", str(port), *exact, *map(str, flags)]) as server:
        try:
            for _ in range(300):
                try:
                    with direct.open(f"http://127.0.0.1:{port}/completion", body) as answer:
                        (first,) = json.load(answer)["completion_probabilities"]
                    return {token["id"]: token["logprob"] for token in first["top_logprobs"]}
                except OSError:
                    assert server.poll() is None
                    time.sleep(0.1)
        finally:
            server.terminate()


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama.cpp is not installed")
@pytest.mark.parametrize("layer", [2, 4])
def test_llama_cpp_adds_the_vector_at_the_same_layer(layer, tmp_path):
    folder = tmp_path / "model"
    shutil.copytree(tiny.backbone("qwen2", num_hidden_layers=4), folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    convert(folder, model, tmp_path / "model.gguf")
    directions = at_layers(tiny.directions(place="throughout"), 4, verify=layer)
    vector, ids = ssae.export(directions, tmp_path / "v.gguf", steer={"verify": 1}), list(range(300, 312))
    served = served_logprobs(["-m", tmp_path / "model.gguf", "--control-vector", vector], ids)

    def gap(at):
        added = torch.tensor(directions.moves["verify"].up)
        with torch.no_grad(), adding(model, at, added, lambda: torch.ones(1, len(ids))):
            logprobs = model(torch.tensor([ids])).logits[0, -1].log_softmax(0)
        return max(abs(logprobs[token].item() - value) for token, value in served.items())

    assert gap(layer) < 1e-3 and all(gap(at) > 0.1 for at in {1, 2, 3, 4} - {layer})
