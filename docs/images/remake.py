"""Regenerate the screenshots in this directory from a new demo: `python -m docs.images.remake`. Requires Chromium."""

from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page

from tests.support.browser import open_page, sign_in
from tests.support.install import Install

FIXED_TARGET = "compass.demo.builds:fixed"


def follow_link(page: Page, link_text: str) -> None:
    with page.expect_navigation():
        page.get_by_role("link", name=link_text).first.click()


def save_screenshot(page: Page, name: str) -> None:
    page.mouse.move(0, 0)
    page.wait_for_load_state("networkidle")
    page.screenshot(path=Path(__file__).with_name(f"{name}.png"))


def main() -> None:
    with TemporaryDirectory() as home, Install(home) as demo:
        demo.serve("demo")
        with open_page(viewport={"width": 1280, "height": 720}) as page:
            sign_in(page, demo)
            follow_link(page, "build 2.4")
            save_screenshot(page, "regression")
            follow_link(page, "9 failed")
            follow_link(page, "dog-deposit #1")
            save_screenshot(page, "why")
            demo.run(
                "run_batch", "tours-and-fees", "--agent", "demo-leasing", "--build", "2.5", "--target", FIXED_TARGET
            )
            follow_link(page, "Pets section gives")
            save_screenshot(page, "punchlist")


if __name__ == "__main__":
    main()
