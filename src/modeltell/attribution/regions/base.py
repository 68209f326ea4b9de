"""The interface for attributing a region of each sample, and its whole-sample default."""

from collections.abc import Sequence
from typing import Protocol, cast

import numpy as np

from modeltell.attribution.decision.grouping import GroupResult
from modeltell.attribution.heads.base import Head
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.reasons import EMPTY_REASONS, Reason
from modeltell.attribution.results import Attribution
from modeltell.attribution.training.training_set import TrainingSet
from modeltell.corpus.sample import Corpus, Sample, SampleKind
from modeltell.encoders.base import EncodedBatch, Encoder
from modeltell.utils.parallel import parallel_map

# An occluded cell is downscaled by this factor along each axis, and then upscaled again.
OCCLUSION_BLUR_FACTOR = 8

# The (row, column) indices of the grid cells that are occluded together.
Occlusion = Sequence[tuple[int, int]]


class RegionStrategy(Protocol):
    """The steps of fitting and inference that depend on which part of a sample is attributed."""

    @property
    def name(self) -> str | None:
        """The value of the `region` parameter that selects this strategy."""

    def wrap_encoder(self, encoder: Encoder) -> Encoder:
        """Return an encoder that applies `encoder` to the region of each sample."""

    def unwrap_encoder(self, encoder: Encoder) -> Encoder:
        """Return the encoder that was passed to `wrap_encoder`."""

    def filter_corpus(self, corpus: Corpus) -> Corpus:
        """Mark the samples without a usable region as unreadable, which excludes them from fits."""

    def prepare_training_set(self, training_set: TrainingSet) -> TrainingSet:
        """Return the training set that the head is fitted on, with the rows in the same order."""

    def annotate_results(
        self, results: list[Attribution], batch: EncodedBatch, head: Head, sources: tuple[str, ...]
    ) -> list[Attribution]:
        """Set the `region` of each result of `batch`, and revise verdicts that it contradicts."""

    def get_empty_group_reason(self, kind: SampleKind) -> Reason:
        """Return the reason to report for a group in which every sample is encoded as blank."""

    def check_group(self, group: GroupResult, outputs: HeadOutput, head: Head) -> Reason | None:
        """Return why the non-empty `group` must not be matched or verified, or None if it may.

        `outputs` are the head's outputs for the corpus whose rows the group indexes.
        """

    def predict_occluded(
        self,
        sample: Sample,
        occlusions: Sequence[Occlusion],
        grid_size: int,
        encoder: Encoder,
        head: Head,
    ) -> HeadOutput:
        """Return one row of head outputs per occlusion of the image `sample`.

        The cells are those of a `grid_size` x `grid_size` grid. `occlusions[0]` must be empty:
        its row is the baseline.
        """


class WholeSample(RegionStrategy):
    """Attributes the entire sample. Other strategies override the steps in which they differ."""

    name: str | None = None

    def wrap_encoder(self, encoder: Encoder) -> Encoder:
        return encoder

    def unwrap_encoder(self, encoder: Encoder) -> Encoder:
        return encoder

    def filter_corpus(self, corpus: Corpus) -> Corpus:
        return corpus

    def prepare_training_set(self, training_set: TrainingSet) -> TrainingSet:
        return training_set

    def annotate_results(
        self, results: list[Attribution], batch: EncodedBatch, head: Head, sources: tuple[str, ...]
    ) -> list[Attribution]:
        return results

    def get_empty_group_reason(self, kind: SampleKind) -> Reason:
        return EMPTY_REASONS[kind]

    def check_group(self, group: GroupResult, outputs: HeadOutput, head: Head) -> Reason | None:
        return None

    def predict_occluded(
        self,
        sample: Sample,
        occlusions: Sequence[Occlusion],
        grid_size: int,
        encoder: Encoder,
        head: Head,
    ) -> HeadOutput:
        """Blur the cells of each occlusion and encode the image again, bypassing the cache."""
        from PIL import Image

        from modeltell.corpus.images import load_image
        from modeltell.encoders.image.base import LARGE_IMAGE_PIXEL_COUNT, ImageEncoder

        image_encoder = cast(ImageEncoder, encoder)
        image = load_image(sample.image)
        encode_image = image_encoder.bind_preprocessing(image)
        blurred = image.reduce(OCCLUSION_BLUR_FACTOR).resize(image.size, Image.Resampling.BILINEAR)
        x_edges, y_edges = (
            np.linspace(0, length, grid_size + 1).astype(int).tolist() for length in image.size
        )

        def predict_occlusion(cells: Occlusion) -> HeadOutput:
            occluded = image.copy()
            for row, column in cells:
                box = x_edges[column], y_edges[row], x_edges[column + 1], y_edges[row + 1]
                occluded.paste(blurred.crop(box), box)
            vectors, input_sizes = encode_image(occluded)[None], np.array([min(image.size)])
            return head.predict_outputs(image_encoder.build_batch(vectors, input_sizes, [None]))

        is_large_image = image.width * image.height > LARGE_IMAGE_PIXEL_COUNT
        thread_count = 1 if is_large_image else encoder.thread_count
        return HeadOutput.concatenate(
            list(parallel_map(predict_occlusion, occlusions, thread_count))
        )
