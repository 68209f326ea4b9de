"""Tests of near-duplicate detection for texts and images."""

from modeltell import Corpus, Sample
from modeltell.model_selection.near_duplicates import find_near_duplicates
from modeltell.transforms.images import compress_jpeg, resize_image
from tests.helpers.synthetic_corpora import make_image, make_text


def compute_cluster_ids(kind, contents):
    corpus = Corpus(kind, tuple(Sample("", content) for content in contents))
    cluster_ids, _ = find_near_duplicates(corpus)
    return cluster_ids


def test_find_near_duplicates_clusters_lightly_edited_texts():
    text = make_text("alpha", 1, word_count=200)
    texts = [text, text.upper(), f"Sure! {text} Anything else?", make_text("alpha", 1, 1)]
    cluster_ids = compute_cluster_ids("text", texts)
    assert cluster_ids[0] == cluster_ids[1] == cluster_ids[2] != cluster_ids[3]


def test_find_near_duplicates_clusters_recompressed_image_but_not_other_seed():
    image = make_image("alpha", 1, image_size=256)
    recompressed_image = compress_jpeg(resize_image(image, 0.5), 60)
    other_seed_image = make_image("alpha", 1, 1, image_size=256)
    cluster_ids = compute_cluster_ids("image", [image, recompressed_image, other_seed_image])
    assert cluster_ids[0] == cluster_ids[1] != cluster_ids[2]
