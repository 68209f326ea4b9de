"""The default image encoder: texture features from the first blocks of ResNet-50."""

import numpy as np
from PIL import Image

from modeltell.array_types import FloatArray
from modeltell.encoders.image.base import ImageEncoder
from modeltell.encoders.image.preprocessing import (
    apply_high_pass_filter,
    build_patch_mosaic,
    crop_at_native_resolution,
    resize_to_max_side,
)
from modeltell.encoders.resnet.feature_extractor import (
    CHANNEL_COUNT_BY_BLOCK_COUNT,
    QUADRANT_COUNT,
    ResNetFeatureExtractor,
)

RESNET_BLOCK_COUNT = 4
MAX_UNSAMPLED_PIXEL_COUNT = 340**2
MAX_DETAIL_SIDE_PIXELS = 1024
# It divides the common image sizes, so their block artifacts stay aligned with the pixel grid.
DOWNSCALED_SIDE_PIXELS = 256

CENTER_CROP_SIDE_PIXELS = 208
MAX_UNCROPPED_SIDE_PIXELS = 320


class TextureEncoder(ImageEncoder):
    """Concatenates the per-quadrant ResNet features of two views of an image.

    They are a mosaic of patches at native resolution (or all of a small image), and the
    high-pass residual of the downscaled image, transposed. Both cover the image evenly.

    Args:
        model_name: A directory with the weights of ResNet-50, or None to use the hub's.
        device: Where the model runs: "auto", "cpu" or "cuda".
    """

    revision = 3
    output_shape = (QUADRANT_COUNT, 2 * CHANNEL_COUNT_BY_BLOCK_COUNT[RESNET_BLOCK_COUNT])

    def __init__(self, model_name: str | None = None, *, device: str) -> None:
        self.feature_extractor = ResNetFeatureExtractor(
            model_name, RESNET_BLOCK_COUNT, device=device
        )
        self.identity = f"texture-{self.revision}-{self.feature_extractor.identity}"

    def encode_image(self, image: Image.Image) -> FloatArray:
        residual = apply_high_pass_filter(resize_to_max_side(image, DOWNSCALED_SIDE_PIXELS))
        views = [self.build_detail_view(image), residual.transpose(Image.Transpose.TRANSPOSE)]
        return np.hstack(list(self.feature_extractor.extract_quadrant_features(views)))

    def build_detail_view(self, image: Image.Image) -> Image.Image:
        """Return the view at native resolution."""
        is_small = image.width * image.height <= MAX_UNSAMPLED_PIXEL_COUNT
        view = image if is_small else build_patch_mosaic(image)
        return resize_to_max_side(view, MAX_DETAIL_SIDE_PIXELS)


class CenterCropTextureEncoder(TextureEncoder):
    """The encoder of format-1 files, whose view at native resolution is a center crop."""

    revision = 2

    def build_detail_view(self, image: Image.Image) -> Image.Image:
        is_small = max(image.size) <= MAX_UNCROPPED_SIDE_PIXELS
        crop_side = MAX_UNCROPPED_SIDE_PIXELS if is_small else CENTER_CROP_SIDE_PIXELS
        return crop_at_native_resolution(image, crop_side)
