"""The pages, in Chromium."""

import threading
import time

import pytest
from playwright.sync_api import expect

import ssae
import tiny
from ssae.checking.checker.checker import Checker, Opinion
from ssae.explorer.live import Live

expect.set_options(timeout=30_000)


def visit(page, run, view=""):
    page.goto(f"{(run / 'report.html').as_uri()}#/{view}")
    expect(page.locator("h1")).to_be_visible()


def test_the_overview_has_every_stage_and_asks_for_nothing(page, run):
    asked = []
    page.on("request", lambda request: asked.append(request.url.split(":")[0]))
    visit(page, run)
    for text in ("Training", "Finding wrong steps", "probe-guided", "From its code", "Nothing differs"):
        expect(page.locator("main")).to_contain_text(text)
    expect(page.get_by_label("Findings").locator("tbody tr")).to_have_count(5)
    assert page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth > 0)") == [True] * 7
    assert set(asked) <= {"file", "data"}


def test_the_keyboard_leads_from_a_search_to_a_feature_to_its_step_and_back(page, run):
    feature = next(
        feature for feature in ssae.Explanation.load(run) if feature.patterns and feature.examples[0].trigger
    )
    visit(page, run, "features?sort=number")
    page.keyboard.press("/")
    page.keyboard.type(feature.label)
    assert "q=" in page.url
    page.get_by_role("link", name=f"{feature.number} {feature.label}", exact=True).press("Enter")
    expect(page.locator("h1")).to_contain_text(feature.label)
    assert page.locator(".trie .last").count() == len(feature.patterns)
    trigger = page.locator(".example mark").first.text_content()
    page.locator(".example a").first.press("Enter")
    expect(page.locator(".chosen")).to_be_focused()
    assert page.locator(".chosen mark").text_content() == trigger
    page.go_back()
    page.go_back()
    expect(page.get_by_label("Search")).to_have_value(feature.label)


def test_a_trace_shows_the_checkers_scores(page, run):
    number, trace = next(pair for pair in ssae.CodeStore(run).traces() if pair[1].steps[-1].label is False)
    (checked,) = ssae.check(trace, run)
    visit(page, run, f"trace/{number}")
    shown = list(map(float, page.locator(".score").all_text_contents()))
    assert shown == pytest.approx(checked.step_scores, abs=0.006)
    expect(page.locator(".suspect .step")).to_contain_text(trace.steps[checked.verdict_step].text)


def test_the_verdict_leads_the_overview_the_list_and_the_trace_and_gives_its_reasons(page, run):
    results = ssae.check(run)
    wrong = [result for result in results if result.verdict == "wrong"]
    visit(page, run, "")
    page.get_by_label("Verdicts").get_by_role("link", name="called wrong").click()
    expect(page.get_by_role("status")).to_have_text(f"{len(wrong)} of {len(results)} traces")
    result = next(result for result in wrong if result.slips)
    row = page.locator("tr", has=page.get_by_role("link", name=result.trace.id, exact=True))
    row.locator(".called a").click()
    expect(page.locator("h1 + .finding p")).to_have_text(" ".join(result.reasons))
    expect(page.locator(".chosen.suspect dd").first).to_have_text(result.slips[0].sentence)
    assert "(-0." not in page.locator("main").text_content()


def analyse(page, solution):
    page.get_by_label("Question").fill("How many?")
    page.get_by_label("Solution").fill(solution)
    page.get_by_role("button", name="Analyse").dblclick()


def test_a_flagged_step_has_the_reasons_of_its_verdict(page, run, served, monkeypatch):
    page.goto(f"{served}/#/analyse")
    for concerns, reason in (((), "The only reason is the checker's score"), (("It is odd.",), "It is odd.")):
        opinion = Opinion("suspect", 0.25, 1, None, concerns)
        monkeypatch.setattr(Checker, "opinion", lambda *_, opinion=opinion: opinion)
        analyse(page, f"She has {len(concerns)} pens.\nSo she has a few.")
        expect(page.get_by_label("Verdict")).to_contain_text(reason)
        expect(page.get_by_label("Verdict")).to_contain_text("Verdict: suspect at step 1")
        expect(page.locator("li.suspect dd")).to_contain_text(reason)
    expect(page.locator("main")).not_to_contain_text("The only reason")


def test_a_long_analysis_runs_once_shows_progress_blocks_no_page_and_can_be_dropped(
    page, served, monkeypatch
):
    begun, ended = [], threading.Semaphore(0)

    def endless(live, *_):
        begun.append(True)
        try:
            for _ in range(6000):
                live._advance(0.25)
                time.sleep(0.01)
        finally:
            ended.release()

    monkeypatch.setattr(Live, "analyse", endless)
    page.goto(f"{served}/#/analyse")
    analyse(page, "She has some pens.")
    expect(page.get_by_label("Reading")).to_have_attribute("value", "0.25")
    page.goto(f"{served}/#/trace/1")
    expect(page.locator("h1")).to_have_text("Trace maths")
    page.go_back()
    page.get_by_role("button", name="Cancel").click()
    assert ended.acquire(timeout=30)
    analyse(page, "She has more.")
    expect(page.get_by_label("Reading")).to_have_attribute("value", "0.25")
    page.get_by_role("button", name="Clear").click()
    assert ended.acquire(timeout=30)
    expect(page.get_by_label("Solution")).to_have_value("")
    expect(page.locator("progress, .timeline, main [role=alert]")).to_have_count(0)
    assert len(begun) == 2


