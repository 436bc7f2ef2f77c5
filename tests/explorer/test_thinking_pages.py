"""The pages of a store that has moves, in Chromium."""

import csv
import re
import shutil
from itertools import groupby
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import ssae
import thinkers
import tiny
from pages import data_of
from ssae.explorer import traces as shown_traces
from ssae.explorer.results import Results
from ssae.explorer.teaching import Teaching
from ssae.settings import Loading
from ssae.store.first_answer import first_answer
from ssae.store.marks import MarkRecord

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def annotated(thinking):
    return ssae.annotate(thinking / "store")


@pytest.fixture
def visit(page, thinking):
    def go(view, report="report.html"):
        """A page that is open already only changes its view, which is quicker than loading it."""
        page.evaluate("document.querySelector('h1')?.remove()")
        page.goto(f"{(thinking / report).as_uri()}#/{view}")
        expect(page.locator("h1")).to_be_visible()

    return go


def saved(page, button, name=None):
    with page.expect_download() as download:
        button.click()
    assert name in (None, download.value.suggested_filename)
    return download.value.path().read_text(encoding="utf-8-sig")


def saved_rows(page, title, name=None):
    button = page.get_by_role("button", name=f"Save as CSV: {title}")
    return list(csv.DictReader(saved(page, button, name).splitlines(True)))


def test_the_ribbon_stays_in_view_and_a_click_or_a_key_goes_to_the_step(page, visit, annotated):
    visit("trace/12")
    runs = page.locator(".ribbon .runs")
    expect(runs.locator("rect")).to_have_count(len(list(groupby(annotated[12].moves))))
    runs.click(position={"x": runs.bounding_box()["width"] * 700.5 / 1000, "y": 5})
    step = int(re.search(r"step=(\d+)", page.url)[1])
    assert abs(step - 700) <= 1
    expect(page.locator(".chosen .step")).to_have_text(f"So {step}.")
    ribbon, chosen = (page.locator(part).bounding_box() for part in (".sticky", ".chosen"))
    assert 0 == ribbon["y"] < ribbon["height"] <= chosen["y"] < page.viewport_size["height"]
    loop = page.locator(".ribbon rect.loop").bounding_box()
    start = (loop["x"] - runs.bounding_box()["x"]) / runs.bounding_box()["width"]
    assert (1000 * start, 1000 * loop["width"] / runs.bounding_box()["width"]) == pytest.approx(
        (964, 36), abs=1
    )
    expect(page.locator(".ribbon text", has_text="loop")).to_have_count(1)
    page.keyboard.press("l")
    expect(page.locator(".chosen .number")).to_have_text("964")
    page.get_by_role("slider").press("ArrowRight")
    expect(page.get_by_role("slider")).to_have_attribute("aria-valuetext", re.compile("^Step 965, "))


def test_settled_answers_are_on_the_ribbon_and_in_the_overview(page, visit, thinking, server):
    thinkers.answers_when_asked(
        server, "vLLM", lambda text: "7" if "has 3" in text else "<b>" * ("has 2" in text) or "1"
    )
    settings = {"llm": "mock", "llm_url": server.url, "where": "checkpoint=0"}
    settling = ssae.settle(thinking / "store", out=thinking / "settled", **settings)
    ssae.report(thinking / "settled/codes", thinking / "settled.html")
    visit("", "settled.html")
    section = page.get_by_role("region", name="When the answer settles")
    expect(section).to_contain_text(settling.findings[0])
    expect(section.locator("img")).to_be_visible()
    visit("trace/0", "settled.html")
    expect(page.locator(".ribbon text", has_text="answer settled after step 3")).to_have_count(1)
    expect(page.locator(".ribbon .flips path")).to_have_count(2)
    page.keyboard.press("f")
    expect(page.locator(".chosen .number")).to_have_text("2")
    expect(page.locator(".chosen")).to_contain_text("<b> with a probability of 0.95")


def test_keys_lead_to_the_answer_the_end_of_thinking_and_a_mark(page, visit, annotated):
    found = annotated[1]
    visit("trace/1")
    ends = sum(step.thinking for step in found.trace.steps)
    doubts = [n for n, marks in enumerate(found.marks) if "doubt" in marks]
    for key, step in (
        ("d", doubts[0]),
        ("a", first_answer(found.trace, found.moves, found.marks)),
        ("e", ends),
        ("k", ends - 1),
    ):
        page.keyboard.press(key)
        expect(page.locator(".chosen .number")).to_have_text(str(step))
    assert page.locator(".kind .move").all_text_contents() == list(found.moves)
    expect(page.locator(".ribbon .marks").first.locator("path")).to_have_count(len(doubts))


