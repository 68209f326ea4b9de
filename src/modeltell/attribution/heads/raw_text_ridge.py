"""The n-gram head of format-1 files, which withholds a verdict that typography would decide."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from modeltell.array_types import FloatArray, IndexArray
from modeltell.attribution.heads.text_ridge import TextRidgeHead
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.reasons import Reason
from modeltell.encoders.base import EncodedBatch
from modeltell.encoders.text.plain_typography import PlainTypographyBatch

MIN_RETAINED_MARGIN_FRACTION = 0.6
MARGIN_TOLERANCE = 0.1  # A margin below this is too small for a match in any case.
CLASS_COUNT_ROW_COUNT = 20_000  # the rows of `coef` from which the class count is inferred


@dataclass(frozen=True)
class RawTextRidgeHead(TextRidgeHead):
    """A `TextRidgeHead` on the vectors of a `PlainTypographyEncoder`.

    The scores are those of the text as it is. The text gets a mismatch reason if, in plain
    typography, its best class keeps less than `MIN_RETAINED_MARGIN_FRACTION` of its margin, less
    `MARGIN_TOLERANCE`.
    """

    def predict_outputs(self, encoded_batch: EncodedBatch) -> HeadOutput:
        assert isinstance(encoded_batch, PlainTypographyBatch)
        outputs = super().predict_outputs(encoded_batch)
        reasons = np.full(len(outputs), None, object)
        if encoded_batch.plain_batch is not None and (class_count := self._class_count) > 1:
            rows = encoded_batch.plain_rows
            scores = outputs.scores[rows, :class_count]
            plain_scores = super().predict_outputs(encoded_batch.plain_batch).scores
            labels = scores.argmax(axis=1)
            plain_margins = _compute_margins(plain_scores[:, :class_count], labels)
            min_margins = MIN_RETAINED_MARGIN_FRACTION * _compute_margins(scores, labels)
            reasons[rows[plain_margins < min_margins - MARGIN_TOLERANCE]] = (
                Reason.TYPOGRAPHY_DECIDES
            )
        return replace(outputs, mismatch_reasons=reasons)

    @cached_property
    def _class_count(self) -> int:
        """The number of class scores, which precede the auxiliary scores.

        The head does not store it. The one-hot targets have a constant sum, so an n-gram's
        weights nearly cancel when they are summed over exactly the class columns.
        """
        cumulative_weights = self.coef[:CLASS_COUNT_ROW_COUNT].cumsum(axis=1, dtype=np.float32)
        return int(np.square(cumulative_weights).sum(axis=0).argmin()) + 1


def _compute_margins(scores: FloatArray, labels: IndexArray) -> FloatArray:
    """Return each row's score for its label, minus its highest other score."""
    is_label = np.arange(scores.shape[1]) == labels[:, None]
    return np.asarray(scores[is_label] - np.where(is_label, -np.inf, scores).max(axis=1))
