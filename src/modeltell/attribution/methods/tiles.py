"""The method that replaces the default image method if the region is "tiles"."""

from dataclasses import replace
from typing import cast

from modeltell.attribution.heads.base import Head
from modeltell.attribution.methods.spec import MethodSpec
from modeltell.encoders.base import Encoder


def create_tile_encoder(model_name: str | None, input_size: int | None, device: str) -> Encoder:
    from modeltell.encoders.image.tiles import TileEncoder

    return TileEncoder(model_name, device=device)


def create_tile_encoder_version_1(
    model_name: str | None, input_size: int | None, device: str
) -> Encoder:
    from modeltell.encoders.image.tiles_version_1 import TileEncoderVersion1

    return TileEncoderVersion1(model_name, device=device)


def import_tile_head() -> type[Head]:
    from modeltell.attribution.regions.tiles.head import TileRidgeHead

    return TileRidgeHead


def import_tile_head_version_1() -> type[Head]:
    from modeltell.attribution.regions.tiles.version_1.head import TileHeadVersion1

    return cast(type[Head], TileHeadVersion1)  # It is only loaded, and so has no `fit`.


def define_tile_method() -> MethodSpec:
    from modeltell.attribution.regions.tiles.strategy import TileRegion
    from modeltell.attribution.regions.tiles.version_1.strategy import TileRegionVersion1

    method = MethodSpec(
        kind="image",
        encoder_factory=create_tile_encoder,
        import_head_class=import_tile_head,
        is_pretrained=True,
        uses_prompts=False,
        region=TileRegion(),
    )
    version_1 = replace(
        method,
        encoder_factory=create_tile_encoder_version_1,
        import_head_class=import_tile_head_version_1,
        region=TileRegionVersion1(),
    )
    return replace(method, version_1=version_1)
