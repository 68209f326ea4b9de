"""Extraction of origin declarations from an image's metadata, without decoding its pixels.

Declarations are reported next to a verdict and never affect it.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import IO, Any

from PIL import ExifTags, Image, PngImagePlugin

from modeltell.corpus.images import open_image_stream, read_image_header
from modeltell.corpus.sample import ImageInput, LazyTransformedImage
from modeltell.provenance.c2pa_reader import read_content_credentials
from modeltell.provenance.declaration import Declaration
from modeltell.provenance.generator_parameters import parse_exif_parameters, parse_png_parameters
from modeltell.provenance.metadata_tags import (
    parse_exif_declarations,
    parse_iptc_declarations,
    parse_xmp_declarations,
)
from modeltell.provenance.trust_list import TrustList

# In every file format, the JUMBF box of a C2PA manifest store starts with these bytes.
C2PA_MANIFEST_MARKER = b"jumdc2pa"
MAX_MANIFEST_SEARCH_BYTES = 64 << 20
JPEG_SEGMENT_SEARCH_BYTES = 64
MAX_FIELD_LENGTH = 2 << 20
MAX_EXIF_BYTES = 128 << 10

PNG_SIGNATURE_BYTES = 8
PNG_CRC_BYTES = 4
PNG_METADATA_CHUNK_TYPES = (b"tEXt", b"zTXt", b"iTXt", b"eXIf")
PNG_C2PA_CHUNK_TYPE = b"caBX"
MAX_PNG_CHUNK_COUNT = 20_000

ImageInfo = dict[Any, Any]  # The type of Pillow's `Image.info`.


def read_declarations(
    image: ImageInput, trust_list: TrustList | None = None
) -> tuple[Declaration, ...]:
    """Return the distinct declarations in an image's metadata, Content Credentials first.

    Corrupt or oversized metadata is skipped, and an unreadable file has no declarations. Content
    Credentials sign the bytes of a file, so they are read only from a path or bytes. Their signer
    is reported as trusted if its certificate chains to an authority in `trust_list`.
    """
    if isinstance(image, LazyTransformedImage):
        return ()
    if isinstance(image, Image.Image):
        return tuple(_parse_metadata(image, image.info))

    declarations: list[Declaration] = []
    with (
        suppress(Exception),  # Pillow's parsers raise many exception types on corrupt files.
        open_image_stream(image) as file,
        read_image_header(file) as opened_image,
    ):
        if opened_image.format == "PNG":
            info, has_manifest = _scan_png_chunks(file)
        else:
            info, has_manifest = opened_image.info, _has_c2pa_manifest(opened_image, file)
        declarations = _parse_metadata(opened_image, info)
        if has_manifest:
            # An embedded manifest supersedes a reference to a remote one.
            local_declarations = [item for item in declarations if item.validation != "remote"]
            declarations = [read_content_credentials(file, trust_list), *local_declarations]
    return tuple(declarations)


def _parse_metadata(image: Image.Image, info: ImageInfo) -> list[Declaration]:
    """Return the distinct declarations in generator parameters, XMP, IPTC and EXIF, in order."""
    text_chunks = {
        keyword: value
        for keyword, value in info.items()
        if isinstance(value, str) and len(value) <= MAX_FIELD_LENGTH
    }
    exif_tags = _read_exif_tags(image, info.get("exif", b""))
    xmp_packet = info.get("xmp", b"")

    # The parsers are generators, so they run, and can fail, only in the loop below.
    parsers: list[Iterable[Declaration]] = []
    if text_chunks:
        parsers.append(parse_png_parameters(text_chunks))
    if exif_tags:
        parsers.append(parse_exif_parameters(exif_tags))
    if isinstance(xmp_packet, bytes | bytearray) and 0 < len(xmp_packet) <= MAX_FIELD_LENGTH:
        parsers.append(parse_xmp_declarations(bytes(xmp_packet)))
    if "photoshop" in info:
        parsers.append(parse_iptc_declarations(image))
    if exif_tags:
        parsers.append(parse_exif_declarations(exif_tags))

    declarations: list[Declaration] = []
    for parser in parsers:
        with suppress(Exception):  # A corrupt block must not hide the others.
            declarations.extend(parser)
    return list(dict.fromkeys(declarations))


def _read_exif_tags(image: Image.Image, exif_block: bytes) -> dict[int, Any]:
    """Return the tags of the main and the Exif directory, as far as they can be parsed."""
    tags: dict[int, Any] = {}
    with suppress(Exception):
        # TIFF stores the tags in its own directory instead of a separate block.
        exif = image.getexif() if image.format == "TIFF" else Image.Exif()
        if 0 < len(exif_block) <= MAX_EXIF_BYTES:
            exif.load(exif_block)
        tags.update(exif)
        tags.update(exif.get_ifd(ExifTags.IFD.Exif))
    return tags


def _has_c2pa_manifest(image: Image.Image, file: IO[bytes]) -> bool:
    """Search for a manifest's marker, so that c2pa is imported only for files that have one."""
    if image.format in ("JPEG", "MPO"):
        return any(
            marker == "APP11" and C2PA_MANIFEST_MARKER in data[:JPEG_SEGMENT_SEARCH_BYTES]
            for marker, data in getattr(image, "applist", [])
        )
    file.seek(0)
    return C2PA_MANIFEST_MARKER in file.read(MAX_MANIFEST_SEARCH_BYTES)


def _scan_png_chunks(file: IO[bytes]) -> tuple[ImageInfo, bool]:
    """Return the metadata of a PNG file, and whether it has a C2PA manifest.

    Metadata may follow the pixel data, where Pillow would find it only by decoding the image. This
    scan seeks past the pixel data, and stops at the first corrupt chunk.
    """
    png_stream = PngImagePlugin.PngStream(file)
    has_manifest = False
    file.seek(PNG_SIGNATURE_BYTES)
    with suppress(Exception):
        for _ in range(MAX_PNG_CHUNK_COUNT):
            chunk_type, data_offset, data_length = png_stream.read()
            if chunk_type == b"IEND":
                break
            if chunk_type == PNG_C2PA_CHUNK_TYPE:
                has_manifest = True
            elif chunk_type in PNG_METADATA_CHUNK_TYPES and data_length <= MAX_FIELD_LENGTH:
                png_stream.call(chunk_type, data_offset, data_length)
            file.seek(data_offset + data_length + PNG_CRC_BYTES)
    return png_stream.im_info, has_manifest
