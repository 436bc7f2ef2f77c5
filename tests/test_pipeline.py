from html.parser import HTMLParser

import pytest

import ssae
import tiny
from ssae import make_trace

STAGES = (
    "model/model.safetensors",
    "codes/part-00000.parquet",
    "evaluation.json",
    "explanation/explanation.json",
    "report.html",
)


def run(folder, traces=tiny.TRACES, **settings):
    summary = ssae.run(
        traces, folder, **{"backbone": tiny.backbone(), "explain_minutes": 0} | tiny.TRAINING | settings
    )
    return summary, [(folder / name).stat().st_mtime_ns for name in STAGES]


def redone(before, after):
    return [name.split("/")[0] for name, old, new in zip(STAGES, before, after, strict=True) if old != new]


def test_finished_stages_are_skipped_and_changed_ones_redone_with_nothing_lost(tmp_path):
    folder = tmp_path / "run"
    summary, first = run(folder)
    assert summary.evaluated_on == "the validation questions"
    assert summary.evaluation.steps == summary.training["validation_steps"]
    assert run(folder) == (summary, first)

    renamed = [ssae.Trace(f"new {trace.id}", trace.question, trace.steps) for trace in tiny.TRACES]
    _, second = run(folder, renamed)
    assert redone(first, second) == ["codes", "explanation", "report.html"]

    _, third = run(folder, renamed, l1_target=3)
    assert len(redone(second, third)) == 5
    assert ssae.SSAE.from_pretrained(folder / "replaced/model-1").identity() == summary.codes.model
    assert ssae.CodeStore(folder / "replaced/codes-1").info == summary.codes


def test_a_larger_budget_takes_the_search_for_patterns_further(trained, tmp_path):
    summaries = [ssae.run(tiny.TRACES[:2], tmp_path, model=trained, explain_minutes=m) for m in (0, 1, 0)]
    assert summaries[0].explanation.unsearched > 0 == summaries[1].explanation.unsearched
    assert summaries[2] == summaries[1]
    assert not list(tmp_path.glob("explanation/codes*"))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_a_given_model_is_used_as_it_is_and_text_stays_text_in_the_report(trained, tmp_path):
    hostile = "<script>alert(1)</script> {{ 7 * 7 }} &amp;"
    summary = ssae.run([make_trace(hostile, [hostile], id="<iframe>")], tmp_path / "run", model=trained)
    page = Page(tmp_path / "run/report.html")
    assert summary.evaluated_on == "the given data"
    assert ssae.SSAE.from_pretrained(tmp_path / "run").identity() == summary.codes.model
    assert not {"script", "iframe"} & set(page.tags)
    assert page.text.count(hostile) > 2
    assert page.tags.count("img") == 5
    assert "mark" in page.tags
    assert "Dead features" in page.text
    with pytest.raises(ssae.SSAEError, match="--epochs applies to training"):
        ssae.run(tiny.TRACES, tmp_path / "run", model=trained, epochs=2)


def test_a_folder_may_change_between_a_given_and_a_trained_model(trained, tmp_path):
    folder, traces = tmp_path / "run", tiny.TRACES[:3]
    given = ssae.run(traces, folder, model=trained)
    assert ssae.run(traces, folder, model=trained) == ssae.run(traces, folder, model=folder) == given
    assert not (folder / "replaced").exists()
    own, _ = run(folder, traces)
    assert ssae.SSAE.from_pretrained(folder).identity() == own.codes.model != given.codes.model
    with pytest.raises(ssae.SSAEError, match="lies in the output folder"):
        ssae.run(traces, folder, init=folder)
