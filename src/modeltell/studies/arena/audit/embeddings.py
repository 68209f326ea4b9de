"""The L2-normalized embeddings of an audit's samples, from an encoder or from the user's file."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modeltell.array_types import FloatArray
from modeltell.corpus.sample import Corpus, Sample
from modeltell.encoders.base import EncodedBatch, Encoder, encode_batches
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter
from modeltell.numerics.hashing import hash_sparse_to_dense
from modeltell.numerics.preprocessing import l2_normalize_rows
from modeltell.utils.progress import track_progress

EmbeddingsInput: TypeAlias = str | os.PathLike[str] | ArrayLike

# NumPy's kind codes for floating-point numbers, and for signed and unsigned integers.
NUMERIC_DTYPE_KINDS = "fiu"


def embed_corpus(encoder: Encoder, corpus: Corpus) -> FloatArray:
    """Return a unit vector per sample: a text's hashed n-grams, or an image's mean over views."""

    def pool_batch(_: list[Sample], batch: EncodedBatch) -> FloatArray:
        if corpus.kind == "text":
            return l2_normalize_rows(hash_sparse_to_dense(batch.vectors))
        return l2_normalize_rows(batch.vectors.mean(axis=1, dtype=np.float32))

    samples = track_progress(corpus, "Embedding", len(corpus))
    return np.concatenate(list(encode_batches(encoder, samples, pool_batch)))


def load_embeddings(vectors: EmbeddingsInput, sample_ids: Sequence[str]) -> FloatArray:
    """Return precomputed embeddings as float32 unit vectors, in the order of `sample_ids`.

    Args:
        vectors: An array or a .npy file with one row per sample, or a .npz file with the arrays
            `vectors` and `ids` in any order.
        sample_ids: The IDs of the samples.

    Raises:
        ModeltellError: The file is unreadable, the rows do not match the samples, or a vector is
            zero or not finite.
    """
    if isinstance(vectors, str | os.PathLike):
        name, arrays = str(vectors), _read_numpy_file(Path(vectors))
    else:
        name, arrays = "vectors", {"vectors": np.asarray(vectors)}
    matrix = arrays.get("vectors")
    if matrix is None or matrix.ndim != 2 or matrix.dtype.kind not in NUMERIC_DTYPE_KINDS:
        raise ModeltellError(
            f"{name}: needs a matrix of numbers with a row per sample (in a .npz, named 'vectors')"
        )
    if "ids" in arrays:
        row_ids = arrays["ids"].astype(str).ravel().tolist()
        matrix = matrix[_find_rows_by_id(name, row_ids, len(matrix), sample_ids)]
    if len(matrix) != len(sample_ids):
        raise ModeltellError(
            f"{name}: {len(matrix):,} rows for {len(sample_ids):,} samples",
            hint=(
                "give one row per sample, with those of ",
                Parameter("test"),
                " last, or a .npz with 'ids' and 'vectors'",
            ),
        )
    with np.errstate(over="ignore", invalid="ignore"):
        matrix = matrix.astype(np.float32, copy=False)
        squared_norms = np.vecdot(matrix, matrix)
    invalid_rows = np.flatnonzero(~np.isfinite(squared_norms) | (squared_norms == 0))
    if len(invalid_rows):
        raise ModeltellError(
            f"{name}: the vector of sample {sample_ids[invalid_rows[0]]} is zero or not finite",
            hint="recompute it, or remove that sample",
        )
    return l2_normalize_rows(matrix)


def _read_numpy_file(path: Path) -> Mapping[str, NDArray[Any]]:
    """Return the arrays of a .npz file, or the array of a .npy file under the key "vectors"."""
    if not path.is_file():
        raise ModeltellError(f"{path}: no such file")
    try:
        with path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            return {"vectors": content} if isinstance(content, np.ndarray) else dict(content)
    except (ValueError, EOFError, BadZipFile) as error:
        raise ModeltellError(
            f"{path}: not a NumPy file of plain numbers and strings",
            hint="write it with numpy.save",
        ) from error


def _find_rows_by_id(
    file_name: str, row_ids: Sequence[str], row_count: int, sample_ids: Sequence[str]
) -> list[int]:
    """Return the row of each sample, after checking that the IDs are unique and complete."""
    rows_by_id = {row_id: row_index for row_index, row_id in enumerate(row_ids)}
    if not len(row_ids) == len(rows_by_id) == row_count:
        raise ModeltellError(
            f"{file_name}: {len(rows_by_id):,} distinct ids for {row_count:,} rows",
            hint="give each row one unique id",
        )
    for sample_id, sample_count in Counter(sample_ids).items():
        if sample_count > 1:
            raise ModeltellError(
                f"{sample_count} samples have the id {sample_id}", hint="give each a unique 'id'"
            )
        if sample_id not in rows_by_id:
            raise ModeltellError(
                f"{file_name}: no vector for sample {sample_id}", hint="add it to 'ids'"
            )
    return [rows_by_id[sample_id] for sample_id in sample_ids]
