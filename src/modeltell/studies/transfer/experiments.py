"""The experiments of a transfer study: the main comparison, its ablations and the control."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import numpy as np

from modeltell.corpus.sample import Corpus
from modeltell.encoders.text.sentence import SentenceEncoder
from modeltell.errors import ModeltellError
from modeltell.generation.rewrites import transform
from modeltell.studies.transfer.caption_retrieval import (
    compute_similarities,
    find_candidate_captions,
    make_projection_fit_predict,
)
from modeltell.studies.transfer.control import sample_matched_control
from modeltell.studies.transfer.cross_validation import (
    FitAttributor,
    FitPredict,
    FoldTestGroups,
    TransferPredictions,
    make_attributor_fit_predict,
    predict_out_of_fold,
)
from modeltell.studies.transfer.dataset import MIN_ORIGINAL_COUNT, TransferDataset
from modeltell.studies.transfer.encoders import TransferEncoders
from modeltell.studies.transfer.linear_probe import make_probe_fit_predict
from modeltell.studies.transfer.metrics import (
    compute_accuracy_metrics,
    compute_gap_difference,
    compute_transfer_gap,
)
from modeltell.studies.transfer.results import (
    AccuracyMetrics,
    CaptionRetrievalResult,
    GeneratorResult,
    TextProbeResult,
    TransferGap,
)
from modeltell.studies.transfer.samples import (
    MISSING_INDEX,
    get_transfer_samples,
    select_readable_samples,
)

ValueT = TypeVar("ValueT", covariant=True)

PROBE_METHOD = "probe"
ORIGINAL_CLASS_NAME = "(original)"


@dataclass(frozen=True)
class ExperimentResult(Generic[ValueT]):
    """An experiment's value, with the notes and skipped samples that it adds to the report."""

    value: ValueT
    notes: Sequence[str] = ()
    skipped_samples: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class TransferExperiments:
    """Runs experiments on one dataset. All but the control use the dataset's folds."""

    dataset: TransferDataset
    encoders: TransferEncoders
    image_method: str
    fit_text_attributor: FitAttributor
    fit_image_attributor: FitAttributor

    @property
    def captions(self) -> Corpus:
        """The distinct full captions."""
        return self.dataset.caption_pairs.captions

    @property
    def images_by_generator(self) -> dict[str, Corpus]:
        """The images that were generated from the full captions."""
        return self.dataset.caption_pairs.images_by_generator

    @property
    def sources(self) -> tuple[str, ...]:
        """The captioners, in alphabetical order."""
        return tuple(self.captions.source_counts)

    @property
    def original_count(self) -> int:
        """The number of distinct originals, whether or not they are readable files."""
        return len({caption.original_id for caption in get_transfer_samples(self.captions)})

    def predict_caption_sources(self, captions: Corpus) -> TransferPredictions:
        """Cross-validate the text method on `captions`."""
        fit_predict = make_attributor_fit_predict(captions, self.fit_text_attributor)
        return predict_out_of_fold(captions, self.sources, self.dataset.folds, fit_predict)

    def evaluate_generators(
        self, caption_predictions: TransferPredictions
    ) -> ExperimentResult[tuple[GeneratorResult, ...]]:
        """Measure each generator's gap and run its ablations. The smallest gap comes first."""
        pairs = {}
        for generator, images in self.images_by_generator.items():
            predictions = self._predict_image_sources(images, self.sources, self.dataset.folds)
            pairs[generator] = (caption_predictions.align_to_images(predictions), predictions)
        gaps = {generator: compute_transfer_gap(pair) for generator, pair in pairs.items()}
        ranking = sorted(gaps, key=lambda generator: gaps[generator].gap.value)
        keyword_gaps = self._evaluate_keyword_prompts()

        results = []
        notes = [*self._build_coverage_notes(), *keyword_gaps.notes]
        skipped_samples: dict[str, str] = {}
        for generator in ranking:
            images = self.images_by_generator[generator]
            gap_difference = None
            if generator != ranking[0]:
                gap_difference = compute_gap_difference(pairs[generator], pairs[ranking[0]])
            linear_probe = self._evaluate_image_probe(images)
            with_originals = self._evaluate_with_originals(images)
            retrieval = self._evaluate_caption_retrieval(generator, images)
            notes += retrieval.notes
            skipped_samples.update(with_originals.skipped_samples)
            results.append(
                GeneratorResult(
                    generator=generator,
                    crossing=gaps[generator],
                    gap_difference_from_best=gap_difference,
                    linear_probe=linear_probe,
                    accuracy_with_originals=with_originals.value,
                    keyword_gap=keyword_gaps.value.get(generator),
                    caption_retrieval=retrieval.value,
                )
            )
        return ExperimentResult(tuple(results), notes=notes, skipped_samples=skipped_samples)

    def evaluate_control(
        self, control: Corpus | None, fold_count: int | None
    ) -> ExperimentResult[AccuracyMetrics | None]:
        """Cross-validate the image method on a size-matched sample of natural images."""
        if control is None:
            return ExperimentResult(None)
        generated_images = max(self.images_by_generator.values(), key=len)
        control_set = sample_matched_control(control, generated_images, fold_count)
        images = control_set.images
        predictions = self._predict_image_sources(
            images, tuple(images.source_counts), control_set.folds
        )
        return ExperimentResult(
            compute_accuracy_metrics(predictions),
            notes=control_set.notes,
            skipped_samples=control_set.skipped_samples,
        )

    def evaluate_transformed_captions(self, chain: str) -> ExperimentResult[AccuracyMetrics | None]:
        """Train and test the text method on the captions after the transforms in `chain`."""
        transformed, _ = select_readable_samples(transform(self.captions, chain))
        notes = []
        if unusable_count := len(self.captions) - len(transformed):
            notes.append(f"{chain}: {unusable_count:,} captions had no usable result.")
        try:
            accuracy = compute_accuracy_metrics(self.predict_caption_sources(transformed))
        except ModeltellError:
            notes.append(f"{chain}: too few distinct texts remain to measure accuracy.")
            return ExperimentResult(None, notes=notes)
        return ExperimentResult(accuracy, notes=notes)

    def evaluate_text_probe(self, encoder: SentenceEncoder) -> TextProbeResult:
        """Cross-validate a linear probe on the captions' embeddings from `encoder`."""
        captions = self.captions
        embeddings = encoder.embed_texts([caption.text for caption in captions])
        truncated_counts = Counter(
            caption.source for caption in captions.filter_by_mask(embeddings.is_truncated)
        )
        fit_predict = make_probe_fit_predict(captions, embeddings.vectors)
        return TextProbeResult(
            encoder=encoder.model_name,
            accuracy=self._measure_accuracy(captions, fit_predict),
            max_token_count=encoder.max_length,
            truncated_counts={source: truncated_counts[source] for source in self.sources},
        )

    def _measure_accuracy(self, corpus: Corpus, fit_predict: FitPredict) -> AccuracyMetrics:
        predictions = predict_out_of_fold(corpus, self.sources, self.dataset.folds, fit_predict)
        return compute_accuracy_metrics(predictions)

    def _predict_image_sources(
        self, images: Corpus, sources: tuple[str, ...], folds: FoldTestGroups
    ) -> TransferPredictions:
        if len(images) == 0:
            raise ModeltellError(
                f"{images.name}: none of the images can be read", hint="check their paths"
            )
        fit_predict = make_attributor_fit_predict(images, self.fit_image_attributor)
        return predict_out_of_fold(images, sources, folds, fit_predict)

    def _build_coverage_notes(self) -> list[str]:
        """Report captions that only some generators rendered, and unreadable originals."""
        notes = []
        rendered_caption_sets = {
            frozenset(image.caption_index for image in get_transfer_samples(images))
            for images in self.images_by_generator.values()
        }
        if len(rendered_caption_sets) > 1:
            notes.append(
                "The generators did not all render the same captions. Each gap is measured on "
                "the captions that its generator rendered, so the intervals understate the "
                "uncertainty of the ranking."
            )
        readable_count = len(self.dataset.originals)
        if self.images_by_generator and readable_count < self.original_count:
            note = f"{readable_count:,} of {self.original_count:,} originals are readable files."
            if readable_count < MIN_ORIGINAL_COUNT:
                note += (
                    f" Testing them as an additional class requires at least {MIN_ORIGINAL_COUNT}."
                )
            notes.append(note)
        return notes

    def _evaluate_keyword_prompts(self) -> ExperimentResult[dict[str, TransferGap]]:
        """Measure the gap on keyword prompts, for the generators that also rendered captions."""
        keyword_pairs = self.dataset.keyword_pairs
        if keyword_pairs is None:
            return ExperimentResult({})
        notes, image_predictions = [], {}
        for generator, images in keyword_pairs.images_by_generator.items():
            if generator in self.images_by_generator:
                image_predictions[generator] = self._predict_image_sources(
                    images, self.sources, self.dataset.folds
                )
            else:
                notes.append(
                    f"The keyword images by {generator} were skipped, because it has no images "
                    "of full captions."
                )
        if not image_predictions:
            notes.append("The keyword prompts have no images to compare.")
            return ExperimentResult({}, notes=notes)
        keyword_predictions = self.predict_caption_sources(keyword_pairs.captions)
        gaps = {
            generator: compute_transfer_gap(
                (keyword_predictions.align_to_images(predictions), predictions)
            )
            for generator, predictions in image_predictions.items()
        }
        return ExperimentResult(gaps, notes=notes)

    def _evaluate_image_probe(self, images: Corpus) -> AccuracyMetrics | None:
        if self.image_method == PROBE_METHOD or self.encoders.clip_image_encoder is None:
            return None
        fit_predict = make_probe_fit_predict(images, self.encoders.embed_images(images))
        return self._measure_accuracy(images, fit_predict)

    def _evaluate_with_originals(self, images: Corpus) -> ExperimentResult[AccuracyMetrics | None]:
        """Cross-validate the image method with the images' originals as an additional class."""
        original_ids = {image.original_id for image in get_transfer_samples(images)}
        originals = [
            replace(original, source=ORIGINAL_CLASS_NAME)
            for original in self.dataset.originals
            if original.id in original_ids
        ]
        if len(originals) < MIN_ORIGINAL_COUNT:
            return ExperimentResult(None)
        combined, skipped_samples = select_readable_samples(
            images.with_samples([*images, *originals])
        )
        predictions = self._predict_image_sources(
            combined, tuple(combined.source_counts), self.dataset.folds
        )
        accuracy = compute_accuracy_metrics(predictions)
        return ExperimentResult(accuracy, skipped_samples=skipped_samples)

    def _evaluate_caption_retrieval(
        self, generator: str, images: Corpus
    ) -> ExperimentResult[CaptionRetrievalResult | None]:
        """Measure retrieval on the images whose original has a caption from every source."""
        text_encoder = self.encoders.clip_text_encoder
        if text_encoder is None:
            return ExperimentResult(None)
        candidate_rows = find_candidate_captions(images, self.captions)
        has_all_candidates = np.asarray((candidate_rows != MISSING_INDEX).all(axis=1))
        notes = []
        if incomplete_count := int((~has_all_candidates).sum()):
            notes.append(
                f"Matching excludes {incomplete_count:,} images by {generator} whose original "
                "lacks a caption from at least one source."
            )
        images = images.filter_by_mask(has_all_candidates)
        if len({image.prompt for image in images}) < MIN_ORIGINAL_COUNT:
            return ExperimentResult(None, notes=notes)

        image_embeddings = self.encoders.embed_images(images)
        caption_embeddings = text_encoder.embed_texts([caption.text for caption in self.captions])
        candidate_embeddings = caption_embeddings.vectors[candidate_rows[has_all_candidates]]
        similarities = compute_similarities(image_embeddings, candidate_embeddings)
        result = CaptionRetrievalResult(
            learned_projection=self._measure_accuracy(
                images, make_projection_fit_predict(images, image_embeddings, candidate_embeddings)
            ),
            zero_shot=self._measure_accuracy(
                images, lambda _, test_mask: np.asarray(similarities[test_mask].argmax(axis=1))
            ),
        )
        return ExperimentResult(result, notes=notes)
