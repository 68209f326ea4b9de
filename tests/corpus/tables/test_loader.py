"""Tests that every table format and dialect gives the same samples, and of invalid tables."""

import csv
import json
from contextlib import suppress

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltell import ModeltellError, read_corpus
from modeltell.corpus.tables.loader import read_table_as_dataframe
from modeltell.corpus.text_normalization import normalize_text
from tests.helpers.files import write_file
from tests.helpers.table_formats import (
    TABLE_CONTENT_BY_FILE_NAME,
    TABLE_CSV,
    TABLE_HEADER,
    TABLE_JSONL,
    TABLE_RECORDS,
    TABLE_ROWS,
    encode_csv,
    encode_xlsx,
    encode_zip,
)

TEXT_STRATEGY = st.text(
    st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from(',;"\t\r\n|')
)
LABEL_STRATEGY = st.sampled_from(["1.5", "007", "NA", "null", "1e3", "true", "a b", "text", "é"])
ROWS_STRATEGY = st.lists(
    st.tuples(TEXT_STRATEGY, LABEL_STRATEGY, LABEL_STRATEGY), min_size=1, max_size=6
)


def convert_to_rows(corpus):
    return [[normalize_text(sample.text), sample.source, sample.prompt] for sample in corpus]


@pytest.mark.parametrize("file_name", TABLE_CONTENT_BY_FILE_NAME)
def test_read_corpus_is_invariant_to_table_format(tmp_path, file_name):
    path = write_file(tmp_path, file_name, TABLE_CONTENT_BY_FILE_NAME[file_name])
    corpus = read_corpus(path)
    assert convert_to_rows(corpus) == TABLE_ROWS
    assert [sample.id for sample in corpus] == ["1", "2", "3"]
    assert read_table_as_dataframe(path)["source"].to_list() == ["1.5", "007", "NA"]


@pytest.mark.parametrize("frame_class", [pl.DataFrame, pl.LazyFrame, pd.DataFrame])
def test_read_corpus_accepts_dataframe(frame_class):
    assert convert_to_rows(read_corpus(frame_class(TABLE_RECORDS))) == TABLE_ROWS


def test_read_corpus_converts_pandas_nulls_mixed_types_and_index():
    frame = pd.DataFrame({"text": ["a", None], "source": [1, "b"], "id": ["x", "y"]})
    corpus = read_corpus(frame.set_index("id"))
    fields = [(sample.id, sample.text, sample.source) for sample in corpus]
    assert fields == [("x", "a", "1"), ("y", "", "b")]


def test_read_corpus_preserves_number_literals(tmp_path):
    jsonl = '{"text": 12, "source": 1.10}\n{"text": NaN, "source": 3}\n'
    corpus = read_corpus(write_file(tmp_path, "a.jsonl", jsonl))
    assert convert_to_rows(corpus) == [["12", "1.10", None], ["", "3", None]]

    workbook = encode_xlsx(data=[["text", "source"], ["a", 4], ["b", 3.5]])
    assert list(read_corpus(write_file(tmp_path, "a.xlsx", workbook)).source_counts) == ["3.5", "4"]


def test_read_corpus_uses_sheet_names_as_sources(tmp_path):
    workbook = encode_xlsx(gpt=[["text"], ["a"]], claude=[["Text"], ["b"]])
    corpus = read_corpus(write_file(tmp_path, "a.xlsx", workbook))
    assert convert_to_rows(corpus) == [["a", "gpt", None], ["b", "claude", None]]


def test_read_corpus_accepts_unquoted_tsv(tmp_path):
    path = write_file(tmp_path, "a.tsv", 'text\tsource\n"Hi," she said\ta\n"Open\tb\n')
    assert [sample.text for sample in read_corpus(path)] == ['"Hi," she said', '"Open']


def test_read_corpus_skips_blank_rows_but_not_empty_texts(tmp_path, caplog):
    corpus = read_corpus(write_file(tmp_path, "a.csv", "text,source\na,x\n,\n\n,y\n"))
    assert convert_to_rows(corpus) == [["a", "x", None], ["", "y", None]]
    assert "skipped 2 rows with only blank cells" in caplog.text


def test_single_column_csv_is_not_split_at_delimiters(tmp_path):
    path = write_file(tmp_path, "a.csv", 'prompt\nA cat, asleep; in oil\n"Two\nlines"\n')
    frame = read_table_as_dataframe(path)
    assert frame["prompt"].to_list() == ["A cat, asleep; in oil", "Two\nlines"]


