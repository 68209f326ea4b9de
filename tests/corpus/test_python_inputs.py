"""Tests of reading records, Hugging Face datasets, arrays and lists of corpora."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from modeltell import Corpus, ModeltellError, Sample, read_corpus
from modeltell.corpus.loader import read_samples
from tests.helpers.files import write_file, write_file_tree
from tests.helpers.sample_fields import get_labeled_contents
from tests.helpers.synthetic_corpora import encode_png, make_image

IMAGE = make_image("alpha", 0, image_size=16)
PIXELS = np.asarray(IMAGE)
PNG_BYTES = encode_png(IMAGE)


@dataclass
class ImageFeature:
    decode: bool = True


@dataclass
class FakeDataset:
    """The interface of `datasets.Dataset` that the reader uses."""

    rows: list
    features: dict
    column_names = None

    def cast_column(self, column, feature):
        return replace(self, features=self.features | {column: feature})

    def __iter__(self):
        if "image" in self.features and self.features["image"].decode:
            return (row | {"image": IMAGE} for row in self.rows)
        return iter(self.rows)


@pytest.mark.parametrize(
    "data",
    [
        [{"Text": "a", "model": 1, "prompt": float("nan")}, {"Text": "b", "model": 2}],
        iter([{"text": "a", "source": "1"}, {"text": "b", "source": "2"}]),
        {"text": np.array(["a", "b"]), "source": [1, 2]},
        [Sample("x", "a", "1"), Sample("y", "b", "2")],
    ],
    ids=["list", "iterator", "columns", "samples"],
)
def test_records_are_read_as_a_table(data):
    assert get_labeled_contents(read_corpus(data)) == [("a", "1", None), ("b", "2", None)]


@pytest.mark.parametrize("row_count", [2, 20_001])
def test_dataset_gives_class_names(row_count):
    rows = [{"text": "a", "Label": index % 2} for index in range(row_count)]
    dataset = FakeDataset(rows, {"text": None, "Label": SimpleNamespace(names=["human", "gpt"])})
    samples = list(read_samples(dataset, "text", is_streaming=True))
    assert [sample.source for sample in samples[:2]] == ["human", "gpt"]
    assert samples[-1].id == str(row_count)


def test_dataset_images_stay_encoded():
    rows = [{"image": {"bytes": PNG_BYTES, "path": None}, "source": "m"}]
    corpus = read_corpus(FakeDataset(rows, {"image": ImageFeature()}))
    assert get_labeled_contents(corpus) == [(PNG_BYTES, "m", None)]


def test_dataset_with_splits_is_rejected():
    with pytest.raises(ModeltellError, match=r"as in dataset\['train'\]"):
        read_corpus({"train": FakeDataset([], {}), "test": FakeDataset([], {})})


@pytest.mark.parametrize(
    "inputs",
    [
        PIXELS,
        PIXELS / 255,
        PIXELS.astype(np.float32),
        PIXELS.astype(np.int64),
        PIXELS.astype(np.uint16) * 257,
        PIXELS.transpose(2, 0, 1),
        PIXELS[None],
        [PIXELS],
        [{"image": PIXELS}],
        pd.DataFrame({"image": [PIXELS]}),
        Corpus("image", (Sample("1", PIXELS),)),
    ],
)
def test_array_is_read_as_an_image(inputs):
    (sample,) = read_samples(inputs, "image")
    np.testing.assert_array_equal(np.asarray(sample.image), PIXELS)


@pytest.mark.parametrize(
    ("array", "expected_problem"),
    [
        (np.linspace(-1, 1, 64).reshape(8, 8), "values from -1 to 1"),
        (np.full((8, 8), np.nan), "values from nan"),
        (np.zeros((5, 8, 8)), "shape (5, 8, 8)"),
        (np.array([["a"]]), "not an image"),
    ],
)
def test_invalid_array_becomes_a_problem(array, expected_problem):
    for sample in read_samples([array, {"image": array}], "image"):
        assert expected_problem in sample.problem


def test_corpora_are_merged_and_unlabeled_paths_become_sources(tmp_path, caplog):
    files = {"a.csv": "text,source\na,m\n", "gpt.csv": "text\nb\n", "new/train/1.txt": "c"}
    write_file_tree(tmp_path, files)
    frame = pd.DataFrame({"text": ["d"], "source": ["m"]})

    corpus = read_corpus(
        [str(tmp_path / "a.csv"), tmp_path / "gpt.csv", tmp_path / "new", frame, read_corpus(frame)]
    )

    assert [sample.source for sample in corpus] == ["m", "gpt", "new", "m", "m"]
    assert len({sample.id for sample in corpus}) == 5
    assert "gpt.csv: has no source column" in caplog.text


def test_texts_and_images_are_not_merged(tmp_path):
    write_file_tree(tmp_path, {"a/1.txt": "a", "b/1.png": PNG_BYTES})
    with pytest.raises(ModeltellError, match=r"b: contains images, but .*a contains texts"):
        read_corpus([tmp_path / "a", tmp_path / "b"])


def test_sources_that_differ_in_case_are_rejected_and_padding_is_removed():
    records = [{"text": "a", "source": source} for source in ("gpt", " gpt\xa0")]
    assert read_corpus(records).source_counts == {"gpt": 2}
    with pytest.raises(ModeltellError, match="'GPT' and 'gpt' differ only in case"):
        read_corpus([*records, {"text": "a", "source": "GPT"}])


@pytest.mark.parametrize("spelling", ["gpt.", "gpt\0", "g\u200bpt", "ｇｐｔ"])
def test_sources_that_differ_in_padding_are_rejected(spelling):
    with pytest.raises(ModeltellError, match="differ only in case or padding"):
        read_corpus({"text": ["a", "b"], "source": ["gpt", spelling]})


def test_tell_file_is_named_as_such(tmp_path):
    with pytest.raises(ModeltellError, match=r"a\.tell: a \.tell file"):
        read_corpus(write_file(tmp_path, "a.tell", b"\0" * 8))


def test_mixed_inputs_are_streamed_with_their_kinds(tmp_path):
    files = {"d/1.txt": "a", "d/2.png": PNG_BYTES, "d/3": PNG_BYTES, "e.csv": "path\nd/1.txt\nd/3"}
    write_file_tree(tmp_path, files)
    inputs = [tmp_path / "d", tmp_path / "e.csv", "b", PNG_BYTES, b"c", PIXELS]

    samples = list(read_samples(inputs, None, is_streaming=True))

    assert [sample.text for sample in samples if sample.kind == "text"] == ["a", "a", "b", "c"]
    assert [sample.kind for sample in samples].count("image") == 5
    assert not any(sample.problem for sample in samples)
