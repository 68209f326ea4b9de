"""Tests that image decoding gives the same pixels for every way of storing them."""

import io
import struct
import zlib
from contextlib import suppress

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageOps

from modeltell import ModeltellError
from modeltell.corpus.images import load_image
from tests.helpers.files import write_file_tree
from tests.helpers.synthetic_corpora import make_image

IMAGE = make_image("alpha", 900).crop((0, 0, 96, 80))
GRAYSCALE_IMAGE = IMAGE.convert("L")
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def encode_image(image, image_format, **save_options):
    buffer = io.BytesIO()
    if image_format == "HEIF":
        pillow_heif.from_pillow(image).save(buffer, **save_options)
    else:
        image.save(buffer, image_format, **save_options)
    return buffer.getvalue()


def encode_png_with_declared_size(width, height):
    """Return a small PNG whose IHDR chunk declares another size, with a valid checksum."""
    content = bytearray(encode_image(GRAYSCALE_IMAGE, "PNG"))
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


def make_orientation_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def compute_decoding_error(image_input, expected_image):
    """Return the mean absolute difference between the loaded and the expected pixels."""
    pixels = np.asarray(load_image(image_input), int)
    return np.abs(pixels - np.asarray(expected_image.convert("RGB"))).mean()


def test_identify_is_invariant_to_image_format(image_attributor, tmp_path):
    rotated_image = IMAGE.transpose(Image.Transpose.ROTATE_90)
    animation_options = {"save_all": True, "append_images": [ImageOps.invert(IMAGE)]}
    files = {
        "a.png": encode_image(IMAGE, "PNG"),
        "wrong-suffix.JPG": encode_image(IMAGE, "PNG"),
        "no-suffix": encode_image(IMAGE, "BMP"),
        "a.webp": encode_image(IMAGE, "WEBP", lossless=True),
        "opaque.png": encode_image(IMAGE.convert("RGBA"), "PNG"),
        "srgb.png": encode_image(IMAGE, "PNG", icc_profile=SRGB_PROFILE),
        "corrupt-profile.png": encode_image(IMAGE, "PNG", icc_profile=b"junk"),
        "corrupt-exif.png": encode_image(IMAGE, "PNG", exif=b"Exif\0\0junk"),
        "rotated.png": encode_image(rotated_image, "PNG", exif=make_orientation_exif(6)),
        "rotated.tif": encode_image(rotated_image, "TIFF", exif=make_orientation_exif(6)),
        "cmyk.tif": encode_image(IMAGE.convert("CMYK"), "TIFF"),
        "animated.png": encode_image(IMAGE, "PNG", **animation_options),
        "animated.webp": encode_image(IMAGE, "WEBP", lossless=True, **animation_options),
    }
    write_file_tree(tmp_path, files)
    pil_images = [Image.open(io.BytesIO(content)) for content in files.values()]

    expected, *results = image_attributor.identify([IMAGE, tmp_path, *pil_images, files["a.png"]])

    assert len(results) == 2 * len(files) + 1
    for result in results:
        assert result.probabilities == pytest.approx(expected.probabilities, abs=1e-5), result.id


def test_load_image_does_not_apply_srgb_profile():
    expected = Image.open(io.BytesIO(encode_image(IMAGE, "JPEG")))
    content = encode_image(IMAGE, "JPEG", icc_profile=SRGB_PROFILE)
    assert compute_decoding_error(content, expected) == 0


def test_load_image_applies_icc_profile():
    bgr_profile = (
        SRGB_PROFILE.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    )
    bgr_image = Image.merge("RGB", IMAGE.split()[::-1])
    content = encode_image(bgr_image, "PNG", icc_profile=bgr_profile)
    assert compute_decoding_error(content, IMAGE) < 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_load_image_applies_exif_orientation_once(orientation):
    content = encode_image(IMAGE, "JPEG", exif=make_orientation_exif(orientation))
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert compute_decoding_error(content, expected) == 0
    assert compute_decoding_error(load_image(content), expected) == 0


@pytest.mark.parametrize("image_format", ["AVIF", "HEIF", "GIF", "WEBP"])
def test_load_image_decodes_lossy_format(image_format):
    assert compute_decoding_error(encode_image(IMAGE, image_format, quality=95), IMAGE) < 12


@pytest.mark.parametrize(
    ("dtype", "scale", "image_format"),
    [("u2", 257, "PNG"), ("i4", 257, "TIFF"), ("f4", 1 / 255, "TIFF")],
)
def test_load_image_scales_high_bit_depth_grayscale(dtype, scale, image_format):
    image = Image.fromarray((np.asarray(GRAYSCALE_IMAGE, float) * scale).astype(dtype))
    assert compute_decoding_error(encode_image(image, image_format), GRAYSCALE_IMAGE) == 0
    assert compute_decoding_error(image, GRAYSCALE_IMAGE) == 0


@pytest.mark.parametrize(
    ("mode", "color", "save_options"),
    [
        ("RGBA", (9, 9, 9, 0), {}),
        ("LA", (9, 0), {}),
        ("P", 0, {"transparency": 0}),
        ("RGB", (9, 9, 9), {"transparency": (9, 9, 9)}),
        ("I;16", 900, {"transparency": 900}),
    ],
)
def test_load_image_composites_transparency_over_white(mode, color, save_options):
    content = encode_image(Image.new(mode, (4, 4), color), "PNG", **save_options)
    assert compute_decoding_error(content, Image.new("RGB", (4, 4), "white")) == 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "WEBP", "TIFF", "AVIF"])
@given(data=st.data())
def test_load_image_decodes_or_rejects_corrupt_file(image_format, data):
    content = bytearray(encode_image(IMAGE.resize((16, 16)), image_format))
    offset = data.draw(st.integers(0, len(content)))
    content[offset : offset + 2] = data.draw(st.binary(max_size=3))
    with suppress(ModeltellError):
        assert load_image(bytes(content)).mode == "RGB"


def test_identify_returns_unknown_for_degenerate_images(image_attributor):
    small_images = [IMAGE.resize(size) for size in [(1, 1), (3, 2), (20_000, 1), (2, 5_000)]]
    blank_image = Image.new("RGB", (256, 256))
    results = image_attributor.identify([*small_images, blank_image])
    assert {result.verdict for result in results} == {"unknown"}


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_identify_isolates_unreadable_images(image_attributor, tmp_path):
    cases = [
        (encode_image(IMAGE, "JPEG")[:900], "truncated"),
        (b"", "empty"),
        (b"<html>", "not an image"),
        (encode_image(IMAGE, "EPS"), "not an image"),
        (encode_png_with_declared_size(15_000, 15_000), "210 megapixels"),
        (encode_png_with_declared_size(900_000, 900_000), "210 megapixels"),
        (tmp_path / "missing.png", "no such file"),
    ]
    invalid_inputs, expected_reasons = zip(*cases, strict=True)

    *error_results, valid_result = image_attributor.identify([*invalid_inputs, IMAGE])

    for result, expected_reason in zip(error_results, expected_reasons, strict=True):
        assert result.verdict == "error", result
        assert expected_reason in result.reason
    assert valid_result.source == "alpha"
