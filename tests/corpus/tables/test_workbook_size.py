"""Tests that an oversized workbook is rejected before it is loaded."""

from struct import pack

import pytest
import xlsxwriter

from modeltell import ModeltellError
from modeltell.corpus.loader import read_samples
from modeltell.corpus.streams import OLE_MAGIC
from modeltell.corpus.tables.loader import read_table_as_dataframe
from tests.helpers.files import write_file
from tests.helpers.table_formats import encode_xlsx, encode_zip, replace_in_zip

LONG_TEXT = "ab" * 16_000
SECTOR_BYTES = 512
END_OF_CHAIN = 0xFFFFFFFE


def encode_repeated_xlsx(row_count):
    rows_xml = '<row><c t="s"><v>1</v></c></row>' * (row_count - 1)
    content = encode_xlsx(data=[["text"], [LONG_TEXT]])
    return replace_in_zip(content, "</sheetData>", f"{rows_xml}</sheetData>")


def encode_repeated_ods(row_count, paragraph_xml=LONG_TEXT):
    """Encode a header, a repeated row, and the empty rows with which LibreOffice ends a sheet."""
    cell_xml = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    empty_cells_xml = '<table:table-cell table:number-columns-repeated="1023"/>'
    rows_xml = "".join(
        f'<table:table-row table:number-rows-repeated="{count}">{cells_xml}</table:table-row>'
        for count, cells_xml in [
            (1, cell_xml.format("text") + empty_cells_xml),
            (row_count, cell_xml.format(paragraph_xml)),
            (1_000_000, empty_cells_xml),
        ]
    )
    return encode_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f'<table:table table:name="data">{rows_xml}</table:table>',
        }
    )


def encode_repeated_xls(row_count):
    """Encode a workbook whose long shared string spans several records."""

    def encode_record(record_type, data=b""):
        return pack("<HH", record_type, len(data)) + data

    def encode_start(substream_type):
        return encode_record(0x809, pack("<HH12x", 0x600, substream_type))

    fragments = [b"\0" + LONG_TEXT[i : i + 8000].encode() for i in range(0, len(LONG_TEXT), 8000)]
    table_start = pack("<IIHB4sH", 2, 2, 4, 0, b"text", len(LONG_TEXT))
    tail = encode_record(0xFC, table_start + fragments[0])
    tail += b"".join(encode_record(0x3C, fragment) for fragment in fragments[1:])
    tail += encode_record(0x0A)
    sheet_offset = len(encode_start(5)) + 16 + len(tail)
    stream = encode_start(5) + encode_record(0x85, pack("<IHBB4s", sheet_offset, 0, 4, 0, b"data"))
    stream += tail + encode_start(0x10)
    for row in range(row_count + 1):
        stream += encode_record(0xFD, pack("<HHHI", row, 0, 0, min(row, 1)))
    return encode_compound_file(stream + encode_record(0x0A))


def encode_compound_file(stream):
    """Store the stream `Workbook`, after eight sectors of allocation table and one of directory."""
    sector_count = -(-len(stream) // SECTOR_BYTES)
    chain = [*[END_OF_CHAIN] * 9, *range(10, 9 + sector_count), END_OF_CHAIN]
    header = OLE_MAGIC + pack("<4s16x5H6x", b"\xa1\xb1\x1a\xe1", 0x3E, 3, 0xFFFE, 9, 6)
    header += pack("<17I", 0, 8, 8, 0, 4096, END_OF_CHAIN, 0, END_OF_CHAIN, 0, *range(8))
    directory = b"".join(
        pack("<116sIQ", name.encode("utf-16-le"), first_sector, size)
        for name, first_sector, size in [
            ("Root Entry", END_OF_CHAIN, 0),
            ("Workbook", 9, len(stream)),
        ]
    )
    return (
        header.ljust(SECTOR_BYTES, b"\xff")
        + pack(f"<{len(chain)}I", *chain).ljust(8 * SECTOR_BYTES, b"\xff")
        + directory.ljust(SECTOR_BYTES, b"\0")
        + stream.ljust(sector_count * SECTOR_BYTES, b"\0")
    )


@pytest.mark.parametrize("encode", [encode_repeated_xlsx, encode_repeated_ods, encode_repeated_xls])
def test_repeated_string_counts_once_per_cell(tmp_path, encode):
    small_path = write_file(tmp_path, "small", encode(3))
    assert read_table_as_dataframe(small_path)["text"].to_list() == [LONG_TEXT] * 3
    with pytest.raises(ModeltellError, match="limit of 500 MB of text"):
        read_table_as_dataframe(write_file(tmp_path, "large", encode(16_000)))


@pytest.mark.parametrize(
    ("row_count", "paragraph_xml", "expected_message"),
    [(1000, 'a<text:s text:c="600000"/>', "limit of 500 MB"), (30_000_000, "", "A30000001")],
)
def test_ods_repeat_counts_are_limited(tmp_path, row_count, paragraph_xml, expected_message):
    path = write_file(tmp_path, "a.ods", encode_repeated_ods(row_count, paragraph_xml))
    with pytest.raises(ModeltellError, match=expected_message):
        read_table_as_dataframe(path)


def test_distant_cell_without_value_is_ignored(tmp_path):
    rows_xml = '<row r="900000"><c r="XFD900000" s="0"/></row></sheetData>'
    content = replace_in_zip(encode_xlsx(data=[["text"], ["a"]]), "</sheetData>", rows_xml)
    assert read_table_as_dataframe(write_file(tmp_path, "a.xlsx", content)).rows() == [("a",)]


def test_sheet_with_distant_cell_is_rejected(tmp_path):
    path = tmp_path / "a.xlsx"
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", "text")
        sheet.write("XFD10000", "x")
    with pytest.raises(ModeltellError, match="extends to XFD10000"):
        read_table_as_dataframe(path)


@pytest.mark.parametrize(
    ("rows_xml", "last_cell"),
    [
        ('<row r="900000"><c r="XFD900000"><v>1</v></c></row>', "XFD900000"),
        ("<row/>" * 9998 + "<row>" + "<c><v>1</v></c>" * 16384 + "</row>", "XFD10000"),
    ],
    ids=["explicit-addresses", "implicit-addresses"],
)
def test_sheet_with_understated_dimensions_is_rejected(tmp_path, rows_xml, last_cell):
    content = replace_in_zip(
        encode_xlsx(data=[["text"]]), "</sheetData>", f"{rows_xml}</sheetData>"
    )
    path = write_file(tmp_path, "a.xlsx", content)
    with pytest.raises(ModeltellError, match=f"extends to {last_cell},"):
        list(read_samples(path, "text", is_streaming=True))
