import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import ssae
import tiny
from ssae.cli.main import COMMANDS

QUICK = ["--width", 16, "--epochs", 1, "--min-updates", 0]


def test_train_takes_a_toml_file_and_flags_outrank_it(cli, data, tmp_path):
    (tmp_path / "s.toml").write_text(
        f'backbone = "{tiny.backbone()}"\nexpansion = 3\nepochs = 9\nunit_norm = true'
    )
    args = ["--config", tmp_path / "s.toml", "--no-unit-norm", "--no-cache", "--json", *QUICK]
    status, summary, _ = cli("train", data, "-o", tmp_path / "out", *args)
    expanded, concepts = 3 * 32, 2 * 32
    assert (status, summary["features"], round(summary["epochs"])) == (0, expanded + concepts, 1)
    assert not ssae.SSAE.from_pretrained(tmp_path / "out").config.unit_norm
    assert not (tmp_path / "cache").exists()


def test_evaluate_prints_the_promised_keys(cli, data, trained):
    _, result, _ = cli("evaluate", data, "-m", trained, "--json")
    promised = "nll nll_shuffled_code nll_backbone token_accuracy exact_match l0 l1 dead steps"
    assert all(isinstance(result[key], int | float) for key in promised.split())
    assert "nll_shuffled_code" in cli("evaluate", data, "-m", trained, "--limit", 2)[1]


def test_encode_gives_the_codes_of_the_api(cli, data, trained, tmp_path):
    _, summary, _ = cli(
        "encode", data, "-m", trained, "-o", tmp_path / "codes", "--dtype", "float32", "--json"
    )
    model = ssae.SSAE.from_pretrained(trained, dtype="float32")
    alone = torch.cat([model.encode(trace).codes for trace in ssae.read_traces(data)])
    assert summary["steps"] == len(alone)
    np.testing.assert_allclose(ssae.CodeStore(tmp_path / "codes").matrix().toarray(), alone, atol=5e-4)


@pytest.mark.parametrize("command", ["train", "run"])
@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (None, [], "data.jsonl"),
        ("", [], "empty"),
        ('{"question": "a?", "response": "It is b."}\n{"question": \n', [], "data.jsonl, line 2"),
        ('{"question": "How many?"}', [], "no steps"),
        ("good", ["--backbone", "/no/such/backbone"], "/no/such/backbone"),
        ("good", ["--device", "abacus"], "abacus"),
        ("good", ["--layer", 9], "has 2 layers"),
        ("good", ["--epochs", 0], "epochs is 0"),
        ("good", ["--init", "/no/such/model"], "no model at /no/such/model"),
    ],
)
def test_bad_input_gets_one_message(cli, data, tmp_path, command, content, flags, message):
    path = data if content == "good" else tmp_path / "data.jsonl"
    if content not in ("good", None):
        path.write_text(content)
    status, out, err = cli(command, path, "-o", tmp_path / "out", "--backbone", tiny.backbone(), *flags)
    assert (status, out, err.count("error: ")) == (2, "", 1)
    assert message in err.splitlines()[-1]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", ["train", "run", "encode"])
def test_a_folder_that_holds_something_else_is_left_alone(cli, data, trained, tmp_path, command):
    (tmp_path / "thesis.tex").write_text("years of work")
    status, _, err = cli(command, data, "-o", tmp_path, *(["-m", trained] if command == "encode" else []))
    assert status == 2
    assert "thesis.tex" in err
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_help_needs_no_torch():
    script = f"""
import contextlib, sys
from ssae.cli.main import main
for command in {list(COMMANDS)}:
    for flag in ("--help", "--help-all"):
        with contextlib.suppress(SystemExit):
            main([command, flag])
sys.exit("torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0
    assert "--l1-target" in done.stdout


@pytest.mark.parametrize(("command", "kept"), [("annotate", "16"), ("stats", "16"), ("train", None)])
def test_only_commands_that_read_once_keep_few_kernels(cli, monkeypatch, command, kept):
    caches = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")
    environment = {name: value for name, value in os.environ.items() if name not in caches}
    monkeypatch.setattr(os, "environ", environment)
    with pytest.raises(SystemExit):
        cli(command, "--help")
    assert [environment.get(name) for name in caches] == [kept, kept]
