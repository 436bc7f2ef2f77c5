import re
import shutil
from dataclasses import replace
from itertools import groupby

import pyarrow.compute as pc
import pytest

import ssae
import tiny
from pages import data_of
from ssae.explorer import findings, report
from ssae.explorer.results import Results
from ssae.explorer.text import rich, rich_answer
from ssae.settings import Loading


def test_a_sample_is_shown_a_field_is_compared_and_figures_are_exported(cli, run, tmp_path):
    copy, out = shutil.copytree(run, tmp_path / "run"), tmp_path / "small.html"
    flags = ["--max-steps=30", "--reconstructions=2", "--by=share", "--groups", "0", "1", "--figures=pdf"]
    assert cli("report", copy, "-o", out, *flags)[:2] == (0, f"{out}\n")
    steps = [step for trace in data_of(out)["traces"] for step in trace["steps"]]
    assert 20 < len(steps) <= 30
    assert sum("reconstruction" in step for step in steps) == 2
    traces = [trace for _, trace in ssae.CodeStore(run).traces()]
    direct = ssae.compare(traces, run, by="share", groups=[0, 1])
    (shown,) = data_of(out)["comparisons"]
    assert [(row["feature"], row["rate_a"], row["q"]) for row in shown["differences"]] == [
        (row.feature, row.rate_a, row.q) for row in direct.differences
    ]
    assert (copy / "figures/voting.pdf").read_bytes().startswith(b"%PDF")


def test_a_report_is_cut_down_to_its_size_limit(run, monkeypatch):
    whole = data_of(run / "report.html")
    monkeypatch.setattr(report, "MOST_BYTES", (run / "report.html").stat().st_size - 5000)
    traces = len(whole["traces"])
    assert len(report._fitted(Results.open(run, Loading()), whole).encode()) <= report.MOST_BYTES
    assert 1 < len(whole["traces"]) < traces


def test_only_a_run_or_a_store_is_reported_and_only_to_an_html_file(run, probed):
    with pytest.raises(ssae.SSAEError, match="no run's folder"):
        ssae.report(probed)
    with pytest.raises(ssae.SSAEError, match=r"ends in \.html"):
        ssae.report(run, run / "run.json")


@pytest.mark.parametrize(
    "text",
    [
        "It is $3 and $4.",
        r"She pays $3 \times 2 =$6.",
        "2*3*4 and 2**3 + 4**2, a * b * c, (a)**2 + (b)**2 and x_1 + y_1",
        "[a link](https://a.test) ![b](https://a.test/b.png) <b>c</b> #1",
    ],
)
def test_prices_products_links_and_html_are_plain_text(text):
    assert rich(text) == text


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("**Answer: $x$**.", ["strong", "x", "/strong"]),
        ("### Step 1\nIt is *not* so.", ["strong", "/strong", "em", "/em"]),
        ("Run `a **b** $c$`.", ["code", "/code"]),
        ("```py\n# $a$ **b**\n```\n$a **b** c_1$", ["code", "/code"]),
    ],
)
def test_markdown_is_styled_outside_maths_and_program_text_and_no_letter_is_lost(text, kinds):
    special = [piece for piece in rich(text) if isinstance(piece, dict)]
    found = [piece.get("open") or piece.get("tex") or f"/{piece['close']}" for piece in special]
    assert found[: len(kinds)] == kinds
    assert not {"strong", "em"} & set(found[len(kinds) :])
    assert "".join(piece if isinstance(piece, str) else piece["source"] for piece in rich(text)) == text


def test_codes_and_features_display_themselves_in_a_notebook(run):
    encoded = ssae.SSAE.from_pretrained(run).encode(ssae.make_trace(tiny.HOSTILE, [tiny.HOSTILE]))
    feature = next(
        feature for feature in ssae.Explanation.load(run) if feature.examples and feature.examples[0].trigger
    )
    for shown in (encoded, replace(feature, label=tiny.HOSTILE)):
        tags = set(re.findall(r"<(\w+)", html := shown._repr_html_()))
        assert tags == {"div", "p", "table", "tr", "th", "td", "mark"}
        assert "&lt;/script&gt;" in html


def test_an_answer_in_tex_is_shown_as_maths_and_any_other_as_text():
    assert [rich_answer(feature) for feature in (None, "$18", "3/4")] == [None, "$18", "3/4"]
    assert rich_answer(r"-\frac{5}{12}")[0]["tex"] == r"-\frac{5}{12}"


