"""The tensor schemas of the heads for whole images."""

from collections.abc import Iterator
from typing import Any

from modeltell.attribution.serialization.schemas.dimensions import (
    CLASSES,
    FEATURES,
    POSITIVE,
    SCORES,
    SCORES_PLUS_TWO,
)
from modeltell.attribution.serialization.validation import (
    ComponentSchema,
    Constraint,
    TensorSpec,
)

INCREASING_ROWS = Constraint("increasing rows", lambda tensor: (tensor[1] > tensor[0]).all())
POSITIVE_INTEGER = Constraint(
    "a positive integer", lambda tensor: tensor.dtype.kind == "i" and tensor > 0
)


def iter_image_head_schemas() -> Iterator[ComponentSchema[Any]]:
    from modeltell.attribution.heads.image_ridge import ImageRidgeHead

    yield ComponentSchema(
        ImageRidgeHead,
        (
            TensorSpec("mean", "centre", (FEATURES,)),
            TensorSpec("scale", "scale", (FEATURES,), POSITIVE),
            TensorSpec("clean_coef", "fresh", (FEATURES, SCORES)),
            TensorSpec("augmented_coef", "worn", (FEATURES, SCORES_PLUS_TWO)),
            TensorSpec("gate_bounds", "gate_bounds", (2, 2), INCREASING_ROWS, is_optional=True),
            TensorSpec("class_count", "class_count", (), POSITIVE_INTEGER, is_optional=True),
        ),
    )

    from modeltell.attribution.heads.nearest_centroid import NearestCentroidHead

    yield ComponentSchema(
        NearestCentroidHead, (TensorSpec("centroids", "centres", (CLASSES, FEATURES)),)
    )
