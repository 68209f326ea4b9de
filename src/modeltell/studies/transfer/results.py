"""The result of `transfer`. A part is None or empty if it lacked input or was skipped."""

from __future__ import annotations

from dataclasses import dataclass, field

from modeltell.studies.base import EXCLUDE_FROM_JSON, Report
from modeltell.studies.bootstrap import Estimate

# Each fold trains on the test samples of the others, which can double the variance of a
# cross-validated accuracy under the null hypothesis.
CROSS_VALIDATION_MARGIN_FACTOR = 2**0.5


@dataclass(frozen=True)
class AccuracyMetrics:
    """The out-of-fold accuracy of one classifier.

    Attributes:
        sample_count: The number of test samples.
        chance_accuracy: 1 divided by the number of sources, regardless of class imbalance.
        balanced_accuracy: The unweighted mean of `per_source`.
        per_source: The recall of each source.
        confusion: `confusion[true][predicted]` is a number of samples.
    """

    sample_count: int
    chance_accuracy: float
    balanced_accuracy: Estimate
    per_source: dict[str, Estimate]
    confusion: dict[str, dict[str, int]]

    @property
    def is_above_chance(self) -> bool:
        """Whether the accuracy exceeds chance by sqrt(2) times its interval's lower margin."""
        accuracy = self.balanced_accuracy
        margin = CROSS_VALIDATION_MARGIN_FACTOR * (accuracy.value - accuracy.low)
        return accuracy.value - margin > self.chance_accuracy


@dataclass(frozen=True)
class TransferGap:
    """Attribution of one generator's images, compared with that of the captions behind them.

    Attributes:
        captions: The accuracy on the captions, each counted once per image.
        images: The accuracy on the images.
        gap: The balanced accuracy on the captions minus that on the images.
        gap_per_source: The same difference for each source's recall.
        retained_fraction: `(image accuracy - chance) / (caption accuracy - chance)`, or None
            unless the caption accuracy is above chance.
    """

    captions: AccuracyMetrics
    images: AccuracyMetrics
    gap: Estimate
    gap_per_source: dict[str, Estimate]
    retained_fraction: Estimate | None


@dataclass(frozen=True)
class CaptionRetrievalResult:
    """The accuracy of retrieving an image's caption among all sources' captions of its original.

    Attributes:
        learned_projection: With learned projections of the CLIP image and text embeddings.
        zero_shot: With the similarity of the CLIP embeddings alone.
    """

    learned_projection: AccuracyMetrics
    zero_shot: AccuracyMetrics


@dataclass(frozen=True)
class GeneratorResult:
    """The results for one image generator.

    Attributes:
        generator: The generator's name.
        crossing: The accuracy on its images and on their captions, and the gap between them.
        gap_difference_from_best: Its gap minus the smallest gap, or None for the best generator.
        linear_probe: The accuracy of a linear probe on CLIP embeddings of its images, if another
            method produced `crossing.images`.
        accuracy_with_originals: The accuracy with the originals as an additional class.
        keyword_gap: The equivalent of `crossing` for keyword prompts and their images.
        caption_retrieval: The accuracy of image-to-caption retrieval.
    """

    generator: str
    crossing: TransferGap
    gap_difference_from_best: Estimate | None
    linear_probe: AccuracyMetrics | None
    accuracy_with_originals: AccuracyMetrics | None
    keyword_gap: TransferGap | None
    caption_retrieval: CaptionRetrievalResult | None


@dataclass(frozen=True)
class TextProbeResult:
    """A linear probe on one text encoder's embeddings of the captions.

    Attributes:
        encoder: The encoder's name.
        accuracy: The probe's accuracy.
        max_token_count: The encoder's input limit.
        truncated_counts: The number of captions that exceed the limit, by source.
    """

    encoder: str
    accuracy: AccuracyMetrics
    max_token_count: int
    truncated_counts: dict[str, int]


@dataclass(frozen=True)
class GalleryCaption:
    """An example caption. `image_paths` has the file generated from it, by generator."""

    source: str
    text: str
    image_paths: dict[str, str]


@dataclass(frozen=True)
class GalleryRow:
    """An example original and its captions. `original_path` is None without a readable file."""

    name: str
    original_path: str | None
    captions: tuple[GalleryCaption, ...]


@dataclass(frozen=True)
class Transfer(Report):
    """The result of `transfer`.

    Attributes:
        corpus_name: The name of the main table.
        sources: The captioners, in alphabetical order.
        split_description: How the data were split, such as "5 folds by original".
        original_count: The number of distinct originals.
        chance_accuracy: 1 divided by the number of sources.
        method: The attribution method for the images.
        caption_accuracy: The accuracy on the distinct captions.
        generators: The results by ascending gap. It is empty if the table has no images.
        accuracy_by_transform: The accuracy after training and testing on transformed captions,
            for "keywords" and each chain in `under`.
        text_probes: The linear probes on the captions' embeddings.
        control_accuracy: The accuracy on the natural images of `control`.
        gallery: Examples for the HTML report. They are not written to JSON.
        notes: Caveats about the data and about skipped ablations.
        skipped_samples: The reason for each unusable sample, by sample ID.
    """

    corpus_name: str
    sources: tuple[str, ...]
    split_description: str
    original_count: int
    chance_accuracy: float
    method: str
    caption_accuracy: AccuracyMetrics
    generators: tuple[GeneratorResult, ...]
    accuracy_by_transform: dict[str, AccuracyMetrics]
    text_probes: tuple[TextProbeResult, ...]
    control_accuracy: AccuracyMetrics | None
    gallery: tuple[GalleryRow, ...] = field(metadata=EXCLUDE_FROM_JSON)
    notes: tuple[str, ...]
    skipped_samples: dict[str, str]
