"""The Python examples in the README and the docs run, on tiny models in place of the real ones."""

import re
import shutil
from pathlib import Path

import pytest

import ssae
import tiny
from ssae import bundled
from ssae.training import job

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text(encoding="utf-8")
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
    shutil.copytree(demo, "math-small")
    shutil.copytree(tiny.backbone(max_position_embeddings=640), "HuggingFaceTB/SmolLM2-135M-Instruct")
    for name in ("word-problems", "traces.jsonl"):
        shutil.copy(data, name)
    Path("questions.jsonl").write_text('{"question": "What is 3 + 4?"}')
    monkeypatch.setattr(bundled, "MODEL", demo)
    resolve, small = job.resolve, tiny.TRAINING | {"backbone": tiny.backbone()}
    monkeypatch.setattr(job, "resolve", lambda given, *rest: resolve(given | small, *rest))
    for example in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S):
        exec(example, {})
    assert capsys.readouterr().out
