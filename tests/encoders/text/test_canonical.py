"""Tests of the canonical form of texts, and of the invariance of the encoders that use it."""

import unicodedata

import numpy as np
import pytest
from hypothesis import Phase, example, given, note, settings
from hypothesis import strategies as st

from modeltell import Sample
from modeltell.encoders.text import canonical
from modeltell.encoders.text.canonical import canonicalize_texts
from modeltell.encoders.text.layout_views import LAYOUT_LEVELS, LEVEL_COLUMN_COUNT
from modeltell.encoders.text.ngrams import StyleNgramEncoder, WordNgramEncoder
from modeltell.transforms import text_forms
from modeltell.transforms.texts import collapse_whitespace, strip_markdown

PHRASES = [
    "The final figure", "isn't", "well-known", '"quoted words"', "Considerable information.",
    "in Table 2.", "café", "3.5%", "so - then", "this—that", "wait...", "(see above)", "**bold**",
    "*italic*", "`code`", "[a link](http://host/page)", "Привет, мир!", "snake_case", "why?",
]  # fmt: skip
LINE_STRATEGY = st.builds(
    lambda prefix, phrases: prefix + " ".join(phrases),
    st.sampled_from(["", "", "- ", "* ", "1. ", "12) ", "## ", "> "]),
    st.lists(st.sampled_from(PHRASES), min_size=1, max_size=12),
)
DOCUMENT_STRATEGY = st.lists(
    st.tuples(LINE_STRATEGY, st.sampled_from(["\n", "\n\n"])).map("".join), min_size=1, max_size=8
).map("".join)

# These change neither the canonical form nor the layout.
TYPOGRAPHY_EDITS = {
    "wrapped": lambda text: text_forms.wrap_lines(text, 40),
    "hyphenated": lambda text: text_forms.hyphenate_lines(text, 40),
    "curly quotes": text_forms.curl_quotes,
    "two spaces": text_forms.double_sentence_spaces,
    "zero-width spaces": text_forms.insert_zero_width_spaces,
    "homoglyphs": text_forms.substitute_homoglyphs,
    "lowercase": str.lower,
    "uppercase": str.upper,
    "ligatures": lambda text: text.replace("fi", "\ufb01").replace("...", "\u2026"),
    "soft hyphens": lambda text: text.replace("ra", "r\xada").replace("ion", "\xad\nion"),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "dashes": lambda text: text.replace("—", " -- ").replace(" - ", " \u2013 "),
    "bullets": lambda text: text.replace("\n- ", "\n• ").replace("\n* ", "\n+ "),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
    "terminal colors": lambda text: f"\ufeff\x1b[32m{text}\x1b[0m\x00",
}
# These remove layout.
LAYOUT_EDITS = {
    "stripped": strip_markdown,
    "flattened": collapse_whitespace,
    "pasted": text_forms.paste_as_plain_text,
    "PDF": text_forms.round_trip_pdf,
}


def encode_text(text, encoder_class=StyleNgramEncoder):
    return encoder_class().encode([Sample("", text)])


def assert_equal_vectors(actual, expected):
    assert np.array_equal(actual.col, expected.col)
    assert np.array_equal(actual.data, expected.data)


def get_canonical_text(text):
    return "".join(map(chr, canonicalize_texts([text]).tokens.code_points[1:-1]))


def get_level_names(text):
    level_indices = set((encode_text(text).layout_vectors.col // LEVEL_COLUMN_COUNT).tolist())
    return [name for index, name in enumerate(LAYOUT_LEVELS) if index in level_indices]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("## The **End**\n\n1. It\u2019s \ufb01ne—or not.", "the end it's fine or not."),
        ("well-known, exam-\nple, 1-3, GPT-4", "wellknown, example, 1 3, gpt 4"),
        ("| a | b |\n|:--|--:|\n```python\nc\n```", "a b c"),
        ("It rose in 2020. Then 3.5 did.", "it rose in 2020. then 3.5 did."),
        ("\u200b \n**", ""),
    ],
)
def test_canonical_text_has_expected_characters(text, expected):
    assert get_canonical_text(text) == expected


def test_layout_flags_describe_the_gap_before_each_token():
    flags = canonicalize_texts(["\n\n## a\n\n- **b** c\n2. d"]).layout_flags
    assert flags.tolist() == [
        0,
        sum(canonical.HEADING_FLAGS[:2]),
        canonical.PARAGRAPH_FLAG | canonical.DASH_FLAG | canonical.BOLD_START_FLAG,
        canonical.BOLD_END_FLAG,
        canonical.LIST_NUMBER_FLAG,
        0,
    ]


@settings(max_examples=40, derandomize=True, phases=[Phase.explicit, Phase.generate])
@example("One.\n\nTwo.\n\nThe list number will be alone, in Table 2.\nThree.")
@given(DOCUMENT_STRATEGY)
def test_typography_changes_neither_vectors_nor_layout(text):
    expected = encode_text(text)
    for name, edit in TYPOGRAPHY_EDITS.items():
        note(name)
        actual = encode_text(edit(text))
        assert_equal_vectors(actual.vectors, expected.vectors)
        assert_equal_vectors(actual.layout_vectors, expected.layout_vectors)
        assert actual.input_sizes == expected.input_sizes


@pytest.mark.parametrize("encoder_class", [StyleNgramEncoder, WordNgramEncoder])
@settings(max_examples=25, derandomize=True, phases=[Phase.generate])
@given(
    text=DOCUMENT_STRATEGY,
    layout_edit=st.sampled_from(list(LAYOUT_EDITS.values())),
    typography_edit=st.sampled_from(list(TYPOGRAPHY_EDITS.values())),
)
def test_removing_layout_does_not_change_vectors(encoder_class, text, layout_edit, typography_edit):
    actual = encode_text(typography_edit(layout_edit(text)), encoder_class)
    assert_equal_vectors(actual.vectors, encode_text(text, encoder_class).vectors)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("One.\n\nTwo.\n\nThree.", ["paragraphs"]),
        ("Intro:\n\n- One.\n- Two.", ["lists"]),
        ("**One** and **two**.", ["flattened_markdown"]),
        ("# One\n\nTwo.\n\n- **Three**.\n- Four.", list(LAYOUT_LEVELS)),
        (f"One sentence.{text_forms.FOOTER}", []),
        ("a line of a\n\nsentence that was\n\nwrapped and then\n\ndouble spaced.", []),
        ("\n\n".join(["A page of a PDF. " * 100] * 3), []),
    ],
    ids=["paragraphs", "list", "bold", "all", "footer", "double spacing", "page breaks"],
)
def test_text_has_only_the_levels_that_it_shows(text, expected):
    assert get_level_names(text) == expected


def test_decomposition_cannot_multiply_the_length():
    assert len(get_canonical_text("\ufdfa" * 100)) <= 100 * canonical.MAX_DECOMPOSITION_FACTOR
