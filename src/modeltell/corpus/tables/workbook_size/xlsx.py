"""The size check for xlsx and xlsm files. A sheet's declared dimensions may be wrong."""

import re
from array import array
from collections.abc import Sequence
from functools import lru_cache
from typing import IO
from zipfile import ZipFile

from modeltell.corpus.tables.workbook_size.counter import (
    COLUMN_LETTER_COUNT,
    WorkbookSizeCounter,
    iter_xml_chunks,
)

# The groups are the tag name, the column letters and row digits of the optional `r` attribute, and
# the remaining attributes.
CELL_OR_ROW_TAG_PATTERN = re.compile(
    rb"""<(?:\w+:)?(c|row)(?=[\s/>])(?:[^<>]*?\sr\s*=\s*["']([A-Za-z]*)(\d+))?([^<>]*)"""
)
STRING_INDEX_PATTERN = re.compile(rb"""t\s*=\s*["']s["'][^<>]*>\s*<(?:\w+:)?v>\s*(\d+)""")
STRING_ITEM_TAG_PATTERN = re.compile(rb"<(?:\w+:)?si[\s/>]")
STRING_SIZE_BYTES = 24  # The memory that a shared string occupies even if it is empty.


def check_xlsx_size(archive: ZipFile) -> None:
    """Raise `ModeltellError` if the workbook exceeds a limit of `WorkbookSizeCounter`."""
    names = [name for name in archive.namelist() if name.lower().endswith(".xml")]
    string_table_name = next((name for name in names if "sharedstrings" in name.lower()), None)
    string_sizes: Sequence[int] = ()
    if string_table_name:
        names.remove(string_table_name)
        with archive.open(string_table_name) as strings_xml:
            string_sizes = _measure_shared_strings(strings_xml)
    counter = WorkbookSizeCounter()
    for name in names:
        with archive.open(name) as sheet_xml:
            _count_sheet(sheet_xml, string_sizes, counter)


def _measure_shared_strings(strings_xml: IO[bytes]) -> Sequence[int]:
    """Return the size of each shared string's XML element, which bounds the size of its text."""
    counter = WorkbookSizeCounter()
    sizes = array("q", [0])  # The first entry is for the XML before the first string.
    for chunk in iter_xml_chunks(strings_xml):
        continuation, *items = STRING_ITEM_TAG_PATTERN.split(chunk)
        sizes[-1] += len(continuation)
        sizes.extend(map(len, items))
        counter.add_text(len(chunk) + STRING_SIZE_BYTES * len(items))
    return sizes[1:]


def _count_sheet(
    sheet_xml: IO[bytes], string_sizes: Sequence[int], counter: WorkbookSizeCounter
) -> None:
    """Count one sheet. A row or cell without an address follows the previous one."""
    counter.start_sheet()
    row_number = column_number = 0
    for chunk in iter_xml_chunks(sheet_xml):
        width = height = 0
        for tag, column_letters, row_digits, attributes in CELL_OR_ROW_TAG_PATTERN.findall(chunk):
            if tag == b"row":
                row_number = int(row_digits or row_number + 1)
                column_number = 0
                continue
            column_number = _parse_column_letters(column_letters) or column_number + 1
            if not attributes.endswith(b"/"):  # An empty cell has only a style, and is not loaded.
                width = max(width, column_number)
                height = max(height, int(row_digits or row_number))
        counter.add_cell(height, width)
        indices = map(int, STRING_INDEX_PATTERN.findall(chunk))
        counter.add_text(sum(string_sizes[i] for i in indices if i < len(string_sizes)))


@lru_cache(maxsize=1000)
def _parse_column_letters(letters: bytes) -> int:
    """Return a column's number: 1 for `A`, 27 for `AA`, and 0 for no letters."""
    if not letters:
        return 0
    last_digit = letters.upper()[-1] - ord("A") + 1
    return COLUMN_LETTER_COUNT * _parse_column_letters(letters[:-1]) + last_digit
