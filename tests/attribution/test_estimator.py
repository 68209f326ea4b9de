"""`AttributionClassifier` within scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from modeltell import AttributionClassifier, ModeltellError
from modeltell.attribution import estimator
from modeltell.attribution.data.references import prepare_references
from tests.helpers.synthetic_corpora import make_image, make_text_corpus

CORPUS = make_text_corpus(["alpha", "beta", "gamma"], range(20))
TEXTS = [sample.text for sample in CORPUS]
PROMPTS = [sample.prompt for sample in CORPUS]
# As strings, these labels sort in another order.
LABELS = np.array([10, 2, -1] * 20)


@pytest.fixture(scope="module")
def classifier():
    return AttributionClassifier(human=2).fit(TEXTS, LABELS, groups=PROMPTS)


def test_probability_columns_follow_the_classes(classifier):
    texts = [sample.text for sample in make_text_corpus(["alpha", "beta", "gamma"], [100])]
    probabilities = classifier.predict_proba([*texts, ""])
    assert classifier.classes_.tolist() == [-1, 2, 10]
    assert probabilities.argmax(axis=1)[:3].tolist() == [2, 1, 0]
    assert probabilities[3] == pytest.approx([1 / 3] * 3)
    assert classifier.predict(texts).tolist() == [10, 2, -1]
    assert classifier.attributor_.protected_sources == ("2",)


@pytest.mark.parametrize(
    "convert",
    [
        np.array,
        pd.Series,
        pl.Series,
        lambda texts: np.array(texts, object)[:, None],
        lambda texts: pd.DataFrame({"body": texts}),
        lambda texts: pl.DataFrame({"body": texts}),
        lambda texts: pd.DataFrame({"text": texts, "rating": 5}),
        lambda texts: [{"text": text} for text in texts],
    ],
)
def test_containers_give_the_same_probabilities(classifier, convert):
    expected = classifier.predict_proba(TEXTS[:3])
    np.testing.assert_array_equal(classifier.predict_proba(convert(TEXTS[:3])), expected)


def test_pipeline_is_cross_validated():
    strip_texts = FunctionTransformer(np.strings.strip)
    pipeline = make_pipeline(strip_texts, AttributionClassifier("words"))
    scores = cross_val_score(
        pipeline, np.array(TEXTS), LABELS, groups=PROMPTS, cv=GroupKFold(2), error_score="raise"
    )
    assert is_classifier(pipeline) and scores.min() > 0.8


def test_clone_is_unfitted_and_pickle_is_fitted(classifier):
    assert clone(classifier).get_params() == classifier.get_params()
    with pytest.raises(NotFittedError):
        pickle.loads(pickle.dumps(clone(classifier))).predict(TEXTS)
    restored = pickle.loads(pickle.dumps(classifier))
    np.testing.assert_array_equal(restored.predict_proba(TEXTS), classifier.predict_proba(TEXTS))


def test_groups_stay_in_one_fold(monkeypatch):
    monkeypatch.setattr(estimator, "fit", lambda corpus, **_: prepare_references(corpus))
    groups = np.arange(len(TEXTS)) // 6
    references = AttributionClassifier().fit(TEXTS, LABELS, groups).attributor_
    for fold in references.folds:
        assert not set(groups[fold.test_mask]) & set(groups[~fold.test_mask])


def test_images_as_filenames_and_arrays(tmp_path):
    labels = ["alpha", "beta"] * 8
    images = [make_image(source, prompt) for prompt, source in enumerate(labels)]
    filenames = [str(tmp_path / f"{index}.png") for index in range(len(images))]
    for image, filename in zip(images, filenames, strict=True):
        image.save(filename)
    classifier = pickle.loads(pickle.dumps(AttributionClassifier().fit(filenames, labels)))
    assert classifier.attributor_.kind == "image"
    assert classifier.score(np.stack(images), labels) == 1


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("one text", "a single sample"),
        (np.zeros((3, 40)), r"a matrix of shape \(3, 40\)"),
        ([TEXTS[0], None], r"X\[1\]: "),
        (pd.DataFrame({"text": [TEXTS[0], None], "prompt": None}), "2 rows gave 1 samples"),
    ],
)
def test_invalid_samples_are_refused(classifier, rows, expected):
    with pytest.raises(ModeltellError, match=expected):
        classifier.predict(rows)


@pytest.mark.parametrize("labels", [LABELS[1:], np.linspace(0, 1, len(TEXTS))])
def test_invalid_labels_are_refused(labels):
    with pytest.raises(ValueError, match=r"inconsistent numbers|continuous"):
        AttributionClassifier().fit(TEXTS, labels)
