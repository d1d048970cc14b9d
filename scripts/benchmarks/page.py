"""How soon a dashboard can be used, in Chromium, from a file."""

import shutil
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


def usable_seconds(page_file: Path) -> tuple[float, float]:
    """The wall time and the page's CPU time to load it, search it and open the first cause."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_context(offline=True).new_page()
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        started = time.monotonic()
        page.goto(page_file.absolute().as_uri())
        page.get_by_label("Search").fill("conv")
        page.locator(".cause > summary").first.click()
        page.locator(".body pre").first.wait_for()
        wall, metrics = time.monotonic() - started, tools.send("Performance.getMetrics")["metrics"]
        return wall, next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")


def main(page: Path = Path("results/index.html")) -> None:
    wall, cpu = usable_seconds(page)
    print(f"page: {page.stat().st_size / 1e6:.1f} MB, usable after {wall:.2f} s, with {cpu:.2f} CPU s in the page")