def test_text_stays_text_and_maths_is_rendered(page, run):
    visit(page, run, "trace/0")
    expect(page.locator("h1")).to_have_text("Trace <iframe>")
    assert page.locator("main").text_content().count(tiny.HOSTILE) >= 3
    assert not page.locator("main :is(script, iframe, img, b)").count()
    visit(page, run, "trace/1")
    expect(page.locator(".step math mfrac")).to_have_count(1)
    expect(page.locator("main")).to_contain_text("It costs $3 or $4.")
    assert not page.locator(".step [href]").count()
    for row in page.locator(".heat").all()[-3:]:
        row.click()
        expect(page.locator(".chosen .step math mfrac")).to_have_count(1)


def test_the_datas_other_fields_are_folded_away(page, run):
    visit(page, run, "trace/0")
    expect(page.locator(".fields dd")).to_be_hidden()
    page.click(".fields summary")
    expect(page.locator(".fields dt")).to_have_text("<b>")
    expect(page.locator(".fields dd")).to_be_visible()


def test_a_click_on_the_heat_map_of_a_long_trace_finds_the_step(page, run):
    visit(page, run, "trace/2")
    strip = page.locator(".heat").last
    width = strip.bounding_box()["width"]
    assert width < page.viewport_size["width"]
    strip.click(position={"x": width * 200.5 / 300, "y": 5})
    expect(page.locator(".chosen .step")).to_have_text("So 200")
    page.keyboard.press("j")
    assert page.url.endswith("step=201")


def test_no_view_is_wider_than_a_phone_and_dark_mode_is_followed(page, run):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    visit(page, run, "compare")
    expect(page.locator("main")).to_contain_text("No feature differs beyond chance.")
    expect(page.locator("tbody tr")).to_have_count(10)
    views = {"": "run", "features": "Features", "feature/3": "3 ", "traces": "Traces", "trace/2": "long"}
    for view, title in (views | {"compare?kind=all": "Comparison", "feature/__proto__": "Not here"}).items():
        visit(page, run, view)
        expect(page.locator("h1")).to_contain_text(title)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")


def test_a_pasted_trace_is_analysed_steered_and_matched(page, run, served):
    known = tiny.sums(1, wrong_share=0)[0]
    page.goto(f"{served}/#/analyse")
    analyse(page, known.text)
    expect(page.locator(".timeline > li")).to_have_count(3)
    with page.expect_response("**/decode"):
        page.locator(".timeline summary").first.click()
    with page.expect_response("**/decode") as moved:
        page.get_by_role("slider").first.fill("0")
    model, trace = ssae.SSAE.from_pretrained(run), ssae.make_trace("How many?", known.text)
    editor, activations = ssae.StepEditor(model, trace, 0), model.encode(trace).activations
    assert moved.value.request.post_data_json["set"] == {str(int(editor.code.argmax())): 0}
    expect(page.locator("output")).to_have_text(editor.decode(editor.edit(off=editor.code.argmax())))
    page.reload()
    expect(page.get_by_role("slider").first).to_have_value("0")
    for reset in (page.locator(".sliders button").first, page.get_by_role("button", name="Reset all")):
        page.get_by_role("slider").first.fill("0.01")
        reset.click()
        expect(reset).to_be_disabled()
        assert float(page.get_by_role("slider").first.input_value()) == pytest.approx(
            float(activations[0].max()), abs=0.011
        )
        expect(page.locator("output")).to_have_text(editor.decode(editor.code))
    page.set_viewport_size({"width": 360, "height": 640})
    page.get_by_role("slider").last.scroll_into_view_if_needed()
    expect(page.locator("output")).to_be_in_viewport()
    page.get_by_role("button", name="Find similar steps").click()
    followed = page.locator(".similar small a").nth(1)
    followed.press("Enter")
    expect(page.locator(".chosen")).to_contain_text("She has")
    page.go_back()
    expect(followed).to_be_focused()


def test_back_a_reload_and_the_tab_all_keep_a_list_as_it_was(page, run):
    visit(page, run, "features")
    page.get_by_label("Show").select_option("all")
    page.get_by_label("Sort by").select_option("number")
    page.get_by_role("button", name="Show more").click()
    listed, rows = page.url, page.locator("tbody tr").count()
    assert rows > 60
    page.locator("tbody a").nth(61).click()
    expect(page.locator("h1")).to_contain_text("61 ")
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(page.locator("tbody tr")).to_have_count(rows)
        expect(page.locator("tbody a").nth(61)).to_be_in_viewport()
    page.get_by_role("link", name="Traces", exact=True).click()
    expect(page.locator("h1")).to_have_text("Traces")
    page.get_by_role("link", name="Features", exact=True).click()
    expect(page).to_have_url(listed)