def test_runs_fold_and_moves_get_named_rows_and_a_reload_keeps_both(page, visit, annotated):
    visit("trace/1")
    page.get_by_label("Fold runs").check()
    page.get_by_label("A row for each move").check()
    page.reload()
    expect(page.locator(".ribbon text", has_text="grind")).to_have_count(1)
    expect(page.locator(".unfold").first).to_be_visible()
    hidden = page.locator(".timeline > li[hidden]")
    moves, marks = annotated[1].moves, annotated[1].marks
    numbers = list(map(int, hidden.locator(".number").all_text_contents()))
    assert all(moves[n] == moves[n - 1] and set(marks[n]) <= {"recaps"} for n in numbers)
    folded = int(page.locator(".unfold").first.text_content().split()[0])
    page.locator(".unfold").first.click()
    page.reload()
    expect(page.locator(".chosen")).to_be_visible()
    expect(hidden).to_have_count(len(numbers) - folded)
    visit(f"trace/1?fold=1&step={numbers[-1]}")
    expect(page.locator(".chosen")).to_be_in_viewport()


def test_the_list_has_ribbons_and_leads_to_a_question_side_by_side(page, visit, annotated):
    visit("traces?q=ferry")
    expect(page.locator(".ribbons .small-ribbon")).to_have_count(2)
    expect(page.locator(".left-out")).to_contain_text("the ribbons of all traces")
    page.get_by_role("link", name="all 2").first.click()
    expect(page.locator(".beside")).to_have_count(2)
    lengths = [len(annotated[n].moves) for n in (0, 1)]
    assert [column.locator("li").count() for column in page.locator(".beside").all()] == lengths
    short, long = page.locator(".runs").all()
    assert short.bounding_box()["width"] / long.bounding_box()["width"] == pytest.approx(
        lengths[0] / lengths[1], 0.02
    )
    long.click(position={"x": long.bounding_box()["width"] * 20.5 / lengths[1], "y": 3})
    expect(page).to_have_url(re.compile(r"#/trace/1\?step=20$"))


def test_the_overview_says_what_was_run_and_leads_with_findings_from_any_field(page, visit):
    visit("")
    census = page.get_by_label("What was run")
    expect(census).to_contain_text("63 traces")
    expect(census.locator("tr", has_text="middle").locator("td")).to_have_text(
        ["middle", "16", "64", "8", "8", "0"]
    )
    expect(page.locator("h2").first).to_have_text("What differs most")
    rows = saved_rows(page, "what differs most", "store-what-differs-most.csv")
    assert rows
    assert all(
        float(row["q"]) <= 0.05 and float(row["share_there"]) > float(row["share_in_other"]) for row in rows
    )
    expect(page.get_by_label("Findings")).to_contain_text("q is the lowest false discovery rate")
    expect(page.get_by_label("Trends", exact=True)).to_contain_text("right falls")
    page.get_by_text("What the moves and marks mean").click()
    expect(page.locator(".meanings")).to_contain_text("recapsSums up")

    page.get_by_label("Divide the traces by").select_option("style")
    page.get_by_role("link", name="Comparison", exact=True).click()
    expect(page.get_by_label("Compare by")).to_have_value("style")
    page.get_by_label("Compare by").select_option("model")
    page.get_by_label("Groups").select_option("late against middle")
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_label("Divide the traces by")).to_have_value("model")
    page.get_by_role("link", name="Comparison", exact=True).click()
    expect(page.get_by_label("Groups")).to_have_value("late against middle")


def test_right_and_wrong_answers_have_discoveries_with_examples_from_each_side(page, visit, annotated):
    visit("compare?by=correct")
    rows = saved_rows(page, "features in right answers against wrong answers")
    expect(page.locator(".tiles b").last).to_have_text(str(len(rows)))
    row = next(
        row for row in rows if float(row["rate in right answers"]) and float(row["rate in wrong answers"])
    )
    visit(f"examples/feature:{row['feature']}?by=correct")
    for side, correct in enumerate((True, False)):
        links = page.locator(".side").nth(side).locator(".found small a").all()
        numbers = [int(re.search(r"\d+", link.get_attribute("href"))[0]) for link in links]
        assert {annotated[number].trace.correct for number in numbers} == {correct}


