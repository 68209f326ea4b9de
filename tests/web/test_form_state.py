"""Tests that Back, a reload and a failed build lose nothing, in Chromium and in Firefox."""

import pytest

from modeltell.web.workspace import ActiveAttributor
from tests.helpers.browser_tabs import ChromiumTab, FirefoxTab, launch_firefox
from tests.helpers.synthetic_corpora import make_text, make_text_corpus
from tests.helpers.web_server import TIMEOUT_SECONDS, run_test_server, wait_until

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def tab(request, tmp_path_factory):
    """Yield a tab. Each test has its own server port, and so its own session storage."""
    if request.param == "firefox":
        with launch_firefox(tmp_path_factory.mktemp("firefox")) as client:
            yield FirefoxTab(client)
    else:
        with request.getfixturevalue("browser").new_context() as context:
            context.set_default_timeout(1000 * TIMEOUT_SECONDS)
            yield ChromiumTab(context.new_page())


@pytest.fixture
def client(text_attributor, tmp_path):
    with run_test_server(tmp_path / "data", ActiveAttributor(text_attributor, "texts")) as client:
        yield client


def wait_for_files(tab, expected_labels):
    wait_until(
        lambda: tab.get_values(".selected-files bdi"),
        lambda labels: labels == expected_labels,
        f"the files {expected_labels}",
    )
    tab.wait_for_form()


def write_texts(directory, source, prompts):
    paths = [directory / f"{source}-{prompt}.txt" for prompt in prompts]
    for path, prompt in zip(paths, prompts, strict=True):
        path.write_text(make_text(source, prompt))
    return paths


def test_identify_form_survives_reload_and_back(tab, client, tmp_path):
    texts = ["First text\nwith two lines", "Zweiter Text"]
    paths = write_texts(tmp_path, "beta", [100, 101, 102])

    def check_form_is_restored():
        tab.wait_for_form()
        assert tab.get_values("textarea", "value") == texts
        assert tab.get_values(".selected-files bdi") == ["beta-100.txt", "beta-102.txt"]
        assert tab.get_values("[name=together]", "checked") == [True]

    tab.open_url(str(client.base_url))
    tab.wait_for_form()
    tab.fill("textarea", texts[0])
    tab.click("[data-add-text]")
    tab.fill("textarea + textarea", texts[1])
    tab.click("[name=together]")
    tab.drop_files(paths)
    wait_for_files(tab, [path.name for path in paths])
    tab.click("[data-group='beta-101.txt']")
    wait_for_files(tab, ["beta-100.txt", "beta-102.txt"])
    tab.reload()
    check_form_is_restored()

    tab.click("button.primary")
    tab.wait_for_selector(".group-result")
    assert tab.get_values("h1") == ["4 texts, judged together"]
    tab.click("a.primary")  # A new visit starts with an empty form, and links to the result.
    tab.wait_for_selector(".history a")
    tab.wait_for_form()
    assert tab.get_values("textarea", "value") == [""]
    tab.go_back()
    tab.wait_for_selector(".group-result")
    tab.go_back()
    check_form_is_restored()

    tab.click("[data-clear]")
    wait_for_files(tab, [])
    tab.reload()
    tab.wait_for_form()
    assert tab.get_values("textarea", "value") == [""]


def test_build_form_survives_failed_build(tab, client, tmp_path):
    corpus = make_text_corpus(("alpha", "beta"), range(10))
    table_path = tmp_path / "train.csv"
    rows = [f'"{sample.text}",{sample.source}' for sample in corpus]
    table_path.write_text("\n".join(["text,Who wrote it", *rows]))
    (tmp_path / "gamma.csv").write_text("text\nOne sample is too few to fit on")

    def check_form_is_restored():
        tab.wait_for_form()
        assert tab.get_values(".selected-files bdi") == ["train.csv", "gamma.csv"]
        assert tab.get_values("#source-2", "value") == ["source=who_wrote_it"]
        assert tab.get_values(".source-rows li > input", "value") == ["renamed", "beta", "gamma"]
        assert tab.get_values("[name=error_rate]", "value") == ["0.2"]

    tab.open_url(f"{client.base_url}/build")
    tab.wait_for_form()
    tab.drop_files([table_path])
    wait_for_files(tab, ["train.csv"])
    assert "no column is recognized as the source" in tab.get_values(".preview .alert")[0]
    tab.select_option("#source-1", "source=who_wrote_it")
    tab.wait_for_selector(".source-rows")
    tab.choose_file(tmp_path / "gamma.csv")
    wait_for_files(tab, ["train.csv", "gamma.csv"])
    tab.fill("[name='rename:alpha']", "renamed")
    tab.click(".form-options summary")
    tab.select_option("[name=error_rate]", "0.2")
    tab.reload()
    check_form_is_restored()

    tab.click("button.primary")
    tab.wait_for_selector("main > .alert")
    assert "source 'gamma' has 1 usable" in tab.get_values("main > .alert")[0]
    check_form_is_restored()

    tab.click("[name=exclude][value=gamma]")
    tab.click("button.primary")
    tab.wait_for_selector(".source-grid")
    assert client.get("/api/attributor").json()["references"] == {"beta": 10, "renamed": 10}
