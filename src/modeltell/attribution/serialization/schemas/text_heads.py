"""The tensor schemas of the n-gram heads."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from modeltell.attribution.serialization.schemas.dimensions import (
    CLASSES,
    NGRAM_ROWS,
    NGRAMS,
    SCORES,
)
from modeltell.attribution.serialization.validation import (
    ComponentSchema,
    Constraint,
    TensorSpec,
)
from modeltell.encoders.text.feature_space import FEATURE_HASH_BITS

FEATURE_HASHES = Constraint(
    f"int32 values from 0 to {(1 << FEATURE_HASH_BITS) - 1}",
    lambda tensor: (
        tensor.dtype == np.int32 and ((tensor >= 0) & (tensor < 1 << FEATURE_HASH_BITS)).all()
    ),
)


def iter_text_head_schemas() -> Iterator[ComponentSchema[Any]]:
    from modeltell.attribution.heads.layout_ridge import LayoutRidgeHead
    from modeltell.attribution.heads.text_ridge import TextRidgeHead

    ridge_schema = ComponentSchema(
        TextRidgeHead,
        (
            TensorSpec("feature_hashes", "columns", (NGRAMS,), FEATURE_HASHES),
            TensorSpec("coef", "weights", (NGRAM_ROWS, SCORES)),
            TensorSpec("intercept", "offsets", (SCORES,)),
            TensorSpec("coef_scale", "weight_scale", (NGRAM_ROWS,), is_optional=True),
        ),
    )
    yield ridge_schema
    yield ComponentSchema(
        LayoutRidgeHead,
        (
            *ridge_schema.specs,
            TensorSpec("layout_hashes", "layout_hashes", (None,), FEATURE_HASHES, is_optional=True),
            TensorSpec("layout_coef", "layout_coef", (None, CLASSES), is_optional=True),
        ),
    )

    from modeltell.attribution.heads.raw_text_ridge import RawTextRidgeHead

    yield ComponentSchema(RawTextRidgeHead, ridge_schema.specs)
