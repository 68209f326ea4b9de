"""Tests of embedded thumbnails."""

import base64
import io

from PIL import ExifTags, Image

from modeltell.report.charts.thumbnails import make_thumbnail_url
from tests.helpers.synthetic_corpora import make_image


def test_thumbnail_omits_file_metadata():
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "a private camera"
    buffer = io.BytesIO()
    make_image("alpha", 0).save(buffer, "JPEG", exif=exif, comment="a private comment")

    url = make_thumbnail_url(buffer.getvalue(), 64)

    assert url.startswith("data:image/jpeg;base64,")
    assert b"private" not in base64.b64decode(url.partition(",")[2])
