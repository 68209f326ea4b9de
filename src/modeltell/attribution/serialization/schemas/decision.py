"""The tensor schemas of the components that give verdicts on single samples."""

from modeltell.attribution.decision.authorship_test import AuthorshipRule
from modeltell.attribution.decision.class_gaussians import ClassGaussians
from modeltell.attribution.decision.family_test import ACCEPTANCE_COEF_PRIOR, FamilyTest
from modeltell.attribution.decision.null_distribution import TAIL_PROBABILITIES, NullDistribution
from modeltell.attribution.decision.thresholds import DecisionThresholds
from modeltell.attribution.serialization.schemas.dimensions import (
    CLASSES,
    LOG_SCALE,
    POSITIVE,
    SCORE_FEATURES,
)
from modeltell.attribution.serialization.validation import (
    ComponentSchema,
    Constraint,
    TensorSpec,
)

ERROR_RATE = Constraint("a value above 0 and at most 0.5", lambda tensor: 0 < tensor <= 0.5)
INDICES = Constraint(
    "non-negative integers", lambda tensor: tensor.dtype.kind == "i" and (tensor >= 0).all()
)

CLASS_GAUSSIANS_SCHEMA = ComponentSchema(
    ClassGaussians,
    (
        TensorSpec("means", "means", (CLASSES, SCORE_FEATURES)),
        TensorSpec("whitening_matrix", "whitening", (SCORE_FEATURES, SCORE_FEATURES)),
        TensorSpec("stds", "spreads", (CLASSES, SCORE_FEATURES), POSITIVE),
        TensorSpec("target_score_stds", "own_spreads", (CLASSES,), POSITIVE),
        TensorSpec("class_counts", "counts", (CLASSES,), POSITIVE),
    ),
)
THRESHOLDS_SCHEMA = ComponentSchema(
    DecisionThresholds,
    (
        TensorSpec("error_rate", "error_rate", (), ERROR_RATE),
        TensorSpec("min_achievable_error_rate", "supported_error"),
        TensorSpec("inlier_coef", "cue_weights", (4,)),
        TensorSpec("min_input_size", "smallest"),
        TensorSpec("max_ood_score", "strangest"),
        TensorSpec("unknown_threshold", "unknown_below"),
        TensorSpec("min_inlier_score", "least_likeness"),
        TensorSpec("min_confidence", "least_confidence"),
        TensorSpec("max_protected_probability", "most_protected"),
        TensorSpec("prediction_set_threshold", "least_candidate"),
        TensorSpec("class_inlier_scores", "class_inlier_scores", (CLASSES,), is_optional=True),
        TensorSpec(
            "max_false_positive_rate", "max_false_positive_rate", (), ERROR_RATE, is_optional=True
        ),
        TensorSpec("max_symbol_rate", "max_symbol_rate", is_optional=True),
        TensorSpec("min_degraded_confidence", "min_degraded_confidence", is_optional=True),
    ),
)
FAMILY_TEST_SCHEMA = ComponentSchema(
    FamilyTest,
    (
        TensorSpec("family_ids", "ids", (CLASSES,)),
        TensorSpec("merged_pairs", "merged_pairs", (None, 2), INDICES),
        TensorSpec("acceptance_coef", "acceptance_coef", ACCEPTANCE_COEF_PRIOR.shape),
        TensorSpec("min_acceptance", "min_acceptance"),
        TensorSpec("min_augmented_acceptance", "min_augmented_acceptance"),
        TensorSpec("max_augmented_size", "max_augmented_size"),
        TensorSpec("min_inlier_score", "min_inlier_score"),
    ),
)
AUTHORSHIP_RULE_SCHEMA = ComponentSchema(
    AuthorshipRule, (TensorSpec("coef", "coef", (SCORE_FEATURES,)),)
)
NULL_DISTRIBUTION_SCHEMA = ComponentSchema(
    NullDistribution,
    (
        TensorSpec("log_size_quantiles", "log_size_quantiles", (3,), LOG_SCALE),
        TensorSpec("mean_coef", "mean_coef", (3,)),
        TensorSpec("log_scale_coef", "log_scale_coef", (2,), LOG_SCALE),
        TensorSpec("quantiles", "quantiles", TAIL_PROBABILITIES.shape),
    ),
)
