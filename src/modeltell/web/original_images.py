"""Locates the original image from which a caption, or an image of that caption, was derived."""

import os
from dataclasses import replace
from pathlib import Path

from modeltell.corpus.directories import infer_sample_kind
from modeltell.corpus.sample import Corpus, Sample

# The columns that can name the original image, by kind of corpus and in order of precedence.
ORIGINAL_COLUMNS_BY_KIND = {
    "text": ("original", "image", "image_path", "path"),
    "image": ("original",),
}


def resolve_original_paths(
    corpus: Corpus, base_directory: Path, allowed_directory: Path | None = None
) -> Corpus:
    """Set the `original` column to an absolute path, or to None if it names no image file.

    Args:
        corpus: The samples. Those that name no original image are unchanged.
        base_directory: The directory against which relative paths are resolved.
        allowed_directory: If given, a path outside this directory is treated as missing.
    """

    def resolve_sample(sample: Sample) -> Sample:
        cells = map(sample.columns.get, ORIGINAL_COLUMNS_BY_KIND[corpus.kind])
        cell = next(filter(None, cells), None)
        if cell is None:
            return sample
        path = Path(os.path.normpath(base_directory.resolve() / cell))
        is_allowed = allowed_directory is None or path.is_relative_to(allowed_directory)
        original = str(path) if is_allowed and _is_image_file(path) else None
        return replace(sample, columns={**sample.columns, "original": original})

    return corpus.with_samples(map(resolve_sample, corpus))


def get_original_path(sample: Sample) -> Path | None:
    """Return the path that `resolve_original_paths` stored in `sample`, if any."""
    cell = sample.columns.get("original")
    return Path(cell) if cell else None


def _is_image_file(path: Path) -> bool:
    # Path.is_file raises OSError if the name is too long.
    return infer_sample_kind(path) == "image" and os.path.isfile(path)  # noqa: PTH113
