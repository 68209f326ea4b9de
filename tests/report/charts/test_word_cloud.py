"""Tests of the word cloud's layout."""

from itertools import combinations

import pytest

from modeltell.report.charts.word_cloud import render_word_cloud

MAX_OVERLAP_PIXELS = 2


def compute_overlap(first_box, second_box, axis, size_key):
    start = max(first_box[axis], second_box[axis])
    end = min(first_box[axis] + first_box[size_key], second_box[axis] + second_box[size_key])
    return end - start


@pytest.mark.browser
def test_word_cloud_has_no_overlapping_words(open_page):
    weighted_words = [(f"{'Wide word ' * (index % 3)}{index}", 40 - index) for index in range(40)]

    page = open_page(f"<!doctype html>{render_word_cloud(weighted_words)}")

    boxes = [element.bounding_box() for element in page.locator("text").all()]
    assert len(boxes) > 15
    for pair in combinations(boxes, 2):
        overlaps = compute_overlap(*pair, "x", "width"), compute_overlap(*pair, "y", "height")
        assert min(overlaps) <= MAX_OVERLAP_PIXELS
