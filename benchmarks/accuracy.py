"""Top-1 accuracy of modeltell and the baselines, fitted on `train` and scored on `test`.

The text baselines are linear SVMs on TF-IDF features. The image baselines are the nearest-centroid
method and a linear probe on CLIP embeddings.

Usage: python -m benchmarks DATA --only accuracy
"""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression

import modeltell
from benchmarks.baselines import fit_svm
from benchmarks.corpora import IMAGE_CORPORA, TEXT_CORPORA, get_train_test_paths
from benchmarks.markdown_tables import print_header, print_row
from modeltell.encoders.base import encode_batches
from modeltell.encoders.image.clip import CLIPImageEncoder


def compute_accuracy(attributor: modeltell.Attributor, test_path: Path) -> float:
    """Return the top-1 accuracy of `attributor` on the corpus at `test_path`."""
    corpus = modeltell.read_corpus(test_path)
    pairs = zip(attributor.identify(corpus), corpus, strict=True)
    return float(np.mean([result.source == sample.source for result, sample in pairs]))


def score_method(train_path: Path, test_path: Path, method: str = "default") -> float:
    """Return the top-1 accuracy of a modeltell method."""
    return compute_accuracy(modeltell.fit(train_path, method=method), test_path)


def score_svm(train_path: Path, test_path: Path, feature_set: str) -> float:
    """Return the top-1 accuracy of the linear SVM on `feature_set`."""
    table = pl.read_parquet(test_path)
    pipeline = fit_svm(feature_set, train_path).pipeline
    return float(pipeline.score(table["text"].to_list(), table["source"].to_list()))


def embed_images(corpus_path: Path) -> tuple[np.ndarray, list[str | None]]:
    """Return the CLIP embedding and the source of each image."""
    corpus = modeltell.read_corpus(corpus_path)
    encoder = CLIPImageEncoder(device="auto")
    batches = encode_batches(encoder, corpus, lambda _, encoded: encoded.vectors[:, 0])
    return np.concatenate(list(batches), dtype=float), [sample.source for sample in corpus]


def score_linear_probe(train_path: Path, test_path: Path) -> float:
    """Return the top-1 accuracy of logistic regression on CLIP embeddings."""
    model = LogisticRegression(C=1000, max_iter=1000)
    return float(model.fit(*embed_images(train_path)).score(*embed_images(test_path)))


def print_accuracies(corpus_name: str, *accuracies: float) -> None:
    """Print one row of percentages."""
    print_row(corpus_name, *(f"{100 * accuracy:.1f}" for accuracy in accuracies))


def run_benchmark(data_directory: Path) -> None:
    """Print one table for the text corpora and one for the image corpora."""
    print_header("Texts", "Word SVM", "N-gram SVM", "modeltell")
    for corpus_name in TEXT_CORPORA:
        paths = get_train_test_paths(data_directory, corpus_name)
        print_accuracies(
            corpus_name,
            score_svm(*paths, "words"),
            score_svm(*paths, "n-grams"),
            score_method(*paths),
        )
    print_header("Images", "Centroid", "Linear probe", "modeltell", "thorough")
    for corpus_name in IMAGE_CORPORA:
        paths = get_train_test_paths(data_directory, corpus_name)
        print_accuracies(
            corpus_name,
            score_method(*paths, "centroid"),
            score_linear_probe(*paths),
            score_method(*paths),
            score_method(*paths, "thorough"),
        )
