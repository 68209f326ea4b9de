"""A linear probe on precomputed embeddings: the logistic regression of the `probe` method."""

import numpy as np

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.data.labels import encode_labels
from modeltell.attribution.heads.logistic import LogisticRegressionHead, stack_pooled_vectors
from modeltell.corpus.sample import Corpus
from modeltell.encoders.base import EncodedBatch
from modeltell.studies.transfer.cross_validation import FitPredict, make_validation_mask
from modeltell.studies.transfer.samples import get_group_ids


def make_probe_fit_predict(corpus: Corpus, embeddings: FloatArray) -> FitPredict:
    """Return a linear probe on `embeddings`, shape (samples, features).

    Its regularization strength is chosen on a grouped validation set within the training rows.
    """
    labels, groups = encode_labels(corpus, tuple(corpus.source_counts)), get_group_ids(corpus)

    def make_batch(mask: BoolArray) -> EncodedBatch:
        row_count = int(mask.sum())
        return EncodedBatch(
            vectors=embeddings[mask, None],
            input_sizes=np.ones(row_count, np.int64),
            errors=[None] * row_count,
        )

    def fit_predict(train_mask: BoolArray, test_mask: BoolArray) -> IndexArray:
        validation_mask = make_validation_mask(groups[train_mask], labels[train_mask])
        head, _ = LogisticRegressionHead.fit_vectors(
            *stack_pooled_vectors([make_batch(train_mask)]), labels[train_mask], [validation_mask]
        )
        return np.asarray(head.predict_outputs(make_batch(test_mask)).scores.argmax(axis=1))

    return fit_predict
