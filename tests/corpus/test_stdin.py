"""Tests of telling a table from a single text on standard input."""

import io
import sys
from pathlib import Path

import pytest

from modeltell.corpus.loader import read_samples


def read_texts_from_stdin(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    return [sample.text for sample in read_samples(Path("-"), "text")]


@pytest.mark.parametrize(
    ("content", "expected_texts"),
    [
        ("text\na\nb\n", ["a", "b"]),
        ("id, text\n1, a\n", ["a"]),
        ("Title\nModel;Output\nm;a\n", ["a"]),
        ('{"text": "a"}\n{"text": "b"}\n', ["a", "b"]),
        ('[{"instruction": "p", "output": "a"}]', ["a"]),
    ],
)
def test_stdin_with_header_is_read_as_table(monkeypatch, content, expected_texts):
    assert read_texts_from_stdin(monkeypatch, content) == expected_texts


@pytest.mark.parametrize(
    "content",
    [
        "Text, prompt, answer: three words.\nMore.",
        "| Model | Answer |\n|---|---|\n",
        '{"answer": 42}',
        "[1] See the text.",
        "",
    ],
)
def test_stdin_without_header_is_read_as_one_text(monkeypatch, content):
    assert read_texts_from_stdin(monkeypatch, content) == [content]
