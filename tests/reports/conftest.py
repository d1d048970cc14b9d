import pytest
from benchmarks.page import CHROMIUM
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)  # a busy machine is slow, and no test here is about time


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a page from its file, offline. A script's error fails the test."""
    context, problems = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"]), []
    page = context.new_page()
    page.on("pageerror", lambda error: problems.append(error))

    def go(file, address=""):
        page.goto(file.as_uri() + address)
        return page

    yield go
    context.close()
    assert problems == []
