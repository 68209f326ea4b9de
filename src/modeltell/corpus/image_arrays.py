"""Conversion of NumPy arrays and tensors to PIL images."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modeltell.errors import ModeltellError

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image

CHANNEL_COUNTS = (1, 3, 4)
IMAGE_BATCH_DIMENSION_COUNT = 4
MAX_INTENSITY = 255


def is_multidimensional_array(item: object) -> bool:
    """Return whether `item` is an array or tensor of two or more dimensions."""
    return hasattr(item, "dtype") and getattr(item, "ndim", 0) > 1


def convert_array_to_image(array_like: Any) -> Image:
    """Convert an array of shape (H, W), (H, W, C) or (C, H, W) to a gray, RGB or RGBA image.

    Floats range from 0 to 1, unless a value is 2 or more. `uint16` ranges from 0 to 65,535, and
    all other arrays from 0 to 255.

    Raises:
        ModeltellError: If the array has another shape or data type, or values out of range.
    """
    import numpy as np
    from PIL import Image

    array = np.asarray(array_like)
    description = f"an array of shape {array.shape} and type {array.dtype}"
    if array.ndim == 3 and array.shape[2] not in CHANNEL_COUNTS:
        array = np.moveaxis(array, 0, 2)
    has_image_shape = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in CHANNEL_COUNTS)
    if not has_image_shape or not array.size or array.dtype.kind not in "buif":
        raise ModeltellError(
            f"{description}, not an image",
            hint="give numbers in the shape (height, width) or (height, width, channels)",
        )
    pixels = _convert_to_uint8(array)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _convert_to_uint8(array: NDArray[Any]) -> NDArray[Any]:
    import numpy as np

    if array.dtype == np.uint8:
        return array
    minimum, maximum = float(array.min()), float(array.max())
    if array.dtype == np.uint16:
        white_level = np.iinfo(np.uint16).max
    else:
        white_level = 1 if array.dtype.kind in "bf" and maximum < 2 else MAX_INTENSITY
    pixels = np.rint(array.astype(np.float32) * (MAX_INTENSITY / white_level))
    if not 0 <= pixels.min() <= pixels.max() <= MAX_INTENSITY:
        raise ModeltellError(
            f"an array with values from {minimum:.3g} to {maximum:.3g}",
            hint="give pixel values from 0 to 255, or floats from 0 to 1",
        )
    return np.asarray(pixels, np.uint8)
