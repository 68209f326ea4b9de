"""Two logistic corrections of a text's temperature-scaled logits: by wording, and by layout.

The first applies to every text. Its features are the class scores, and their products with the
text's log length, since sources that resemble each other need another temperature than the rest.

The second uses the scores of the highest level of layout that the text has. Each level is fitted on
all references that have it, whether or not they have higher levels, and the first correction is
fitted on all references. The absence of a level is therefore no evidence.

If a source's references (almost) never have a level, they may have lost it. The level does not
cover such a source: whatever the layout is, it multiplies its odds by `UNCOVERED_ODDS_FACTOR`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.predictions import HeadOutput, OutOfFoldPredictions
from modeltell.numerics.logit_correction import fit_logit_correction

LOG_SIZE_SCALING = 0.6
LEVEL_INTERCEPT_SCALING = 3  # Larger features are penalized less.
# A level covers a source if this many of its references have the level, and this fraction.
MIN_COVERED_COUNT = 3
MIN_COVERED_FRACTION = 0.01
UNCOVERED_ODDS_FACTOR = 1 / 3


class TextCorrection(NamedTuple):
    """The parameters of both corrections.

    Attributes:
        scales: The factors of the logits: for the wording, then for each level.
        wording_coef: Shape (2 * class_count, class_count).
        layout_coef: Shape (level_count, layout_score_count, class_count).
        layout_intercept: Shape (level_count, class_count).
        coverage: Nonzero where a level covers a class, in the shape of `layout_intercept`.
    """

    scales: FloatArray
    wording_coef: FloatArray
    layout_coef: FloatArray
    layout_intercept: FloatArray
    coverage: FloatArray

    @classmethod
    def fit(
        cls,
        predictions: OutOfFoldPredictions,
        logits: FloatArray,
        log_sizes: FloatArray,
        sample_weights: FloatArray,
        coverage: BoolArray,
    ) -> TextCorrection:
        """Fit the corrections.

        Args:
            predictions: The rows, with layout outputs.
            logits: Their out-of-fold logits after temperature scaling.
            log_sizes: Their centered log lengths.
            sample_weights: Their weights.
            coverage: The result of `find_covered_classes`.
        """
        outputs, labels = predictions.outputs, predictions.labels
        assert outputs.layout_scores is not None and outputs.has_layout is not None
        level_count, class_count = coverage.shape
        scales = np.ones(1 + level_count)
        features = _build_wording_features(outputs, log_sizes, class_count)
        score_std = _compute_scale(features[:, :class_count])
        scales[0], wording_coef = fit_logit_correction(
            logits, features / score_std, labels, sample_weights
        )
        wording_coef /= score_std
        logits = scales[0] * logits + features @ wording_coef

        # The layout scores have a column for every class of the corpus, even if some are left out.
        score_count = outputs.layout_scores.shape[2]
        direction = np.zeros((score_count + 1, class_count))
        direction[predictions.global_labels, labels] = 1
        layout_coef = np.zeros((level_count, score_count, class_count))
        layout_intercept = np.zeros((level_count, class_count))
        for level in np.flatnonzero(coverage.any(axis=1)):
            is_covered = coverage[level]
            rows = outputs.has_layout[:, level] & is_covered[labels]
            scores = outputs.layout_scores[rows, level]
            score_std = _compute_scale(scores)
            scales[1 + level], coef = fit_logit_correction(
                logits[rows][:, is_covered],
                np.column_stack(
                    [scores / score_std, np.full(len(scores), LEVEL_INTERCEPT_SCALING)]
                ),
                (np.cumsum(is_covered) - 1)[labels[rows]],
                sample_weights[rows],
                direction[:, is_covered],
            )
            layout_coef[level][:, is_covered] = coef[:-1] / score_std
            layout_intercept[level, is_covered] = coef[-1] * LEVEL_INTERCEPT_SCALING
        return cls(scales, wording_coef, layout_coef, layout_intercept, coverage.astype(float))

    def correct_logits(
        self, logits: FloatArray, outputs: HeadOutput, log_sizes: FloatArray
    ) -> FloatArray:
        """Return the corrected logits, given the arguments that `fit` describes."""
        features = _build_wording_features(outputs, log_sizes, logits.shape[1])
        corrections = np.einsum("nj,jk->nk", features, self.wording_coef)
        logits = np.asarray(self.scales[0] * logits + corrections)
        if outputs.layout_scores is None or outputs.has_layout is None:
            return logits
        top_levels = _find_top_levels(outputs.has_layout & self.coverage.any(axis=1))
        for level in set(top_levels.tolist()) - {-1}:
            rows, is_covered = top_levels == level, self.coverage[level] != 0
            level_logits = logits[rows]
            corrected = self.scales[1 + level] * level_logits + self.layout_intercept[level]
            corrected += np.einsum(
                "nj,jk->nk", outputs.layout_scores[rows, level], self.layout_coef[level]
            )
            # The covered classes keep their total weight, which the layout only redistributes.
            corrected -= _compute_log_total(corrected[:, is_covered])
            corrected += _compute_log_total(level_logits[:, is_covered])
            logits[rows] = np.where(
                is_covered, corrected, level_logits + np.log(UNCOVERED_ODDS_FACTOR)
            )
        return logits


def find_covered_classes(references: OutOfFoldPredictions) -> BoolArray:
    """Return a mask of shape (level_count, class_count). A level covers no class or several."""
    assert references.outputs.has_layout is not None
    one_hot = np.eye(references.class_count)[references.labels]
    counts = references.outputs.has_layout.T @ one_hot
    is_covered = counts >= np.maximum(MIN_COVERED_COUNT, MIN_COVERED_FRACTION * one_hot.sum(axis=0))
    return np.asarray(is_covered & (is_covered.sum(axis=1, keepdims=True) > 1))


def _build_wording_features(
    outputs: HeadOutput, log_sizes: FloatArray, class_count: int
) -> FloatArray:
    scores = outputs.scores[:, :class_count].astype(np.float64)
    scores -= scores.mean(axis=1, keepdims=True)
    return np.hstack([scores, scores * LOG_SIZE_SCALING * log_sizes[:, None]])


def _find_top_levels(has_level: BoolArray) -> IndexArray:
    """Return the index of each row's last true entry, or -1 if it has none."""
    return np.asarray((has_level * np.arange(1, has_level.shape[1] + 1)).max(axis=1) - 1)


def _compute_scale(scores: FloatArray) -> float:
    """Return the root mean square of `scores`, or 1 if there are none or all are zero."""
    return float(np.sqrt(np.square(scores).sum() / max(scores.size, 1))) or 1


def _compute_log_total(logits: FloatArray) -> FloatArray:
    return np.asarray(np.logaddexp.reduce(logits, axis=1, keepdims=True))
