"""Tests of the layouts of a table in a JSON document."""

import pytest

from modeltell.corpus.tables.json_layouts import extract_records


@pytest.mark.parametrize(
    ("document", "expected_records"),
    [
        pytest.param([{"text": "a"}], [{"text": "a"}], id="list"),
        pytest.param({"columns": ["text"], "data": [["a"]]}, [{"text": "a"}], id="split"),
        pytest.param({"text": {"0": "a"}}, [{"text": "a"}], id="columns"),
        pytest.param({"first": {"text": "a"}}, [{"id": "first", "text": "a"}], id="keyed-by-id"),
        pytest.param(
            {"model": "m", "data": [{"text": "a"}, {"text": "b", "model": "n"}]},
            [{"model": "m", "text": "a"}, {"model": "n", "text": "b"}],
            id="wrapper",
        ),
        pytest.param({"text": ["a", "b"]}, [{"text": "a"}, {"text": "b"}], id="column-lists"),
    ],
)
def test_extract_records_converts_layout(document, expected_records):
    assert extract_records(document) == expected_records


@pytest.mark.parametrize(
    "document",
    [
        {"messages": [{"role": "assistant", "content": "a"}]},
        {"text": "a", "annotations": [{"label": "x"}]},
        {"text": ["a", "b"], "tags": ["x"]},
        "a",
    ],
)
def test_extract_records_returns_other_document_as_one_record(document):
    assert extract_records(document) == [document]
