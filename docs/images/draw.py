"""Redraws the pictures in this folder from the code in the docs. It needs Playwright and Chromium."""

import contextlib
import doctest
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

IMAGES = Path(__file__).resolve().parent


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(IMAGES.parents[1] / "examples", "examples")
        for name in ("plots.md", "tutorial.md"):
            text = (IMAGES.parent / name).read_text(encoding="utf-8").replace("```", "")
            doctest.run_docstring_examples(text, {}, name=name)
        for picture in Path().glob("*.png"):
            shutil.copy(picture, IMAGES)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1000, "height": 760})
            page.goto(Path("report.html").resolve().as_uri())
            page.wait_for_selector("body[data-ready]")
            page.screenshot(path=IMAGES / "report.png")


if __name__ == "__main__":
    main()
