"""Reading the `model` field of a reply."""

import pytest

from modeltell import Sample
from modeltell.attribution.verification.protocol import read_reply_metadata

SOURCES = ("gpt-4o", "gpt-4o-mini", "claude-3.5-sonnet")


@pytest.mark.parametrize(
    ("served_model", "requested_model", "is_reported"),
    [
        (None, "reseller", False),
        ("gpt-4o-2024-08-06", "reseller", False),
        ("openai/GPT-4o:free", "reseller", False),
        ("reseller-20250101", "reseller", False),
        ("gpt-4o-mini-2024-07-18", "reseller", True),
        ("gpt-4o-mini", "gpt-4o-mini", True),
        ("gpt-4", None, True),
        ("qwen2.5-72b-awq", "gpt-4o", True),
    ],
)
def test_only_another_models_name_is_reported(served_model, requested_model, is_reported):
    sample = Sample("1", "text", columns={"served_by": served_model, "generator": requested_model})
    metadata = read_reply_metadata(sample, "gpt-4o", SOURCES)
    assert metadata.other_model == (served_model if is_reported else None)
