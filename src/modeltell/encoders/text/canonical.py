"""The canonical form of a text, which editors, clipboards and page layout do not change.

A text is split into its canonical tokens and the layout between them:

1. Characters are decomposed (NFKD) and folded, and invisible ones are deleted.
2. Markdown syntax, dashes, bullets and list numbers are removed, wherever they are in a line.
3. A hyphen between letters is deleted with any whitespace after it, so that a hyphenated compound
   and a word that is broken at the end of a line are both one word.
4. Whitespace only separates tokens.

What steps 2 and 4 remove is recorded in the layout flags of the next token. No rule depends on a
single line break, because wrapping adds and removes those.

Every step is a NumPy operation on the entire batch. The identities of the canonical n-gram encoders
depend on these rules.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import BoolArray, IndexArray
from modeltell.corpus.text_normalization import normalize_newlines
from modeltell.encoders.text.character_folding import DASH, HYPHEN, INVISIBLE, fold_code_points
from modeltell.encoders.text.tokenizer import (
    END_MARKER,
    LETTER,
    START_MARKER,
    TYPE_MASK,
    CodePointTable,
    TokenBatch,
    classify_code_points,
    concatenate_texts,
    tokenize_code_points,
)

CodePointArray = NDArray[np.uint32]
FlagArray = NDArray[np.uint16]

MAX_LIST_NUMBER_DIGIT_COUNT = 2
# Only a few Arabic ligatures and CJK squares decompose to more characters than this.
MAX_DECOMPOSITION_FACTOR = 4
# Syntax that involves content characters. A pattern is applied only to texts that contain its key.
CONTROL_SUBSTITUTIONS = {
    "\x1b": (re.compile(r"\x1b\[[0-9;]{0,40}[A-Za-z]"), ""),  # a terminal's color code
    "\xad": (re.compile(r"(?<=\w)\xad\n(?=\w)"), ""),  # a soft hyphen at the end of a line
}
MARKDOWN_SUBSTITUTIONS = {
    "]": (re.compile(r"(?:!\[|\[)([^\[\]]{1,500})\]\([^()]{1,2000}\)"), r"\1"),  # a link
    "`": (re.compile(r"```[\w+#-]{1,20}(?=\s)"), "```"),  # the language of a code block
    "|": (re.compile(r":(?:(?=--)|(?<=--:))"), "-"),  # the alignment of a table's column
}

# Layout flags, which describe a gap: a maximal run of characters that are not content.
PARAGRAPH_FLAG = 1 << 0
DASH_FLAG = 1 << 1  # a dash or a bullet
LIST_NUMBER_FLAG = 1 << 2
BOLD_START_FLAG = 1 << 3
BOLD_END_FLAG = 1 << 4
ITALIC_FLAG = 1 << 5
CODE_FLAG = 1 << 6
TABLE_FLAG = 1 << 7
HEADING_FLAGS = (1 << 8, 1 << 9, 1 << 10, 1 << 11)  # for at least 1, 2, 3 and 4 number signs
LAYOUT_MASK = (1 << 12) - 1
# Flags that only decide whether a gap separates tokens.
SEPARATOR_FLAG = 1 << 12
HYPHEN_FLAG = 1 << 13
SILENT_FLAG = 1 << 14
CONTENT_FLAG = 1 << 15

FLAGS_BY_CHARACTER = {
    **dict.fromkeys(" \n#>=+", SEPARATOR_FLAG),
    **dict.fromkeys("*_~", SILENT_FLAG),
    "`": CODE_FLAG,
    "|": SEPARATOR_FLAG | TABLE_FLAG,
    HYPHEN: HYPHEN_FLAG,
    DASH: SEPARATOR_FLAG | DASH_FLAG,
}
_get_character_flags = CodePointTable(
    lambda character: FLAGS_BY_CHARACTER.get(character, CONTENT_FLAG), np.uint16
)
# Indexed by code point. Lookups clip, so the last entry covers all of non-ASCII.
IS_BLANK = np.array([chr(code) in f" \n{START_MARKER}{END_MARKER}" for code in range(128)])
IS_DIGIT = np.array([chr(code).isdigit() for code in range(128)])


@dataclass(frozen=True)
class CanonicalBatch:
    """The canonical tokens of a batch of texts.

    Attributes:
        tokens: The lowercase tokens. In `code_points`, each separating gap is a single space.
        layout_flags: Per token, the layout flags of the gap that precedes it.
    """

    tokens: TokenBatch
    layout_flags: FlagArray


def canonicalize_texts(texts: Sequence[str]) -> CanonicalBatch:
    """Split texts into canonical tokens and layout. The texts do not affect each other."""
    code_points = _fold_texts(texts)
    character_flags = _get_character_flags(code_points)
    _flag_list_numbers(code_points, character_flags)
    _flag_markdown(code_points, character_flags)
    _flag_blank_lines(code_points, character_flags)

    # The markers are content, so the transitions alternate between a gap's start and its end.
    is_retained = character_flags == CONTENT_FLAG
    transitions = (is_retained[1:] != is_retained[:-1]).nonzero()[0] + 1
    gap_starts, gap_ends = transitions[::2], transitions[1::2]
    gap_flags = np.bitwise_or.reduceat(character_flags, gap_starts)

    space_offsets = gap_starts[_find_separating_gaps(code_points, gap_starts, gap_ends, gap_flags)]
    code_points[space_offsets] = ord(" ")
    is_retained[space_offsets] = True
    retained_offsets = is_retained.nonzero()[0]
    code_points = code_points.take(retained_offsets, mode="wrap")  # the fastest mode
    text_offsets = np.append((code_points == ord(START_MARKER)).nonzero()[0], len(code_points))
    tokens = tokenize_code_points(code_points, text_offsets)

    gap_flags &= LAYOUT_MASK
    layout_gaps = gap_flags.nonzero()[0]
    next_offsets = retained_offsets.searchsorted(gap_ends.take(layout_gaps))
    layout_flags = np.zeros(len(tokens.starts), np.uint16)
    layout_flags[tokens.starts.searchsorted(next_offsets)] = gap_flags.take(layout_gaps)
    # Blank lines before the first token and after the last one are not paragraph breaks.
    for token_indices in (tokens.first_token_indices + 1, tokens.first_token_indices - 1):
        layout_flags[token_indices] &= LAYOUT_MASK ^ PARAGRAPH_FLAG
    return CanonicalBatch(tokens=tokens, layout_flags=layout_flags)


def _fold_texts(texts: Sequence[str]) -> CodePointArray:
    """Return the folded, visible characters of the texts, each text between its markers."""
    raw_code_points, text_offsets = concatenate_texts([_decompose_text(text) for text in texts])
    code_points = fold_code_points(raw_code_points)
    code_points[text_offsets[:-1]] = ord(START_MARKER)
    code_points[text_offsets[1:] - 1] = ord(END_MARKER)
    return _delete_invisible(code_points)


def _delete_invisible(code_points: CodePointArray) -> CodePointArray:
    is_visible = code_points != ord(INVISIBLE)
    return code_points if is_visible.all() else code_points[is_visible]


def _decompose_text(text: str) -> str:
    """Convert `text` to normalization form NFKD, and apply the substitutions."""
    max_length = MAX_DECOMPOSITION_FACTOR * len(text)
    text = unicodedata.normalize("NFKD", normalize_newlines(text))[:max_length]
    for key, (pattern, replacement) in CONTROL_SUBSTITUTIONS.items():
        if key in text:
            text = pattern.sub(replacement, text)
    for key, (pattern, replacement) in MARKDOWN_SUBSTITUTIONS.items():
        if key in text:
            text = pattern.sub(replacement, text if text.isascii() else _fold_text(text))
    return text


def _fold_text(text: str) -> str:
    """Fold one text, so that no invisible character interrupts a pattern. This is idempotent."""
    code_points = _delete_invisible(fold_code_points(concatenate_texts([text])[0]))
    return code_points.tobytes().decode("utf-32-le", "surrogatepass")


def _flag_list_numbers(code_points: CodePointArray, character_flags: FlagArray) -> None:
    """Turn each number such as `1.` or `12)` that stands between gaps into a part of the gaps."""
    ends = ((code_points == ord(".")) | (code_points == ord(")"))).nonzero()[0]
    ends = ends[IS_DIGIT.take(code_points.take(ends - 1), mode="clip")]
    starts = ends - 1
    for _ in range(MAX_LIST_NUMBER_DIGIT_COUNT - 1):
        starts -= IS_DIGIT.take(code_points.take(starts - 1), mode="clip")
    neighbors = np.array([starts - 1, ends + 1])
    is_delimiter = character_flags.take(neighbors) != CONTENT_FLAG
    is_delimiter |= IS_BLANK.take(code_points.take(neighbors), mode="clip")
    is_list_number = is_delimiter.all(axis=0)
    starts, ends = starts[is_list_number], ends[is_list_number]
    for distance in range(MAX_LIST_NUMBER_DIGIT_COUNT + 1):
        character_flags[np.minimum(starts + distance, ends)] = SEPARATOR_FLAG | LIST_NUMBER_FLAG


def _flag_markdown(code_points: CodePointArray, character_flags: FlagArray) -> None:
    """Set the flags of `#`, `*`, `+` and `-`, which depend on the adjacent characters."""
    offsets = ((code_points - ord("#")) <= ord(HYPHEN) - ord("#")).nonzero()[0]
    offsets = offsets[character_flags.take(offsets) != CONTENT_FLAG]
    characters, previous, following = (code_points.take(offsets + shift) for shift in (0, -1, 1))
    follows_blank, precedes_blank = (
        IS_BLANK.take(neighbors, mode="clip") for neighbors in (previous, following)
    )
    is_asterisk, is_hyphen = characters == ord("*"), characters == ord(HYPHEN)
    is_run_start, is_repeated = previous != characters, following == characters
    is_single = is_run_start & ~is_repeated
    is_bold = is_asterisk & is_run_start & is_repeated
    is_bullet = (is_asterisk | (characters == ord("+"))) & follows_blank & precedes_blank
    is_dash = is_bullet | (is_hyphen & (follows_blank | is_repeated))

    character_flags[offsets[is_dash]] = SEPARATOR_FLAG | DASH_FLAG
    character_flags[offsets[is_asterisk & is_single & ~is_bullet]] = ITALIC_FLAG
    character_flags[offsets[is_bold & follows_blank]] = BOLD_START_FLAG
    character_flags[offsets[is_bold & ~follows_blank]] = BOLD_END_FLAG
    # Each run of number signs is read backward from the blank that ends it.
    heading_offsets = offsets[(characters == ord("#")) & precedes_blank]
    for heading_flag in HEADING_FLAGS:
        character_flags[heading_offsets] |= heading_flag
        heading_offsets = heading_offsets[code_points.take(heading_offsets - 1) == ord("#")] - 1


def _flag_blank_lines(code_points: CodePointArray, character_flags: FlagArray) -> None:
    """Set `PARAGRAPH_FLAG` on each line break that is followed by a line without marks or text."""
    line_starts = (code_points == ord("\n")).nonzero()[0]
    line_flags = np.bitwise_or.reduceat(character_flags, line_starts)
    character_flags[line_starts[line_flags == SEPARATOR_FLAG]] |= PARAGRAPH_FLAG


def _find_separating_gaps(
    code_points: CodePointArray, gap_starts: IndexArray, gap_ends: IndexArray, gap_flags: FlagArray
) -> BoolArray:
    """Mark the gaps that become a space. The others are deleted, which joins their neighbors."""
    is_separating: BoolArray = (gap_flags & (SEPARATOR_FLAG | HYPHEN_FLAG)) != 0
    hyphen_gaps = ((gap_flags & (HYPHEN_FLAG | DASH_FLAG)) == HYPHEN_FLAG).nonzero()[0]
    neighbors = code_points.take([gap_starts.take(hyphen_gaps) - 1, gap_ends.take(hyphen_gaps)])
    is_between_letters = ((classify_code_points(neighbors) & TYPE_MASK) == LETTER).all(axis=0)
    is_separating[hyphen_gaps[is_between_letters]] = False
    is_separating &= code_points.take(gap_starts - 1) != ord(START_MARKER)
    is_separating &= code_points.take(gap_ends) != ord(END_MARKER)
    return is_separating
