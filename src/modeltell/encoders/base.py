"""The encoder protocol, and batched parallel encoding."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from modeltell.corpus.sample import Corpus, Sample, SampleKind
from modeltell.utils.parallel import parallel_map

ResultT = TypeVar("ResultT")

MAX_TEXT_BATCH_SIZE = 256  # The n-gram encoders store a sample's index in 8 bits.
MAX_BATCH_CHARACTER_COUNT = 400_000
MAX_IMAGE_BATCH_SIZE = 4


class ProcessingDifference(IntEnum):
    """How an image differs from the references. The vector cache stores these values."""

    NONE = 0
    REPROCESSED = 1  # Its size or its compression differs, by no more than augmentation covers.
    MUCH_SMALLER = 2
    MUCH_MORE_COMPRESSED = 3
    GRAPHIC = 4


@dataclass(frozen=True)
class EncodedBatch:
    """The feature vectors of a batch of samples.

    Attributes:
        vectors: Either a sparse COO matrix of shape (sample_count, feature_count), or a dense array
            of shape (sample_count, part_count, feature_count). The parts, such as an image's
            quadrants, average to the sample's vector.
        input_sizes: Each text's word count, or each image's shorter side in pixels. It is 0 for a
            blank sample.
        errors: For each sample, the reason why it could not be read, or None. The vector of a
            sample with an error is meaningless.
        differences: Each sample's `ProcessingDifference`, or None if the encoder measures none.
    """

    vectors: Any
    input_sizes: NDArray[np.int64]
    errors: list[str | None]
    differences: NDArray[np.int64] | None = field(default=None, kw_only=True)


class Encoder(Protocol):
    """A fixed feature extractor for one kind of sample.

    Attributes:
        kind: The kind of sample that it encodes.
        thread_count: The number of threads on which to call `encode` concurrently.
    """

    kind: SampleKind
    thread_count: int

    @property
    def identity(self) -> str:
        """An ID of the weights, revision and preprocessing: equal identities give equal vectors.

        It is stored in .tell files and in the vector cache, so existing values must not change.
        """

    def encode(self, samples: Sequence[Sample]) -> EncodedBatch:
        """Encode one batch from `iter_batches`. Unreadable samples are reported in `errors`."""


@runtime_checkable
class SupportsReferenceFit(Protocol):
    """An encoder whose preprocessing adapts to the references, and is saved with the attributor."""

    def fit_references(self, references: Corpus) -> None:
        """Adapt to `references`, before any sample is encoded."""

    def export_settings(self) -> dict[str, Any]:
        """Return the fitted settings as JSON values."""

    def load_settings(self, settings: Any) -> None:
        """Restore the result of `export_settings`, or raise `ValueError` if it is invalid."""


EncodedBatchIterator = Iterator[tuple[list[Sample], EncodedBatch]]
RemoteEncodeFunction = Callable[[Encoder, Iterator[list[Sample]]], EncodedBatchIterator]

# If set, this function encodes the batches outside this process. It must preserve their order.
remote_encoder: ContextVar[RemoteEncodeFunction] = ContextVar("remote_encoder")


def iter_batches(samples: Iterable[Sample]) -> Iterator[list[Sample]]:
    """Group samples into batches, each of which ends at the limit on samples or on characters."""
    batch: list[Sample] = []
    character_count = 0
    for sample in samples:
        batch.append(sample)
        if isinstance(sample.content, str):
            character_count += len(sample.content)
            max_batch_size = MAX_TEXT_BATCH_SIZE
        else:
            max_batch_size = MAX_IMAGE_BATCH_SIZE
        if len(batch) >= max_batch_size or character_count >= MAX_BATCH_CHARACTER_COUNT:
            yield batch
            batch, character_count = [], 0
    if batch:
        yield batch


def encode_batches(
    encoder: Encoder,
    samples: Iterable[Sample],
    postprocess: Callable[[list[Sample], EncodedBatch], ResultT],
) -> Iterator[ResultT]:
    """Encode samples in batches, on the encoder's threads or through `remote_encoder`.

    Args:
        encoder: The encoder to apply.
        samples: The samples, which are consumed lazily.
        postprocess: Called with each batch and its encoding, on a worker thread of this process.

    Returns:
        The results of `postprocess`, in the order of the batches.
    """
    batches = iter_batches(samples)
    if encode_remotely := remote_encoder.get(None):
        encoded_pairs = encode_remotely(encoder, batches)
        return parallel_map(lambda pair: postprocess(*pair), encoded_pairs, encoder.thread_count)
    return parallel_map(
        lambda batch: postprocess(batch, encoder.encode(batch)), batches, encoder.thread_count
    )
