"""The size check for xls files: BIFF8 records in the stream `Workbook` of an OLE compound file."""

from collections.abc import Iterator, Sequence
from struct import iter_unpack, unpack_from

from modeltell.corpus.tables.workbook_size.counter import WorkbookSizeCounter

MAX_SECTOR_NUMBER = 0xFFFFFFFA  # Higher values mark a free sector or the end of a chain.
DIRECTORY_ENTRY_BYTES = 128
MIN_REGULAR_STREAM_BYTES = 4096  # A shorter stream is stored elsewhere, and needs no check.
WORKBOOK_STREAM_NAME = "workbook\0".encode("utf-16-le")

BOF_RECORD, STRING_TABLE_RECORD, CONTINUE_RECORD, STRING_CELL_RECORD = 0x809, 0xFC, 0x3C, 0xFD
# These records start with a row and a column: Formula, MulRk, Number, Label, BoolErr and RK.
CELL_RECORDS = {STRING_CELL_RECORD, 0x06, 0xBD, 0x203, 0x204, 0x205, 0x27E}
UTF16_FLAG, PHONETIC_FLAG, RICH_TEXT_FLAG = 1, 4, 8


def check_xls_size(content: bytes) -> None:
    """Raise `ModeltellError` if the workbook exceeds a limit of `WorkbookSizeCounter`."""
    counter = WorkbookSizeCounter()
    string_sizes: list[int] = []
    for record_type, fragments in _iter_records(_read_workbook_stream(content)):
        if record_type == BOF_RECORD:
            counter.start_sheet()
        elif record_type == STRING_TABLE_RECORD:
            string_sizes = list(_measure_shared_strings(fragments))
        elif record_type in CELL_RECORDS:
            row_index, column_index = unpack_from("<HH", fragments[0])
            counter.add_cell(row_index + 1, column_index + 1)
            if record_type == STRING_CELL_RECORD:
                (string_index,) = unpack_from("<I", fragments[0], 6)
                counter.add_text(sum(string_sizes[string_index : string_index + 1]))


def _read_workbook_stream(content: bytes) -> bytes:
    """Return the stream `Workbook`, or no bytes if it is missing or short."""
    sector_bytes = 1 << unpack_from("<H", content, 30)[0]
    max_chain_length = len(content) // sector_bytes  # It ends a cyclic chain.

    def read_sector(number: int) -> bytes:
        return content[(number + 1) * sector_bytes : (number + 2) * sector_bytes]

    def parse_numbers(data: bytes) -> list[int]:
        return [number for (number,) in iter_unpack("<I", data)]

    # The header lists the first sectors of the allocation table, and a chain lists the others.
    table_sectors = parse_numbers(content[76:512])
    next_number, extension_count = unpack_from("<II", content, 68)
    for _ in range(min(extension_count, max_chain_length)):
        *numbers, next_number = parse_numbers(read_sector(next_number))
        table_sectors += numbers
    allocation_table = parse_numbers(b"".join(map(read_sector, table_sectors[:max_chain_length])))

    def read_chain(number: int) -> bytes:
        sectors: list[bytes] = []
        while number <= MAX_SECTOR_NUMBER and len(sectors) < max_chain_length:
            sectors.append(read_sector(number))
            number = allocation_table[number]
        return b"".join(sectors)

    directory = read_chain(unpack_from("<I", content, 48)[0])
    for offset in range(0, len(directory), DIRECTORY_ENTRY_BYTES):
        entry = directory[offset : offset + DIRECTORY_ENTRY_BYTES]
        if entry.lower().startswith(WORKBOOK_STREAM_NAME):
            first_sector, byte_count = unpack_from("<II", entry, 116)
            if byte_count >= MIN_REGULAR_STREAM_BYTES:
                return read_chain(first_sector)[:byte_count]
    return b""


def _iter_records(stream: bytes) -> Iterator[tuple[int, list[bytes]]]:
    """Yield each record's type, with its data and the data of the records that continue it."""
    current_type, fragments = 0, [b""]
    offset = 0
    while offset + 4 <= len(stream):
        record_type, byte_count = unpack_from("<HH", stream, offset)
        if record_type != CONTINUE_RECORD:
            yield current_type, fragments
            current_type, fragments = record_type, []
        fragments.append(stream[offset + 4 : offset + 4 + byte_count])
        offset += 4 + byte_count
    yield current_type, fragments


def _measure_shared_strings(fragments: Sequence[bytes]) -> Iterator[int]:
    """Yield the stored size of each shared string's characters.

    A string can span fragments. If its characters do, each further fragment starts with new flags.
    """
    offset = 8  # The table starts with two counts.
    character_count = text_bytes = trailer_bytes = 0
    for fragment in fragments:
        while offset < len(fragment):
            if character_count:
                flags = fragment[offset]
                offset += 1
            else:
                character_count, flags = unpack_from("<HB", fragment, offset)
                offset += 3
                text_bytes = trailer_bytes = 0
                if flags & RICH_TEXT_FLAG:
                    trailer_bytes += 4 * unpack_from("<H", fragment, offset)[0]
                    offset += 2
                if flags & PHONETIC_FLAG:
                    trailer_bytes += unpack_from("<I", fragment, offset)[0]
                    offset += 4
            character_bytes = 2 if flags & UTF16_FLAG else 1
            available_count = min(character_count, (len(fragment) - offset) // character_bytes)
            character_count -= available_count
            text_bytes += available_count * character_bytes
            offset += available_count * character_bytes
            if not character_count:
                offset += trailer_bytes
                yield text_bytes
        offset -= len(fragment)
