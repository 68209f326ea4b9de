"""The lookup of a head's tensor schema, and the schemas of the papers' classifiers."""

from collections.abc import Iterator
from typing import Any

from modeltell.attribution.heads.base import Head
from modeltell.attribution.serialization.schemas.dimensions import (
    FEATURES,
    HIDDEN_UNITS,
    POSITIVE,
    SCORES,
)
from modeltell.attribution.serialization.schemas.image_heads import iter_image_head_schemas
from modeltell.attribution.serialization.schemas.text_heads import iter_text_head_schemas
from modeltell.attribution.serialization.schemas.tile_heads import iter_tile_head_schemas
from modeltell.attribution.serialization.validation import (
    ComponentSchema,
    TensorSpec,
)


def iter_head_schemas() -> Iterator[ComponentSchema[Any]]:
    """Yield the schema of every head class.

    Each class is imported just before its schema is yielded, so that looking up a default head
    does not import the others.
    """
    yield from iter_text_head_schemas()
    yield from iter_image_head_schemas()
    yield from iter_tile_head_schemas()

    from modeltell.attribution.heads.logistic import LogisticRegressionHead

    logistic_schema = ComponentSchema(
        LogisticRegressionHead,
        (
            TensorSpec("mean", "centre", (FEATURES,)),
            TensorSpec("scale", "scale", (FEATURES,), POSITIVE),
            TensorSpec("coef", "weights", (HIDDEN_UNITS, SCORES)),
            TensorSpec("intercept", "offsets", (SCORES,)),
        ),
    )
    yield logistic_schema

    from modeltell.attribution.heads.dense_ridge import DenseRidgeHead

    yield ComponentSchema(DenseRidgeHead, logistic_schema.specs)

    from modeltell.attribution.heads.neural import FineTunedHead, MLPHead

    yield ComponentSchema(FineTunedHead, logistic_schema.specs)
    yield ComponentSchema(
        MLPHead,
        (
            *logistic_schema.specs,
            TensorSpec("hidden_coef", "hidden", (FEATURES, HIDDEN_UNITS)),
            TensorSpec("hidden_bias", "thresholds", (HIDDEN_UNITS,)),
        ),
    )


def get_head_schema(head_class: type[Head]) -> ComponentSchema[Head]:
    return next(schema for schema in iter_head_schemas() if schema.component_class is head_class)