def test_data_row_with_known_column_name_is_not_header(tmp_path):
    path = write_file(tmp_path, "a.csv", "left;right;won\nx;y;model_a\ny;x;tie\n")
    frame = read_table_as_dataframe(path)
    assert (frame.columns, frame.height) == (["left", "right", "won"], 2)


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("a.csv", "text,source\na,x\n\nb, c,y\nd,z\n", "line 4: 3 cells, but the header has 2"),
        ("a.jsonl", '{"text":"a"}\n{"text":"b\n{"text":"d"}\n', "line 2: not valid JSON"),
        ("a.jsonl", '{"text":"a"}\n' + "[" * 10**5 + '\n{"text":"d"}', "line 2: nested too"),
        ("a.json", '[{"text":"a"}, [1], {"text":"d"}]', "record 2: not an object"),
    ],
    ids=["extra-cell", "invalid-json", "deep-nesting", "list-record"],
)
def test_malformed_row_affects_only_its_sample(tmp_path, file_name, content, expected_message):
    path = write_file(tmp_path, file_name, content)
    first, malformed, last = read_corpus(path, labelled=False)
    assert (first.text, last.text, last.id) == ("a", "d", "3")
    assert expected_message in malformed.problem
    with pytest.raises(ModeltellError, match=expected_message):
        read_table_as_dataframe(path)


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("a.csv", TABLE_CSV.encode("cp1252"), "save it as UTF-8"),
        ("a.csv", TABLE_CSV.encode("utf-16"), "save it as UTF-8"),
        ("a.jsonl", TABLE_JSONL.encode("utf-16-le"), "save it as UTF-8"),
        ("a.csv", 'text,source\n"open,x\nb,y\n', "line 2: a quote is not closed"),
        ("a.csv", "", "contains no samples"),
        ("a.csv", "text,source\n", "contains no samples"),
        ("a.csv", "foo,bar\n1,2\n", "among foo, bar; name it with columns={'text': 'NAME'}"),
        ("a.csv", "text,Text,source\na,b,c\n", "two columns are named 'text'"),
        ("a.csv", "text,source\na,x\nb,\n", "sample 2 has no source"),
        ("a.json", '[\n{"text": "a",}\n]', "line 2: not valid JSON"),
        ("a.json", '{"train": [{"text": "a"}], "test": [{"text": "b"}]}', "several lists"),
        ("a.parquet", TABLE_CONTENT_BY_FILE_NAME["table.parquet"][:-20], "not a readable table"),
        ("a.xlsx", TABLE_CONTENT_BY_FILE_NAME["sheet.xlsx"][:-50], "not a readable table"),
        ("a.csv.gz", TABLE_CONTENT_BY_FILE_NAME["table.csv.gz"][:-9], "not a readable table"),
        ("a.zip", encode_zip({"a.csv": TABLE_CSV, "b.csv": TABLE_CSV}), "extract it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_corpus_error_names_file_and_cause(tmp_path, file_name, content, expected_message):
    with pytest.raises(ModeltellError, match=f"{file_name}: .*{expected_message}") as exc_info:
        read_corpus(write_file(tmp_path, file_name, content))
    assert "\n" not in str(exc_info.value)


@given(
    rows=ROWS_STRATEGY,
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    preamble=st.sampled_from(["", "\ufeff", "My export\r\n\r\n"]),
)
def test_delimited_table_round_trips(tmp_path, rows, delimiter, quoting, preamble):
    content = preamble + encode_csv([TABLE_HEADER, *rows], delimiter=delimiter, quoting=quoting)
    corpus = read_corpus(write_file(tmp_path, "a.csv", content))
    assert convert_to_rows(corpus) == [[normalize_text(text), *labels] for text, *labels in rows]


@given(rows=ROWS_STRATEGY, is_json_lines=st.booleans(), ensure_ascii=st.booleans())
def test_json_table_round_trips(tmp_path, rows, is_json_lines, ensure_ascii):
    records = [dict(zip(TABLE_HEADER, row, strict=True)) for row in rows]
    documents = records if is_json_lines else [records]
    content = "\n".join(json.dumps(document, ensure_ascii=ensure_ascii) for document in documents)
    corpus = read_corpus(write_file(tmp_path, "a.jsonl" if is_json_lines else "a.json", content))
    assert [(sample.text, sample.source, sample.prompt) for sample in corpus] == rows


@pytest.mark.parametrize(
    "file_name", ["plain.csv", "list.json", "lines.jsonl", "sheet.xlsx", "table.parquet"]
)
@given(data=st.data())
def test_read_corpus_reads_or_rejects_corrupt_table(tmp_path, file_name, data):
    path = write_file(tmp_path, file_name, TABLE_CONTENT_BY_FILE_NAME[file_name])
    content = bytearray(path.read_bytes())
    offset = data.draw(st.integers(0, len(content)))
    content[offset : offset + data.draw(st.integers(0, 8))] = data.draw(st.binary(max_size=8))
    path.write_bytes(content)
    with suppress(ModeltellError):
        assert len(read_corpus(path, labelled=False)) > 0
