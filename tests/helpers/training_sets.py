"""Training sets of precomputed feature vectors, for testing heads without a real encoder."""

from dataclasses import dataclass

from modeltell import Sample
from modeltell.attribution.training.config import TrainingConfig
from modeltell.attribution.training.training_set import TrainingSet
from modeltell.encoders.base import EncodedBatch


@dataclass(frozen=True)
class PrecomputedEncoder:
    """Returns the row of `batch` whose index is the sample's ID."""

    batch: EncodedBatch
    thread_count = 1

    def encode(self, samples):
        indices = [int(sample.id) for sample in samples]
        return EncodedBatch(
            self.batch.vectors[indices], self.batch.input_sizes[indices], [None] * len(indices)
        )


def make_training_set(batch, labels, original_indices, holdout_masks, auxiliary_target_count=0):
    """Return a training set of the rows of `batch`, with one group per original sample."""
    return TrainingSet(
        labels=labels,
        groups=original_indices,
        original_indices=original_indices,
        samples=[Sample(str(index), "") for index in range(len(labels))],
        encoder=PrecomputedEncoder(batch),
        holdout_masks=holdout_masks,
        auxiliary_target_count=auxiliary_target_count,
        training_config=TrainingConfig(),
    )
