"""The uncompressed size that a Parquet or Feather file declares, read without decompressing it.

Polars and arro3 do not expose these sizes, so the few fields that hold them are parsed here.
"""

import io
import struct
from typing import IO, Any

PARQUET_TRAILER_BYTES = 8  # the length of the footer, and the magic number
FEATHER_TRAILER_BYTES = 10

# Type codes of Thrift's compact protocol.
THRIFT_BOOLEANS = (1, 2)
THRIFT_BYTE, THRIFT_DOUBLE, THRIFT_BINARY, THRIFT_STRUCT = 3, 7, 8, 12
THRIFT_INTEGERS = (4, 5, 6)
THRIFT_LISTS = (9, 10)
# Field IDs of parquet.thrift.
ROW_GROUPS_FIELD, COLUMNS_FIELD, COLUMN_METADATA_FIELD, UNCOMPRESSED_SIZE_FIELD = 4, 1, 3, 6

# Field indices of Arrow's File.fbs and Message.fbs.
DICTIONARIES_SLOT, RECORD_BATCHES_SLOT = 2, 3
HEADER_SLOT, DICTIONARY_DATA_SLOT, BUFFERS_SLOT, COMPRESSION_SLOT = 2, 1, 2, 3
BLOCK_STRUCT = struct.Struct("<qi4xq")  # the offset, the metadata's length and the body's length
BUFFER_STRUCT = struct.Struct("<qq")  # the offset in the body, and the length
CONTINUATION_MARKER = b"\xff\xff\xff\xff"


def read_parquet_size(stream: IO[bytes]) -> int:
    """Return the sum of the uncompressed sizes of all column chunks, and rewind `stream`."""
    trailer_offset = stream.seek(-PARQUET_TRAILER_BYTES, io.SEEK_END)
    (footer_length,) = struct.unpack("<I", stream.read(4))
    stream.seek(trailer_offset - footer_length)
    metadata = _ThriftReader(stream.read(footer_length)).read_struct()
    stream.seek(0)
    return sum(
        column[COLUMN_METADATA_FIELD][UNCOMPRESSED_SIZE_FIELD]
        for row_group in metadata[ROW_GROUPS_FIELD]
        for column in row_group[COLUMNS_FIELD]
    )


def read_feather_size(content: bytes) -> int:
    """Return the sum of the uncompressed sizes of the compressed buffers in an Arrow IPC file."""
    trailer_offset = len(content) - FEATHER_TRAILER_BYTES
    footer = _follow_offset(content, trailer_offset - _read_integer(content, trailer_offset, "<i"))
    total_size = 0
    for slot in (DICTIONARIES_SLOT, RECORD_BATCHES_SLOT):
        for offset, metadata_length, _ in _read_structs(content, footer, slot, BLOCK_STRUCT):
            prefix_length = 8 if content.startswith(CONTINUATION_MARKER, offset) else 4
            message = _follow_offset(content, offset + prefix_length)
            batch = _find_child(content, message, HEADER_SLOT)
            if slot == DICTIONARIES_SLOT:
                batch = _find_child(content, batch, DICTIONARY_DATA_SLOT)
            if _find_child(content, batch, COMPRESSION_SLOT):
                # A compressed buffer begins with its uncompressed length.
                total_size += sum(
                    max(0, _read_integer(content, offset + metadata_length + start, "<q"))
                    for start, length in _read_structs(content, batch, BUFFERS_SLOT, BUFFER_STRUCT)
                    if length
                )
    return total_size


class _ThriftReader:
    """Decodes the subset of Thrift's compact protocol that a Parquet footer uses."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._position = 0

    def read_struct(self) -> dict[int, Any]:
        """Return the fields by ID. Values other than integers, lists and structs are None."""
        fields, field_id = {}, 0
        while header := self._read_byte():
            id_increment, type_code = divmod(header, 16)
            field_id = field_id + id_increment if id_increment else self._read_signed_integer()
            # A boolean field is encoded in its header.
            fields[field_id] = None if type_code in THRIFT_BOOLEANS else self._read_value(type_code)
        return fields

    def _read_value(self, type_code: int) -> Any:
        if type_code in THRIFT_INTEGERS:
            return self._read_signed_integer()
        if type_code == THRIFT_STRUCT:
            return self.read_struct()
        if type_code in THRIFT_LISTS:
            length, item_type_code = divmod(self._read_byte(), 16)
            length = self._read_unsigned_integer() if length == 15 else length
            return [self._read_value(item_type_code) for _ in range(length)]
        if type_code in (*THRIFT_BOOLEANS, THRIFT_BYTE):
            self._read_byte()
        elif type_code in (THRIFT_BINARY, THRIFT_DOUBLE):
            skipped_count = 8 if type_code == THRIFT_DOUBLE else self._read_unsigned_integer()
            self._position += skipped_count
            if self._position > len(self._content):
                raise ValueError("a value extends past the end of the footer")
        else:
            raise ValueError(f"unexpected Thrift type code {type_code}")
        return None

    def _read_byte(self) -> int:
        self._position += 1
        return self._content[self._position - 1]

    def _read_unsigned_integer(self) -> int:
        value = 0
        for shift in range(0, 64, 7):
            byte = self._read_byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return value

    def _read_signed_integer(self) -> int:
        zigzag_value = self._read_unsigned_integer()
        return (zigzag_value >> 1) ^ -(zigzag_value & 1)


def _read_integer(content: bytes, position: int, format_code: str) -> int:
    return int(struct.unpack_from(format_code, content, position)[0])


def _follow_offset(content: bytes, position: int) -> int:
    return position + _read_integer(content, position, "<I")


def _find_child(content: bytes, table: int, slot: int) -> int:
    """Return the position of the table or vector in a FlatBuffers table's field, or 0 if absent."""
    vtable = table - _read_integer(content, table, "<i")
    entry_offset = 4 + 2 * slot
    if entry_offset >= _read_integer(content, vtable, "<H"):
        return 0
    field_offset = _read_integer(content, vtable + entry_offset, "<H")
    return field_offset and _follow_offset(content, table + field_offset)


def _read_structs(content: bytes, table: int, slot: int, layout: struct.Struct) -> list[Any]:
    if not (vector := _find_child(content, table, slot)):
        return []
    start = vector + 4
    stop = start + _read_integer(content, vector, "<I") * layout.size
    return list(layout.iter_unpack(content[start:stop]))
