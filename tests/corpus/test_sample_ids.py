"""The IDs of samples from several tables."""

import pytest

from modeltell import Sample, read_corpus
from modeltell.corpus import sample_ids
from modeltell.corpus.loader import read_samples
from tests.helpers.files import write_file


def write_table(directory, name, ids):
    rows = "".join(f"{row_id},some words,alpha\n" for row_id in ids)
    return write_file(directory, name, f"id,text,source\n{rows}")


@pytest.mark.parametrize("is_streaming", [False, True])
@pytest.mark.parametrize("is_directory", [False, True])
def test_only_colliding_ids_get_a_prefix(tmp_path, is_streaming, is_directory):
    ids_by_name = {"a.csv": [1, 2, 2], "b.csv": [2, 3], "c.csv": ["x", "y"]}
    paths = [write_table(tmp_path, name, ids) for name, ids in ids_by_name.items()]
    samples = read_samples(tmp_path if is_directory else paths, "text", is_streaming=is_streaming)
    expected = ["1", "2", "2", f"{paths[1]}:2", f"{paths[1]}:3", "x", "y"]
    assert [sample.id for sample in samples] == expected


def test_references_keep_their_ids(tmp_path):
    paths = [write_table(tmp_path, name, [1]) for name in ("a.csv", "b.csv")]
    assert [sample.id for sample in read_corpus(paths)] == ["1", "1"]


def test_collision_is_found_after_the_registry_is_full(monkeypatch):
    monkeypatch.setattr(sample_ids, "MAX_RECORDED_ID_COUNT", 3)
    monkeypatch.setattr(sample_ids, "MIN_RECORDED_IDS_PER_TABLE", 1)
    registry = sample_ids.TableIdRegistry()
    ids = [
        sample.id
        for name, letters in (("a", "wxyz"), ("b", "123"), ("c", "123"))
        for sample in registry.make_distinct(name, (Sample(letter, "") for letter in letters))
    ]
    assert ids == [*"wxyz123", "c:1", "c:2", "c:3"]
