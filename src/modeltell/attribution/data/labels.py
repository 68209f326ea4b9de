"""Label encoding: from source names to class indices."""

import numpy as np

from modeltell.array_types import IndexArray
from modeltell.corpus.sample import Corpus

UNKNOWN_CLASS_LABEL = -1


def encode_labels(corpus: Corpus, sources: tuple[str, ...]) -> IndexArray:
    """Return the index of each sample's source in `sources`, or `UNKNOWN_CLASS_LABEL`."""
    label_by_source = {source: label for label, source in enumerate(sources)}
    labels = [label_by_source.get(sample.source or "", UNKNOWN_CLASS_LABEL) for sample in corpus]
    return np.array(labels, np.intp)
