"""Tests of the hashed n-gram encoders."""

import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltell import Sample
from modeltell.encoders.text.feature_space import FEATURE_HASH_BITS
from modeltell.encoders.text.ngrams import (
    VIEW_COLUMN_BOUNDS,
    RawStyleNgramEncoder,
    RawWordNgramEncoder,
    StyleNgramEncoder,
    WordNgramEncoder,
)

TEXT_STRATEGY = st.text(st.characters() | st.sampled_from(" \n.a"), max_size=60)


def test_views_cover_all_columns():
    assert VIEW_COLUMN_BOUNDS[-1] == 1 << FEATURE_HASH_BITS


@given(st.lists(TEXT_STRATEGY, min_size=1, max_size=4))
def test_vector_is_independent_of_other_texts_in_batch(texts):
    samples = [Sample("", text) for text in texts]
    batch_matrix = StyleNgramEncoder().encode(samples).vectors.tocsr()
    for index, sample in enumerate(samples):
        expected_row = StyleNgramEncoder().encode([sample]).vectors
        batch_row = batch_matrix[index : index + 1]
        assert batch_row.indices.tolist() == expected_row.col.tolist()
        assert batch_row.data.tolist() == expected_row.data.tolist()


@pytest.mark.parametrize(
    ("encoder_class", "expected_digest"),
    [
        (RawStyleNgramEncoder, "6efa9e0b6bcac649"),
        (RawWordNgramEncoder, "1eee25562bf7b6ef"),
        (StyleNgramEncoder, "15f64eb5b16e6366"),
        (WordNgramEncoder, "92bd39f315b10ae0"),
    ],
)
def test_vectors_match_recorded_digest(encoder_class, expected_digest):
    """Stored attributors rely on these vectors, so a different digest needs a new identity."""
    markdown = '## The END\n\n1. One, two;  (two) two! 漢字 é?\n- "It\'s" **so**: '
    texts = ["", "a", markdown * 9, "\x02\x7f😀\ud83d", "A b. " * 41_000]
    encoded = encoder_class().encode([Sample("", text) for text in texts])
    matrix = encoded.vectors.tocsr()
    arrays = matrix.indptr, matrix.indices, matrix.data, encoded.input_sizes
    if encoder_class is StyleNgramEncoder:
        arrays += (encoded.layout_vectors.col, encoded.layout_vectors.data)
    serialized = repr([array.tolist() for array in arrays]).encode()
    assert hashlib.sha256(serialized).hexdigest()[:16] == expected_digest
