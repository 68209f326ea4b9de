"""Character folding, which maps the typographic variants of a character to one code point.

The identities of the canonical n-gram encoders depend on these tables.
"""

import unicodedata

import numpy as np

from modeltell.array_types import IndexArray
from modeltell.encoders.text.tokenizer import CodePointTable, concatenate_texts

# The results that stand for a class of characters.
INVISIBLE = "\x01"
HYPHEN = "-"
DASH = "\N{EM DASH}"  # Also stands for bullets, which a dash at the start of a line resembles.

# Default-ignorable and blank characters that are in neither of the categories Cc and Cf.
INVISIBLE_NAME_PARTS = ("VARIATION SELECTOR", "GRAPHEME JOINER", "FILLER", "PATTERN BLANK")
# Word exports its bullets as these private-use characters of the Symbol and Wingdings fonts.
SYMBOL_FONT_BULLETS = "\uf0a7\uf0b7\uf0d8\uf0fc"
PUNCTUATION_VARIANTS = {
    "\n": "\n\v\f\x85\u2028\u2029",
    "'": "\u2018\u2019\u201a\u201b\u2032\u2039\u203a\u02bc",
    '"': "\u201c\u201d\u201e\u201f\xab\xbb",
    HYPHEN: "\u2010\u2012\u2013\u2212",
    DASH: "\u2015\u2022\u2023\u2043\u2219\u25a0\u25aa\u25cb\u25cf\u25e6\xb7" + SYMBOL_FONT_BULLETS,
}
# Lowercase Cyrillic and Greek letters of which either case is a homoglyph of a Latin letter.
HOMOGLYPHS = {
    "a": "\u0430\u03b1\u0251",
    "b": "\u0432\u03b2",
    "c": "\u0441",
    "d": "\u0501",
    "e": "\u0435\u03b5",
    "g": "\u0261",
    "h": "\u043d\u04bb\u03b7",
    "i": "\u0456\u03b9\u0131",
    "j": "\u0458\u03f3",
    "k": "\u043a\u03ba",
    "l": "\u04cf",
    "m": "\u043c\u03bc",
    "n": "\u03bd",
    "o": "\u043e\u03bf",
    "p": "\u0440\u03c1",
    "q": "\u051b",
    "s": "\u0455",
    "t": "\u0442\u03c4",
    "w": "\u051d",
    "x": "\u0445\u03c7",
    "y": "\u0443\u04af\u03c5",
    "z": "\u03b6",
}
FOLDED_BY_VARIANT = {
    variant: folded
    for folded, variants in (PUNCTUATION_VARIANTS | HOMOGLYPHS).items()
    for variant in variants
}


def _fold_character(character: str) -> int:
    """Return the representative of a character in normalization form NFKD."""
    folded = character.casefold()[0]
    folded = FOLDED_BY_VARIANT.get(folded, " " if folded.isspace() else folded)
    return ord(INVISIBLE if folded != "\n" and _is_invisible(folded) else folded)


def _is_invisible(character: str) -> bool:
    name = unicodedata.name(character, "")
    is_control = unicodedata.category(character) in ("Cc", "Cf")
    return is_control or any(part in name for part in INVISIBLE_NAME_PARTS)


fold_code_points = CodePointTable(_fold_character, np.uint32)


def find_visible_offsets(text: str) -> IndexArray:
    """Return the offsets of the characters of `text` that are not invisible."""
    code_points = fold_code_points(concatenate_texts([text])[0][1:-1])
    return np.flatnonzero(code_points != ord(INVISIBLE))
