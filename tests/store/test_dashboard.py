"""In real Chromium, from a file."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support import needs

from fuzz.reports.dashboard import write_dashboard

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
HOSTILE = "</script><img src=x onerror='document.title=1'>"
pytestmark = needs("Chromium", CHROMIUM)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def results(store, tmp_path):
    store(tmp_path, 1, a1="error", a2="unsupported")
    return store(tmp_path, 2, summary=HOSTILE, b1="crash", c1="value")


@pytest.fixture
def visit(browser, results):
    context, problems = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"]), []
    page = context.new_page()
    page.on("pageerror", lambda error: problems.append(error))

    def go(address=""):
        page.goto(write_dashboard(results.folder, results.folder.with_name("corpus")).as_uri() + address)
        return page

    yield go
    context.close()
    assert problems == []


def test_it_opens_on_what_changed_with_silent_faults_first(visit):
    expect(visit().locator(".name")).to_have_text(["c1", "b1"])


def test_a_filter_is_kept_in_the_address(visit):
    page = visit("#all")
    page.get_by_label("Outcome").select_option("error")
    page.reload()
    assert page.url.endswith("#outcome=error")
    expect(page.locator(".name")).to_have_text(["a1"])


def test_by_keyboard_a_row_is_found_opened_and_copied(visit):
    page = visit("#all")
    page.keyboard.type("/c1")
    expect(page.locator(".name")).to_have_text(["c1"])
    page.locator("summary").first.press("Enter")
    expect(page.locator(".body")).to_contain_text("t1 = neg(t0: f32[2])")
    for label, text in (("replay command", "fuzz replay corpus/c1.json"), ("bug report", "# c1")):
        page.get_by_role("button", name=label).press("Enter")
        expect(page.get_by_role("button", name=label)).to_have_count(0)
        assert page.evaluate("navigator.clipboard.readText()") == text


def test_error_text_stays_text(visit):
    page = visit()
    page.locator("summary").first.click()
    expect(page.locator(".body")).to_contain_text(HOSTILE)
    assert page.locator("img").count() == 0


def test_it_fits_a_narrow_screen_in_both_themes_with_its_charts(visit):
    page, colours = visit(), set()
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator("summary").first.click()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).color"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert len(colours) == 2
    assert page.locator(".charts svg").count() == 2
    expect(page.locator("#ops")).to_contain_text("neg")


def test_thousands_of_findings_are_drawn_a_page_at_a_time(visit, results):
    results.update(findings=[{"signature": f"many-{number}", "outcome": "error"} for number in range(5000)])
    page = visit("#all")
    expect(page.locator("#count")).to_contain_text("5004 of 5004")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".name")).to_have_count(200)
