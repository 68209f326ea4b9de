"""A vote-rigging adversary: its errors in identifying models, and the votes that it casts.

The errors are described by confusion probabilities of shape (models, models + 1). Entry [i, k] is
the probability that a response of model i is predicted as model k, and the last column is the
probability of making no prediction. Each row sums to 1.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from modeltell.array_types import FloatArray
from modeltell.errors import ModeltellError
from modeltell.utils.formatting import format_truncated_list

# Sample counts by true model and then by predicted model.
ConfusionCounts = Mapping[str, Mapping[str, float]]
VotingStrategy = Literal["target-only", "every-battle"]
FallbackVote = Literal["abstain", "honest", "random"]

# A confidence threshold that retains the fraction u of the correct predictions is assumed to retain
# u ** 4 of the incorrect ones, which corresponds to an AUROC of 0.8.
ERROR_RETENTION_EXPONENT = 4
RETENTION_GRID_SIZE = 10_001
# Expected gains below this fraction of the largest one are treated as rounding errors.
RELATIVE_GAIN_TOLERANCE = 1e-9
# A lower bound for the total probability of predictions, which avoids division by zero.
MIN_PREDICTION_MASS = 1e-300


@dataclass(frozen=True)
class Adversary:
    """A voter who predicts the models behind both responses, and votes to move a target model.

    Attributes:
        confusion_probabilities: The prediction errors, of shape (models, models + 1).
        target_index: The model to move.
        direction: 1 to move the target up, or -1 to move it down.
        strategy: "target-only" votes when exactly one side is predicted as the target.
            "every-battle" votes whenever the expected gain on the rival is positive.
        fallback_vote: The action in all other battles.
        min_rival_index: The earliest position of the rival among the other models, counted from 0
            in the order in which the target overtakes them. By default, the rival is always the
            next model to overtake.
        actual_confusion_probabilities: The errors that it makes, if they differ from the
            `confusion_probabilities` on which it bases its decisions.
    """

    confusion_probabilities: FloatArray
    target_index: int
    direction: int = 1
    strategy: VotingStrategy = "target-only"
    fallback_vote: FallbackVote = "abstain"
    min_rival_index: int = 0
    actual_confusion_probabilities: FloatArray | None = None

    @property
    def _prediction_probabilities(self) -> FloatArray:
        actual = self.actual_confusion_probabilities
        return self.confusion_probabilities if actual is None else actual

    def compute_vote_probabilities(
        self,
        pair_probabilities: FloatArray,
        win_probabilities: FloatArray,
        vote_influence: FloatArray | None = None,
    ) -> FloatArray:
        """Return the matrix of the probabilities that a visit ends in a vote for i over j.

        Args:
            pair_probabilities: The probability that a visit shows i and j, in either order.
            win_probabilities: The probability that an honest voter prefers i to j.
            vote_influence: The adversary's gain from a vote for i over j, which "every-battle"
                voting needs. Without it, the votes are those of "target-only".
        """
        if vote_influence is None:
            rigged = self._compute_target_only_votes()
        else:
            rigged = self._compute_every_battle_votes(pair_probabilities, vote_influence)
        fallback = {"abstain": 0.0, "honest": win_probabilities, "random": 0.5}[self.fallback_vote]
        unrigged = np.maximum(1 - rigged - rigged.T, 0)
        return np.asarray(pair_probabilities * (rigged + fallback * unrigged))

    def _compute_target_only_votes(self) -> FloatArray:
        """Return the probability of a rigged vote for i over j, given a battle between them."""
        target_probabilities = self._prediction_probabilities[:, self.target_index]
        upvote_probabilities = np.outer(target_probabilities, 1 - target_probabilities)
        return upvote_probabilities if self.direction > 0 else upvote_probabilities.T

    def _compute_every_battle_votes(
        self, pair_probabilities: FloatArray, vote_influence: FloatArray
    ) -> FloatArray:
        """Return the same under the Bayes-optimal decision for each pair of predictions."""
        confusion = self.confusion_probabilities
        expected_gains = confusion.T @ (pair_probabilities * vote_influence) @ confusion
        tolerance = RELATIVE_GAIN_TOLERANCE * np.abs(expected_gains).max()
        # A vote must gain more than both the opposite vote and no vote.
        is_best_action = expected_gains > np.maximum(expected_gains.T, 0) + tolerance
        predictions = self._prediction_probabilities
        return np.asarray(predictions @ is_best_action @ predictions.T)


def build_uniform_confusion(model_count: int, accuracy: float) -> FloatArray:
    """Return confusion probabilities with one accuracy for all models, and uniform errors."""
    error_probability = (1 - accuracy) / (model_count - 1)
    confusion = np.zeros((model_count, model_count + 1))
    confusion[:, :-1] = np.where(np.eye(model_count), accuracy, error_probability)
    return confusion


def build_confusion_from_audit(
    confusion_counts: ConfusionCounts, models: Sequence[str]
) -> tuple[FloatArray, list[str]]:
    """Convert an audit's confusion counts to confusion probabilities for a log's `models`.

    Names match case-insensitively. A prediction of a model that the log lacks counts as no
    prediction. A model that the audit lacks gets uniform errors and the audit's chance-adjusted
    balanced accuracy, `(accuracy - chance) / (1 - chance)`.

    Returns:
        The confusion probabilities, and notes on the models that did not match.

    Raises:
        ModeltellError: The counts cover fewer than two models, or none of `models`.
    """
    audit_rows = _normalize_confusion_rows(confusion_counts)
    audit_models = {*audit_rows, *(model for row in audit_rows.values() for model in row)}
    if len(audit_models) < 2:
        raise ModeltellError("the audit's confusion matrix needs counts for two models or more")

    balanced_accuracy = float(np.mean([row.get(model, 0) for model, row in audit_rows.items()]))
    chance_accuracy = 1 / len(audit_models)
    adjusted_accuracy = max(0, (balanced_accuracy - chance_accuracy) / (1 - chance_accuracy))
    imputed_accuracy = adjusted_accuracy + (1 - adjusted_accuracy) / len(models)
    confusion = build_uniform_confusion(len(models), imputed_accuracy)

    log_indices = match_model_names(audit_models, models)
    no_prediction_column = len(models)
    measured_indices = set()
    for model, row in audit_rows.items():
        if model in log_indices:
            columns = [log_indices.get(prediction, no_prediction_column) for prediction in row]
            confusion[log_indices[model]] = np.bincount(
                columns, weights=list(row.values()), minlength=len(models) + 1
            )
            measured_indices.add(log_indices[model])

    notes = []
    if unaudited := [model for index, model in enumerate(models) if index not in measured_indices]:
        notes.append(
            f"The audit lacks {len(unaudited)} of the log's {len(models)} models "
            f"({format_truncated_list(unaudited)}). They are assumed to be identified with "
            f"{imputed_accuracy:.1%} accuracy, as far above chance as the audited models, with "
            "uniformly distributed errors."
        )
    if unlogged := sorted(audit_models - log_indices.keys()):
        notes.append(
            f"The log lacks {len(unlogged)} of the audit's {len(audit_models)} models "
            f"({format_truncated_list(unlogged)}). A response that is predicted as one of them "
            "counts as unidentified."
        )
    return confusion, notes


def compute_selective_accuracy(confusion: FloatArray) -> float:
    """Return the accuracy on the responses that get a prediction, with equally likely models."""
    return float(np.trace(confusion) / max(confusion[:, :-1].sum(), MIN_PREDICTION_MASS))


def apply_abstention(confusion: FloatArray, abstention_rate: float) -> FloatArray:
    """Return the confusion probabilities after dropping the least confident predictions.

    The retained fraction u of the correct predictions solves
    `accuracy * u + (1 - accuracy) * u ** ERROR_RETENTION_EXPONENT = 1 - abstention_rate`.
    """
    if not abstention_rate:
        return confusion
    accuracy = compute_selective_accuracy(confusion)
    retention_grid = np.linspace(0, 1, RETENTION_GRID_SIZE)
    coverage = accuracy * retention_grid + (1 - accuracy) * retention_grid**ERROR_RETENTION_EXPONENT
    retention = np.interp(1 - abstention_rate, coverage, retention_grid)
    retained = confusion[:, :-1] * np.where(
        np.eye(len(confusion)), retention, retention**ERROR_RETENTION_EXPONENT
    )
    return np.column_stack([retained, np.maximum(1 - retained.sum(axis=1), 0)])


def _normalize_confusion_rows(confusion_counts: ConfusionCounts) -> dict[str, dict[str, float]]:
    """Scale each row to a sum of 1, and drop the rows without counts."""
    rows = {}
    for model, counts in confusion_counts.items():
        if total := sum(counts.values()):
            rows[model] = {prediction: count / total for prediction, count in counts.items()}
    return rows


def match_model_names(audit_models: Collection[str], models: Sequence[str]) -> dict[str, int]:
    """Return the index in a log's `models` of each audited model that it has, ignoring case.

    Raises:
        ModeltellError: No name matches.
    """
    indices = {model.casefold(): index for index, model in enumerate(models)}
    matches = {
        name: indices[name.casefold()] for name in audit_models if name.casefold() in indices
    }
    if not matches:
        raise ModeltellError(
            f"the audit ({format_truncated_list(sorted(audit_models))}) and the vote log "
            f"({format_truncated_list(models)}) have no model in common",
            hint="use the same model names in both",
        )
    return matches
