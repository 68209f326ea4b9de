"""The named dimensions and the value constraints that the tensor schemas share.

The stored keys are independent of Python names. Renaming an attribute changes only the first
argument of its `TensorSpec`; changing a key makes existing files unreadable.
"""

from modeltell.attribution.serialization.validation import (
    Constraint,
    FormatError,
    Tensors,
)

MAX_EXTRA_SCORE_FEATURES = 16  # beyond one per class

# Named dimensions. Each has one length throughout a file.
CLASSES = "class_count"
SCORES = "score_count"  # one per class, then the auxiliary targets
SCORE_FEATURES = "score_count + 1"  # the scores and the out-of-distribution score
SCORES_PLUS_TWO = "score_count + 2"
FEATURES = "feature_count"
HIDDEN_UNITS = "hidden_unit_count"
NGRAMS = "ngram_count"
NGRAM_ROWS = "ngram_count + 1"  # the first row is for out-of-vocabulary n-grams
PROMPTS = "prompt_count"
EMBEDDING = "embedding_size"
EMBEDDING_WITH_BIAS = "embedding_size + 1"

POSITIVE = Constraint("positive values", lambda tensor: (tensor > 0).all())
NON_NEGATIVE = Constraint("non-negative values", lambda tensor: (tensor >= 0).all())
LOG_SCALE = Constraint("values from -20 to 20", lambda tensor: (abs(tensor) <= 20).all())
NON_EMPTY = Constraint("at least one row", len)


def infer_dimensions(tensors: Tensors, class_count: int) -> dict[str, int]:
    """Return the lengths of the dimensions that follow from the number of classes and scores."""
    key = "new.profiles.means"
    if key not in tensors:
        raise FormatError(f"tensor {key!r} is missing")
    shape, max_count = tensors[key].shape, class_count + MAX_EXTRA_SCORE_FEATURES
    if not shape or not class_count < shape[-1] <= max_count:
        raise FormatError(
            f"tensor {key!r} has shape {shape}, expected {class_count + 1} to {max_count} columns"
        )
    score_count = shape[-1] - 1
    return {
        CLASSES: class_count,
        SCORES: score_count,
        SCORE_FEATURES: score_count + 1,
        SCORES_PLUS_TWO: score_count + 2,
    }
