"""Probability calibration: shrinkage LDA, followed by covariate-dependent temperature scaling.

For the class scores `s` of a sample, the probabilities are

    softmax((s @ coef + intercept) * exp(c @ log_inverse_temperature_coef))

where `c = (1, centered log input size, degradation score)`. The temperature can therefore be higher
for short texts and for small or degraded images. With the default text head, `text_correction`
corrects the logits before the softmax.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modeltell.array_types import BoolArray, FloatArray
from modeltell.attribution.decision.text_correction import TextCorrection, find_covered_classes
from modeltell.attribution.predictions import HeadOutput, OutOfFoldPredictions
from modeltell.numerics.preprocessing import softmax

PRIOR_SAMPLE_COUNT = 10  # the weight of the prior of each class mean
MIN_COVARIANCE_SHRINKAGE = 0.005
INITIAL_LOGIT_STD = 3  # without LDA, before temperature scaling
AUGMENTED_SAMPLE_WEIGHT = 0.3
LOG_SIZE_QUANTILE_LEVELS = (0.005, 0.5, 0.995)
# One entry per temperature covariate. Degradation can only raise the temperature.
TEMPERATURE_L2_PENALTIES = np.array([0.1, 4, 1])
TEMPERATURE_COEF_BOUNDS = [(-15, 1), (-1, 1), (-3, 0)]


@dataclass(frozen=True)
class ProbabilityCalibrator:
    """Maps the outputs of a head to class probabilities.

    Attributes:
        coef: The LDA coefficients, of shape (class_count, class_count).
        intercept: The LDA intercepts, of shape (class_count,).
        log_inverse_temperature_coef: The coefficients of the three temperature covariates.
        log_size_quantiles: The lower clipping bound, the median and the upper clipping bound of
            `log1p(input_sizes)`.
        scales: This and the next four attributes are those of a `TextCorrection`, or all None.
        log_priors: The log prior of each class, or None for a uniform prior.
    """

    coef: FloatArray
    intercept: FloatArray
    log_inverse_temperature_coef: FloatArray
    log_size_quantiles: FloatArray
    scales: FloatArray | None = None
    wording_coef: FloatArray | None = None
    layout_coef: FloatArray | None = None
    layout_intercept: FloatArray | None = None
    coverage: FloatArray | None = None
    log_priors: FloatArray | None = None

    @classmethod
    def fit(
        cls,
        clean: OutOfFoldPredictions,
        augmented: OutOfFoldPredictions | None = None,
        temperature_only: bool = False,
    ) -> tuple[ProbabilityCalibrator, list[FloatArray]]:
        """Fit LDA, and fit the temperature on cross-validated LDA logits.

        Args:
            clean: The head's predictions for the references.
            augmented: Its predictions for augmented references, which do not affect the LDA.
            temperature_only: Replace LDA with a scalar factor, which preserves the class ranking.

        Returns:
            The calibrator, and the probabilities for `clean` and, if given, for `augmented`. Each
            row of these comes from an LDA that was fitted without the row's fold.
        """
        datasets, sample_weights = [clean], [clean.sample_weights]
        if augmented is not None:
            datasets.append(augmented)
            sample_weights.append(augmented.sample_weights * AUGMENTED_SAMPLE_WEIGHT)
        logits_by_dataset = _compute_out_of_fold_logits(datasets, temperature_only)

        pooled = OutOfFoldPredictions.concatenate(datasets)
        outputs, labels = pooled.outputs, pooled.labels
        log_size_quantiles = np.quantile(np.log1p(outputs.input_sizes), LOG_SIZE_QUANTILE_LEVELS)
        covariates = _build_temperature_covariates(outputs, log_size_quantiles)
        logits, weights = np.concatenate(logits_by_dataset), np.concatenate(sample_weights)
        temperature_coef = _fit_temperature(
            logits=logits,
            covariates=covariates,
            one_hot=np.eye(clean.class_count)[labels],
            sample_weights=weights,
        )
        logits = _apply_temperature(logits, covariates, temperature_coef)
        correction = None
        if outputs.has_layout is not None and clean.class_count > 1 and not temperature_only:
            # Excerpts count in full, as only they show that a short text can be from any source.
            weights = np.concatenate([dataset.sample_weights for dataset in datasets])
            correction, logits = _fit_text_correction(
                pooled, logits, covariates[:, 1], weights, find_covered_classes(clean)
            )

        calibrator = cls(
            *_fit_linear_map(clean, temperature_only),
            temperature_coef,
            log_size_quantiles,
            *(correction or ()),
        )
        dataset_ends = np.cumsum([len(dataset.labels) for dataset in datasets])
        return calibrator, np.split(softmax(logits), dataset_ends[:-1])

    def predict_proba(self, outputs: HeadOutput) -> FloatArray:
        """Return the class probabilities, of shape (sample_count, class_count)."""
        class_scores = outputs.scores[:, : len(self.coef)]
        logits = np.einsum("nj,jk->nk", class_scores, self.coef) + self.intercept
        covariates = _build_temperature_covariates(outputs, self.log_size_quantiles)
        logits = _apply_temperature(logits, covariates, self.log_inverse_temperature_coef)
        if self._text_correction:
            logits = self._text_correction.correct_logits(logits, outputs, covariates[:, 1])
        return softmax(logits if self.log_priors is None else logits + self.log_priors)

    def __post_init__(self) -> None:
        if len({getattr(self, name) is None for name in TextCorrection._fields}) > 1:
            raise ValueError(f"{', '.join(TextCorrection._fields)} must all be set, or all be None")

    @cached_property
    def _text_correction(self) -> TextCorrection | None:
        if self.scales is None:
            return None
        return TextCorrection(*(getattr(self, name) for name in TextCorrection._fields))


def compute_out_of_fold_accuracy(
    predictions: OutOfFoldPredictions, temperature_only: bool = False
) -> float:
    """Return the cross-validated balanced accuracy of the calibrated predictions."""
    _, (probabilities,) = ProbabilityCalibrator.fit(predictions, temperature_only=temperature_only)
    is_correct = probabilities.argmax(axis=1) == predictions.labels
    return float(np.average(is_correct, weights=predictions.sample_weights))


def compute_shrunk_class_means(
    features: FloatArray, predictions: OutOfFoldPredictions, prior_sample_count: float
) -> FloatArray:
    """Return the class means of `features`, shrunk toward a prior that treats all classes alike.

    The prior of a class has the overall mean true-class score in the class's own column, the
    overall mean score of the false classes in the other class columns, and the column mean in any
    further column. Each result is `(class sum + m * prior) / (class size + m)`.

    Args:
        features: Shape (sample_count, column_count). The first columns are the class scores.
        predictions: Supplies the labels and the number of classes.
        prior_sample_count: `m`, the weight of the prior as a number of pseudo-observations.

    Returns:
        An array of shape (class_count, column_count).
    """
    class_count = predictions.class_count
    sample_count, column_count = features.shape
    one_hot = np.eye(class_count, column_count)[predictions.labels]
    target_mean = (features * one_hot).sum() / sample_count
    mean_score_sum = features[:, :class_count].sum() / sample_count
    non_target_mean = (mean_score_sum - target_mean) / max(class_count - 1, 1)
    prior = np.tile(features.mean(axis=0), (class_count, 1))
    prior[:, :class_count] = non_target_mean + np.eye(class_count) * (target_mean - non_target_mean)
    membership = one_hot[:, :class_count].T
    sums = membership @ features + prior_sample_count * prior
    return np.asarray(sums / (membership.sum(axis=1, keepdims=True) + prior_sample_count))


def _compute_out_of_fold_logits(
    datasets: list[OutOfFoldPredictions], temperature_only: bool
) -> list[FloatArray]:
    """Return each dataset's logits, from linear maps fitted on the other folds of `datasets[0]`.

    If there is only one fold, the map is fitted on that fold.
    """
    clean = datasets[0]
    logits_by_dataset: list[FloatArray] = [
        np.zeros((len(dataset.labels), clean.class_count)) for dataset in datasets
    ]
    for fold_index in np.unique(clean.fold_indices):
        train_mask = clean.fold_indices != fold_index
        training_data = clean[train_mask] if train_mask.any() else clean
        coef, intercept = _fit_linear_map(training_data, temperature_only)
        for dataset, logits in zip(datasets, logits_by_dataset, strict=True):
            test_mask = dataset.fold_indices == fold_index
            class_scores = dataset.outputs.scores[test_mask, : clean.class_count]
            logits[test_mask] = class_scores @ coef + intercept
    return logits_by_dataset


def _fit_text_correction(
    predictions: OutOfFoldPredictions,
    logits: FloatArray,
    log_sizes: FloatArray,
    sample_weights: FloatArray,
    coverage: BoolArray,
) -> tuple[TextCorrection, FloatArray]:
    """Return the correction, and `logits` corrected by fits without each row's fold."""

    def fit_rows(rows: BoolArray) -> TextCorrection:
        return TextCorrection.fit(
            predictions[rows], logits[rows], log_sizes[rows], sample_weights[rows], coverage
        )

    corrected_logits = np.empty_like(logits)
    for fold_index in np.unique(predictions.fold_indices):
        is_tested = predictions.fold_indices == fold_index
        corrected_logits[is_tested] = fit_rows(~is_tested).correct_logits(
            logits[is_tested], predictions.outputs[is_tested], log_sizes[is_tested]
        )
    return fit_rows(np.ones(len(logits), bool)), corrected_logits


