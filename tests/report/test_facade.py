"""Tests of the export methods that every study's result has."""

import json
from dataclasses import replace

import polars as pl
import pytest

from modeltell.messages import Message, Parameter
from modeltell.studies.base import Report
from tests.helpers.reports import get_svg_texts, make_evaluation


@pytest.fixture(scope="module")
def report():
    return make_evaluation(("a", "b", "c"), confusions={"a": "b"})


def test_tables_have_numeric_columns(report):
    tables = report.tables()

    assert tables["Sources"]["Recall"].to_list() == [0.5, 1, 1]
    assert tables["Sources"]["Samples"].dtype == pl.Int64
    expected_low = report.methods[0].scores.top[0].low
    assert tables["Summary"]["default low"][0] == pytest.approx(expected_low, abs=5e-4)


def test_tables_reject_unknown_report_type():
    with pytest.raises(TypeError, match="report type Report"):
        Report().tables()


def test_save_charts_writes_numbered_svg_files(report, tmp_path):
    paths = report.save_charts(tmp_path / "charts")

    assert paths[0].name == "01-confusion.svg"
    assert get_svg_texts(paths[0].read_text())[:4] == ["50", "50", "100", "100"]


def test_save_json_spells_parameters_as_flags(report, tmp_path):
    reason = Message("no prompt", hint=("pass ", Parameter("error_rate")))

    replace(report, skipped_samples={"row-1": reason}).save_json(tmp_path / "report.json")

    record = json.loads((tmp_path / "report.json").read_text())
    assert record["skipped_samples"] == {"row-1": "no prompt; pass --error-rate"}


@pytest.mark.browser
def test_notebook_view_embeds_page_in_iframe(report, open_page):
    page = open_page(f"<!doctype html><p>cell</p>{report._repr_html_()}")

    assert "told apart" in page.frame_locator("iframe").locator("h1").inner_text()
