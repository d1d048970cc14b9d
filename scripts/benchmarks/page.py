"""How soon a dashboard can be used, in Chromium, from a file."""

import shutil
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


def usable_seconds(page_file: Path) -> float:
    """Wall time from the request until a search has been answered and its first cause shows its program."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_context(offline=True).new_page()
        started = time.monotonic()
        page.goto(page_file.absolute().as_uri())
        page.get_by_label("Search").fill("conv")
        page.locator(".cause > summary").first.click()
        page.locator(".body pre").first.wait_for()
        return time.monotonic() - started


def main(page: Path = Path("results/index.html")) -> None:
    print(f"page: {page.stat().st_size / 1e6:.1f} MB, usable after {usable_seconds(page):.2f} s")
