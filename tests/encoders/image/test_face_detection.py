"""Detection of the largest face, and the reasons for rejecting it."""

import pytest
from PIL import Image, ImageFilter

from modeltell.encoders.image.faces import (
    BLURRED_FACE_REASON,
    NO_FACE_REASON,
    SMALL_FACE_REASON,
    detect_largest_face,
)
from tests.helpers.portraits import NOSE_POSITION, PORTRAIT, contains_point, load_faceless_photo


def test_largest_face_is_cropped_at_native_resolution():
    image = Image.new("RGB", (1400, 700), "gray")
    image.paste(PORTRAIT, (0, 0))
    image.paste(PORTRAIT.resize((480, 480)), (800, 100))
    face = detect_largest_face(image)
    assert (face.face_count, face.rejection_reason) == (2, None)
    assert contains_point(face.box, (3 * NOSE_POSITION + [800, 100]) / image.size)
    assert 280 < face.crop_image(image).width < 480


@pytest.mark.parametrize(
    ("image", "expected_reason"),
    [
        pytest.param(PORTRAIT, None, id="sharp"),
        pytest.param(PORTRAIT.filter(ImageFilter.GaussianBlur(1)), None, id="slightly blurred"),
        pytest.param(
            PORTRAIT.filter(ImageFilter.GaussianBlur(4)), BLURRED_FACE_REASON, id="blurred"
        ),
        pytest.param(PORTRAIT.resize((70, 70)), SMALL_FACE_REASON, id="small"),
        pytest.param(load_faceless_photo(), NO_FACE_REASON, id="no face"),
        pytest.param(Image.new("RGB", (3000, 2)), NO_FACE_REASON, id="thin image"),
    ],
)
def test_detect_largest_face_sets_the_rejection_reason(image, expected_reason):
    assert detect_largest_face(image).rejection_reason == expected_reason
