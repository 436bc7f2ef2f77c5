"""The Python examples in the README and the docs run, on a tiny model in place of the demo's."""

import re
import shutil
from pathlib import Path

import pytest

import ssae
import tiny
from ssae.training import job

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *(
        ROOT / "docs" / f"{name}.md"
        for name in ("models", "training", "results", "features", "steering", "probing", "voting", "explorer")
    ),
]


@pytest.fixture(scope="module")
def demo(data, probed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    ssae.run(data, folder, model=probed, limit=3, explain_minutes=0, cache=False)
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, data, demo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo, "runs/demo")
    shutil.copy(data, "runs/planted.jsonl")
    resolve, small = job.resolve, tiny.TRAINING | {"backbone": tiny.backbone()}
    monkeypatch.setattr(job, "resolve", lambda given, initial: resolve(given | small, initial))
    for example in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S):
        exec(example, {})
    assert capsys.readouterr().out
