"""Tests of the detection of headers and footers that a set of texts shares."""

import pytest

from modeltell import Sample
from modeltell.attribution.verification.boilerplate import extract_edges, find_shared_edge
from modeltell.transforms.text_forms import wrap_lines
from tests.helpers.formatted_texts import make_prose


@pytest.mark.parametrize(
    ("template", "edited_count", "expected"),
    [
        ("{}", 10, None),
        ("{}\n\nSent from my phone", 8, "footer"),
        ("{}\n\nSent from my phone", 3, None),
        ("Exported from the review system, for the committee only.\n\n{}", 10, "header"),
        ("Sure! {}", 10, None),
    ],
)
def test_edge_is_reported_if_most_texts_share_it(template, edited_count, expected):
    texts = [make_prose("alpha", index) for index in range(10)]
    texts[:edited_count] = map(template.format, texts[:edited_count])
    samples = [Sample("", wrap_lines(text, 12 + index)) for index, text in enumerate(texts)]
    assert find_shared_edge(extract_edges(samples)) == expected
