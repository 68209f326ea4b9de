"""Reading the `X` of a scikit-learn estimator, which has exactly one sample per row."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from modeltell.corpus.directories import infer_sample_kind
from modeltell.corpus.loader import infer_majority_kind, read_samples
from modeltell.corpus.sample import Corpus, SampleKind
from modeltell.corpus.tables.arrow_reader import is_dataframe
from modeltell.corpus.tables.record_reader import is_dataset
from modeltell.errors import ModeltellError

INPUT_NAME = "X"


def read_row_samples(rows: Any, kind: SampleKind | None) -> Corpus:
    """Return a sample for each row of a sequence, an array or a table.

    Args:
        rows: The samples. A data frame or an array with one column is read as that column.
        kind: The kind of the samples. If it is None, strings are texts unless all of them name
            image files.

    Raises:
        ModeltellError: If `rows` is a single sample or a feature matrix, or if a row does not give
            exactly one sample.
    """
    if isinstance(rows, str | bytes | os.PathLike):
        raise ModeltellError(f"{INPUT_NAME}: a single sample", hint="pass a list of samples")
    shape: Sequence[int] = getattr(rows, "shape", ())
    if len(shape) == 2 and shape[1] == 1 and not is_dataset(rows):
        rows = (rows.to_numpy() if is_dataframe(rows) else rows)[:, 0]
    elif len(shape) == 2 and not is_dataframe(rows) and not is_dataset(rows):
        raise ModeltellError(
            f"{INPUT_NAME}: a matrix of shape {shape}, expected one text or image per row",
            hint="pass the samples themselves, and a feature extractor as encoder",
        )
    if not is_dataframe(rows) and not is_dataset(rows):
        rows = list(rows)
        if kind is None and _are_image_filenames(rows):
            kind = "image"
    samples = tuple(read_samples(rows, kind, warns_about_paths=True))
    if len(samples) != len(rows):
        raise ModeltellError(
            f"{INPUT_NAME}: {len(rows):,} rows gave {len(samples):,} samples",
            hint="give one text or image per row, and remove empty rows",
        )
    return Corpus(kind or infer_majority_kind(samples), samples, INPUT_NAME)


def _are_image_filenames(items: Sequence[Any]) -> bool:
    return all(isinstance(item, str) and infer_sample_kind(Path(item)) == "image" for item in items)
