import json
import os
import subprocess
import sys

import pytest

from ssae.errors import SSAEError
from ssae.traces import read_traces

CARD = """---
configs:
- config_name: main
  data_files: [{split: train, path: a.jsonl}, {split: test, path: b.jsonl}]
- config_name: extra
  data_files: [{split: dev, path: b.jsonl}]
---
"""
# `datasets` takes a folder for a repository, so its real handling of splits and configs runs with no network.
SCRIPT = """
import json, sys
from ssae.errors import SSAEError
from ssae.traces import read_traces

for name, options in json.loads(sys.argv[1]):
    try:
        print(read_traces("hf://datasets/" + name, **options)[0].question)
    except SSAEError as error:
        print(error)
"""


def test_splits_and_configs_are_chosen_or_listed(jsonl, tmp_path):
    for name in "ab":
        jsonl({"question": name, "answer": "It is 1 + 1 = 2."}, name=f"owner/sums/{name}.jsonl")
    (tmp_path / "owner/sums/README.md").write_text(CARD)
    asked = [
        ("owner/sums", {"hub_config": "main"}, "a"),
        ("owner/sums", {"hub_config": "main", "hub_split": "test"}, "b"),
        ("owner/sums", {"hub_config": "extra"}, "b"),
        ("owner/sums", {"hub_config": "main", "hub_split": "dev"}, "'train', 'test' with hub_split=."),
        ("owner/sums", {}, "hub_config=."),
        ("owner/none", {}, "`hf auth login`."),
    ]
    # In a process of its own, since `datasets` reads these on import.
    offline = {
        "HF_HUB_OFFLINE": "1",
        "HF_DATASETS_OFFLINE": "1",
        "HF_HOME": str(tmp_path / "hf"),
        "USE_TORCH": "0",
    }
    command = [sys.executable, "-c", SCRIPT, json.dumps([case[:2] for case in asked])]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | offline, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    for line, (_, _, ending) in zip(done.stdout.splitlines(), asked, strict=True):
        assert line.endswith(ending)


def test_without_datasets_the_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "datasets", None)
    with pytest.raises(SSAEError, match=r'owner/sums: .*pip install "datasets>=[0-9.]*"$'):
        read_traces("owner/sums")
