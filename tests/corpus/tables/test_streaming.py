"""Tests that a streamed table gives the same samples as a loaded one, in constant memory."""

import gzip
import io
import json
import tracemalloc

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltell import ModeltellError
from modeltell.corpus.loader import read_samples
from modeltell.corpus.tables import arrow_reader, schema_inference, table
from tests.helpers.chat_records import ASSISTANT_MESSAGE, CHAT_COMPLETION, USER_MESSAGE
from tests.helpers.files import encode_jsonl, write_file, write_file_tree
from tests.helpers.synthetic_corpora import make_text
from tests.helpers.table_formats import TABLE_CONTENT_BY_FILE_NAME, encode_csv

COLUMN_NAME_STRATEGY = st.sampled_from(
    ["text", "Text", "output", "answer", "id", "model", "prompt", "uid", ""]
)
CELL_STRATEGY = st.sampled_from([None, None, "a", "a", "b", '["c"]', 'say "d'])


@pytest.fixture(autouse=True)
def two_row_chunks(monkeypatch):
    """Lower the chunk sizes, so that tables of a few rows are streamed in two passes."""
    monkeypatch.setattr(table, "CHUNK_ROW_COUNT", 2)
    monkeypatch.setattr(schema_inference, "MAX_BUFFERED_CHUNKS", 1)
    monkeypatch.setattr(arrow_reader, "MAX_UNBATCHED_ROWS", 0)
    monkeypatch.setattr(arrow_reader, "MAX_BATCH_ROWS", 2)


def stream_samples(path):
    return list(read_samples(path, "text", is_streaming=True))


def load_samples(path):
    return list(read_samples(path, "text", is_streaming=False))


def read_samples_or_error(path, is_streaming):
    """Return the samples, or the error message, so that failures can be compared too."""
    try:
        return list(read_samples(path, "text", is_streaming=is_streaming))
    except ModeltellError as error:
        return str(error)


def encode_parquet_with_corrupt_last_row_group():
    buffer = io.BytesIO()
    frame = pl.DataFrame({"text": [f"text {index}" for index in range(40)]})
    frame.write_parquet(buffer, compression="uncompressed", row_group_size=8)
    return buffer.getvalue().replace(b"text 37", b"\xff" * 7)


# `read_samples` reads a .txt file as one document.
@pytest.mark.parametrize(
    "file_name", [name for name in TABLE_CONTENT_BY_FILE_NAME if name != "tabs.txt"]
)
def test_streaming_equals_loading_for_each_format(tmp_path, file_name):
    path = write_file(tmp_path, file_name, TABLE_CONTENT_BY_FILE_NAME[file_name])
    samples = stream_samples(path)
    assert [sample.source for sample in samples] == ["1.5", "007", "NA"]
    assert samples == load_samples(path)


@given(
    header=st.lists(COLUMN_NAME_STRATEGY, min_size=2, max_size=4),
    rows=st.lists(st.lists(CELL_STRATEGY, max_size=4), max_size=9),
)
def test_streaming_equals_loading_for_random_table(tmp_path, header, rows):
    records = [dict(zip(header, row, strict=False)) for row in rows]
    csv_path = write_file(tmp_path, "a.csv", encode_csv([header, *rows]))
    jsonl_path = write_file(tmp_path, "a.jsonl", records)
    for path in (csv_path, jsonl_path):
        streamed = read_samples_or_error(path, is_streaming=True)
        assert streamed == read_samples_or_error(path, is_streaming=False)


def test_streaming_equals_loading_for_parquet_dtypes(tmp_path):
    frame = pl.DataFrame({"choices": [CHAT_COMPLETION["choices"]] * 5, "label": [0, 1, 0, 1, None]})
    frame = frame.with_columns(
        date=pl.date(2024, 1, 2), score=0.5, flag=True, category=pl.lit("k").cast(pl.Categorical)
    )
    dataset_metadata = {"info": {"features": {"label": {"names": ["m", "n"]}}}}
    path = tmp_path / "a.parquet"
    frame.write_parquet(path, metadata={"huggingface": json.dumps(dataset_metadata)})

    samples = stream_samples(path)

    assert [sample.source for sample in samples] == ["m", "n", "m", "n", None]
    assert samples == load_samples(path)


@pytest.mark.parametrize(
    ("common_record", "last_record"),
    [
        pytest.param({"content": "a"}, {"content": "a", "text": "b"}, id="higher-priority-column"),
        pytest.param(
            {"output": "a", "answer": "a"}, {"output": "a", "answer": "b"}, id="differing-columns"
        ),
        pytest.param(
            {"messages": [ASSISTANT_MESSAGE]},
            {"messages": [USER_MESSAGE, ASSISTANT_MESSAGE]},
            id="prompt",
        ),
        pytest.param(
            {"messages": "[]"},
            {"messages": json.dumps([USER_MESSAGE, ASSISTANT_MESSAGE])},
            id="prompt-in-json-cell",
        ),
        pytest.param(
            {"text_a": '["a"]', "text_b": '["b"]'}, {"text_a": "a", "text_b": "b"}, id="non-list"
        ),
        pytest.param(
            {"response": {"body": {"text": "a"}}},
            {"response": {"body": CHAT_COMPLETION}},
            id="model-name",
        ),
    ],
)
def test_streaming_infers_roles_from_last_row(tmp_path, common_record, last_record):
    write_file_tree(tmp_path, {"a.jsonl": [common_record] * 9})
    baseline = read_samples_or_error(tmp_path, is_streaming=True)
    write_file_tree(tmp_path, {"a.jsonl": [common_record] * 8 + [last_record]})
    streamed = read_samples_or_error(tmp_path, is_streaming=True)
    assert streamed == read_samples_or_error(tmp_path, is_streaming=False)
    assert streamed != baseline


