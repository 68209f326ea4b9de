"""Image thumbnails that are embedded in HTML pages."""

import base64
import io

from modeltell.corpus.images import load_image
from modeltell.corpus.sample import ImageInput
from modeltell.errors import ModeltellError

# The budget for all galleries of one page, which limits its file size.
MAX_GALLERY_IMAGE_COUNT = 300
GALLERY_THUMBNAIL_SIZE = 160
JPEG_QUALITY = 80


def make_thumbnail_url(image: ImageInput, max_size: int) -> str:
    """Encode a thumbnail as a JPEG data URL, without the original file's metadata.

    Args:
        image: The image to downscale.
        max_size: The maximum width and height in pixels.

    Returns:
        The URL, or an empty string if the image cannot be read.
    """
    try:
        thumbnail = load_image(image).convert("RGB")
    except ModeltellError:
        return ""
    thumbnail.thumbnail((max_size, max_size))
    thumbnail.info.clear()
    buffer = io.BytesIO()
    thumbnail.save(buffer, "JPEG", quality=JPEG_QUALITY)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
