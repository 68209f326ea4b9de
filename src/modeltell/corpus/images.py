"""Size-limited image decoding, and content hashes of images.

Pillow is imported lazily, so that start-up and text commands do not load it.
"""

from __future__ import annotations

import hashlib
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from modeltell.corpus.limits import MAX_IMAGE_PIXELS, MAX_SAMPLE_BYTES
from modeltell.corpus.sample import ImageInput, LazyTransformedImage
from modeltell.corpus.streams import make_size_limit_error, peek_bytes, translate_errors
from modeltell.errors import ModeltellError
from modeltell.messages import Message

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".gif", ".bmp"),
    *(".avif", ".avifs", ".heic", ".heif", ".hif", ".tif", ".tiff", ".jp2", ".ppm", ".pgm"),
}
# Pillow supports more formats, but it runs external programs to decode some of them.
ALLOWED_IMAGE_FORMATS = ["JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000"]
FORMAT_SNIFF_BYTES = 64
GIT_LFS_MAGIC = b"version https://git-lfs"
TOO_MANY_PIXELS_MESSAGE = Message(
    f"larger than the limit of {MAX_IMAGE_PIXELS // 10**6} megapixels", hint="shrink it"
)

# Copying a caller's PIL image may read from its file, which is not thread-safe.
_image_copy_lock = threading.Lock()


def compute_content_hash(image: ImageInput) -> bytes:
    """Return a SHA-256 digest that identifies an image.

    A path or bytes is hashed by its encoded content, a PIL image by its size and normalized
    pixels, and a transformed image by the name of the transform and the hash of the original.
    """
    if isinstance(image, LazyTransformedImage):
        original_hash = compute_content_hash(image.original)
        return hashlib.sha256(image.transform_name.encode() + original_hash).digest()
    if isinstance(image, Path | bytes):
        with open_image_stream(image) as stream:
            return hashlib.file_digest(stream, "sha256").digest()
    normalized = load_image(image)
    return hashlib.sha256(str(normalized.size).encode() + normalized.tobytes()).digest()


def load_image(image: ImageInput) -> Image:
    """Decode an image to upright, opaque, 8-bit sRGB. A PIL image is copied, never modified.

    Raises:
        ModeltellError: If the image is unreadable or exceeds a size limit.
    """
    from modeltell.corpus.image_normalization import normalize_image

    if isinstance(image, LazyTransformedImage):
        return image.transform(load_image(image.original))
    if isinstance(image, Path | bytes):
        with open_image_stream(image) as stream:
            return normalize_image(read_image_header(stream))
    with translate_errors("image"):
        with _image_copy_lock:
            _check_pixel_count(image)
            image_copy = image.copy()
        return normalize_image(image_copy)


def count_pixels(image: ImageInput) -> int:
    """Return the number of pixels before any transform, reading only the file's header."""
    if isinstance(image, LazyTransformedImage):
        return count_pixels(image.original)
    if isinstance(image, Path | bytes):
        with open_image_stream(image) as stream:
            image = read_image_header(stream)
    return image.width * image.height


def is_image_file(file: Path | bytes) -> bool:
    """Return whether the file has the header of a supported image within the size limits."""
    try:
        return count_pixels(file) > 0
    except ModeltellError:
        return False


@contextmanager
def open_image_stream(file: Path | bytes) -> Iterator[io.BytesIO | io.BufferedReader]:
    """Open an encoded image as a binary stream.

    Raises:
        ModeltellError: If the file is not a regular file, is empty or is too large. Exceptions
            from the body of the `with` statement are also converted to this type.
    """
    with translate_errors("image"):
        byte_count = len(file) if isinstance(file, bytes) else file.stat().st_size
        if isinstance(file, Path) and not file.is_file():
            raise ModeltellError("not a regular file")
        if not byte_count:
            raise ModeltellError("an empty file")
        if byte_count > MAX_SAMPLE_BYTES:
            raise make_size_limit_error(MAX_SAMPLE_BYTES)
        with io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as stream:
            yield stream


def read_image_header(stream: IO[bytes]) -> Image:
    """Open an image without decoding its pixels.

    Raises:
        ModeltellError: If the format is unsupported or the pixel count is out of range.
    """
    from PIL import Image, UnidentifiedImageError

    # Pillow's default decompression bomb limit is lower than `MAX_IMAGE_PIXELS`.
    if Image.MAX_IMAGE_PIXELS and Image.MAX_IMAGE_PIXELS < MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = MAX_IMAGE_PIXELS
    header = peek_bytes(stream, FORMAT_SNIFF_BYTES)
    formats = ALLOWED_IMAGE_FORMATS
    if _is_heif_header(header):
        from pillow_heif import register_heif_opener

        register_heif_opener()
        formats = ["HEIF"]
    try:
        image = Image.open(stream, formats=formats)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ModeltellError(TOO_MANY_PIXELS_MESSAGE) from error
    except UnidentifiedImageError as error:
        if header.startswith(GIT_LFS_MAGIC):
            raise ModeltellError("a Git LFS pointer", hint="run git lfs pull") from error
        raise ModeltellError("not an image in a known format") from error
    _check_pixel_count(image)
    return image


def _is_heif_header(header: bytes) -> bool:
    """Return whether this is an ISO base media file other than AVIF, which Pillow reads itself."""
    return header[4:8] == b"ftyp" and b"avif" not in header and b"avis" not in header


def _check_pixel_count(image: Image) -> None:
    pixel_count = image.width * image.height
    if pixel_count > MAX_IMAGE_PIXELS:
        raise ModeltellError(TOO_MANY_PIXELS_MESSAGE)
    if pixel_count == 0:
        raise ModeltellError("an image without pixels")
