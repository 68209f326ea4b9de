"""Calibrated out-of-fold probabilities by nested cross-validation, and per-sample scores."""

from itertools import combinations_with_replacement

import numpy as np

from modeltell.array_types import BoolArray, FloatArray
from modeltell.attribution.data.references import ReferenceSet
from modeltell.attribution.decision.calibration import ProbabilityCalibrator
from modeltell.attribution.fitting import cross_val_predict
from modeltell.attribution.methods.spec import MethodSpec
from modeltell.attribution.predictions import HeadOutput, OutOfFoldPredictions
from modeltell.encoders.base import Encoder
from modeltell.studies.explain.results import SampleScores

NON_NESTED_MIN_SAMPLE_COUNT = 5000
SCORE_DECIMALS = 6

# The sorted indices of the two folds that a head is fitted without. They may be equal.
FoldPair = tuple[int, int]


def predict_out_of_fold_probabilities(
    references: ReferenceSet, method_spec: MethodSpec, encoder: Encoder
) -> FloatArray:
    """Return each sample's calibrated class probabilities, shape (samples, sources).

    Each outer fold is scored by a head fitted without it, and calibrated on the out-of-fold scores
    of the other (inner) folds. Below `NON_NESTED_MIN_SAMPLE_COUNT` samples, the heads that score
    the inner folds also exclude the outer fold, whose labels would otherwise leak into the
    calibration. With five folds, this nesting takes 15 fits instead of 5.
    """
    folds, labels = references.folds, references.labels
    is_nested = len(references.corpus) < NON_NESTED_MIN_SAMPLE_COUNT
    holdout_masks = _build_holdout_masks(references, is_nested)
    holdout_outputs = cross_val_predict(
        references, method_spec, encoder, list(holdout_masks.values())
    )
    outputs_by_pair = dict(zip(holdout_masks, holdout_outputs, strict=True))

    def get_fold_pair(outer: int, inner: int) -> FoldPair:
        return (min(outer, inner), max(outer, inner)) if is_nested else (inner, inner)

    def collect_predictions(outer: int, fold_indices: list[int]) -> OutOfFoldPredictions:
        fold_outputs = []
        for index in fold_indices:
            pair = get_fold_pair(outer, index)
            fold_outputs.append(outputs_by_pair[pair][folds[index].test_mask[holdout_masks[pair]]])
        fold_labels = np.concatenate([labels[folds[index].test_mask] for index in fold_indices])
        return OutOfFoldPredictions(
            outputs=HeadOutput.concatenate(fold_outputs),
            labels=fold_labels,
            global_labels=fold_labels,
            fold_indices=np.repeat(fold_indices, [len(outputs) for outputs in fold_outputs]),
            class_count=len(references.sources),
        )

    probabilities = np.zeros((len(references.corpus), len(references.sources)))
    for outer, fold in enumerate(folds):
        test_predictions = collect_predictions(outer, [outer])
        inner_folds = [
            inner
            for inner in range(len(folds))
            if inner != outer and get_fold_pair(outer, inner) in holdout_masks
        ]
        if inner_folds:
            calibration_data = collect_predictions(outer, inner_folds)
            temperature_only = method_spec.calibration == "temperature"
        else:
            # The fold has to calibrate itself, so calibration must not change any argmax.
            calibration_data, temperature_only = test_predictions, True
        calibrator, _ = ProbabilityCalibrator.fit(
            calibration_data, temperature_only=temperature_only
        )
        probabilities[fold.test_mask] = calibrator.predict_proba(test_predictions.outputs)
    return probabilities


def compute_sample_scores(references: ReferenceSet, probabilities: FloatArray) -> SampleScores:
    """Derive each sample's scores from out-of-fold `probabilities`, shape (samples, sources)."""
    labels, sources = references.labels, references.sources
    class_counts = np.bincount(labels)
    true_probabilities = probabilities[np.arange(len(labels)), labels]
    # Probabilities near 1 round to the same value, so rank by the other sources' total instead.
    is_true_source = np.eye(len(sources), dtype=bool)[labels]
    error_probabilities = np.where(is_true_source, 0, probabilities).sum(axis=1)
    class_offsets = np.cumsum(class_counts) - class_counts
    ranks_in_class = np.argsort(np.lexsort([-error_probabilities, labels])) - class_offsets[labels]
    return SampleScores(
        id=tuple(sample.id for sample in references.corpus),
        source=tuple(sources[label] for label in labels),
        likeliest=tuple(sources[label] for label in probabilities.argmax(axis=1)),
        fingerprint=_round_scores(true_probabilities),
        typicality=_round_scores(ranks_in_class / (class_counts[labels] - 1)),
        weight=_round_scores(class_counts.mean() / class_counts[labels]),
    )


def _build_holdout_masks(references: ReferenceSet, is_nested: bool) -> dict[FoldPair, BoolArray]:
    """Return the rows to hold out for each pair of folds that leaves some rows to train on."""
    folds = references.folds
    masks = {}
    for first, second in combinations_with_replacement(range(len(folds)), 2):
        if is_nested or first == second:
            mask = folds[first].excluded_mask | folds[second].excluded_mask
            if not mask.all():
                masks[first, second] = mask
    return masks


def _round_scores(scores: FloatArray) -> tuple[float, ...]:
    return tuple(scores.round(SCORE_DECIMALS).tolist())
