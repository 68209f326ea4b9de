"""Text extraction from plain-text, PDF and Word files."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TypeGuard

from modeltell.corpus.limits import MAX_SAMPLE_BYTES
from modeltell.corpus.streams import (
    DECOMPRESSION_MODULES_BY_MAGIC,
    MAX_MAGIC_BYTES,
    NO_LENGTH_LIMIT,
    OLE_MAGIC,
    ZIP_MAGIC,
    open_decompressed,
    peek_bytes,
    translate_errors,
)
from modeltell.corpus.text_encoding import check_no_null_characters, decode_bytes, open_text_stream
from modeltell.corpus.text_normalization import escape_surrogates, normalize_newlines
from modeltell.errors import ModeltellError

TEXT_SUFFIXES = {".txt", ".text", ".md", ".markdown", ".pdf", ".docx"}
PDF_MAGIC = b"%PDF-"
RTF_MAGIC = b"{\\rtf"
CONTAINER_MAGICS = (PDF_MAGIC, RTF_MAGIC, ZIP_MAGIC, OLE_MAGIC, *DECOMPRESSION_MODULES_BY_MAGIC)
MAX_SMALL_FILE_BYTES = 1_000_000

# Without a handler, pypdf's warnings about malformed files would be printed to standard error.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def read_document(file: Path | bytes, max_length: int | None = None) -> str:
    """Return the text of a plain-text, PDF or Word file, with LF line endings.

    Args:
        file: The path or content of the file, which may be compressed. The format is detected
            from the content.
        max_length: The maximum number of characters, or None for no limit.

    Raises:
        ModeltellError: If the file is unreadable or too long. The message omits the file's name.
    """
    with translate_errors("document"):
        if _is_small_plain_text(file):  # Streams would take longer to set up than to read.
            text = decode_bytes(file)
            check_no_null_characters(text)
        else:
            with open_decompressed(file, MAX_SAMPLE_BYTES) as stream:
                text = _extract_text(stream, max_length)
    if max_length and len(text) > max_length:
        raise make_text_length_error(max_length)
    return normalize_newlines(text)


def make_text_length_error(max_length: int) -> ModeltellError:
    return ModeltellError(f"longer than the limit of {max_length:,} characters", hint="split it")


def _is_small_plain_text(file: Path | bytes) -> TypeGuard[bytes]:
    if not isinstance(file, bytes):
        return False
    return len(file) <= MAX_SMALL_FILE_BYTES and not file.startswith(CONTAINER_MAGICS)


def _extract_text(stream: IO[bytes], max_length: int | None) -> str:
    """Extract a document's text, stopping as soon as it is longer than `max_length`."""
    header = peek_bytes(stream, MAX_MAGIC_BYTES)
    if header.startswith(PDF_MAGIC):
        text = _join_text_blocks(_iter_pdf_pages(stream), max_length)
        if not text.strip():
            raise ModeltellError("a PDF without text", hint="if it is a scan, run OCR on it first")
        return text
    if header.startswith(ZIP_MAGIC):
        from modeltell.corpus.word_reader import iter_word_paragraphs

        return _join_text_blocks(iter_word_paragraphs(stream), max_length)
    if header.startswith((RTF_MAGIC, OLE_MAGIC)):
        raise ModeltellError(
            "an RTF, .doc or password-protected Word file", hint="save it as .docx or .txt"
        )
    with open_text_stream(stream) as text_stream:
        return text_stream.read(max_length + 1 if max_length else NO_LENGTH_LIMIT)


def _join_text_blocks(blocks: Iterable[str], max_length: int | None) -> str:
    """Join non-blank pages or paragraphs with blank lines, until they exceed `max_length`."""
    cleaned_blocks = []
    total_length = 0
    for block in filter(str.strip, blocks):
        cleaned_blocks.append(escape_surrogates(block).strip("\n"))
        total_length += len(block)
        if max_length and total_length > max_length:
            break
    return "\n\n".join(cleaned_blocks)


def _iter_pdf_pages(stream: IO[bytes]) -> Iterator[str]:
    from pypdf import PdfReader

    reader = PdfReader(stream)
    if reader.is_encrypted and not reader.decrypt(""):
        raise ModeltellError("a PDF with a password", hint="save a copy without it")
    for page in reader.pages:
        yield page.extract_text()
