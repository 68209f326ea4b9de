"""Out-of-fold prediction on the grouped folds that all corpora of a transfer study share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from modeltell.array_types import BoolArray, IndexArray
from modeltell.attribution.attributor import Attributor
from modeltell.attribution.data.labels import encode_labels
from modeltell.attribution.data.references import MIN_REFERENCES_PER_SOURCE
from modeltell.corpus.sample import Corpus
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter
from modeltell.model_selection.folds import make_folds
from modeltell.studies.train_test_split import SplitPlan
from modeltell.studies.transfer.samples import MISSING_INDEX, get_transfer_samples

# For each fold, the split groups (values of `Sample.prompt`) that it tests on.
FoldTestGroups = list[set[str]]
# Fits on the rows of a training mask, and returns the predicted labels for those of a test mask.
FitPredict = Callable[[BoolArray, BoolArray], IndexArray]
FitAttributor = Callable[[Corpus], Attributor]

VALIDATION_FOLD_COUNT = 4  # The validation set is the first of this many folds.


@dataclass(frozen=True)
class TransferPredictions:
    """Out-of-fold predictions.

    Attributes:
        test_corpus: The samples that some fold tested on.
        sources: The class names.
        predicted_labels: The index in `sources` that was predicted for each sample.
    """

    test_corpus: Corpus
    sources: tuple[str, ...]
    predicted_labels: IndexArray

    @property
    def true_labels(self) -> IndexArray:
        """The index in `sources` of each sample's true source."""
        return encode_labels(self.test_corpus, self.sources)

    @property
    def is_correct(self) -> BoolArray:
        """Whether each prediction is the true source."""
        return np.asarray(self.predicted_labels == self.true_labels)

    def align_to_images(self, images: TransferPredictions) -> TransferPredictions:
        """Return these caption predictions with one row per image that `images` tested on."""
        captions = get_transfer_samples(self.test_corpus)
        row_by_caption = {caption.caption_index: row for row, caption in enumerate(captions)}
        rows = [
            row_by_caption[image.caption_index]
            for image in get_transfer_samples(images.test_corpus)
        ]
        return replace(images, predicted_labels=self.predicted_labels[rows])


def get_fold_test_groups(plan: SplitPlan) -> FoldTestGroups:
    """Reduce a split plan to its test groups, so that it applies to other corpora too."""
    return [{sample.prompt or "" for sample in split.test} for split in plan.splits]


def make_validation_mask(groups: IndexArray, labels: IndexArray) -> BoolArray:
    """Select a grouped, stratified quarter of the rows, on which to tune regularization."""
    group_indices = np.unique(groups, return_inverse=True)[1]
    folds = make_folds(group_indices, np.arange(len(labels)), labels, VALIDATION_FOLD_COUNT)
    return folds[0].test_mask


def predict_out_of_fold(
    corpus: Corpus, sources: tuple[str, ...], folds: FoldTestGroups, fit_predict: FitPredict
) -> TransferPredictions:
    """Predict the source of each fold's test samples with a classifier fitted on the others.

    Training also excludes the samples whose caption or image is a near-duplicate of that of a
    test sample.

    Raises:
        ModeltellError: If a source has too few training samples in a fold, or no test sample.
    """
    labels = encode_labels(corpus, sources)
    samples = get_transfer_samples(corpus)
    text_cluster_ids = np.array([sample.text_cluster_id for sample in samples], np.intp)
    image_cluster_ids = np.array([sample.image_cluster_id for sample in samples], np.intp)
    predicted_labels = np.full(len(corpus), MISSING_INDEX, np.intp)
    for test_groups in folds:
        test_mask = np.array([sample.prompt in test_groups for sample in corpus], bool)
        train_mask = ~test_mask
        for cluster_ids in (text_cluster_ids, image_cluster_ids):
            test_cluster_ids = cluster_ids[test_mask & (cluster_ids != MISSING_INDEX)]
            train_mask &= ~np.isin(cluster_ids, test_cluster_ids)
        _check_sample_counts(
            corpus.name,
            sources,
            labels[train_mask],
            min_count=MIN_REFERENCES_PER_SOURCE,
            description=f"distinct {corpus.kind}s to train on",
        )
        if test_mask.any():
            predicted_labels[test_mask] = fit_predict(train_mask, test_mask)
    is_tested = predicted_labels != MISSING_INDEX
    _check_sample_counts(
        corpus.name,
        sources,
        labels[is_tested],
        min_count=1,
        description=f"held-out {corpus.kind}s to test on",
    )
    return TransferPredictions(
        test_corpus=corpus.filter_by_mask(is_tested),
        sources=sources,
        predicted_labels=predicted_labels[is_tested],
    )


def make_attributor_fit_predict(corpus: Corpus, fit_attributor: FitAttributor) -> FitPredict:
    """Return a classifier that predicts an attributor's most probable source, or else the first."""

    def fit_predict(train_mask: BoolArray, test_mask: BoolArray) -> IndexArray:
        attributor = fit_attributor(corpus.filter_by_mask(train_mask))
        results = attributor.identify(corpus.filter_by_mask(test_mask))
        labels = [
            attributor.sources.index(result.source) if result.source else 0 for result in results
        ]
        return np.array(labels, np.intp)

    return fit_predict


def _check_sample_counts(
    corpus_name: str, sources: tuple[str, ...], labels: IndexArray, min_count: int, description: str
) -> None:
    counts = np.bincount(labels, minlength=len(sources))
    if counts.min() < min_count:
        raise ModeltellError(
            f"{corpus_name}: source '{sources[counts.argmin()]}' has too few usable, {description}",
            hint=("add some, or select the other sources with ", Parameter("sources")),
        )
