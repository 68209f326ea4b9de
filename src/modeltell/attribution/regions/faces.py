"""The region strategy of `region="faces"`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import cast

from modeltell.attribution.heads.base import Head
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.reasons import Reason
from modeltell.attribution.regions.base import Occlusion, WholeSample
from modeltell.attribution.results import Attribution, ImageRegion
from modeltell.attribution.training.training_set import TrainingSet
from modeltell.corpus.sample import Corpus, LazyTransformedImage, Sample, SampleKind
from modeltell.encoders.base import EncodedBatch, Encoder, iter_batches
from modeltell.encoders.image.base import ImageEncoder
from modeltell.encoders.image.faces import (
    EncodedFaceBatch,
    FaceCropEncoder,
    FaceDetection,
    FaceDetector,
)
from modeltell.utils.parallel import parallel_map
from modeltell.utils.progress import track_progress


class FaceRegion(WholeSample):
    """Attributes the largest face in each image, with the encoder and head of any image method."""

    name = "faces"

    def wrap_encoder(self, encoder: Encoder) -> Encoder:
        return FaceCropEncoder(cast(ImageEncoder, encoder))

    def unwrap_encoder(self, encoder: Encoder) -> Encoder:
        return cast(FaceCropEncoder, encoder).base_encoder

    def filter_corpus(self, corpus: Corpus) -> Corpus:
        crops = _crop_faces(list(corpus))
        return corpus.with_samples(
            replace(sample, problem=crop.problem)
            for sample, crop in zip(corpus, crops, strict=True)
        )

    def prepare_training_set(self, training_set: TrainingSet) -> TrainingSet:
        """Replace each sample with its face crop, and the encoder with the unwrapped one.

        Augmentations are applied after cropping, so that they cannot make face detection fail.
        """
        augmentations = list(
            map(_get_augmentation, training_set.samples, training_set.is_augmented)
        )
        originals = [
            replace(sample, content=augmentation.original) if augmentation else sample
            for sample, augmentation in zip(training_set.samples, augmentations, strict=True)
        ]
        samples = list(map(_apply_augmentation, _crop_faces(originals), augmentations))
        encoder = self.unwrap_encoder(training_set.encoder)
        return replace(training_set, samples=samples, encoder=encoder)

    def annotate_results(
        self, results: list[Attribution], batch: EncodedBatch, head: Head, sources: tuple[str, ...]
    ) -> list[Attribution]:
        return list(map(_annotate_result, results, cast(EncodedFaceBatch, batch).faces))

    def get_empty_group_reason(self, kind: SampleKind) -> Reason:
        return Reason.NO_USABLE_FACE

    def predict_occluded(
        self,
        sample: Sample,
        occlusions: Sequence[Occlusion],
        grid_size: int,
        encoder: Encoder,
        head: Head,
    ) -> HeadOutput:
        """Occlude the cells of a grid over the face crop instead of the entire image."""
        face_encoder = cast(FaceCropEncoder, encoder)
        (crop,) = face_encoder.detector.crop_faces([sample])
        return super().predict_occluded(
            crop, occlusions, grid_size, face_encoder.base_encoder, head
        )


def _get_augmentation(sample: Sample, is_augmented: bool) -> LazyTransformedImage | None:
    """Return the lazy transform that augments `sample`, or None for a clean reference."""
    if is_augmented and isinstance(sample.image, LazyTransformedImage):
        return sample.image
    return None


def _apply_augmentation(sample: Sample, augmentation: LazyTransformedImage | None) -> Sample:
    """Return `sample` with the transform of `augmentation` applied lazily to its image."""
    if augmentation is None:
        return sample
    return replace(sample, content=replace(augmentation, original=sample.image))


def _crop_faces(samples: list[Sample]) -> list[Sample]:
    """Return each sample cropped to its largest face, or marked unreadable if none is usable."""
    crop_batches = parallel_map(
        FaceDetector().crop_faces, iter_batches(track_progress(samples, "Finding faces"))
    )
    return list(chain.from_iterable(crop_batches))


def _annotate_result(result: Attribution, face: FaceDetection) -> Attribution:
    """Add the bounding box of `face` to `result`, and the reason if the face was rejected."""
    if result.verdict == "error":
        return result
    region = (
        ImageRegion(kind="face", box=face.box, faces=face.face_count) if face.face_count else None
    )
    return replace(result, reason=face.rejection_reason or result.reason, region=region)