def test_a_quantity_is_equal_on_every_page_and_in_the_store(page, visit, thinking, annotated):
    doubting = [found for found in annotated if found.trace.metadata.get("style") == "doubting"]
    moves = [move for found in doubting for move in found.moves]
    move = max(set(moves), key=moves.count)
    share = moves.count(move) / len(moves)
    visit("?by=style&mix=1")
    assert (
        f"{move}: {share:.1%}" in page.get_by_label("The mix of moves").locator("title").all_text_contents()
    )
    (mixed,) = (
        row for row in saved_rows(page, "The mix") if (row["group"], row["name"]) == ("doubting", move)
    )
    visit("compare?by=style")
    (compared,) = (row for row in saved_rows(page, "moves and marks") if row["name"] == move)
    assert [float(mixed["steps"]), float(compared["rate in doubting"])] == pytest.approx([share] * 2)
    visit(f"steps?move={move}&field=style is doubting")
    expect(page.get_by_role("status")).to_contain_text(f"{moves.count(move)} of")

    features = data_of(thinking / "report.html")["features"]
    concept = max(
        (feature for feature in features if feature["concept"]), key=lambda feature: feature["steps"]
    )
    found = ssae.find(thinking / "store", feature=concept["number"])
    visit(f"feature/{concept['number']}")
    expect(page.locator(".activity b")).to_have_text(f"{found.matches:,} steps")
    rate = re.search(r"([\d.]+)% of all steps", page.locator(".activity").text_content())[1]
    assert float(rate) == pytest.approx(100 * found.matches / found.searched, abs=0.05)
    strongest = page.get_by_label("Strongest steps")
    expect(strongest.locator(".example > .soft")).to_have_text(
        [f"{step.score:.2f}" for step in found.steps[:3]]
    )
    places = strongest.locator("small a").all_text_contents()
    assert places[0] == f"trace {found[0].id}, step {found[0].step}"
    visit(f"steps?feature={concept['number']}")
    expect(page.get_by_role("status")).to_contain_text(re.compile(f"^{found.matches:,} of "))
    assert page.locator("td.prose small a").all_text_contents()[:3] == places
    expect(page.locator(".activation").first).to_have_text(f"activation {found[0].score:.2f}")
    visit(f"trace/{found[0].trace}?more{found[0].step}=1")
    chip = page.locator(f"li:has(details[open]) .chip[href$='/{concept['number']}']").first
    expect(chip).to_have_attribute("title", re.compile(f"activation {found[0].score:.2f}"))
    drivers = ssae.CodeStore(thinking / "store").table().to_pandas().set_index(["trace", "step"])["drivers"]
    shown = [int(text.split()[0]) for text in page.locator(".drivers .chip").all_text_contents()]
    assert shown[:3] == list(drivers[found[0].trace, found[0].step][:3])


def test_a_report_of_a_sample_says_so_and_still_has_the_stores_figures_and_strongest_steps(
    page, visit, thinking, monkeypatch
):
    monkeypatch.setattr(shown_traces, "MOST_STEPS_WITH_TEXT", 0)
    monkeypatch.setattr(shown_traces, "_MOST_RIBBONS", 5)
    data = data_of(ssae.report(thinking / "store", thinking / "sample.html", max_steps=10))
    held = {trace["number"] for trace in data["traces"] if "steps" in trace}
    visit("traces", "sample.html")
    expect(page.locator(".left-out")).to_contain_text(f"the ribbons of {len(held) + 5} traces")
    visit(f"trace/{next(trace['number'] for trace in data['traces'] if 'steps' not in trace)}", "sample.html")
    expect(page.locator("main")).to_contain_text("ribbon without its text")
    visit(f"trace/{min(set(range(63)) - {trace['number'] for trace in data['traces']})}", "sample.html")
    expect(page.locator("main")).to_contain_text("is not in this report's sample")

    feature = next(
        each for each in data["features"] if each["steps"] > 20 and each["strongest"][0][0] not in held
    )
    found = ssae.find(thinking / "store", feature=feature["number"])
    place = f"trace {found[0].id}, step {found[0].step}"
    visit(f"feature/{feature['number']}", "sample.html")
    expect(page.locator(".example").first).to_contain_text(place)
    visit(f"steps?feature={feature['number']}", "sample.html")
    expect(page.locator("td.prose").first).to_contain_text(place)
    expect(page.get_by_role("status")).to_contain_text(f"in {found.matches:,} steps. This page has")


