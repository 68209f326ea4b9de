"""The tensor schemas of the heads that localize edits."""

from collections.abc import Iterator
from typing import Any

from modeltell.attribution.serialization.schemas.dimensions import (
    CLASSES,
    FEATURES,
    NON_NEGATIVE,
    POSITIVE,
    SCORES,
)
from modeltell.attribution.serialization.validation import (
    ComponentSchema,
    TensorSpec,
)

CROP_VIEWS = "crop_view_count"
CROP_FEATURES = "crop_feature_count"


def iter_tile_head_schemas() -> Iterator[ComponentSchema[Any]]:
    from modeltell.attribution.regions.tiles.head import TileRidgeHead

    yield ComponentSchema(
        TileRidgeHead,
        (
            TensorSpec("mean", "mean", (FEATURES,)),
            TensorSpec("scale", "scale", (FEATURES,), POSITIVE),
            TensorSpec("coef", "coef", (FEATURES, SCORES)),
            TensorSpec("intercept", "intercept", (SCORES,)),
            TensorSpec("edit_filters", "edit_filters", (FEATURES, CLASSES)),
            TensorSpec("scan_weight", "scan_weight", (), NON_NEGATIVE),
            TensorSpec("edit_threshold", "edit_threshold", is_optional=True),
        ),
    )

    from modeltell.attribution.regions.tiles.version_1.head import TileHeadVersion1

    yield ComponentSchema(
        TileHeadVersion1,
        (
            TensorSpec("mean", "centre", (FEATURES,)),
            TensorSpec("scale", "scale", (FEATURES,), POSITIVE),
            TensorSpec("jpeg_coef", "history", (FEATURES,)),
            TensorSpec("texture_coef", "trace", (FEATURES,)),
            TensorSpec("weak_threshold", "least"),
            TensorSpec("strong_threshold", "clear"),
            TensorSpec("coef", "weights", (FEATURES, SCORES)),
            TensorSpec("intercept", "offsets", (2, SCORES)),
            TensorSpec("crop_mean", "close_centre", (CROP_VIEWS, CROP_FEATURES)),
            TensorSpec("crop_coef", "close_weights", (CROP_VIEWS, CROP_FEATURES, CLASSES)),
        ),
    )
