"""The limits on a workbook's size in memory, which is counted before the workbook is loaded.

A sheet is loaded as a dense rectangle, with a copy of a shared or repeated string in each cell, so
a small file can exhaust the memory. The loader is native code, which would then abort the process.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from string import ascii_uppercase
from typing import IO

from modeltell.corpus.limits import MAX_WORKBOOK_CELLS, MAX_WORKBOOK_TEXT_BYTES
from modeltell.corpus.streams import READ_CHUNK_BYTES
from modeltell.errors import ModeltellError

MAX_TAG_BYTES = 1_000
COLUMN_LETTER_COUNT = len(ascii_uppercase)


@dataclass
class WorkbookSizeCounter:
    """A running count of cells and text. It raises `ModeltellError` once a limit is exceeded.

    Attributes:
        width: The last column of the current sheet that has a value.
        height: The last row of the current sheet that has a value.
        earlier_cell_count: The number of cells in the rectangles of the earlier sheets.
        text_bytes: The total size of the cells' texts.
    """

    width: int = 0
    height: int = 0
    earlier_cell_count: int = 0
    text_bytes: int = 0

    def start_sheet(self) -> None:
        self.earlier_cell_count += self.width * self.height
        self.width = self.height = 0

    def add_cell(self, row_number: int, column_number: int) -> None:
        """Extend the current sheet's rectangle to a cell at a 1-based position."""
        self.width, self.height = max(self.width, column_number), max(self.height, row_number)
        if self.earlier_cell_count + self.width * self.height > MAX_WORKBOOK_CELLS:
            raise ModeltellError(
                f"a sheet extends to {_format_column_letters(self.width)}{self.height}, which "
                f"exceeds the limit of {MAX_WORKBOOK_CELLS:,} cells per workbook",
                hint="delete the unused rows and columns, or save it as CSV",
            )

    def add_text(self, byte_count: int) -> None:
        self.text_bytes += byte_count
        if self.text_bytes > MAX_WORKBOOK_TEXT_BYTES:
            raise ModeltellError(
                f"its cells expand to more than the limit of {MAX_WORKBOOK_TEXT_BYTES // 10**6} MB "
                "of text per workbook",
                hint="split it, or save it as CSV",
            )


def iter_xml_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield the stream in chunks that do not split any tag of up to `MAX_TAG_BYTES`."""
    remainder = b""
    while data := stream.read(READ_CHUNK_BYTES):
        buffer = remainder + data
        split_index = buffer.rfind(b"<", -MAX_TAG_BYTES)
        if split_index < 0:
            split_index = len(buffer)
        yield buffer[:split_index]
        remainder = buffer[split_index:]
    yield remainder


def _format_column_letters(column_number: int) -> str:
    """Return a column's letters: `A` for 1 and `AA` for 27."""
    if not column_number:
        return ""
    prefix_number, letter_index = divmod(column_number - 1, COLUMN_LETTER_COUNT)
    return _format_column_letters(prefix_number) + ascii_uppercase[letter_index]
