"""Names and paths of the benchmark corpora, and helpers that derive inputs from them."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import modeltell

TEXT_CORPORA = ["chat", "domains", "vision-answers", "stories", "reviews", "captions"]
IMAGE_CORPORA = ["grid-level", "grid", "seeds"]


def add_data_argument(parser: ArgumentParser) -> None:
    """Add the positional argument `data`, the root directory of the corpora."""
    parser.add_argument("data", type=Path, help="the directory with text/, images/ and votes/")


def get_split_path(data_directory: Path, corpus_name: str, split: str) -> Path:
    """Return the table of a corpus's `split`, which is "train" or "test"."""
    if corpus_name in IMAGE_CORPORA:
        return data_directory / "images" / corpus_name / f"{split}.csv"
    return data_directory / "text" / corpus_name / f"{split}.parquet"


def get_train_test_paths(data_directory: Path, corpus_name: str) -> tuple[Path, Path]:
    """Return the tables of a corpus's train and test splits."""
    return (
        get_split_path(data_directory, corpus_name, "train"),
        get_split_path(data_directory, corpus_name, "test"),
    )


def read_split(data_directory: Path, corpus_name: str, split: str) -> modeltell.Corpus:
    """Load a corpus's `split`, which is "train" or "test"."""
    return modeltell.read_corpus(get_split_path(data_directory, corpus_name, split))


def get_image_paths(corpus: modeltell.Corpus) -> list[Path]:
    """Return the file of each sample in an image corpus that is stored on disk."""
    return [cast(Path, sample.content) for sample in corpus]


def write_unique_copies(jpeg_paths: Sequence[Path], count: int, output_directory: Path) -> None:
    """Write `count` copies of `jpeg_paths`, cycling through them.

    An index is appended after each end-of-image marker, so every copy misses the vector cache.
    """
    output_directory.mkdir()
    for index in range(count):
        content = jpeg_paths[index % len(jpeg_paths)].read_bytes()
        (output_directory / f"{index}.jpg").write_bytes(content + b"%d" % index)
