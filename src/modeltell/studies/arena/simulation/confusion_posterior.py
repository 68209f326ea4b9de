"""The uncertainty of an audit's confusion matrix, as a Dirichlet posterior of each row.

An audit may have only a few test samples per model, and an attack on the raw frequencies then
follows their noise: a model that is never predicted looks impossible to move. The prior is the
matrix with the audit's mean accuracy on every model and uniform errors.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modeltell.array_types import FloatArray
from modeltell.studies.arena.simulation.adversary import (
    ConfusionCounts,
    build_confusion_from_audit,
    match_model_names,
)

# The weight of the prior, in samples per model.
PRIOR_SAMPLE_COUNT = 5
# With fewer test samples, the prior determines a third or more of a model's row.
MIN_SAMPLES_PER_MODEL = 10


@dataclass(frozen=True)
class ConfusionPosterior:
    """The posterior of the confusion probabilities of a vote log's models.

    Attributes:
        mean: The posterior mean, of shape (models, models + 1).
        sample_counts: The audit's test samples of each model, which are 0 if it lacks the model.
        notes: Remarks on the models that only the audit or only the log has.
    """

    mean: FloatArray
    sample_counts: FloatArray
    notes: tuple[str, ...]

    @property
    def concentrations(self) -> FloatArray:
        """The Dirichlet parameters of each row."""
        return np.asarray(self.mean * (self.sample_counts[:, None] + PRIOR_SAMPLE_COUNT))

    def draw_matrix(self, rng: np.random.Generator) -> FloatArray:
        """Draw confusion probabilities, of the same shape as `mean`."""
        weights = rng.gamma(self.concentrations)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def draw_columns(
        self, model_index: int, draw_count: int, rng: np.random.Generator
    ) -> FloatArray:
        """Draw the column of one predicted model. The result has the shape (draws, models)."""
        column = self.concentrations[:, model_index]
        remainder = np.delete(self.concentrations, model_index, axis=1).sum(axis=1)
        weights = rng.gamma([column, remainder], size=(draw_count, 2, len(column)))
        return np.asarray(weights[:, 0] / weights.sum(axis=1))


def fit_confusion_posterior(
    confusion_counts: ConfusionCounts, models: Sequence[str]
) -> ConfusionPosterior:
    """Combine an audit's counts with the prior, and map them to the `models` of a log.

    Raises:
        ModeltellError: The counts cover fewer than two models, or none of `models`.
    """
    totals = {model: sum(row.values()) for model, row in confusion_counts.items()}
    rows = {model: row for model, row in confusion_counts.items() if totals[model]}
    audit_models = sorted({*rows, *(model for row in rows.values() for model in row)})
    accuracy = sum(row.get(model, 0) / totals[model] / len(rows) for model, row in rows.items())
    error_probability = max(0, 1 - accuracy) / max(1, len(audit_models) - 1)
    smoothed_counts = {
        model: {
            prediction: row.get(prediction, 0)
            + PRIOR_SAMPLE_COUNT * (accuracy if prediction == model else error_probability)
            for prediction in audit_models
        }
        for model, row in rows.items()
    }
    mean, notes = build_confusion_from_audit(smoothed_counts, models)
    sample_counts = np.zeros(len(models))
    for model, index in match_model_names(rows, models).items():
        sample_counts[index] = totals[model]
    return ConfusionPosterior(mean, sample_counts, tuple(notes))
