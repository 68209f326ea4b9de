"""Regenerate docs/screenshot.png from the web app's Scan page.

Requires the `dev` extra and Chromium on PATH. Usage: python scripts/make_screenshot.py
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "screenshot.png"
SAMPLE_PATH = Path(__file__).parents[1] / "examples" / "model-written" / "essay.txt"
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
VIEWPORT_WIDTH, VIEWPORT_HEIGHT = 1120, 800
BOTTOM_MARGIN = 15
TIMEOUT_MILLISECONDS = 120_000


def capture_screenshot(url: str) -> None:
    """Scan `SAMPLE_PATH`, and capture the page down to the end of its result."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS
        )
        page = browser.new_page(
            viewport={"width": VIEWPORT_WIDTH, "height": VIEWPORT_HEIGHT}, device_scale_factor=1.5
        )
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        page.goto(url)
        page.wait_for_selector("form[aria-busy=false]")
        page.set_input_files("[type=file]", SAMPLE_PATH)
        page.click("button.primary")
        page.wait_for_selector(".phrase-evidence")
        result_box = page.locator(".result").first.bounding_box()
        assert result_box is not None
        height = result_box["y"] + result_box["height"] + BOTTOM_MARGIN
        page.screenshot(
            path=OUTPUT_PATH,
            clip={"x": 0, "y": 0, "width": VIEWPORT_WIDTH, "height": height},
            full_page=True,
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as workspace:
        command = [sys.executable, "-m", "modeltell", "serve", "--port=0", "--keep", workspace]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            assert server.stdout is not None
            try:
                capture_screenshot(server.stdout.readline().strip())
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
