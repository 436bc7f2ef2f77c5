import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from ssae.cli.main import COMMANDS, main
from ssae.cli.printing import show_json

TEXT = "√2 \u202e≠ 一"


@pytest.fixture
def foreign(tmp_path):
    """Two traces whose every field needs more than Windows-1252, as does their file's name."""
    row = {"question": f"{TEXT}?", "steps": [f"So {TEXT}.", "The answer is \\boxed{√2}."]}
    path = tmp_path / "√.jsonl"
    path.write_text("\n".join(json.dumps(row | {"id": f"{TEXT}{number}"}) for number in range(2)))
    return path


def printed_on_windows(monkeypatch, *args):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(raw := io.BytesIO(), encoding="cp1252"))
    assert main([str(arg) for arg in args]) == 0
    return raw.getvalue().decode("cp1252")


@pytest.mark.parametrize("command", ["check", "vote", "steer --step 0 --on 3 --max-tokens 2"])
def test_any_text_is_printed_in_any_encoding(monkeypatch, foreign, probed, command):
    name, *flags = command.split()
    text = printed_on_windows(monkeypatch, name, foreign, "-m", probed, *flags)
    assert "\\u221a2 \\u202e" in text
    lines = printed_on_windows(monkeypatch, name, foreign, "-m", probed, *flags, "--json").splitlines()
    assert any(TEXT in str(value) for value in json.loads(lines[0]).values())


def test_json_has_null_for_a_figure_that_is_not_a_number(capsys):
    show_json({"figures": [1.5, float("nan"), float("-inf")], "text": "NaN"})
    assert capsys.readouterr().out == '{"figures": [1.5, null, null], "text": "NaN"}\n'


def test_help_is_readable_in_any_encoding(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(raw := io.BytesIO(), encoding="cp1252"))
    for command in COMMANDS:
        with pytest.raises(SystemExit):
            main([command, "--help"])
    assert b"\\u" not in raw.getvalue()


def test_a_broken_pipe_elsewhere_is_an_error(cli, monkeypatch, data, tmp_path):
    def train(*args, **settings):
        raise BrokenPipeError(32, "Broken pipe")

    monkeypatch.setattr("ssae.train", train, raising=False)
    status, _, err = cli("train", data, "-o", tmp_path / "out")
    assert status == 2
    assert "before the work was done" in err


@pytest.mark.parametrize("empty", [np.empty, torch.empty])
def test_running_out_of_memory_anywhere_is_one_message(cli, monkeypatch, data, tmp_path, empty):
    monkeypatch.setattr("ssae.train", lambda *args, **settings: empty(2**55), raising=False)
    status, _, err = cli("train", data, "-o", tmp_path / "out")
    assert status == 2
    assert err.startswith("error: Memory ran out")


@pytest.mark.parametrize("flags", [["--json"], ["--show", "1"], ["--help"]])
def test_a_closed_standard_output_is_harmless(data, flags):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "ssae", "steps", data, *flags]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, timeout=60)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")
