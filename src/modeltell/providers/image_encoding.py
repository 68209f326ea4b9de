"""Encoding of the images that are sent to models or stored as their output."""

import base64
import io

from modeltell.corpus.images import load_image
from modeltell.corpus.sample import ImageInput

# The lowest limit among common endpoints is 5 MB of base64 per image.
MAX_PNG_BYTES = 3_500_000
MAX_JPEG_SIZE = (2048, 2048)
JPEG_QUALITY = 92


def encode_png(image_input: ImageInput) -> bytes:
    """Encode the upright pixels without metadata, which may reveal a location or camera."""
    image = load_image(image_input)
    image.info = {}
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def encode_data_url(image_input: ImageInput) -> str:
    """Encode an image as a PNG data URL, or as a downscaled JPEG if the PNG is too large."""
    image_format, content = "png", encode_png(image_input)
    if len(content) > MAX_PNG_BYTES:
        image = load_image(content)
        image.thumbnail(MAX_JPEG_SIZE)
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=JPEG_QUALITY)
        image_format, content = "jpeg", buffer.getvalue()
    return f"data:image/{image_format};base64,{base64.b64encode(content).decode()}"
