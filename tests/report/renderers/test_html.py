"""Tests of the layout, escaping and redaction of HTML reports."""

import pytest

from modeltell.report.renderers.html import render_html
from tests.helpers.reports import INJECTED_MARKUP, get_figure_titles, make_evaluation

# Names with a special meaning in JavaScript, Jinja or SVG.
SPECIAL_NAMES = ("constructor", "__proto__", "a'\"\\ {{7*7}} url(#x)")


@pytest.mark.browser
@pytest.mark.parametrize("source_count", [2, 100])
def test_page_is_legible_for_any_source_count(open_page, source_count):
    sources = tuple(f"model-{index}" for index in range(source_count))

    html = render_html(make_evaluation(sources, confusions={"model-0": "model-1"}))

    page = open_page(html)
    assert "told apart" in page.locator("h1").inner_text()
    section_ids = page.locator("section").evaluate_all("nodes => nodes.map(node => node.id)")
    assert section_ids == ["figures", "tables", "method"]
    assert get_figure_titles(page) >= {
        "Reliability",
        "Risk against coverage",
        "Accuracy by length",
        "Accuracy after edits",
        "Sources that were never enrolled",
    }
    labels = page.locator("figure", has_text="Confusion").locator("text", has_text="model-")
    assert labels.all_text_contents() == [*sources, *sources]
    assert labels.last.bounding_box()["height"] >= 8
    assert len(html) < 500_000


@pytest.mark.browser
def test_source_names_are_escaped_in_charts_and_tables(open_page):
    report = make_evaluation(
        (INJECTED_MARKUP, *SPECIAL_NAMES, "模型\x07\u202e"),
        confusions={INJECTED_MARKUP: "constructor"},
        corpus_name=INJECTED_MARKUP,
    )

    page = open_page(render_html(report))

    assert not page.locator("img").count()
    assert INJECTED_MARKUP in page.locator("h1").inner_text()
    assert INJECTED_MARKUP in page.locator("td").all_text_contents()
    tooltips = page.locator("figure", has_text="Recall by source").locator("title")
    assert tooltips.all_text_contents() == [
        f"{INJECTED_MARKUP}: 50.0%",
        *(f"{name}: 100.0%" for name in (*SPECIAL_NAMES, r"模型\x07\u202e")),
    ]


# With seven sources, the hardest ones are listed in the paragraph below the heading.
@pytest.mark.parametrize(("source_count", "confused_count"), [(2, 0), (7, 5)])
def test_paths_in_source_names_are_redacted(tmp_path, source_count, confused_count):
    sources = tuple(f"{tmp_path}/s{index}" for index in range(source_count))
    confusions = {sources[index]: sources[index + 1] for index in range(confused_count)}

    html = render_html(make_evaluation(sources, confusions, corpus_name=f"{tmp_path}/corpus"))

    assert f"…/{tmp_path.name}/s0" in html
    assert str(tmp_path)[:12] not in html


def test_heading_is_not_split_at_period_in_source_name():
    report = make_evaluation(("Acme Inc. v1", "b", "c"), confusions={"Acme Inc. v1": "b"})

    assert "told apart; Acme Inc. v1 and b cannot.</h1>" in render_html(report)