def test_a_report_without_reconstructions_loads_no_model_and_has_the_scores_of_check(
    run, tmp_path, monkeypatch
):
    checked = {result.trace.id: result for result in ssae.check(tiny.sums(12, wrong_share=1), run)}
    monkeypatch.setattr(ssae.SSAE, "from_pretrained", lambda *_, **__: pytest.fail("The model was loaded."))
    shown = data_of(ssae.report(run / "codes", tmp_path / "report.html", reconstructions=0))["traces"]
    (trace,) = (trace for trace in shown if trace["id"] == "3/1")
    assert [step["score"] for step in trace["steps"]] == pytest.approx(checked["3"].step_scores, abs=5e-3)
    code = ssae.CodeStore(run).table().filter(pc.field("trace") == trace["number"]).to_pylist()[0]
    step, levels = trace["steps"][0], ssae.Explanation.load(run).levels
    activations = {
        feature: value * code["norm"] for feature, value in zip(code["features"], code["values"], strict=True)
    }
    listed = {feature: value for feature, value in activations.items() if value >= levels[feature]}
    assert (step["features"], step["tokens"]) == (list(listed), code["tokens"])
    assert step["activations"] == pytest.approx(list(listed.values()), abs=0.011)


def test_a_store_is_reported_by_whether_traces_were_cut_off(run, tmp_path):
    traces = [replace(trace, cut_off=n < 2) for n, trace in enumerate(tiny.sums(6, seed=1))]
    store = ssae.encode(traces, run, tmp_path / "store")
    path = ssae.report(store.folder, by="cut_off", reconstructions=1)
    assert path == tmp_path / "store-report.html"
    data = data_of(path)
    assert [data["comparisons"][0][side]["traces"] for side in "ab"] == [2, 4]
    assert sum(trace["cut_off"] for trace in data["traces"]) == 2
    # The run lends its model's labels and checker, but its results are of other traces.
    assert (data["evaluation"], data["voting"], data["labels_came_with_model"]) == (None, None, True)
    assert data["checker"]


def test_a_features_token_is_marked_also_where_the_model_reads_steps_as_written(tmp_path):
    solution = "Step 1: She has 2 pens.\n\nStep 2: So the total is 4."
    traces = [ssae.make_trace(f"How many are {n}?", solution, id=str(n)) for n in range(3)]
    tiny.model(layout="native").save_pretrained(tmp_path / "model")
    store = ssae.encode(traces, tmp_path / "model", tmp_path / "store")
    ssae.explain(store, minutes=0)
    rows = {(row["trace"], row["step"]): row for row in store.table().to_pylist()}
    assert any("".join(row["tokens"]) != row["text"] for row in rows.values())
    marked = []
    for feature in data_of(ssae.report(store.folder, reconstructions=0))["features"]:
        for trace, step, _, *span in feature["strongest"]:
            row = rows[trace, step]
            if span and (text := row["text"][slice(*span)]):
                marked.append(text)
                assert text in row["tokens"][row["triggers"][row["features"].index(feature["number"])]]
    assert marked


def test_false_discoveries_are_controlled_over_all_comparisons_of_a_report(thinking):
    data = data_of(thinking / "report.html")
    rows = [row for found in data["comparisons"] for row in found["moves"]]
    assert data["tests"] > len(rows) + sum(found["tested"] for found in data["comparisons"])
    alone = {row.label: row.q for row in ssae.compare(thinking / "store", by="correct").moves}
    shown = next(found for found in data["comparisons"] if found["by"] == "correct")["moves"]
    assert all(row["q"] >= alone[row["label"]] for row in shown)
    assert all(row["q"] <= 0.05 for row in rows if row["significant"])


def test_a_lone_discovery_among_many_comparisons_is_dropped_unless_it_was_asked_for(thinking):
    found = ssae.compare(thinking / "store", by="correct")
    null = replace(found.moves[0], p=0.9, q=0.9, significant=False)
    lucky = replace(found, moves=(replace(null, p=0.01, q=0.01, significant=True),), differences=())
    others = [findings._ByField("other", replace(lucky, moves=(null,)))] * 9
    for is_asked, q in ((False, 0.1), (True, 0.01)):
        (first, *_), _ = findings._pooled([findings._ByField("a", lucky, is_asked), *others], [])
        assert (first.rows[0].q, first.rows[0].significant) == (pytest.approx(q), is_asked)


def test_a_report_gives_up_text_before_ribbons(thinking, monkeypatch):
    data = data_of(thinking / "report.html")
    assert [len(data["traces"]), sum("steps" in trace for trace in data["traces"])] == [63, 63]
    assert sum(trace["length"] for trace in data["traces"] if trace.get("whole")) <= 100
    monkeypatch.setattr(report, "MOST_BYTES", (thinking / "report.html").stat().st_size - 8000)
    assert (
        len(report._fitted(Results.open(thinking / "store", Loading()), data).encode()) <= report.MOST_BYTES
    )
    assert (
        sum("steps" in trace for trace in data["traces"]) < sum("ribbon" in t for t in data["traces"]) == 63
    )


def test_a_notebook_shows_the_ribbon(thinking):
    annotation = ssae.annotate(thinking / "store")
    html = annotation[1]._repr_html_()
    assert len(re.findall(r"<title>[^<]*, from step \d+<", html)) == len(list(groupby(annotation[1].moves)))
    assert all(words in html for words in ("answer first appears", "thinking ends", "&lt;i&gt;"))
    assert "<img" not in annotation[13]._repr_html_()
    assert annotation._repr_html_().count("thinking ends") == 10
