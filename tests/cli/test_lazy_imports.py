"""Tests that a command imports only the libraries that its input needs."""

import os

from tests.helpers.files import write_file
from tests.helpers.synthetic_corpora import make_image, make_text

READER_MODULES = {"polars", "pypdf", "docx", "pillow_heif", "fastexcel"}


def find_imported_modules(run_cli, *arguments):
    process = run_cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert process.returncode == 0
    return {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}


def test_identify_on_plain_text_imports_no_reader(run_cli, text_tell_path, tmp_path):
    path = write_file(tmp_path, "a.txt", make_text("alpha", 900))
    assert not READER_MODULES & find_imported_modules(run_cli, "identify", text_tell_path, path)


def test_identify_on_jpeg_imports_no_reader(run_cli, image_tell_path, tmp_path):
    path = tmp_path / "a.jpg"
    make_image("alpha", 900).save(path)
    assert not READER_MODULES & find_imported_modules(run_cli, "identify", image_tell_path, path)


def test_help_imports_no_reader_numpy_or_pillow(run_cli):
    assert not {*READER_MODULES, "numpy", "PIL"} & find_imported_modules(run_cli, "--help")
