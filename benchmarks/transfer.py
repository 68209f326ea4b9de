"""Results and sanity checks of the `transfer` study.

captions  The quick study on real captions.
probes    The study with text encoder probes, on a subset of the real captions.
grid      Image-to-prompt retrieval accuracy of the study's CLIP encoders on real images.
planted   The full study on synthetic captions and images with a known ground truth.
noise     False-positive rate of the above-chance test on random embeddings.

Usage: python -m benchmarks.transfer DATA [PART...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.corpora import get_split_path, get_train_test_paths, read_split
from modeltell import Corpus, Sample, transfer
from modeltell.report.document import format_interval
from modeltell.report.renderers.terminal import print_document
from modeltell.report.studies.transfer.tables import build_transfer_document
from modeltell.studies.bootstrap import estimate_proportion
from modeltell.studies.transfer.cross_validation import predict_out_of_fold
from modeltell.studies.transfer.encoders import load_transfer_encoders
from modeltell.studies.transfer.linear_probe import make_probe_fit_predict
from modeltell.studies.transfer.metrics import compute_accuracy_metrics
from tests.helpers.transfer_datasets import (
    render_caption_or_unrelated,
    render_from_caption,
    render_unrelated_scene,
    write_transfer_dataset,
)

CAPTION_CORPORA = ("captions", "vision-answers")
PROBE_TEXT_COUNT = 300
NULL_RUN_COUNT = 400


def run_quick_study(data_directory: Path) -> None:
    """Print the quick report for each caption corpus."""
    for corpus_name in CAPTION_CORPORA:
        train_path, test_path = get_train_test_paths(data_directory, corpus_name)
        print_document(build_transfer_document(transfer(train_path, test=test_path, quick=True)))


def run_probe_study(data_directory: Path) -> None:
    """Print the full report on about PROBE_TEXT_COUNT texts, from the first training prompts."""
    for corpus_name in CAPTION_CORPORA:
        table = pl.read_parquet(get_split_path(data_directory, corpus_name, "train"))
        prompts = table["prompt"].unique(maintain_order=True)
        selected = prompts[: PROBE_TEXT_COUNT // table["source"].n_unique()].to_list()
        print(corpus_name)
        print_document(
            build_transfer_document(transfer(table.filter(pl.col("prompt").is_in(selected))))
        )


def measure_prompt_retrieval(data_directory: Path) -> None:
    """Print how often the prompt embedding nearest to an image is that of its own prompt."""
    images = read_split(data_directory, "grid", "test")
    prompts, labels = np.unique(np.array([sample.prompt for sample in images]), return_inverse=True)
    encoders = load_transfer_encoders(None, (), has_images=True, quick=False, device="auto")
    assert encoders.clip_text_encoder is not None
    prompt_embeddings = encoders.clip_text_encoder.embed_texts(prompts.tolist())
    predicted_labels = (encoders.embed_images(images) @ prompt_embeddings.vectors.T).argmax(axis=1)
    accuracy = estimate_proportion(labels, predicted_labels == labels)
    print(
        f"grid: {format_interval(accuracy)} of {len(images)} images "
        f"retrieve their prompt among {len(prompts)}, of which "
        f"{prompt_embeddings.is_truncated.sum()} were truncated"
    )


def run_synthetic_study(data_directory: Path) -> None:
    """Print the report for renderers that follow captions always, half the time and never."""
    with TemporaryDirectory() as temp_directory:
        table_path = write_transfer_dataset(
            Path(temp_directory),
            30,
            (render_from_caption, render_caption_or_unrelated, render_unrelated_scene),
        )
        print_document(build_transfer_document(transfer(table_path)))


def measure_false_positive_rate(data_directory: Path) -> None:
    """Print how often a linear probe on Gaussian noise is reported as above chance."""
    sources, prompt_count, fold_count = ("a", "b", "c"), 100, 5
    prompts = [str(index) for index in range(prompt_count)]
    samples = (
        Sample(f"{prompt}{source}", "", source, prompt) for prompt in prompts for source in sources
    )
    corpus = Corpus("text", tuple(samples))
    folds = [set(prompts[fold::fold_count]) for fold in range(fold_count)]
    false_positive_count = 0
    for seed in range(NULL_RUN_COUNT):
        embeddings = np.random.default_rng(seed).normal(size=(len(corpus), 64))
        predictions = predict_out_of_fold(
            corpus, sources, folds, make_probe_fit_predict(corpus, embeddings)
        )
        false_positive_count += compute_accuracy_metrics(predictions).is_above_chance
    print(f"noise: above chance in {false_positive_count} of {NULL_RUN_COUNT} runs")


BENCHMARKS = {
    "captions": run_quick_study,
    "probes": run_probe_study,
    "grid": measure_prompt_retrieval,
    "planted": run_synthetic_study,
    "noise": measure_false_positive_rate,
}


def main() -> None:
    names = sys.argv[2:] or list(BENCHMARKS)
    if len(sys.argv) < 2 or not set(names) <= set(BENCHMARKS):
        sys.exit(__doc__)
    for name in names:
        BENCHMARKS[name](Path(sys.argv[1]))


if __name__ == "__main__":
    main()