def test_steps_are_searched_by_move_mark_field_and_text_and_saved_as_text(page, visit, annotated):
    steps = [
        (move, marks, step.text)
        for found in annotated
        if found.trace.metadata.get("style") == "doubting"
        for move, marks, step in zip(found.moves, found.marks, found.trace.steps, strict=True)
    ]
    move = next(move for move, marks, text in steps if "doubt" in marks and "the" in text.lower())
    visit("steps")
    for name, value in {"move": move, "mark": "doubt", "field": "style is doubting"}.items():
        page.select_option(f"[name={name}]", value)
    page.get_by_label("Search").fill("the")
    page.reload()
    rows = csv.DictReader(saved(page, page.get_by_role("button", name="Save as CSV")).splitlines(True))
    wanted = [
        text for made, marks, text in steps if made == move and "doubt" in marks and "the" in text.lower()
    ]
    assert sorted(row["text"] for row in rows) == sorted(wanted)
    visit("steps?q=1%2B1")
    (row,) = csv.DictReader(saved(page, page.get_by_role("button", name="Save as CSV")).splitlines())
    assert row["text"] == '\'=1+1 "is", 2'


def test_behaviours_are_listed_by_name_and_lead_to_their_steps(page, visit, thinking, annotated):
    number = next(active[0] for active in annotated[1].behaviours if active)
    name = f"{number} {ssae.Explanation.load(thinking / 'model')[number].label}"
    visit("features?kind=behaviour")
    row = page.locator("tr", has=page.get_by_role("link", name=name, exact=True))
    page.get_by_label("Search").fill(max(row.locator(".glimpse").text_content().split(), key=len).strip("…"))
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.get_by_role("heading", name="Strongest steps")).to_be_visible()
    page.get_by_role("link", name="steps", exact=True).click()
    expect(page.locator("[name=feature] option:checked")).to_have_text(name)
    trace, step, _ = map(int, re.findall(r"\d+", page.locator("td.prose a").first.get_attribute("href")))
    assert number in annotated[trace].behaviours[step]


def test_every_plot_saves_as_svg_and_text_stays_text(page, visit):
    visit("trace/13?heat=1")
    assert not page.locator("main :is(script, iframe, img)").count()
    expect(page.locator(".step").first).to_have_text(tiny.HOSTILE)
    assert page.locator(".step math").all_text_contents() == ["25%+y", "x=$4", "2×$5=$10"]
    heat, ribbon = (
        ElementTree.fromstring(saved(page, b)) for b in page.get_by_role("button", name="Save as SVG").all()
    )
    assert tiny.HOSTILE in "".join(heat.itertext())
    assert {"<i>", "joy", "The moves of trace odd"} <= set(ribbon.itertext())
    visit("traces?q=3@1")
    expect(page.locator("td.prose").first.locator("mfrac, strong")).to_have_text(["32", "odd"])


def test_a_saved_plot_stands_alone_and_is_named_for_what_it_holds(page, visit):
    visit("?by=style&part=after the answer")
    mix = saved(
        page,
        page.get_by_label("Save as SVG: The mix"),
        "store-the-mix-of-moves-by-style-after-the-answer.svg",
    )
    visit("feature/0")
    histogram = saved(page, page.get_by_label("Save as SVG: Activations"))
    for text, words in (
        (mix, ["The mix of moves by style", "steps after the answer's first appearance", "100%", "grind"]),
        (histogram, ["Activations of feature 0", "steps (log scale)", "activation", "From store"]),
    ):
        drawing = ElementTree.fromstring(text)
        assert drawing[0].attrib == {"width": "100%", "height": "100%", "fill": "white"}
        assert [word for word in words if word not in " ".join(drawing.itertext())] == []


def test_a_corrected_slip_is_found_from_the_overview_and_leads_to_its_correction(page, visit):
    visit("")
    page.get_by_role("link", name="a false calculation").click()
    page.get_by_role("link", name="long", exact=True).click()
    verdict = page.get_by_label("Verdict")
    expect(verdict).to_contain_text("unknown")
    expect(verdict).to_contain_text("4000 + 6 is 4006, not 4008, but step 503 calculates it rightly.")
    verdict.get_by_role("link", name="step 503").press("Enter")
    expect(page.locator(".chosen .step")).to_have_text("No, 4000 + 6 = 4006.")


def test_the_new_views_fit_a_phone(page, visit):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    visit("compare?by=correct")  # What is compared depends on the model's random head.
    examples = page.locator('a[href^="#/examples/"]').first.get_attribute("href", timeout=5000)[2:]
    for view in ("", "traces", "trace/1?lanes=1", "question/1", "steps", "compare", examples):
        visit(view)
        expect(page.locator("h1")).not_to_have_text("Not here")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
    visit("question/0")
    assert len({column.bounding_box()["y"] for column in page.locator(".beside").all()}) == 1


