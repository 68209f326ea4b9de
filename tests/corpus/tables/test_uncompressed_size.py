"""The declared uncompressed size of Parquet and Feather files, and the limit on it."""

import io
from functools import partial

import polars as pl
import pytest

from modeltell import ModeltellError, read_corpus
from modeltell.corpus.loader import read_samples
from modeltell.corpus.tables.uncompressed_size import read_feather_size, read_parquet_size

TEXTS = [f"{index} " + "a" * 10_000 for index in range(200)]
TEXT_BYTES = sum(map(len, TEXTS))


@pytest.mark.parametrize(
    "write_frame",
    [
        partial(pl.DataFrame.write_parquet, row_group_size=10),
        partial(pl.DataFrame.write_ipc, compression="zstd"),
        partial(pl.DataFrame.write_ipc, compression="lz4"),
    ],
    ids=["parquet", "zstd", "lz4"],
)
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_oversized_table_is_refused_before_decompression(tmp_path, monkeypatch, write_frame, dtype):
    write_frame(pl.DataFrame({"text": pl.Series(TEXTS, dtype=dtype)}), tmp_path / "table")
    assert (tmp_path / "table").stat().st_size < 10**6
    monkeypatch.setattr("modeltell.corpus.tables.arrow_reader.MAX_TABLE_BYTES", 10**6)
    monkeypatch.delattr("modeltell.corpus.tables.arrow_reader._count_expanded_bytes")
    with pytest.raises(ModeltellError, match="limit of 1 MB"):
        read_corpus(tmp_path / "table")


def test_highly_compressed_parquet_is_streamed(tmp_path, monkeypatch):
    pl.DataFrame({"text": TEXTS}).write_parquet(tmp_path / "a.parquet")
    for limit in ("MAX_TABLE_BYTES", "MAX_UNBATCHED_BYTES"):
        monkeypatch.setattr(f"modeltell.corpus.tables.arrow_reader.{limit}", 10**6)
    samples = read_samples(tmp_path / "a.parquet", "text", is_streaming=True)
    assert [sample.text for sample in samples] == TEXTS


def test_sizes_agree_with_pyarrow():
    parquet = pytest.importorskip("pyarrow.parquet")
    feather = pytest.importorskip("pyarrow.feather")
    columns = {"text": TEXTS, "flag": True, "turns": [[{"score": 0.5}]] * len(TEXTS)}
    table = pl.DataFrame(columns).to_arrow()
    stream = io.BytesIO()
    parquet.write_table(table, stream, row_group_size=10, write_page_index=True)
    metadata = parquet.read_metadata(stream)
    expected = sum(metadata.row_group(index).total_byte_size for index in range(20))
    assert read_parquet_size(stream) == expected

    stream = io.BytesIO()
    feather.write_feather(table, stream, compression="zstd", chunksize=50)
    assert read_feather_size(stream.getvalue()) == pytest.approx(TEXT_BYTES, rel=0.01)
