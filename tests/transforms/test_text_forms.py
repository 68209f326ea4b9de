"""Tests of the transforms that retype, paste, typeset or cut a text."""

import pytest

from modeltell.transforms.texts import apply_random_edit
from tests.helpers.formatted_texts import make_prose
from tests.helpers.transform_chains import transform_content

MARKDOWN = '## Title\n\n**Bold.** It\'s "fine"\n- 漢字 😀'


@pytest.mark.parametrize(
    ("chain", "text", "expected"),
    [
        ("pasted", MARKDOWN, 'Title\n\nBold. It\'s "fine"\n• 漢字 😀'),
        ("docx", MARKDOWN, "Title\n\nBold. It\u2019s \u201cfine\u201d\n\n漢字 😀"),
        ("pdf", MARKDOWN, "Title\nBold. It\u2019s \u201c\ufb01ne\u201d\n• 漢字 😀"),
        ("docx", "a\x00b\ud800", "a b\\ud800"),
        ("pdf", "**", ""),
        ("wrapped:9", "one two three\n\nfour", "one two\nthree\n\nfour"),
        ("hyphenated:12", "a considerable sum", "a conside-\nrable sum"),
        ("two-spaces", "One. Two, three", "One.  Two, three"),
        ("zero-width", "ab", "a\u200bb"),
        ("homoglyphs", "Bat", "\u0412\u0430t"),
        ("lowercase", "The END", "the end"),
    ],
)
def test_transform_gives_expected_text(chain, text, expected):
    assert transform_content(text, chain) == expected


def test_excerpt_consists_of_whole_sentences():
    for index in range(10):
        text = make_prose("alpha", index)
        excerpt = transform_content(text, "excerpt:30")
        assert excerpt in text
        assert excerpt[0].isupper()
        assert excerpt.endswith(".")
        assert 30 <= len(excerpt.split()) <= 45


def test_excerpt_cuts_a_text_without_sentences():
    assert len(transform_content("word " * 200, "excerpt:30").split()) == 30


def test_random_edit_does_not_depend_on_wrapping():
    text = make_prose("alpha", 0)
    wrapped_text = transform_content(text, "wrapped:30").replace("-\n", "-")
    assert apply_random_edit(wrapped_text, 0).split() == apply_random_edit(text, 0).split()
