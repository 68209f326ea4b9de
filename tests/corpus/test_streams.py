"""Tests of size-limited line reading."""

import io

import pytest

from modeltell import ModeltellError
from modeltell.corpus import streams
from modeltell.corpus.text_encoding import open_text_stream

TEXT_WITH_LONG_LINES = "short\n" + "é" * 30 + "\r\n" + "b" * 20 + "\nlast"


@pytest.fixture(autouse=True)
def low_long_line_threshold(monkeypatch):
    monkeypatch.setattr(streams, "LONG_LINE_CHARACTERS", 8)


def read_lines(text):
    return list(streams.iter_lines(open_text_stream(io.BytesIO(text.encode()))))


def test_iter_lines_yields_long_lines_intact():
    assert read_lines(TEXT_WITH_LONG_LINES) == TEXT_WITH_LONG_LINES.splitlines(keepends=True)


def test_iter_lines_limits_file_size_only_if_line_is_long(monkeypatch):
    monkeypatch.setattr(streams, "MAX_TABLE_BYTES", 50)
    with pytest.raises(ModeltellError, match="larger than the limit"):
        read_lines(TEXT_WITH_LONG_LINES)
    assert len(read_lines("short\n" * 20)) == 20
