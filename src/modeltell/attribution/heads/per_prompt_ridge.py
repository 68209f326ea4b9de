"""Ridge classification of one prompt's references, which the text and image ridge heads share."""

import numpy as np

from modeltell.array_types import BoolArray, FloatArray, IndexArray

# The L2 penalty, relative to the mean squared norm of the centered embeddings.
RELATIVE_RIDGE_ALPHA = 0.3
MIN_RIDGE_ALPHA = 1e-6  # keeps the system solvable if all embeddings are equal


class PerPromptRidgeMixin:
    """Implements `SupportsPerPromptFit` by ridge regression on one-hot targets."""

    def fit_prompt_classifier(
        self,
        embeddings: FloatArray,
        labels: IndexArray,
        class_count: int,
        holdout_masks: list[BoolArray],
    ) -> list[FloatArray]:
        """Return float16 coefficients under which an absent class scores `1 / class_count`.

        The dual is solved if there are no more rows than features, and the primal otherwise.
        """
        from modeltell.numerics.ridge_dense import solve_ridge_dense

        one_hot = np.eye(class_count, dtype=np.float32)[labels]
        is_present = one_hot.any(axis=0)
        targets = one_hot - is_present / is_present.sum(dtype=np.float32)
        mean = embeddings.mean(axis=0)
        centered = embeddings - mean
        alpha = RELATIVE_RIDGE_ALPHA * float(np.vecdot(centered, centered).mean()) + MIN_RIDGE_ALPHA
        return [
            np.vstack([coef, 1 / class_count - mean @ coef]).astype(np.float16)
            for coef in solve_ridge_dense(centered, targets, alpha, holdout_masks)
        ]