def _fit_linear_map(
    predictions: OutOfFoldPredictions, temperature_only: bool
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients and the intercepts that map class scores to logits."""
    if temperature_only:
        return _fit_score_scaling(predictions)
    return _fit_shrinkage_lda(predictions)


def _fit_shrinkage_lda(predictions: OutOfFoldPredictions) -> tuple[FloatArray, FloatArray]:
    """Fit linear discriminant analysis with equal class priors on the class scores.

    With the class means `m[k]`, their average `m` and the pooled covariance `S`:

        coef[:, k] = inv(S + shrinkage * mean(diag(S)) * I) (m[k] - m)
        intercept[k] = -(m[k] + m) @ coef[:, k] / 2

    where `shrinkage = MIN_COVARIANCE_SHRINKAGE + class_count / sample_count`.
    """
    class_count = predictions.class_count
    scores = predictions.outputs.scores[:, :class_count].astype(np.float64)
    class_means = compute_shrunk_class_means(scores, predictions, PRIOR_SAMPLE_COUNT)
    grand_mean = class_means.mean(axis=0)
    residuals = scores - class_means[predictions.labels]
    covariance = residuals.T @ residuals / len(scores)
    shrinkage = MIN_COVARIANCE_SHRINKAGE + class_count / len(scores)
    diagonal_loading = shrinkage * np.trace(covariance) / class_count + 1e-8
    coef = np.linalg.solve(
        covariance + diagonal_loading * np.eye(class_count), (class_means - grand_mean).T
    )
    return coef, -0.5 * ((class_means + grand_mean) * coef.T).sum(axis=1)


def _fit_score_scaling(predictions: OutOfFoldPredictions) -> tuple[FloatArray, FloatArray]:
    """Return a map that scales the mean per-sample standard deviation to `INITIAL_LOGIT_STD`."""
    class_count = predictions.class_count
    score_std = predictions.outputs.scores[:, :class_count].std(axis=1).mean() + 1e-8
    return np.eye(class_count) * INITIAL_LOGIT_STD / score_std, np.zeros(class_count)


def _build_temperature_covariates(
    outputs: HeadOutput, log_size_quantiles: FloatArray
) -> FloatArray:
    """Return the columns: a constant, the clipped and centered log size, the degradation score."""
    lower_bound, median, upper_bound = log_size_quantiles
    log_sizes = np.clip(np.log1p(outputs.input_sizes), lower_bound, upper_bound) - median
    return np.column_stack([np.ones(len(log_sizes)), log_sizes, outputs.degradation_scores])


def _apply_temperature(logits: FloatArray, covariates: FloatArray, coef: FloatArray) -> FloatArray:
    """Divide `logits` by the temperature of each sample."""
    return np.asarray(logits * np.exp((covariates * coef).sum(axis=1))[:, None])


def _fit_temperature(
    logits: FloatArray, covariates: FloatArray, one_hot: FloatArray, sample_weights: FloatArray
) -> FloatArray:
    """Return the coefficients of the log inverse temperature.

    They minimize the weighted, label-smoothed cross-entropy plus an L2 penalty, by L-BFGS-B.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    # Laplace's rule of succession: zero errors on few references must not give a probability of 1.
    label_smoothing = 1 / (sample_weights.sum() + 2)
    targets = one_hot * (1 - label_smoothing) + label_smoothing / one_hot.shape[1]

    def compute_loss_and_gradient(coef: FloatArray) -> tuple[float, FloatArray]:
        scaled_logits = logits * np.exp(covariates @ coef)[:, None]
        log_probabilities = log_softmax(scaled_logits, axis=1)
        log_likelihood = sample_weights @ (targets * log_probabilities).sum(axis=1)
        loss = TEMPERATURE_L2_PENALTIES @ coef**2 - log_likelihood
        residuals = np.exp(log_probabilities) - targets
        sample_gradients = sample_weights * (residuals * scaled_logits).sum(axis=1)
        return loss, sample_gradients @ covariates + 2 * TEMPERATURE_L2_PENALTIES * coef

    initial_coef = np.zeros(covariates.shape[1])
    result = minimize(
        compute_loss_and_gradient, initial_coef, jac=True, bounds=TEMPERATURE_COEF_BOUNDS
    )
    return np.asarray(result.x)
