"""Tests of reading directories and glob patterns in common dataset layouts."""

import os

from modeltell import read_corpus
from modeltell.corpus.loader import read_samples
from tests.helpers.files import write_file_tree
from tests.helpers.sample_fields import get_labeled_contents, get_labeled_paths
from tests.helpers.synthetic_corpora import encode_png, make_image

PNG_BYTES = encode_png(make_image("alpha", 0, image_size=16))


def test_table_file_names_become_sources(tmp_path, caplog):
    files = {
        "gpt-3.5.jsonl": [{"text": "a"}],
        "claude.csv": "output\nb\n",
        "config.json": '{"n":1}',
        "README.md": "About",
    }
    corpus = read_corpus(write_file_tree(tmp_path, files))
    assert get_labeled_contents(corpus) == [("b", "claude", None), ("a", "gpt-3.5", None)]
    assert "skipped 2 files of another kind: README.md, config.json" in caplog.text
    assert len({sample.id for sample in corpus}) == 2
    assert read_corpus(tmp_path / "*.jsonl").source_counts == {"gpt-3.5": 1}


def test_generated_directory_is_read_through_its_table(tmp_path):
    record = {"id": "x", "source": "m", "model": "openai:m", "text": None, "path": "m/1.png"}
    files = {
        "corpus.jsonl": [record],
        "failed.jsonl": [record],
        "m/1.png": PNG_BYTES,
        "m/2.png": PNG_BYTES,
    }
    corpus = read_corpus(write_file_tree(tmp_path, files))
    assert get_labeled_paths(corpus, tmp_path) == [("m/1.png", "m")]


def test_hugging_face_metadata_supplies_prompts(tmp_path):
    files = {
        "train/metadata.csv": "file_name,text\nsd/1.png,A cat\n.\\flux\\1.png,A dog\n",
        "train/sd/1.png": PNG_BYTES,
        "train/flux/1.png": PNG_BYTES,
        "train/flux/2.png": PNG_BYTES,
    }
    corpus = read_corpus(write_file_tree(tmp_path, files))
    labels = sorted((sample.source, sample.prompt or "") for sample in corpus)
    assert labels == [("flux", ""), ("flux", "A dog"), ("sd", "A cat")]


def test_genimage_layout_supplies_sources_and_splits(tmp_path):
    paths = ["ADM/train/ai/1.PNG", "ADM/train/nature/1.JPEG", "glide/x/val/ai/no-suffix"]
    corpus = read_corpus(write_file_tree(tmp_path, dict.fromkeys(paths, PNG_BYTES)))
    expected = list(zip(paths, ["ADM", "real", "glide"], strict=True))
    assert get_labeled_paths(corpus, tmp_path) == expected
    assert [sample.get_column_value("split") for sample in corpus] == ["train", "train", "val"]
    assert read_corpus(tmp_path / "ADM").source_counts == {"ai": 1, "real": 1}
    assert read_corpus(tmp_path / "*" / "**" / "*.PNG").source_counts == {"ADM": 1}


def test_split_directories_are_not_sources(tmp_path):
    paths = [f"{split}/m/1.txt" for split in ("Training", "testing", "eval", "evaluation")]
    assert read_corpus(write_file_tree(tmp_path, dict.fromkeys(paths, "a"))).source_counts == {
        "m": 4
    }


def test_directory_with_hidden_files_symlinks_and_unprintable_names(tmp_path, caplog):
    hidden_paths = ["__MACOSX/a/1.png", "a/._1.png", ".git/1.png", "a/Thumbs.db"]
    undecodable_path = os.fsdecode(b"a/\xff.png")
    files = dict.fromkeys([*hidden_paths, undecodable_path], PNG_BYTES) | {"a/\x1b[2J.txt": "x"}
    directory = write_file_tree(tmp_path / "references", files)
    (directory / "b").symlink_to(write_file_tree(tmp_path / "link-target", {"1.png": PNG_BYTES}))
    (directory / "a" / "cycle").symlink_to(directory)

    corpus = read_corpus(directory)

    assert get_labeled_paths(corpus, directory) == [(undecodable_path, "a"), ("b/1.png", "b")]
    assert corpus.samples[0].id.encode().endswith(rb"\udcff.png")
    assert r"skipped 1 file of another kind: a/\x1b[2J.txt" in caplog.text


def test_files_are_sorted_by_path_component(tmp_path):
    paths = ["a/b/c.txt", "a/b.txt", "a b/c.txt", "a.txt", "é.txt", "\U0001f600.txt"]
    write_file_tree(tmp_path, dict.fromkeys(reversed(paths), "Hello"))
    for location in (tmp_path, tmp_path / "**"):
        samples = read_samples(location, "text", is_streaming=True)
        assert [sample.id for sample in samples] == [str(tmp_path / path) for path in paths]
