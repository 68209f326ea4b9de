"""Tests of the parsing and application of transform chains."""

import pytest
from PIL import Image

from modeltell import ModeltellError
from tests.helpers.transform_chains import transform_content


def test_chain_applies_steps_from_left_to_right():
    assert transform_content("a\n\n\nb c", "flatten + truncate:3") == "a b"
    assert transform_content("a\n\n\nb c", "truncate:3+flatten") == "a"


@pytest.mark.parametrize(
    ("chain", "expected_message"),
    [
        ("flatten", "choose from jpeg"),
        ("jpeg+", "no image transform ''"),
        ("jpeg:0", "from 1 to 100"),
        ("resize:nan", "from 0.01 to 2"),
        ("screenshot:2", "takes no amount"),
    ],
)
def test_invalid_chain_is_rejected(chain, expected_message):
    with pytest.raises(ModeltellError, match=expected_message):
        transform_content(Image.new("RGB", (8, 8)), chain)
