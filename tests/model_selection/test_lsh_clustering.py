"""Clustering of locality-sensitive hash signatures in a large corpus."""

import numpy as np

from modeltell.model_selection import near_duplicates


def test_clustering_finds_duplicates_if_all_buckets_are_large(monkeypatch):
    monkeypatch.setattr(near_duplicates, "SORTED_NEIGHBOR_MIN_SAMPLE_COUNT", 1000)
    rng = np.random.default_rng(0)
    originals = rng.integers(2, size=(3000, 96), dtype=np.uint8)
    noisy_copies = originals[-200:] ^ (rng.random((200, 96)) < 0.02)
    signatures = np.concatenate([originals, noisy_copies])
    cluster_ids = near_duplicates.cluster_lsh_signatures(signatures, 24, 0.9)
    assert np.array_equal(cluster_ids[-400:-200], cluster_ids[-200:])
    assert len(set(cluster_ids)) == 3000
