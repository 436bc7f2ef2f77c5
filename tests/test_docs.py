"""In the docs, commands parse, flags exist, links resolve, and Python examples run on tiny models."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import ssae
import tiny
from guards.commands import flags
from ssae import bundled
from ssae.cli.main import COMMANDS
from ssae.cli.parsing import load, parse
from ssae.training import train as job

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


@pytest.fixture(scope="module")
def demo(data, probed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    ssae.run(data, folder, model=probed, limit=3, explain_minutes=0, cache=False)
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks_of(page, "python")], ids=lambda page: page.name
)
def test_examples_run(page, data, demo, with_head, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo, "runs/demo")
    shutil.copytree(demo, "math-small")
    shutil.copytree(tiny.backbone(max_position_embeddings=640), "HuggingFaceTB/SmolLM2-135M-Instruct")
    tiny.directions(tiny.backbone(max_position_embeddings=640)).save("directions")
    for name in ("word-problems", "traces.jsonl"):
        shutil.copy(data, name)
    Path("questions.jsonl").write_text('{"question": "What is 3 + 4?"}')
    monkeypatch.setattr(bundled, "MODEL", demo)
    monkeypatch.setattr(bundled, "THINKING_MODEL", with_head)
    resolve, small = job.resolve, tiny.TRAINING | {"backbone": tiny.backbone()}
    monkeypatch.setattr(job, "resolve", lambda given, *rest: resolve(given | small, *rest))
    for example in blocks_of(page, "python"):
        exec(example, {})
    assert capsys.readouterr().out


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)


def commands_in(page):
    """The words after `ssae` in each line of the page's shell examples, also behind a launcher."""
    for line in "".join(blocks_of(page, "sh")).replace("\\\n", " ").splitlines():
        if call := re.search(r"(?:^|[ /])ssae (.*)", line.partition(" # ")[0]):
            yield shlex.split(call[1].replace("$SLURM_ARRAY_TASK_ID", "0"))


def test_commands_parse():
    commands = [words for page in PAGES for words in commands_in(page)]
    assert len(commands) > 50
    for name, *args in commands:
        try:
            parse(load(name)[0], name, args)
        except SystemExit:
            pytest.fail(f"This does not parse: ssae {name} {shlex.join(args)}")


OF_OTHER_PROGRAMS = {"--control-vector", "--count", "--save-details", "--log_samples"}


def test_flags_that_the_guides_name_exist():
    guides = [page for page in PAGES if page.name != "measurements.md"]  # That one names benchmarks' flags.
    named = {flag for page in guides for flag in re.findall(r"(?<![\w#-])--[a-z][\w-]*", prose_of(page))}
    assert len(named) > 50
    known = {"--help-all"}.union(*map(flags, COMMANDS))
    assert not named - known - OF_OTHER_PROGRAMS


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken
