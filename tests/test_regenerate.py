import re
import runpy
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
SOURCES = {path.name: path.read_text(encoding="utf-8") for path in BENCHMARKS.glob("*.py")}


def test_every_script_that_says_how_it_is_run_is_a_job_and_every_job_exists():
    scripts = {name for name, source in SOURCES.items() if f"python benchmarks/{name}" in source}
    jobs = set(re.findall(r'\["(\w+\.py)"', SOURCES["regenerate.py"]))
    needs_a_reader = {"concept_names.py"}  # A language model answers its sheets between the stages.
    assert jobs == scripts - needs_a_reader - {"regenerate.py"}


def test_a_comparison_with_the_first_release_asks_for_its_source(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["regenerate.py", "data", "out", "--only", "codes_only"])
    with pytest.raises(SystemExit):
        runpy.run_path(str(BENCHMARKS / "regenerate.py"))
    assert "Give its source with --released" in capsys.readouterr().err
