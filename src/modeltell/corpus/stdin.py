"""Content sniffing for standard input and pipes, which have no suffix to identify a table by."""

import re

from modeltell.corpus.limits import MAX_TABLE_BYTES
from modeltell.corpus.streams import ZIP_MAGIC, open_decompressed
from modeltell.corpus.tables.arrow_reader import ARROW_MAGIC, PARQUET_MAGIC
from modeltell.corpus.tables.column_names import CHAT_COLUMNS, KNOWN_COLUMN_NAMES
from modeltell.corpus.tables.column_roles import ReadOptions
from modeltell.corpus.tables.csv_reader import DELIMITERS
from modeltell.corpus.text_encoding import decode_bytes
from modeltell.corpus.text_normalization import normalize_column_name

SNIFF_BYTES = 100_000
SNIFF_LINE_COUNT = 5
JSON_KEY_PATTERN = re.compile(r'"([^"\\]{1,50})"\s*:')
DELIMITER_PATTERN = re.compile(f"[{DELIMITERS}]")
CONTENT_COLUMN_NAMES = {"text", "path", *CHAT_COLUMNS}


def is_table_data(data: bytes, options: ReadOptions) -> bool:
    """Return whether piped data is a table, as opposed to a single text or image.

    It is a table if `options` names columns or requires sources, if it has a binary table format,
    or if it starts with a header. A header has two known column names, or is the first line and
    has one of `CONTENT_COLUMN_NAMES` spelled exactly. The keys of JSON count as a first line.
    """
    with open_decompressed(data, MAX_TABLE_BYTES) as stream:
        leading_bytes = stream.read(SNIFF_BYTES)
    if options.column_overrides or options.requires_source:
        return True
    if leading_bytes.startswith((PARQUET_MAGIC, ARROW_MAGIC)):
        return True
    if leading_bytes.startswith(ZIP_MAGIC):
        return b"xl/workbook" in data or b"opendocument.spreadsheet" in leading_bytes

    # Invalid bytes are reported by the reader. They may also belong to an image or a document.
    headers = _extract_candidate_headers(decode_bytes(leading_bytes, errors="replace").lstrip())
    if headers and not CONTENT_COLUMN_NAMES.isdisjoint(headers[0]):
        return True
    return any(
        len(KNOWN_COLUMN_NAMES.intersection(map(normalize_column_name, names))) > 1
        for names in headers
    )


def _extract_candidate_headers(text: str) -> list[list[str]]:
    """Return the keys of a JSON text as one header, or else the cells of the first lines."""
    if text.startswith(("{", "[")):
        return [JSON_KEY_PATTERN.findall(text)]
    headers: list[list[str]] = []
    for line in text.splitlines()[:SNIFF_LINE_COUNT]:
        cells = [cell.strip('"') for cell in DELIMITER_PATTERN.split(line)]
        # Prose and Markdown tables have a space after each delimiter, but other words as well.
        is_padded_header = not headers and all(cell.strip() in KNOWN_COLUMN_NAMES for cell in cells)
        if is_padded_header and len(cells) > 1:
            cells = [cell.strip() for cell in cells]
        headers.append([cell for cell in cells if not cell.startswith(" ")])
    return headers
