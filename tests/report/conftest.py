"""Fixtures for tests that open reports in a browser."""

import pytest

PHONE_WIDTH, DESKTOP_WIDTH = 360, 1280


@pytest.fixture
def open_page(browser, tmp_path):
    """Return a function that opens HTML in the browser and returns the page.

    The function asserts that the page fits phone and desktop widths, decodes all of its images,
    has no scripts or links, makes no requests and logs nothing.
    """
    page = browser.new_page()
    unexpected_events = []

    def record_request(request):
        if not request.url.startswith(("file:", "data:")):
            unexpected_events.append(request.url)

    page.on("console", lambda message: unexpected_events.append(message.text))
    page.on("pageerror", unexpected_events.append)
    page.on("request", record_request)

    def open_and_check_page(html):
        path = tmp_path / "page.html"
        path.write_text(html, "utf-8")
        page.goto(path.as_uri())
        for width in (PHONE_WIDTH, DESKTOP_WIDTH):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert not page.locator("script, [onerror], a, link:not([rel=icon])").count()
        assert not unexpected_events
        return page

    yield open_and_check_page
    page.close()
