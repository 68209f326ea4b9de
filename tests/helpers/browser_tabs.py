"""One interface to a tab of Chromium and of Firefox, for the tests that run in both.

Playwright drives only its own patched build of Firefox, so Firefox is driven through Marionette.
"""

import base64
import shutil
from contextlib import contextmanager

import pytest

from tests.helpers.web_server import TIMEOUT_SECONDS

FIREFOX_DROP_SCRIPT = """
const dataTransfer = new window.DataTransfer();
for (const [name, data] of arguments[0]) {
  const bytes = window.Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
  dataTransfer.items.add(new window.File([bytes], name));
}
document.body.dispatchEvent(new window.DragEvent("drop", { dataTransfer, bubbles: true }));
"""


class BrowserTab:
    """The operations that are the same in both browsers. Selectors are CSS."""

    def get_values(self, selector, property_name="textContent"):
        return self.evaluate(
            f"Array.from(document.querySelectorAll({selector!r}), (node) => node.{property_name})"
        )

    def wait_for_form(self):
        """Wait until the page's upload form has been restored and has no request in progress."""
        self.wait_for_selector("form[aria-busy=false]")


class ChromiumTab(BrowserTab):
    def __init__(self, page):
        self.page = page
        self.open_url, self.go_back, self.reload = page.goto, page.go_back, page.reload
        self.click, self.fill, self.evaluate = page.click, page.fill, page.evaluate
        self.select_option = page.select_option

    def wait_for_selector(self, selector):
        self.page.wait_for_selector(selector, state="attached")

    def choose_file(self, path):
        self.page.set_input_files("[type=file]", path)

    def drop_files(self, paths):
        """Drop files or directories with the input events that the operating system sends."""
        session = self.page.context.new_cdp_session(self.page)
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for event_type in ("dragEnter", "dragOver", "drop"):
            session.send(
                "Input.dispatchDragEvent", {"type": event_type, "x": 5, "y": 5, "data": data}
            )


class FirefoxTab(BrowserTab):
    def __init__(self, client):
        self.client = client
        self.open_url, self.go_back, self.reload = client.navigate, client.go_back, client.refresh

    def evaluate(self, expression):
        return self.client.execute_script(f"return {expression};", sandbox=None)

    def click(self, selector):
        self._find_element(selector).click()

    def fill(self, selector, text):
        element = self._find_element(selector)
        element.clear()
        element.send_keys(text)

    def select_option(self, selector, value):
        self.click(f"{selector} option[value='{value}']")

    def wait_for_selector(self, selector):
        self._find_element(selector)

    def choose_file(self, path):
        self._find_element("[type=file]").send_keys(str(path))

    def drop_files(self, paths):
        """Dispatch a drop event with the files' contents. Marionette cannot drop a directory."""
        files = [(path.name, base64.b64encode(path.read_bytes()).decode()) for path in paths]
        self.client.execute_script(FIREFOX_DROP_SCRIPT, [files], sandbox=None)

    def _find_element(self, selector):
        return self.client.find_element("css selector", selector)


@contextmanager
def launch_firefox(log_directory):
    """Yield a Marionette client of a headless Firefox with a new profile."""
    from marionette_driver.marionette import Marionette

    executable_path = shutil.which("firefox-esr") or shutil.which("firefox")
    if executable_path is None:
        pytest.fail(
            "The browser tests need Firefox on PATH. On Debian: apt-get install firefox-esr"
        )
    client = Marionette(
        bin=executable_path,
        port=0,
        headless=True,
        workspace=str(log_directory),
        gecko_log=str(log_directory / "firefox.log"),
    )
    try:
        client.start_session()
        client.timeout.implicit = TIMEOUT_SECONDS
        yield client
    finally:
        client.cleanup()
