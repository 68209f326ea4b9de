"""Tests of how `read_samples` and `read_corpus` report unusable inputs."""

from pathlib import Path

import pytest

from modeltell import ModeltellError, read_corpus
from modeltell.corpus.loader import read_samples
from modeltell.messages import format_with_flags
from tests.helpers.files import write_file, write_file_tree
from tests.helpers.synthetic_corpora import encode_png, make_image

TABLE_WITHOUT_TEXTS = "x,y\n1,2\n"
AMBIGUOUS_TABLE = "output,answer\na,b\n"


def test_read_samples_yields_problem_for_unusable_input_among_several(tmp_path):
    png_bytes = encode_png(make_image("alpha", 0, image_size=16))
    write_file_tree(tmp_path, {"a.txt": "Hello", "a.png": png_bytes, "a.csv": TABLE_WITHOUT_TEXTS})
    paths = [tmp_path / name for name in ("missing.txt", "a.png", "a.csv", "a.txt")]

    problems = [sample.problem for sample in read_samples([*paths, None], "text")]

    assert problems[:2] == ["no such file or directory", "an image, not a text"]
    assert [bool(problem) for problem in problems[2:]] == [True, False, True]


def test_read_samples_raises_if_only_input_is_unusable(tmp_path):
    table_path = write_file(tmp_path, "a.csv", TABLE_WITHOUT_TEXTS)
    for only_input in (Path("missing.txt"), [table_path], {"x": "a"}):
        with pytest.raises(ModeltellError):
            list(read_samples(only_input, "text"))


def test_read_samples_preserves_parameters_in_problem(tmp_path):
    table_path = write_file(tmp_path, "a.csv", TABLE_WITHOUT_TEXTS)
    table_sample, object_sample = read_samples([table_path, Path("s3://bucket/a.txt")], "text")
    assert format_with_flags(table_sample.problem) == (
        "no column of texts among x, y; name it with --column text=NAME"
    )
    assert format_with_flags(object_sample.problem).endswith("with --ray")


def test_read_corpus_preserves_parameters_of_table_error_in_directory(tmp_path):
    write_file(tmp_path, "a.csv", AMBIGUOUS_TABLE)
    with pytest.raises(ModeltellError) as exc_info:
        read_corpus(tmp_path)
    assert format_with_flags(str(exc_info.value)) == (
        f"{tmp_path / 'a.csv'}: the text could be in 'output' or 'answer'; "
        "choose with --column text=output or --column text=answer"
    )
