"""Baselines: linear SVMs on TF-IDF features, and the throughput of CLIP and SigLIP."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline, make_union
from sklearn.svm import LinearSVC

from modeltell.utils.parallel import CPU_COUNT

IMAGE_SIZE = 224
BATCH_SIZE = 8


class FittedSVM(NamedTuple):
    """A vectorizer and classifier, with the wall time of their fit."""

    pipeline: Pipeline
    fit_seconds: float


def make_vectorizer(**options: Any) -> TfidfVectorizer:
    """Create a TF-IDF vectorizer with the settings that all feature sets share."""
    return TfidfVectorizer(sublinear_tf=True, min_df=2, dtype=np.float32, **options)


def make_token_vectorizer() -> TfidfVectorizer:
    """Create a vectorizer of case-sensitive 1- to 3-grams of words, punctuation and newlines."""
    return make_vectorizer(lowercase=False, token_pattern=r"\w+|[^\w\s]|\n", ngram_range=(1, 3))


VECTORIZER_FACTORIES: dict[str, Callable[[], TfidfVectorizer | FeatureUnion]] = {
    "words": lambda: make_vectorizer(ngram_range=(1, 2)),
    "tokens": make_token_vectorizer,
    "n-grams": lambda: make_union(
        make_token_vectorizer(),
        make_vectorizer(lowercase=False, analyzer="char", ngram_range=(1, 5)),
    ),
}


@cache
def fit_svm(feature_set: str, train_path: Path) -> FittedSVM:
    """Fit a linear SVM once per process. `feature_set` is a key of VECTORIZER_FACTORIES."""
    table = pl.read_parquet(train_path)
    start_time = perf_counter()
    pipeline = make_pipeline(VECTORIZER_FACTORIES[feature_set](), LinearSVC(random_state=0))
    pipeline.fit(table["text"].to_list(), table["source"].to_list())
    return FittedSVM(pipeline, perf_counter() - start_time)


def load_pixel_batch(image_paths: Sequence[Path]) -> np.ndarray:
    """Decode and resize images to an NCHW array with values in [-1, 1]."""
    images = [
        Image.open(path).convert("RGB").resize((IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.BICUBIC)
        for path in image_paths
    ]
    pixels = np.stack([np.asarray(image) for image in images])
    return np.asarray(pixels.transpose(0, 3, 1, 2) / np.float32(127.5) - 1)


def split_into_batches(paths: Sequence[Path]) -> list[Sequence[Path]]:
    """Split `paths` into batches of at most BATCH_SIZE."""
    return [paths[start : start + BATCH_SIZE] for start in range(0, len(paths), BATCH_SIZE)]


def export_clip(onnx_path: Path) -> None:
    """Export CLIP ViT-B/32's image tower with random weights, which do not affect its speed."""
    import torch
    from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

    model = CLIPVisionModelWithProjection(CLIPVisionConfig()).eval()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            (torch.zeros(2, 3, IMAGE_SIZE, IMAGE_SIZE),),
            onnx_path,
            input_names=["pixels"],
            dynamic_axes={"pixels": [0]},
            dynamo=False,
        )


def measure_clip_throughput(image_paths: Sequence[Path], temp_directory: Path) -> float:
    """Return images per second for CLIP ViT-B/32 in ONNX Runtime at fp32, including decoding."""
    import onnxruntime

    onnx_path = temp_directory / "clip.onnx"
    export_clip(onnx_path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # one batch per core, as in modeltell
    session = onnxruntime.InferenceSession(onnx_path, options)

    def encode_batch(batch: Sequence[Path]) -> object:
        return session.run(None, {"pixels": load_pixel_batch(batch)})

    start_time = perf_counter()
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        list(pool.map(encode_batch, split_into_batches(image_paths)))
    return len(image_paths) / (perf_counter() - start_time)


def measure_siglip_throughput(image_paths: Sequence[Path]) -> float:
    """Return images per second for SigLIP in transformers, including decoding."""
    import torch
    from transformers import SiglipVisionModel, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    model = SiglipVisionModel.from_pretrained("google/siglip-base-patch16-224").eval()
    start_time = perf_counter()
    with torch.inference_mode():
        for batch in split_into_batches(image_paths):
            model(torch.from_numpy(load_pixel_batch(batch)))
    return len(image_paths) / (perf_counter() - start_time)
