"""The tensor schemas of the probability calibrator and of the per-prompt classifiers."""

from modeltell.attribution.decision.calibration import ProbabilityCalibrator
from modeltell.attribution.per_prompt import PerPromptClassifiers
from modeltell.attribution.serialization.schemas.dimensions import (
    CLASSES,
    EMBEDDING_WITH_BIAS,
    LOG_SCALE,
    NON_EMPTY,
    PROMPTS,
)
from modeltell.attribution.serialization.validation import (
    ComponentSchema,
    Constraint,
    TensorSpec,
)

LEVELS = 4  # the entries of `layout_views.LAYOUT_LEVELS`
TWO_ROWS_PER_CLASS = Constraint(
    "two rows per column", lambda tensor: len(tensor) == 2 * tensor.shape[1]
)

CALIBRATOR_SCHEMA = ComponentSchema(
    ProbabilityCalibrator,
    (
        TensorSpec("coef", "slopes", (CLASSES, CLASSES)),
        TensorSpec("intercept", "intercepts", (CLASSES,)),
        TensorSpec("log_inverse_temperature_coef", "warmth", (3,), LOG_SCALE),
        TensorSpec("log_size_quantiles", "size_range", (3,), LOG_SCALE),
        TensorSpec("scales", "scales", (1 + LEVELS,), LOG_SCALE, is_optional=True),
        TensorSpec(
            "wording_coef", "wording_coef", (None, CLASSES), TWO_ROWS_PER_CLASS, is_optional=True
        ),
        TensorSpec("layout_coef", "layout_coef", (LEVELS, CLASSES, CLASSES), is_optional=True),
        TensorSpec("layout_intercept", "layout_intercept", (LEVELS, CLASSES), is_optional=True),
        TensorSpec("coverage", "layout_coverage", (LEVELS, CLASSES), is_optional=True),
        TensorSpec("log_priors", "log_priors", (CLASSES,), LOG_SCALE, is_optional=True),
    ),
)
PER_PROMPT_SCHEMA = ComponentSchema(
    PerPromptClassifiers,
    (
        TensorSpec("prompt_hashes", "keys", (PROMPTS,), NON_EMPTY),
        TensorSpec("coef", "weights", (PROMPTS, EMBEDDING_WITH_BIAS, CLASSES)),
        TensorSpec("blend_weights", "shares", (2,)),
    ),
)
