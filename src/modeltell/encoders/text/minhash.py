"""MinHash signatures of texts, for near-duplicate detection."""

from collections.abc import Sequence

import numpy as np

from modeltell.corpus.sample import Sample, SampleKind
from modeltell.corpus.text_normalization import normalize_text
from modeltell.encoders.base import EncodedBatch
from modeltell.encoders.text.ngram_views import hash_ngrams
from modeltell.encoders.text.tokenizer import CHARACTER_CHUNK_SIZE, tokenize
from modeltell.numerics.hashing import hash_uint32
from modeltell.utils.parallel import THREAD_COUNT

SHINGLE_WORD_COUNT = 3
HASH_FUNCTION_COUNT = 40


class MinHashEncoder:
    """Computes MinHash signatures of the lowercased word trigrams (shingles) of texts.

    The fraction of equal entries in two signatures estimates the Jaccard similarity of the texts'
    shingle sets. Only the first `CHARACTER_CHUNK_SIZE` characters of a text are used.

    Attributes:
        signature_dtype: The smallest dtype that holds a signature's entries.
        band_count: The number of bands for locality-sensitive hashing.
        similarity_threshold: The fraction of equal entries from which texts are near-duplicates.
    """

    kind: SampleKind = "text"
    thread_count = THREAD_COUNT
    identity = "minhash-1"
    signature_dtype = "u4"
    band_count = 10
    similarity_threshold = 0.7

    def encode(self, samples: Sequence[Sample]) -> EncodedBatch:
        """Return signatures of shape (sample_count, 1, HASH_FUNCTION_COUNT)."""
        tokens = tokenize(
            [normalize_text(sample.text)[:CHARACTER_CHUNK_SIZE].lower() for sample in samples]
        )
        # Including the start marker gives every text at least one shingle.
        is_selected = tokens.is_word_or_number
        is_selected[tokens.first_token_indices] = True
        sample_indices = tokens.sample_indices[is_selected]
        shingle_hashes = hash_ngrams(
            tokens.hashes[is_selected], sample_indices, SHINGLE_WORD_COUNT, SHINGLE_WORD_COUNT
        )
        text_starts = np.searchsorted(sample_indices, np.arange(len(samples)))
        min_hashes = [
            np.minimum.reduceat(hash_uint32(shingle_hashes + np.uint32(salt)), text_starts)
            for salt in range(HASH_FUNCTION_COUNT)
        ]
        return EncodedBatch(
            vectors=np.transpose(min_hashes)[:, None],
            input_sizes=tokens.word_counts,
            errors=[sample.problem for sample in samples],
        )