def test_pasted_thinking_gets_its_ribbon_and_outlasts_a_reload_and_the_server(
    page, serve, run, thinking, annotated
):
    trace = annotated[0].trace
    with serve(thinking / "store") as url:
        page.goto(f"{url}/#/analyse")
        page.get_by_label("Question").fill(trace.question)
        page.get_by_label("Solution").fill(trace.text)
        page.get_by_role("button", name="Analyse").click()
        expect(page.locator(".ribbon")).to_contain_text("thinking ends")
        page.reload()
        expect(page.locator(".kind .move")).to_have_text(list(annotated[0].moves))
        page.locator(".timeline summary").first.click()
        page.get_by_role("button", name="Find similar steps").click()
        expect(page.locator(".similar .example").first).to_be_visible()
        expect(page.locator("input[type=range]")).to_have_count(0)
    expect(page.locator("#gone")).to_be_visible()
    with page.expect_event("load"), pytest.raises(Exception, match="CONNECTION_REFUSED"):
        page.reload()  # The browser's error page has to load before the next reload can start.
    with serve(thinking / "store", int(url.rpartition(":")[2])):
        page.reload()
        expect(page.get_by_label("Solution")).to_have_value(trace.text)
        expect(page.locator("#gone")).to_be_hidden()
        expect(page.locator(".ribbon")).to_be_visible()
    with serve(run, int(url.rpartition(":")[2])):
        expect(page.locator(".score").first).to_be_visible()  # The page of the other run has come by itself.
        expect(page.locator(".ribbon")).to_have_count(0)


def test_a_run_shows_its_calls_and_turns_and_folds_what_tools_said(page, visit, annotated):
    assert [move is None for move in annotated[14].moves] == [False, True, False, True]
    visit("trace/14")
    expect(page.locator("li.call .step")).to_have_text(["search($a$ b)", "search(c)"])
    expect(page.locator("li.call .kind")).to_have_text(["tool call"] * 2)
    expect(page.locator(".ribbon .calls rect")).to_have_count(2)
    expect(page.locator(".heard .landmark")).to_have_text("Turn 1")
    expect(page.locator(".heard summary").last).to_have_text("Tool result No.")
    expect(page.locator(".heard details > div")).to_have_count(0)
    page.locator(".heard summary").first.click()
    expect(page.locator(".heard details > div")).to_have_text(tiny.HOSTILE)
    page.keyboard.press("t")
    expect(page.locator(".chosen .step")).to_have_text("Seen.")


def test_a_mark_is_taught_by_keys_with_undo_outlasts_the_server_and_is_then_reported(
    page, serve, thinking, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    path, status = tmp_path / "waits.mark.json", page.locator(".answers [role=status]")

    def answers():
        return [(each.text, each.label) for each in MarkRecord.read(path).labels if each.source == "user"]

    def press(key, counts):
        text = page.locator(".asked").text_content()
        page.keyboard.press(key)
        expect(status).to_have_text(counts)
        return text

    with serve(thinking / "store") as url:
        page.goto(f"{url}/#/teach")
        page.get_by_label("Name").fill("waits")
        page.get_by_label("What it means").fill("Says <b>wait</b>.")
        page.get_by_label("A regular expression").fill("wait, is it")
        page.get_by_role("button", name="Begin").click()
        expect(status).to_have_text("0 yes, 0 no and 0 skipped.")
        first = press("y", "1 yes, 0 no and 0 skipped.")
        second = press("n", "1 yes, 1 no and 0 skipped.")
        assert answers() == [(first, True), (second, False)]
        press("u", "1 yes, 0 no and 0 skipped.")
        expect(page.locator(".asked")).to_have_text(second)
        stale = {"name": "waits", "trace": 13, "step": 99, "label": True}
        assert "not saved" in page.request.post(f"{url}/api/teach/answer", data=stale).json()["error"]
    page.keyboard.press("y")
    expect(page.locator("main [role=alert]")).to_contain_text("does not answer")
    assert answers() == [(first, True)]

    resumed = Teaching(Results.open(thinking / "store", Loading(), [path]))
    assert resumed.show("waits", audit=False)["counts"] == {"yes": 1, "no": 0, "skipped": 0}
    assert resumed.show("waits", audit=True)["audit"]["size"] == 200
    ssae.discover(thinking / "store", target="correct")
    try:
        report = ssae.report(thinking / "store", tmp_path / "report.html", marks=[path], max_steps=10)
    finally:
        shutil.rmtree(thinking / "store-discoveries")
    page.goto(f"{report.as_uri()}#/?meanings=1")
    expect(page.locator("h2").first).to_have_text("What goes with correct")
    expect(page.locator(".meanings")).to_contain_text("waitsSays <b>wait</b>.")
