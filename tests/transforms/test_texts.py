"""Tests of the text transforms."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltell.transforms.registry import TRANSFORMS
from modeltell.transforms.texts import shuffle_letters, shuffle_words, strip_markdown
from tests.helpers.synthetic_corpora import make_text
from tests.helpers.transform_chains import transform_content

# These add characters, and are tested with `text_forms`.
FORM_NAMES = [
    "docx",
    "pdf",
    "wrapped",
    "hyphenated",
    "two-spaces",
    "zero-width",
    "lowercase",
    "footer",
]


def collect_anagram_keys(text):
    return {"".join(sorted(word)) for word in text.split()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("## Title\n\n**Bold**, *italic* and `code`", "Title\n\nBold, italic and code"),
        ("- one\n  * two\n3. three\n> four", "one\ntwo\nthree\nfour"),
        ("```python\nx = 1\n```\n---\nend", "x = 1\nend"),
        ("[a link](page.html) ![a cat](cat.png)", "a link a cat"),
        ("2 * 3 * 4, snake_case, C# and -5", "2 * 3 * 4, snake_case, C# and -5"),
    ],
)
def test_strip_markdown_removes_syntax_and_keeps_text(text, expected):
    assert transform_content(text, "strip-markdown") == expected


@pytest.mark.parametrize(
    "repeated_text",
    [" ", "\n", " \n", "-", "- ", "> ", "*", " *a", "[", "[a](", "`", "_", "|:", "1", "a"],
)
def test_strip_markdown_runs_in_linear_time(repeated_text):
    start_seconds = time.process_time()
    strip_markdown(repeated_text * 100_000 + "x")
    assert time.process_time() - start_seconds < 2  # A quadratic pattern would take minutes.


def test_strip_special_characters_supports_any_script():
    assert (
        transform_content("**Hi**, café — 42!\nहिन्दी。🙂", "strip-special") == "Hi café  42\nहिन्दी"
    )


@given(st.text())
def test_shuffles_are_permutations(text):
    assert sorted(shuffle_words(text).split()) == sorted(text.split())
    assert sorted(shuffle_letters(text)) == sorted(text)


def test_shuffle_words_changes_word_order():
    text = make_text("alpha", 0)
    assert transform_content(text, "shuffle-words").split() != text.split()


def test_shuffle_letters_moves_letters_between_words():
    text = make_text("alpha", 0)
    original_keys = collect_anagram_keys(text)
    shuffled_keys = collect_anagram_keys(transform_content(text, "shuffle-letters"))
    assert len(original_keys & shuffled_keys) < len(original_keys) / 4


@pytest.mark.parametrize("name", [name for name in TRANSFORMS["text"] if name not in FORM_NAMES])
@given(text=st.text(st.characters() | st.sampled_from("*#`[]()\n \ud800")))
def test_text_transform_is_deterministic_and_adds_no_content(name, text):
    transformed_text = transform_content(text, name)
    assert transformed_text == transform_content(text, name)
    normalized_text = transform_content(text, "truncate:100000")
    if name == "keywords":  # It inserts separators, and lowercasing can add characters.
        transformed_text = transformed_text.replace(", ", "")
        normalized_text = normalized_text.lower()
    assert len(transformed_text) <= len(normalized_text)
