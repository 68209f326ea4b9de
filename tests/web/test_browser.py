"""Tests of the pages in Chromium. Each also fails on a script error or a third-party request."""

import base64
import csv
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import modeltell
from modeltell.utils.progress import track_progress
from modeltell.web.jobs import BackgroundJob
from modeltell.web.workspace import ActiveAttributor
from tests.helpers.browser_tabs import ChromiumTab
from tests.helpers.synthetic_corpora import (
    encode_png,
    make_image,
    make_image_corpus,
    make_text,
    make_text_corpus,
)
from tests.helpers.web_server import run_test_server

pytestmark = pytest.mark.browser

TIMEOUT_MILLISECONDS = 60_000
PHONE_VIEWPORT = {"width": 375, "height": 700}
# User input that pages must show as text. `check_page` detects it if it is parsed as HTML.
UNTRUSTED_HTML = '<img src=x onerror="window.wasInjected=1"><u>'
DROP_FILES_SCRIPT = """files => {
  const dataTransfer = new DataTransfer();
  for (const [name, data] of files) {
    const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
    dataTransfer.items.add(new File([bytes], name, { type: "image/png" }));
  }
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
RESTART_ANIMATION_SCRIPT = """() => {
  const form = document.querySelector(".answer-buttons");
  form.replaceWith(form.cloneNode(true));
  document.getAnimations()[0].pause();
}"""
FRAME_FITS_SCRIPT = """() => {
  const frame = document.querySelector("iframe");
  return frame.contentDocument.documentElement.scrollHeight <= frame.offsetHeight;
}"""

expect.set_options(timeout=TIMEOUT_MILLISECONDS)


@contextmanager
def open_home_page(browser, data_directory, active_attributor=None, **options):
    """Yield a page of a new server, and afterward assert that the browser recorded no errors."""
    errors = []
    with run_test_server(data_directory, active_attributor, **options) as client:
        base_url = str(client.base_url)

        def record_policy_violation(message):
            if "Security Policy" in message.text:
                errors.append(message)

        def record_third_party_request(request):
            if base_url not in request.url:
                errors.append(request.url)

        with browser.new_context(base_url=base_url, viewport=PHONE_VIEWPORT) as context:
            context.set_default_timeout(TIMEOUT_MILLISECONDS)
            page = context.new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.on("console", record_policy_violation)
            page.on("request", record_third_party_request)
            page.on("dialog", lambda dialog: dialog.accept())
            page.goto("/")
            yield page
    assert not errors


def check_page(page, selector):
    """Wait for `selector`, and assert that the page fits a phone and has escaped user input."""
    page.wait_for_selector(selector)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]
    assert page.locator("u, img[src=x]").count() == 0
    assert page.evaluate("window.wasInjected") is None


def download_file(page, selector):
    """Click `selector`, and return the path of the downloaded file."""
    with page.expect_download() as download:
        page.click(selector)
    return download.value.path()


def check_build_pages(page, examples_directory):
    check_page(page, "text=Load the demo")
    page.click("text=Build an attributor")
    page.click("button.primary")
    expect(page.locator(".alert:visible")).to_contain_text("no samples to send")
    page.set_input_files("[webkitdirectory]", examples_directory)
    expect(page.locator(".selected-files li")).to_contain_text(["alpha<u>/ (40)", "beta", "gamma"])
    check_page(page, "form[aria-busy=false] .source-rows")
    expect(page.locator(".preview h2")).to_have_text("120 texts from 3 sources")
    page.click("button.primary")
    check_page(page, ".source-grid")
    attributor = modeltell.load(download_file(page, "text=Download attributor"))
    assert attributor.sources == ("alpha<u>", "beta", "gamma")


def check_fingerprint_pages(page):
    page.click(".source-grid a")
    check_page(page, "th >> text=Other sources")
    expect(page.locator(".sample-grid p").first).to_contain_text(UNTRUSTED_HTML)
    page.goto("/sources/report")
    check_page(page, "text=alpha<u> >> visible=true")


def check_identify_pages(page):
    page.goto("/")
    page.fill("textarea", f"{UNTRUSTED_HTML} {make_text('alpha', 100)}")
    page.click("text=Add another text")
    page.fill("textarea >> nth=1", f"{UNTRUSTED_HTML} {make_text('beta', 100)}")
    page.click("button.primary")
    expect(page.locator(".result summary")).to_contain_text(
        ["references: alpha<u>", "references: beta"]
    )
    expect(page.locator(".attribution-card h3")).to_contain_text(["alpha<u>", "beta"])
    expect(page.locator(".sample-text").first).to_contain_text(UNTRUSTED_HTML)
    check_page(page, ".sample-text mark.supporting")
    rows = csv.DictReader(download_file(page, "text=Download table").read_text().splitlines())
    assert [row["source"] for row in rows] == ["alpha<u>", "beta"]
    assert "<mark" in download_file(page, "text=Download report").read_text()


def check_quiz_pages(page):
    participant = f"{UNTRUSTED_HTML}&#é"
    page.goto("/quiz")
    page.fill("[name=name]", participant)
    page.keyboard.press("Enter")
    check_page(page, "text=Set 1 of")
    page.click("text=Next")
    check_page(page, "text=Set 2 of")
    page.click("text=Start the questions")
    button = page.locator(".answer-buttons button").first
    button.click()
    check_page(page, "text=Question 2 of")
    page.wait_for_load_state()
    # Until its animation has ended, a new question ignores the second click of a double click.
    page.evaluate(RESTART_ANIMATION_SCRIPT)
    button.click(force=True)
    page.keyboard.press("1")
    page.evaluate("document.getAnimations().forEach((animation) => animation.finish())")
    expect(page.locator(".page-header p")).to_contain_text("Question 2 of")
    page.keyboard.press("2")
    check_page(page, "text=Question 3 of")
    page.wait_for_load_state()
    page.click("text=End here")
    check_page(page, "text=of your 2 answers")
    expect(page.locator("h1")).to_have_text(f"Your result, {participant}")
    expect(page.locator("th >> text=Attributor").first).to_be_visible()
    assert page.evaluate(
        "[...document.querySelectorAll('.panel')].every((p) => p.scrollWidth <= p.clientWidth)"
    )


def check_verify_pages(page, examples_directory):
    page.goto("/verify")
    page.check("[value=references]")
    page.set_input_files("[webkitdirectory] >> nth=0", examples_directory / "alpha<u>")
    page.set_input_files("[webkitdirectory] >> nth=1", examples_directory / "beta")
    page.fill("[name=references_claim]", "<u>claimed")
    expect(page.locator(".selected-files li")).to_have_count(2)
    check_page(page, "form[aria-busy=false] .preview >> text=No labels were found")
    page.click("button.primary")
    check_page(page, "text=Compared with 40 uploaded references from 1 source")
    expect(page.frame_locator("iframe").locator("h1")).to_contain_text("claim of <u>claimed")
    page.wait_for_function(FRAME_FITS_SCRIPT)


@pytest.mark.slow
def test_directory_upload_enables_all_pages(browser, tmp_path):
    examples_directory = tmp_path / "examples<u>"
    directory_names = {"alpha": "alpha<u>", "beta": "beta", "gamma": "gamma"}
    for sample in make_text_corpus(tuple(directory_names), range(40)):
        path = examples_directory / directory_names[sample.source] / f"<u>{sample.id}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{UNTRUSTED_HTML} {sample.text}")

    with open_home_page(browser, tmp_path / "data") as page:
        check_build_pages(page, examples_directory)
        check_fingerprint_pages(page)
        check_identify_pages(page)
        check_quiz_pages(page)
        check_verify_pages(page, examples_directory)
        page.goto("/docs")
        check_page(page, "h2:has-text('/api/identify')")


def test_dropped_images_get_heat_maps_and_similar_references(browser, image_attributor, tmp_path):
    files = [
        (f"{UNTRUSTED_HTML}.png", encode_png(make_image("beta", 100))),
        ("bad.png", b"nothing"),
        ("removed.png", b"nothing"),
    ]
    encoded_files = [(name, base64.b64encode(content).decode()) for name, content in files]
    active = ActiveAttributor(image_attributor, "images", make_image_corpus())
    with open_home_page(browser, tmp_path, active) as page:
        page.evaluate(DROP_FILES_SCRIPT, encoded_files)
        page.get_by_label("Remove removed.png").click()
        expect(page.locator(".selected-files li")).to_have_count(2)
        page.click("button.primary")
        expect(page.locator(".sample-grid img")).to_have_count(5)
        check_page(page, ".attribution-card .overlay-container rect")
        expect(page.locator(".attribution-card span:has(+ progress)").first).to_have_text("beta")
        page.click(".tabs >> text=Error")
        expect(page.locator(".attribution-card")).to_have_count(1)
        expect(page.locator(".attribution-card")).to_contain_text("not an image in a known format")


@pytest.mark.slow
def test_tell_file_opens_and_demo_provides_references(browser, text_attributor, tmp_path):
    state = replace(text_attributor.state, notes=(UNTRUSTED_HTML,))
    replace(text_attributor, state=state).save(tmp_path / "saved.tell")
    (tmp_path / "damaged.tell").write_text("damaged")
    rows = [f'"{make_text("gamma", prompt)}"' for prompt in range(100, 112)]
    (tmp_path / "texts.csv").write_text("\n".join(["text", *rows]))

    with open_home_page(browser, tmp_path / "data") as page:
        page.goto("/build")
        page.set_input_files("[accept='.tell']", tmp_path / "damaged.tell")
        expect(page.locator(".alert:visible")).to_contain_text("Error: damaged.tell: damaged")
        page.set_input_files("[accept='.tell']", tmp_path / "saved.tell")
        check_page(page, "text=4 sources, fitted on 240 texts")

        # Twelve separate results leave two cards for the second page. A set adds its own card.
        for is_group, expected_card_count in [(False, 2), (True, 11)]:
            page.goto("/")
            page.set_input_files("[type=file] >> nth=0", tmp_path / "texts.csv")
            page.set_checked("[name=together]", is_group)
            page.click("button.primary")
            if not is_group:
                page.click(".pagination >> text=Next")
            expect(page.locator(".attribution-card h3")).to_contain_text(
                ["gamma"] * expected_card_count
            )
            expect(page.locator(".attribution-card")).to_have_count(expected_card_count)

        page.goto("/quiz")
        page.click("text=Load the demo")
        page.click("text=Try examples")
        expect(page.locator(".result summary")).to_have_count(4)
        check_page(page, "text=A held-out answer by gpt2")


def test_dropped_parent_directory_and_source_are_previewed(browser, tmp_path):
    for directory in ("parent/alpha", "parent/beta", "gamma"):
        (tmp_path / directory).mkdir(parents=True)
        (tmp_path / directory / "1.txt").write_text(directory)
    with open_home_page(browser, tmp_path / "data") as page:
        page.goto("/build")
        tab = ChromiumTab(page)
        tab.wait_for_form()
        tab.drop_files([tmp_path / "parent", tmp_path / "gamma"])
        check_page(page, ".source-rows")
        assert tab.get_values(".source-rows li > input", "value") == ["alpha", "beta", "gamma"]


def test_keyboard_focus_stays_on_stop_while_progress_updates(browser, tmp_path):
    resume_event = threading.Event()

    def wait_for_stop():
        for _ in track_progress([0], "First step"):
            resume_event.wait(TIMEOUT_MILLISECONDS / 1000)
        for _ in track_progress(range(TIMEOUT_MILLISECONDS // 10), "Second step"):
            time.sleep(0.01)

    with open_home_page(browser, tmp_path, build_job=BackgroundJob(wait_for_stop)) as page:
        page.goto("/build/progress")
        page.focus("text=Stop")
        resume_event.set()
        expect(page.get_by_role("status")).to_have_text("Second step…")
        page.keyboard.press("Enter")
        check_page(page, "text=Nothing was built: stopped at your request")
