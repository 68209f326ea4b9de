"""The tensor schemas of the tests on groups of samples."""

from modeltell.attribution.decision.group_test import MAX_RESIDUAL_COUNT, GroupNullModel
from modeltell.attribution.serialization.schemas.dimensions import (
    CLASSES,
    NON_NEGATIVE,
    SCORES_PLUS_TWO,
)
from modeltell.attribution.serialization.validation import (
    ComponentSchema,
    Constraint,
    TensorSpec,
)
from modeltell.attribution.verification.fingerprints import (
    LAYOUT_FLAGS,
    STYLE_STATISTIC_COUNT,
    TEXT_SKETCH_SHAPE,
)
from modeltell.attribution.verification.reference_records import PairedReferences, ReferenceScores
from modeltell.corpus.sample import SampleKind

SCORED_REFERENCES = "scored_reference_count"
FINGERPRINTS = "fingerprint_count"
SKETCHES = "sketch_count"
SKETCH_SIZE = "sketch_size"
STYLE_STATISTICS = "style_statistic_count"
LAYOUT_COUNTS = "layout_flag_count"

FRACTIONS = Constraint("values from 0 to 1", lambda tensor: ((tensor >= 0) & (tensor <= 1)).all())
PROMPT_HASHES = Constraint(
    "non-negative int64 values", lambda tensor: tensor.dtype == "int64" and (tensor >= 0).all()
)
RESIDUAL_ROWS = Constraint(
    f"1 to {MAX_RESIDUAL_COUNT} rows", lambda tensor: 0 < len(tensor) <= MAX_RESIDUAL_COUNT
)

GROUP_NULL_MODEL_SCHEMA = ComponentSchema(
    GroupNullModel,
    (
        TensorSpec("residuals", "own", (None, SCORES_PLUS_TWO), RESIDUAL_ROWS),
        TensorSpec("unknown_class_distances", "stranger_gaps", (None,), NON_NEGATIVE),
    ),
)
REFERENCE_SCORES_SCHEMA = ComponentSchema(
    ReferenceScores,
    (
        TensorSpec("probabilities", "probabilities", (SCORED_REFERENCES, CLASSES), FRACTIONS),
        TensorSpec("labels", "labels", (SCORED_REFERENCES,), NON_NEGATIVE),
        TensorSpec("median_input_sizes", "median_input_sizes", (CLASSES,), NON_NEGATIVE),
        TensorSpec("cut_off_fractions", "cut_off_fractions", (CLASSES,), FRACTIONS),
        TensorSpec("match_rates", "match_rates", (CLASSES,), FRACTIONS),
    ),
)
PAIRED_REFERENCES_SCHEMA = ComponentSchema(
    PairedReferences,
    (
        TensorSpec("prompt_hashes", "prompt_hashes", (FINGERPRINTS,), PROMPT_HASHES),
        TensorSpec("labels", "labels", (FINGERPRINTS,), NON_NEGATIVE),
        TensorSpec("sketches", "sketches", (FINGERPRINTS, SKETCHES, SKETCH_SIZE)),
        TensorSpec("style_statistics", "style_statistics", (FINGERPRINTS, STYLE_STATISTICS)),
        TensorSpec("layout_counts", "layout_counts", (FINGERPRINTS, LAYOUT_COUNTS), NON_NEGATIVE),
    ),
)


def get_fingerprint_dimensions(kind: SampleKind, embedding_size: int) -> dict[str, int]:
    """Return the lengths that the dimensions of the fingerprints must have."""
    lengths = (1, embedding_size, 0, 0)
    if kind == "text":
        lengths = (*TEXT_SKETCH_SHAPE, STYLE_STATISTIC_COUNT, len(LAYOUT_FLAGS))
    return dict(zip((SKETCHES, SKETCH_SIZE, STYLE_STATISTICS, LAYOUT_COUNTS), lengths, strict=True))
