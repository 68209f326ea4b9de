"""Texture features of an image crop and of two high-pass residuals of it."""

import numpy as np
from PIL import Image

from modeltell.array_types import FloatArray
from modeltell.encoders.image.preprocessing import MID_GRAY, crop_at_native_resolution
from modeltell.encoders.resnet.feature_extractor import ResNetFeatureExtractor

CROP_VIEW_COUNT = 3
MAX_CROP_SIDE_PIXELS = 384
# Standard deviations of the Gaussian filters, over the axes (row, column, channel).
FINE_BLUR_SIGMAS = (1, 1, 0)
COARSE_BLUR_SIGMAS = (3, 3, 0)
CONTRAST_WINDOW_SIGMAS = (3, 3, 0)
# In gray levels.
FINE_RESIDUAL_GAIN = 45
COARSE_RESIDUAL_AMPLITUDE = 110
COARSE_RESIDUAL_SCALE = 20


def encode_crop_views(feature_extractor: ResNetFeatureExtractor, crop: Image.Image) -> FloatArray:
    """Extract ResNet features from three views of the center of `crop`.

    The views are the pixels, a fine residual with local contrast normalization, and a coarse
    residual compressed by tanh. Each has a different orientation, so that it activates different
    convolution filters.

    Returns:
        An array of shape (CROP_VIEW_COUNT, quadrant_count, channel_count).
    """
    from scipy.ndimage import gaussian_filter

    crop = crop_at_native_resolution(crop, MAX_CROP_SIDE_PIXELS)
    pixels = np.asarray(crop, np.float32)
    coarse_residual = pixels - gaussian_filter(pixels, COARSE_BLUR_SIGMAS)
    coarse_view = _render_residual(
        COARSE_RESIDUAL_AMPLITUDE * np.tanh(coarse_residual / COARSE_RESIDUAL_SCALE)
    )
    views = [
        crop.transpose(Image.Transpose.TRANSPOSE),
        compute_fine_residual(crop),
        coarse_view.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    ]
    return feature_extractor.extract_quadrant_features(views)


def compute_fine_residual(image: Image.Image) -> Image.Image:
    """Return an RGB image's high-pass residual, divided by its local root mean square."""
    from scipy.ndimage import gaussian_filter

    pixels = np.asarray(image, np.float32)
    residual = pixels - gaussian_filter(pixels, FINE_BLUR_SIGMAS)
    energy = (residual**2).mean(axis=2, keepdims=True)
    local_contrast = np.sqrt(gaussian_filter(energy, CONTRAST_WINDOW_SIGMAS))
    return _render_residual(FINE_RESIDUAL_GAIN * residual / (1 + local_contrast))


def _render_residual(residual: FloatArray) -> Image.Image:
    """Center a signed residual on mid-gray, and round it to an 8-bit image."""
    return Image.fromarray(np.clip(residual + (MID_GRAY + 0.5), 0, 255).astype(np.uint8))
