"""Results as data frames, embeddings, and the warning about a path that is read as a text."""

import pickle
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import RidgeClassifier

import modeltell
from modeltell import Attribution, Attributions, ModeltellError, Segment
from modeltell.attribution.results import ImageRegion
from modeltell.provenance.declaration import Declaration
from tests.helpers.synthetic_corpora import SOURCES, make_image, make_text

TEXTS = [make_text(source, 100) for source in SOURCES]
DETAILED_RESULT = Attribution(
    "detailed",
    "match",
    "alpha",
    ("alpha",),
    {"alpha": 0.9, "beta": 0.1},
    declared=(Declaration("EXIF", "camera"), Declaration("XMP", "ai", "sdxl")),
    region=ImageRegion("edit", (0.0, 0.0, 0.5, 1.0), ((0.1, 0.9),)),
    segments=(Segment(0, 5, "human"), Segment(5, 9, "model", "alpha")),
)
ERROR_RESULT = Attribution("broken", "error", reason=ModeltellError("unreadable").message)


@pytest.mark.parametrize("index", [[7, 3, 3, 0], list("wxyz"), pd.date_range("2020", periods=4)])
@pytest.mark.parametrize("select", [lambda frame: frame, lambda frame: frame["text"]])
def test_frames_keep_the_index(text_attributor, index, select):
    frame = pd.DataFrame({"text": TEXTS}, index=index)
    results = text_attributor.identify(select(frame))
    converted = results.to_pandas()
    assert converted.index.equals(frame.index)
    assert converted["source"].tolist() == list(SOURCES)
    assert converted["p(beta)"].tolist() == [result.probabilities["beta"] for result in results]
    assert results.to_polars()["index"].to_list() == list(index)


def test_multi_index_becomes_polars_columns(text_attributor):
    index = pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["paper", "reviewer"])
    results = text_attributor.identify(pd.DataFrame({"text": TEXTS}, index=index))
    assert results.to_pandas().index.equals(index)
    assert results.to_polars().select("paper", "reviewer").rows() == list(index)


def test_missing_text_does_not_shift_the_index(text_attributor):
    frame = pd.DataFrame({"text": [TEXTS[0], None, TEXTS[1]]}, index=[10, 20, 30])
    for inputs in (frame, frame["text"]):
        sources = text_attributor.identify(inputs).to_pandas()["source"].dropna()
        assert sources.to_dict() == {10: "alpha", 30: "beta"}


def test_battle_log_is_indexed_by_id(text_attributor):
    frame = pd.DataFrame({"response_a": TEXTS[:1], "response_b": TEXTS[1:2]})
    frame = frame.assign(model_a="x", model_b="y")
    assert text_attributor.identify(frame).to_pandas().index.tolist() == ["1:a", "1:b"]


def test_index_follows_the_list(text_attributor):
    results = text_attributor.identify(pd.Series(TEXTS, index=SOURCES))
    results = pickle.loads(pickle.dumps(results))
    results.reverse()
    frame = results.to_pandas()
    assert frame.index.tolist() == frame["source"].tolist() == list(SOURCES[::-1])
    results.append(ERROR_RESULT)
    with pytest.raises(ModeltellError, match="not in input_index"):
        results.to_pandas()


def test_empty_results_have_typed_columns(text_attributor):
    results = text_attributor.identify([])
    assert results.to_polars().schema["p(alpha)"] == pl.Float64
    assert results.to_pandas().columns.tolist() == results.to_polars().columns


@pytest.mark.parametrize("error_count", [0, 1, 150])
def test_nested_values_convert(error_count):
    other_result = replace(DETAILED_RESULT, probabilities={"beta": 0.6, "alpha": 0.4}, region=None)
    results = Attributions([*[ERROR_RESULT] * error_count, other_result, DETAILED_RESULT])
    row = results.to_polars().row(-1, named=True)
    assert row["segments"][1]["source"] == "alpha"
    assert row["declared"][1]["generator"] == "sdxl"
    assert row["region"]["box"] == [0, 0, 0.5, 1]
    assert results.to_pandas()["p(alpha)"].tolist()[-2:] == [0.4, 0.9]


def test_frame_constructors_accept_results(text_attributor):
    results = text_attributor.identify([*TEXTS, "", 3])
    results.append(replace(results[0], segments=DETAILED_RESULT.segments))
    for constructor in (pl.DataFrame, pd.DataFrame):
        frame = constructor(results)
        assert list(frame["verdict"]) == [result.verdict for result in results]
        assert frame["probabilities"][1] == results[1].probabilities


def test_embeddings_keep_the_order_and_separate_sources(text_attributor):
    texts = [make_text(source, prompt, strength=0.5) for prompt, source in enumerate(SOURCES * 20)]
    vectors = text_attributor.embed(["", *texts])
    assert vectors.dtype == np.float32 and np.isnan(vectors[0]).all()
    np.testing.assert_array_equal(text_attributor.embed(texts[2]), vectors[3:4])
    labels = SOURCES * 20
    probe = RidgeClassifier().fit(vectors[1:61], labels[:60])
    assert probe.score(vectors[61:], labels[60:]) > 0.8


def test_unreadable_image_embeds_as_nan(image_attributor):
    vectors = image_attributor.embed([np.asarray(make_image("alpha", 1)), b"not an image"])
    assert np.isfinite(vectors).all(axis=1).tolist() == [True, False]


def test_path_given_as_text_warns_once_at_the_caller(text_attributor, tmp_path):
    path = tmp_path / "essay.txt"
    path.write_text(TEXTS[0])
    with pytest.warns(UserWarning, match=r"pathlib\.Path") as records:
        text_attributor.identify(str(item) for item in (path, tmp_path))
    assert [record.filename for record in records] == [__file__]
    with warnings.catch_warnings(action="error"):
        text_attributor.identify([path, "missing.txt", ".", "\0", "x" * 500, *TEXTS])


def test_scan_warns_about_a_path_given_as_text(text_attributor, tmp_path, monkeypatch):
    monkeypatch.setattr("modeltell.attribution.scanning.load_builtin", lambda: text_attributor)
    with pytest.warns(UserWarning, match="read as a text"):
        results = modeltell.scan(pd.Series({"key": str(tmp_path)}))
    assert results.to_pandas().index.tolist() == ["key"]
