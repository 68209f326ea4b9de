"""Tests of refusal detection."""

import pytest

from modeltell.providers.reply_validation import classify_text_reply


@pytest.mark.parametrize(
    "text",
    [
        "I'm sorry to hear that. Rest and drink water.",
        "I can't help but admire it.",
        "I can't help thinking of home.",
        "I can't provide a diagnosis, but here is what to watch for. " + "Fever. " * 80,
    ],
)
def test_classify_text_reply_accepts_replies_that_resemble_refusals(text):
    assert classify_text_reply(text) == "ok"
