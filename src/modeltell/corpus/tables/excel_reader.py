"""A reader for Excel and OpenDocument workbooks."""

from collections.abc import Collection
from typing import IO

from modeltell.corpus.streams import ZIP_MAGIC, check_stream_size, peek_bytes
from modeltell.corpus.tables.grid_parser import (
    HEADER_SEARCH_ROW_COUNT,
    count_known_columns,
    count_nonblank_cells,
    find_header_index,
    parse_data_rows,
)
from modeltell.corpus.tables.table import InputTable, concatenate_tables, drop_blank_columns

SHEET_COLUMN = "sheet"


def read_workbook(stream: IO[bytes], extra_column_names: Collection[str]) -> InputTable:
    """Read the visible sheets that have a known column, or else the first non-empty sheet.

    Several sheets are concatenated, with each row's sheet name in the column `sheet`.

    Args:
        stream: An xlsx, xlsm, xls or ods file.
        extra_column_names: Normalized names that identify the header, besides the known ones.
    """
    check_stream_size(stream)
    _check_expanded_size(stream)
    sheets = _read_visible_sheets(stream, extra_column_names)
    recognized_sheets = {
        name: table
        for name, table in sheets.items()
        if count_known_columns(table.columns, extra_column_names)
    }
    if len(recognized_sheets) > 1:
        return _concatenate_sheets(recognized_sheets)
    return next(iter((recognized_sheets or sheets).values()), InputTable())


def _check_expanded_size(stream: IO[bytes]) -> None:
    """Raise `ModeltellError` if the workbook is too large once loaded. Rewind the stream."""
    from zipfile import ZipFile

    from modeltell.corpus.tables.workbook_size import ods, xls, xlsx

    if peek_bytes(stream, len(ZIP_MAGIC)) != ZIP_MAGIC:
        xls.check_xls_size(stream.read())
    else:
        with ZipFile(stream) as archive:
            if ods.CONTENT_MEMBER_NAME in archive.namelist():
                with archive.open(ods.CONTENT_MEMBER_NAME) as content_xml:
                    ods.check_ods_size(content_xml)
            else:
                xlsx.check_xlsx_size(archive)
    stream.seek(0)


def _read_visible_sheets(
    stream: IO[bytes], extra_column_names: Collection[str]
) -> dict[str, InputTable]:
    """Return the table in each visible, non-empty sheet, by sheet name."""
    import fastexcel

    workbook = fastexcel.read_excel(stream.read())
    tables = {}
    for name in workbook.sheet_names:
        sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        if not sheet.width or sheet.visible != "visible":
            continue
        rows = sheet.to_polars().rows()
        if any(map(count_nonblank_cells, rows)):
            header_index = find_header_index(rows[:HEADER_SEARCH_ROW_COUNT], extra_column_names)
            chunks = parse_data_rows(enumerate(rows, start=1), header_index, row_number_unit="row")
            tables[name] = drop_blank_columns(concatenate_tables(chunks))
    return tables


def _concatenate_sheets(sheets: dict[str, InputTable]) -> InputTable:
    combined = concatenate_tables(sheets.values())
    sheet_names = [name for name, table in sheets.items() for _ in range(len(table))]
    combined.columns.setdefault(SHEET_COLUMN, sheet_names)
    return combined
