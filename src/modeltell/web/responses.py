"""HTTP responses for downloads and images."""

import io

from fastapi import Response

from modeltell.corpus.images import load_image
from modeltell.corpus.sample import ImageInput

IMAGE_LONG_SIDE_PIXELS = 640
JPEG_QUALITY = 95


def make_attachment_response(content: bytes, file_name: str) -> Response:
    """Return `content` as a download."""
    headers = {"content-disposition": f'attachment; filename="{file_name}"'}
    return Response(content, headers=headers, media_type="application/octet-stream")


def make_image_response(image_input: ImageInput) -> Response:
    """Return an image as a JPEG with a fixed long side and no metadata.

    The file's format, size and metadata could otherwise reveal the source in a quiz.
    """
    image = load_image(image_input)
    long_side = max(image.size)
    width, height = (
        max(1, round(IMAGE_LONG_SIDE_PIXELS * side / long_side)) for side in image.size
    )
    image = image.resize((width, height))
    image.info.clear()
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=JPEG_QUALITY, subsampling=0)
    return Response(buffer.getvalue(), media_type="image/jpeg")
