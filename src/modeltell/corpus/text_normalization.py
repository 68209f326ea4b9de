"""Normalization of whitespace, line endings and Unicode in texts."""

import re
import unicodedata

BYTE_ORDER_MARK = "\ufeff"
NO_BREAK_SPACE = "\xa0"


def normalize_text(text: str) -> str:
    """Remove the differences that editors and file formats introduce into a text.

    The result has LF line endings, is in Unicode normalization form NFC, and has no byte-order
    mark and no leading or trailing whitespace.
    """
    text = normalize_newlines(text.lstrip(BYTE_ORDER_MARK))
    # A few no-break spaces are a style feature of a model. A majority is an editor's artifact.
    if NO_BREAK_SPACE in text and text.count(NO_BREAK_SPACE) > text.count(" "):
        text = text.replace(NO_BREAK_SPACE, " ")
    return unicodedata.normalize("NFC", text).strip()


def escape_surrogates(text: str) -> str:
    """Replace lone surrogates with backslash escapes, so that the text can be encoded as UTF-8.

    Lone surrogates occur in undecodable file names and in truncated JSON strings.
    """
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def normalize_newlines(text: str) -> str:
    """Convert CRLF and CR line endings to LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def normalize_column_name(name: str) -> str:
    """Convert a name to lowercase with underscores: `" Model A"` becomes `"model_a"`.

    The name is normalized to NFKC, and byte-order marks and zero-width spaces are removed.
    """
    name = unicodedata.normalize("NFKC", name).replace("\ufeff", "").replace("\u200b", "")
    return re.sub(r"[\s-]+", "_", name.strip()).lower()
