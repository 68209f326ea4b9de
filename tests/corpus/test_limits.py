"""Tests of the limits on the size of inputs."""

import gzip
import io
import os

import docx
import polars as pl
import pytest

import modeltell
from modeltell import Corpus, ModeltellError, Sample, read_corpus
from modeltell.corpus.limits import (
    MAX_DOCX_XML_NODES,
    MAX_SAMPLE_BYTES,
    MAX_TABLE_BYTES,
    MAX_TEXT_CHARACTERS,
)
from tests.helpers.files import write_file
from tests.helpers.synthetic_corpora import make_text
from tests.helpers.table_formats import replace_in_zip

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs FIFOs and sparse files")


def write_sparse_file(path, byte_count):
    with path.open("wb") as file:
        file.truncate(byte_count)
    return path


def test_identify_returns_errors_for_oversized_texts(text_attributor, tmp_path):
    long_text = "a " * MAX_TEXT_CHARACTERS
    write_file(tmp_path, "long.txt.gz", gzip.compress(long_text.encode()))
    docx.Document().save(template := io.BytesIO())
    paragraphs_xml = "<w:body>" + "<w:p/>" * MAX_DOCX_XML_NODES
    write_file(
        tmp_path, "long.docx", replace_in_zip(template.getvalue(), "<w:body>", paragraphs_xml)
    )
    write_sparse_file(tmp_path / "oversized.txt", MAX_SAMPLE_BYTES + 1)

    inputs = [tmp_path, long_text, make_text("alpha", 900)]
    *error_results, valid_result = text_attributor.identify(inputs)

    assert [result.verdict for result in error_results] == ["error"] * 4
    assert all("the limit" in result.reason for result in error_results)
    assert valid_result.source == "alpha"


def test_identify_does_not_read_fifo_or_oversized_image(image_attributor, tmp_path):
    os.mkfifo(tmp_path / "fifo.png")
    write_sparse_file(tmp_path / "oversized.png", MAX_SAMPLE_BYTES + 1)
    fifo_result, oversized_result = image_attributor.identify(tmp_path)
    assert fifo_result.reason == "not a regular file"
    assert "limit of 500 MB" in oversized_result.reason


def test_read_corpus_rejects_oversized_table_file(tmp_path):
    with pytest.raises(ModeltellError, match="limit of 2,000 MB"):
        read_corpus(write_sparse_file(tmp_path / "oversized.csv", MAX_TABLE_BYTES + 1))


def test_read_corpus_limits_decompressed_table_size(tmp_path, monkeypatch):
    monkeypatch.setattr("modeltell.corpus.tables.loader.MAX_TABLE_BYTES", 10**6)
    path = write_file(tmp_path, "a.csv.gz", gzip.compress(b"text\n" * 10**6))
    with pytest.raises(ModeltellError, match="limit of 1 MB"):
        read_corpus(path)


@pytest.mark.parametrize("suffix", ["csv", "ndjson", "parquet"])
def test_read_corpus_limits_row_count(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("modeltell.corpus.tables.table.MAX_TABLE_ROWS", 10)
    path = tmp_path / f"a.{suffix}"
    getattr(pl.DataFrame({"text": ["a"] * 11}), f"write_{suffix}")(path)
    with pytest.raises(ModeltellError, match="limit of 10 rows"):
        read_corpus(path)


@pytest.mark.parametrize("write_frame", [pl.DataFrame.write_parquet, pl.DataFrame.write_ipc])
@pytest.mark.parametrize(
    ("cell", "dtype"),
    [
        ("a" * 10_000, pl.String),
        ("a" * 10_000, pl.Categorical),
        (b"a" * 10_000, pl.Binary),
        ([{"content": "a" * 10_000}], None),
    ],
    ids=["string", "categorical", "binary", "nested"],
)
def test_read_corpus_limits_size_of_repeated_values(
    tmp_path, monkeypatch, write_frame, cell, dtype
):
    monkeypatch.setattr("modeltell.corpus.tables.arrow_reader.MAX_TABLE_BYTES", 10**6)
    frame = pl.DataFrame({"text": pl.Series([cell] * 101, dtype=dtype)})
    write_frame(frame, tmp_path / "table", compression="zstd")
    with pytest.raises(ModeltellError, match="limit of 1 MB"):
        read_corpus(tmp_path / "table")


def test_fit_limits_source_count():
    samples = tuple(Sample(id=str(i), content="a", source=str(i)) for i in range(1001))
    with pytest.raises(ModeltellError, match="limit is 1,000"):
        modeltell.fit(Corpus("text", samples))
