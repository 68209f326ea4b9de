"""Tests of the vectorized tokenizer against a regular expression."""

import re

from hypothesis import given
from hypothesis import strategies as st

from modeltell.encoders.text.tokenizer import tokenize

REFERENCE_PATTERN = re.compile(r"[abAé]+|\d+|[ \t]{2,}|[^ ]")


@given(st.lists(st.text("abAé 12\n\t.*-", max_size=40), min_size=1, max_size=5))
def test_tokenize_matches_regular_expression(texts):
    expected_tokens = [
        token for text in texts for token in REFERENCE_PATTERN.findall(f"\x02{text}\x03")
    ]
    batch = tokenize(texts)
    actual_tokens = [
        "".join(map(chr, batch.code_points[start : start + length]))
        for start, length in zip(batch.starts, batch.lengths, strict=True)
    ]
    assert actual_tokens == expected_tokens

    # Distinct tokens and distinct hashes correspond one to one.
    hashes = batch.hashes.tolist()
    token_hash_pairs = set(zip(expected_tokens, hashes, strict=True))
    assert len(token_hash_pairs) == len(set(expected_tokens)) == len(set(hashes))
