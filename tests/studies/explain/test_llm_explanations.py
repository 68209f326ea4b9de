"""Tests of the measures of LLM explanations. `test_llm_judge.py` covers the calls."""

from itertools import permutations

import numpy as np
import pytest

from modeltell.studies.explain.llm_explanations import (
    compute_specificity,
    compute_variation,
    find_same_family_sources,
)


def test_specificity_and_variation_match_naive_loops():
    embeddings = np.random.default_rng(0).random((4, 3, 6))
    embeddings /= np.linalg.norm(embeddings, axis=-1, keepdims=True)
    source_embeddings, other_sources = embeddings[2], embeddings[[0, 1, 3]]
    expected_specificity = [
        1 / sum(max(embedding @ other for other in source) for source in other_sources)
        for embedding in source_embeddings
    ]
    expected_variation = [
        1 - first @ second for first, second in permutations(source_embeddings, 2)
    ]

    assert compute_specificity(embeddings)[2] == pytest.approx(expected_specificity)
    assert compute_variation(embeddings)[2] == pytest.approx(expected_variation)


def test_find_same_family_sources_matches_by_vendor():
    sources = ["DALL-E 3", "gpt4_0613", "sdxl", "Mixtral-8x7B", "llama-2"]

    assert find_same_family_sources("gpt-4o", sources) == ("DALL-E 3", "gpt4_0613")
    assert find_same_family_sources("ollama run mistral", sources) == ("Mixtral-8x7B",)
