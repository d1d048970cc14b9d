import pytest
from benchmarks.page import CHROMIUM
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)  # a busy machine is slow, and no test here is about time


@pytest.fixture(scope="module")
def context():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture
def visit(context):
    """Opens a page from its file, offline. A script's error fails the test."""
    page, problems = context.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))

    def go(file, address=""):
        page.goto(file.as_uri() + address)
        return page

    yield go
    page.close()
    assert problems == []