def test_streaming_counts_rows_across_chunks(tmp_path, caplog):
    path = write_file(tmp_path, "a.csv", "Title\ntext,source\n" + "a,x\n,\n" * 4 + "b,c,d\n")
    *valid_samples, malformed_sample = stream_samples(path)
    assert [sample.id for sample in valid_samples] == ["1", "2", "3", "4"]
    assert "line 11: 3 cells" in malformed_sample.problem
    assert caplog.messages == [
        f"{path}: skipped 1 row above the header",
        f"{path}: skipped 4 rows with only blank cells",
    ]


def test_streaming_reads_quoted_tsv_larger_than_buffer(tmp_path):
    path = write_file(tmp_path, "a.tsv", "text\tsource\n" + '"a\tb"\tx\n' * 40)
    assert [sample.text for sample in stream_samples(path)] == ["a\tb"] * 40


def test_streaming_detects_tsv_dialect_from_last_row(tmp_path):
    path = write_file(tmp_path, "a.tsv", "text\tsource\n" + '"a"\tx\n' * 8 + '"b" c\tx\n')
    assert [sample.text for sample in stream_samples(path)] == ['"a"'] * 8 + ['"b" c']


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("a.csv", "text,source\n" + "a,x\n" * 9 + '"open,x\n', "line 11: a quote is not closed"),
        ("a.csv", b"text\n" + b"a\n" * 9000 + b"\xe9\n", "not UTF-8"),
        (
            "a.jsonl.gz",
            gzip.compress(encode_jsonl([{"text": "a"}] * 9000).encode())[:-9],
            "not a readable table",
        ),
        ("a.parquet", encode_parquet_with_corrupt_last_row_group(), "not a readable table"),
    ],
    ids=["unclosed-quote", "invalid-utf-8", "truncated-gzip", "corrupt-parquet"],
)
def test_streaming_reports_corruption_before_first_sample(
    tmp_path, file_name, content, expected_message
):
    path = write_file(tmp_path, file_name, content)
    with pytest.raises(ModeltellError, match=f"{file_name}: {expected_message}"):
        next(read_samples(path, "text", is_streaming=True))
    error_sample, valid_sample = read_samples([path, "Hello"], "text", is_streaming=True)
    assert expected_message in error_sample.problem
    assert valid_sample.text == "Hello"


def test_streaming_raises_if_file_is_truncated_between_passes(tmp_path):
    path = write_file(tmp_path, "a.csv", "text\n" + "a\n" * 9)
    samples = read_samples(
        path, "text", is_streaming=True, on_sample_count=lambda _: path.write_text("text\na")
    )
    with pytest.raises(ModeltellError, match="became shorter"):
        list(samples)


def test_streaming_has_no_row_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MAX_TABLE_ROWS", 10)
    path = write_file(tmp_path, "a.csv", "text\n" + "a\n" * 11)
    assert len(stream_samples(path)) == 11
    with pytest.raises(ModeltellError, match="limit of 10 rows"):
        load_samples(path)


@pytest.mark.parametrize("suffix", ["csv", "ndjson", "parquet"])
def test_streaming_memory_is_independent_of_row_count(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(table, "CHUNK_ROW_COUNT", 50)
    monkeypatch.setattr(arrow_reader, "MAX_BATCH_ROWS", 50)
    path = tmp_path / f"a.{suffix}"

    def measure_peak_bytes(row_count):
        texts = [f"{index:5}" * 500 for index in range(row_count)]
        getattr(pl.DataFrame({"text": texts, "source": "m"}), f"write_{suffix}")(path)
        tracemalloc.start()
        try:
            assert sum(1 for _ in read_samples(path, "text", is_streaming=True)) == row_count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_bytes(200)  # The first run includes the lazy imports.
    baseline_bytes = measure_peak_bytes(200)
    assert measure_peak_bytes(4000) < 2 * baseline_bytes


def test_identify_command_preserves_order_of_streamed_rows(run_cli, text_tell_path, tmp_path):
    records = [{"text": make_text("alpha", index, word_count=20)} for index in range(7)] * 2500
    path = write_file(tmp_path, "a.jsonl", encode_jsonl(records) + "{truncated")
    process = run_cli("identify", text_tell_path, path, "--format", "jsonl")
    results = [json.loads(line) for line in process.stdout.splitlines()]
    assert [result["id"] for result in results] == [str(row_id) for row_id in range(1, 17_502)]
    assert (process.returncode, results[-1]["verdict"]) == (1, "error")
