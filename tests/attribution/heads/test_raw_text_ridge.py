"""Tests of the check that keeps typography from deciding the verdicts of format-1 attributors."""

from dataclasses import replace

import pytest

import modeltell
from modeltell.attribution.methods.text import TEXT_METHODS
from modeltell.encoders.text.plain_typography import restore_plain_typography
from modeltell.transforms.text_forms import double_sentence_spaces, wrap_lines
from tests.helpers.formatted_texts import make_prose, make_prose_corpus


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It\u2019s \ufb01\u200bne.  Th\u0435re", "It's fine. There"),
        ("A bro-\nken,\nwrapped line.\n  - item", "A broken, wrapped line.\n  - item"),
        ("so i left. then\n\nit rained", "So I left. Then\n\nIt rained"),
        ("Привет, мир", "Привет, мир"),
    ],
)
def test_plain_typography_is_restored(text, expected):
    assert restore_plain_typography(text) == expected


def test_text_in_the_typography_of_another_source_gets_no_match(monkeypatch):
    def retype_text(text):
        return wrap_lines(double_sentence_spaces(text), 30)

    def make_text(source, index):
        text = make_prose(source, index, marker_rate=0.2)
        return retype_text(text) if source == "human" else text

    monkeypatch.setitem(
        TEXT_METHODS, "default", replace(TEXT_METHODS["default"].version_1, augmentation_count=1)
    )
    attributor = modeltell.fit(make_prose_corpus(make_text))
    texts = [make_text("alpha", index) for index in range(100, 110)]

    retyped_results = attributor.identify([retype_text(text) for text in texts])
    assert {result.source for result in retyped_results} == {"human"}
    assert {result.reason_code for result in retyped_results} == {"typography_decides"}
    assert all(result.reason_code != "typography_decides" for result in attributor.identify(texts))
