"""The pages of a store that has moves, in Chromium."""

import csv
import re
from itertools import groupby
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import ssae
import tiny
from ssae.store.first_answer import first_answer

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def annotated(thinking):
    return ssae.annotate(thinking / "store")


@pytest.fixture
def visit(page, thinking):
    def go(view):
        page.goto("about:blank")
        page.goto(f"{(thinking / 'report.html').as_uri()}#/{view}")
        expect(page.locator("h1")).to_be_visible()

    return go


def saved(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path().read_text(encoding="utf-8-sig")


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
    page.keyboard.press("l")
    expect(page.locator(".chosen .number")).to_have_text("964")
    page.get_by_role("slider").press("ArrowRight")
    expect(page.get_by_role("slider")).to_have_attribute("aria-valuetext", re.compile("^Step 965, "))


def test_keys_lead_to_the_answer_the_end_of_thinking_and_a_mark(page, visit, annotated):
    found = annotated[1]
    visit("trace/1")
    ends = sum(step.thinking for step in found.trace.steps)
    doubts = [n for n, marks in enumerate(found.marks) if "doubt" in marks]
    for key, step in (
        ("d", doubts[0]),
        ("a", first_answer(found.trace, found.moves)),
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
    assert all(moves[n] == moves[n - 1] and not marks[n] for n in numbers)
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


def test_the_overview_compares_by_a_field_as_the_commands_do_and_leads_to_examples(
    page, visit, thinking, annotated
):
    visit("")
    expect(page.locator("h2").first).to_have_text("What differs between direct and doubting")
    rows = list(
        csv.DictReader(saved(page, page.get_by_role("button", name="Save as CSV").first).splitlines())
    )
    direct = ssae.compare(thinking / "store", by="style").moves
    assert [(row["name"], float(row["low"])) for row in rows] == [
        (row.label, row.interval[0]) for row in direct
    ]
    move = next(row.label for row in direct if row.group == "move" and row.rate_a and row.rate_b)
    page.get_by_role("link", name=f"Examples of {move}").click()
    for side, style in enumerate(("direct", "doubting")):
        expect(page.locator(".side").nth(side).locator(".found").first).to_contain_text(style)
        href = page.locator(".side").nth(side).locator(".found a").first.get_attribute("href")
        trace, step = map(int, re.findall(r"\d+", href))
        assert annotated[trace].moves[step] == move
    page.go_back()
    page.get_by_label("Compare by").select_option("nothing")
    page.reload()
    expect(page.locator("h2").first).to_have_text("The mix of moves")
    share = next(row for row in ssae.stats(thinking / "store").shares if row.name == move)
    assert f"{move}: {share.steps.value:.1%}" in page.locator("figure title").all_text_contents()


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
    visit("features")
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.get_by_role("heading", name="Typical steps")).to_be_visible()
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
    assert {"<i>", "joy"} <= set(ribbon.itertext())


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
    for view in ("", "traces", "trace/1?lanes=1", "question/1", "steps", "compare", "examples/mark:doubt"):
        visit(view)
        expect(page.locator("h1")).not_to_have_text("Not here")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view


def test_pasted_thinking_gets_its_ribbon_and_outlasts_a_reload_and_the_server(
    page, serve, thinking, annotated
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
