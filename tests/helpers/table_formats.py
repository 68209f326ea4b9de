"""Encoders for table formats, and one small table in every supported format and dialect."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from importlib import import_module

import pandas as pd
import polars as pl
import xlsxwriter

from modeltell.corpus.streams import ZSTD_MODULE
from tests.helpers.files import encode_jsonl

TABLE_HEADER = ["text", "source", "prompt"]
TABLE_ROWS = [
    ['One, "two";\nthree | four', "1.5", "p1"],
    ["Café\tau lait", "007", "p2"],
    ["=1+1", "NA", "null"],
]
TABLE_RECORDS = [dict(zip(TABLE_HEADER, row, strict=True)) for row in TABLE_ROWS]
TABLE_JSONL = encode_jsonl(TABLE_RECORDS)


def encode_csv(rows, **dialect):
    buffer = io.StringIO(newline="")
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def encode_xlsx(**rows_by_sheet_name):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"strings_to_formulas": False}) as workbook:
        for sheet_name, rows in rows_by_sheet_name.items():
            sheet = workbook.add_worksheet(sheet_name)
            for row_index, row in enumerate(rows):
                sheet.write_row(row_index, 0, row)
    return buffer.getvalue()


def encode_zip(content_by_name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in content_by_name.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def replace_in_zip(archive_bytes, old_text, new_text):
    """Return a copy of an archive in whose members `old_text` is replaced."""
    archive = zipfile.ZipFile(io.BytesIO(archive_bytes))
    return encode_zip(
        {
            name: archive.read(name).replace(old_text.encode(), new_text.encode())
            for name in archive.namelist()
        }
    )


def _encode_with_polars(write_frame):
    buffer = io.BytesIO()
    write_frame(pl.DataFrame(TABLE_RECORDS), buffer)
    return buffer.getvalue()


TABLE_PARQUET = _encode_with_polars(pl.DataFrame.write_parquet)
TABLE_CSV = encode_csv([TABLE_HEADER, *TABLE_ROWS])
TABLE_CONTENT_BY_FILE_NAME = {
    "plain.csv": TABLE_CSV,
    "bom.CSV": "\ufeff" + TABLE_CSV,
    "semicolons.csv": encode_csv([TABLE_HEADER, *TABLE_ROWS], delimiter=";"),
    "sep-line.csv": "sep=;\n" + encode_csv([TABLE_HEADER, *TABLE_ROWS], delimiter=";"),
    "tabs.tsv": encode_csv([TABLE_HEADER, *TABLE_ROWS], delimiter="\t"),
    "tabs.txt": encode_csv([TABLE_HEADER, *TABLE_ROWS], delimiter="\t"),
    "mac.csv": TABLE_CSV.replace("\r\n", "\r").replace("\n", "\r"),
    "title.csv": encode_csv(
        [["Answers, March"], ["Source", "our logs"], [], TABLE_HEADER, *TABLE_ROWS]
    ),
    "blank-rows.csv": encode_csv(
        [[], TABLE_HEADER, TABLE_ROWS[0], ["", " ", ""], [], *TABLE_ROWS[1:], []]
    ),
    "padded-names.csv": encode_csv(
        [[" Text", "SOURCE ", "Prompt", ""], *([*row, ""] for row in TABLE_ROWS)]
    ),
    "index.csv": pd.DataFrame(TABLE_RECORDS).to_csv(),
    "list.json": json.dumps(TABLE_RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": TABLE_RECORDS}),
    "columns.json": pd.DataFrame(TABLE_RECORDS).to_json(),
    "split.json": pd.DataFrame(TABLE_RECORDS).to_json(orient="split"),
    "lists.json": json.dumps(pd.DataFrame(TABLE_RECORDS).to_dict("list")),
    "lines.json": TABLE_JSONL,
    "lines.jsonl": "\ufeff" + TABLE_JSONL.replace("\n", "\r\n\r\n"),
    "pretty.jsonl": "\n".join(json.dumps(record, indent=1) for record in TABLE_RECORDS),
    "sheet.xlsx": encode_xlsx(notes=[["Read me"]], data=[["Title"], [], TABLE_HEADER, *TABLE_ROWS]),
    "table.parquet": TABLE_PARQUET,
    "table.feather": _encode_with_polars(pl.DataFrame.write_ipc),
    "table.parquet.gz": gzip.compress(TABLE_PARQUET),
    "table.csv.gz": gzip.compress(TABLE_CSV.encode()),
    "table.csv.bz2": bz2.compress(TABLE_CSV.encode()),
    "table.jsonl.xz": lzma.compress(TABLE_JSONL.encode()),
    "table.jsonl.zst": import_module(ZSTD_MODULE).compress(TABLE_JSONL.encode()),
    "table.zip": encode_zip({"table.csv": TABLE_CSV, "__MACOSX/._table.csv": "x"}),
    "glob [characters].csv": TABLE_CSV,
}
