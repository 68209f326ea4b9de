"""Near-duplicate detection by locality-sensitive hashing (LSH) with banding.

Texts get MinHash signatures and images get SimHash signatures.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import IndexArray
from modeltell.corpus.sample import Corpus, SampleKind
from modeltell.encoders.base import EncodedBatch, encode_batches
from modeltell.encoders.image.simhash import SimHashEncoder
from modeltell.encoders.text.minhash import MinHashEncoder
from modeltell.model_selection.folds import find_connected_components
from modeltell.utils.progress import track_progress

SORTED_NEIGHBOR_MIN_SAMPLE_COUNT = 20_000
BLANK_SAMPLE_ERROR = "blank"

SignatureEncoder = MinHashEncoder | SimHashEncoder


def find_near_duplicates(corpus: Corpus) -> tuple[IndexArray, list[str | None]]:
    """Cluster the near-duplicates in `corpus`, and detect its unreadable and blank samples.

    Returns:
        Each sample's cluster ID, and for each sample the reason why it is unusable, or None.
    """
    encoder = create_signature_encoder(corpus.kind)
    samples = track_progress(corpus, "Reading", len(corpus))
    batches = list(encode_batches(encoder, samples, lambda _, encoded: encoded))
    errors = [
        error or (None if input_size else BLANK_SAMPLE_ERROR)
        for batch in batches
        for error, input_size in zip(batch.errors, batch.input_sizes, strict=True)
    ]
    signatures = np.concatenate([extract_signatures(encoder, batch) for batch in batches])
    cluster_ids = cluster_lsh_signatures(
        signatures, encoder.band_count, encoder.similarity_threshold
    )
    return cluster_ids, errors


def create_signature_encoder(kind: SampleKind) -> SignatureEncoder:
    """Return the encoder of the LSH signatures of texts or of images."""
    return MinHashEncoder() if kind == "text" else SimHashEncoder()


def extract_signatures(encoder: SignatureEncoder, batch: EncodedBatch) -> NDArray[np.generic]:
    """Return the signatures in a batch from `encoder`, one row per sample."""
    return np.asarray(batch.vectors[:, 0].astype(encoder.signature_dtype))


def cluster_lsh_signatures(
    signatures: NDArray[np.generic], band_count: int, similarity_threshold: float
) -> IndexArray:
    """Cluster signatures by single linkage over the candidate pairs that LSH banding finds.

    Args:
        signatures: An array of shape (sample_count, signature_length).
        band_count: The number of bands, which must divide the signature length.
        similarity_threshold: The fraction of equal entries from which a candidate pair is linked.

    Returns:
        Each sample's cluster ID, of shape (sample_count,).
    """
    left_nodes, right_nodes = [], []
    for band_columns in np.hsplit(np.arange(signatures.shape[1]), band_count):
        for left_indices, right_indices in _iter_candidate_pairs(signatures, band_columns):
            similarities = (signatures[left_indices] == signatures[right_indices]).mean(axis=1)
            is_similar = similarities >= similarity_threshold
            left_nodes.append(left_indices[is_similar])
            right_nodes.append(right_indices[is_similar])
    return find_connected_components(
        len(signatures), np.concatenate(left_nodes), np.concatenate(right_nodes)
    )


def _iter_candidate_pairs(
    signatures: NDArray[np.generic], band_columns: IndexArray
) -> Iterator[tuple[IndexArray, IndexArray]]:
    """Yield the candidate pairs of one band, as two arrays of sample indices at a time.

    Samples that are equal in the band share a bucket, and each is paired with the bucket's first
    sample. In a large corpus that sample is often unrelated, so each is also paired with its
    neighbor in lexicographic order from the band onward (the sorted neighborhood method).
    """
    _, first_indices, bucket_ids = np.unique(
        _pack_rows(signatures[:, band_columns]), return_index=True, return_inverse=True
    )
    later_indices = np.flatnonzero(first_indices[bucket_ids] != np.arange(len(bucket_ids)))
    yield later_indices, first_indices[bucket_ids[later_indices]]

    if len(signatures) >= SORTED_NEIGHBOR_MIN_SAMPLE_COUNT:
        # A bucket of two samples has no pair besides the one above.
        member_indices = np.flatnonzero(np.bincount(bucket_ids)[bucket_ids] > 2)
        sort_keys = _pack_rows(np.roll(signatures[member_indices], -band_columns[0], axis=1))
        sorted_indices = member_indices[np.argsort(sort_keys)]
        yield sorted_indices[1:], sorted_indices[:-1]


def _pack_rows(rows: NDArray[np.generic]) -> NDArray[np.generic]:
    """View each row as one byte string, so that NumPy sorts and compares it as a scalar."""
    return np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
