"""Tests of the lexicon-based counts of color, texture and composition terms."""

import numpy as np
import polars as pl
import pytest

from modeltell.studies.explain.content_terms import analyze_content_with_lexicons
from modeltell.studies.explain.results import TermFrequency


@pytest.mark.parametrize(
    ("text", "basic_count", "nuanced_count"),
    [
        ("A red car, a RED bus and a bored dog.", 2, 0),
        ("Dark blue, sky blue, navy blue and blue-green.", 0, 4),
        ("Reddish brown fur, olive green eyes, a teal-and-white bowl.", 1, 3),
        ("Salmon and tomato in the snow.", 0, 0),
    ],
)
def test_lexicons_count_color_terms(text, basic_count, nuanced_count):
    terms = analyze_content_with_lexicons(pl.Series([text]), np.array([0]), ["a"]).terms

    assert terms["basic colour"]["a"].total_count == basic_count
    assert terms["nuanced colour"]["a"].total_count == nuanced_count


def test_lexicons_count_texture_and_composition_terms():
    texts = [
        "A smooth, glossy vase in the foreground, in sharp focus.",
        "A road draws the eye.",
        "Symmetrical.",
    ]

    analysis = analyze_content_with_lexicons(pl.Series(texts), np.array([0, 0, 1]), ["a", "b"])

    assert analysis.terms["basic texture"]["a"] == TermFrequency(
        total_count=1, document_frequency=0.5, mean_count=0.5
    )
    assert analysis.terms["nuanced texture"]["a"].total_count == 1
    assert [fractions["a"] for fractions in analysis.composition.values()] == [0.5, 0.5, 0.5, 0]
    assert [fractions["b"] for fractions in analysis.composition.values()] == [0, 0, 0, 1]
