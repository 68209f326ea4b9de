"""Fitting, saving and loading with an encoder that the user supplies."""

import pickle
import zlib

import numpy as np
import pytest
from sklearn.feature_extraction.text import HashingVectorizer

import modeltell
from modeltell import ModeltellError, Sample
from modeltell.attribution.methods.custom import define_custom_method
from tests.helpers.synthetic_corpora import make_image_corpus, make_text_corpus


class WordCounter:
    def __init__(self, feature_count=512, **options):
        self.vectorizer = HashingVectorizer(n_features=feature_count, **options)

    def __call__(self, features):
        raise AssertionError("the encode method takes precedence")

    def encode(self, sentences, batch_size=32):
        assert all(sentence.strip() for sentence in sentences)
        return self.vectorizer.transform(sentences)


def compute_autocorrelations(images):
    vectors = []
    for image in images:
        residual = np.diff(np.asarray(image.convert("L"), float), 2)
        shifts = [(row, column) for row in range(3) for column in range(-2, 3)]
        vectors.append([(residual * np.roll(residual, shift, (0, 1))).mean() for shift in shifts])
    return vectors


@pytest.fixture(scope="module")
def attributor():
    return modeltell.fit(make_text_corpus(), encoder=WordCounter())


@pytest.fixture(scope="module")
def tell_path(attributor, tmp_path_factory):
    path = tmp_path_factory.mktemp("custom") / "custom.tell"
    attributor.save(path)
    return path


def count_correct_matches(attributor, corpus):
    pairs = zip(attributor.identify(corpus), corpus, strict=True)
    return sum(
        result.verdict == "match" and result.source == sample.source for result, sample in pairs
    )


def test_text_encoder_gives_verdicts(attributor):
    assert attributor.method == "custom"
    assert count_correct_matches(attributor, make_text_corpus(prompts=range(100, 120))) >= 50
    unenrolled = attributor.identify(make_text_corpus(["omega"], range(100, 140)))
    assert sum(result.verdict == "match" for result in unenrolled) <= 12
    blank, unreadable = attributor.identify([" ", Sample("x", "", problem="broken")])
    assert (blank.verdict, unreadable.verdict) == ("unknown", "error")


def test_group_methods_and_evidence_work(attributor):
    samples = make_text_corpus(["beta"], range(100, 120))
    assert attributor.identify_together(samples)[0].source == "beta"
    assert attributor.verify(samples, "alpha").outcome == "refuted"
    evidence = modeltell.explain_sample(attributor, samples.samples[0], make_text_corpus())
    assert evidence.source == "beta" and evidence.passages and len(evidence.similar) == 5


def test_image_function_gives_verdicts_and_reloads(tmp_path):
    attributor = modeltell.fit(make_image_corpus(seeds=(0, 1)), encoder=compute_autocorrelations)
    corpus = make_image_corpus(prompts=range(100, 108))
    assert attributor.has_per_prompt_model
    assert count_correct_matches(attributor, corpus) >= 18
    assert attributor.identify([b"not an image", *corpus])[0].verdict == "error"
    assert len(modeltell.explain_sample(attributor, corpus.samples[0]).heat) == 5

    attributor.save(tmp_path / "images.tell")
    loaded = modeltell.load(tmp_path / "images.tell", encoder=compute_autocorrelations)
    assert loaded.identify(corpus) == attributor.identify(corpus)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_unit_of_the_features_does_not_matter(attributor, unit):
    scaled = modeltell.fit(
        make_text_corpus(), encoder=lambda texts: WordCounter().encode(texts) * unit
    )
    corpus = make_text_corpus(prompts=range(100, 105))
    for result, expected in zip(scaled.identify(corpus), attributor.identify(corpus), strict=True):
        assert result.probabilities == pytest.approx(expected.probabilities, abs=0.01)


@pytest.mark.parametrize(
    "encoder",
    [lambda texts: [[len(text)] for text in texts], lambda texts: np.ones((len(texts), 3))],
)
def test_uninformative_features_give_no_match(encoder):
    attributor = modeltell.fit(make_text_corpus(strength=0), encoder=encoder)
    results = attributor.identify(make_text_corpus(prompts=range(100, 110), strength=0))
    assert all(result.verdict != "match" for result in results)


def test_same_encoder_reloads(attributor, tell_path):
    corpus = make_text_corpus(prompts=[100])
    expected = attributor.identify(corpus)
    assert modeltell.load(tell_path, encoder=WordCounter()).identify(corpus) == expected
    assert pickle.loads(pickle.dumps(attributor)).identify(corpus) == expected

    def encode_in_half_precision(texts):
        return WordCounter().encode(texts).toarray().astype(np.float16)

    loaded = modeltell.load(tell_path, encoder=encode_in_half_precision)
    assert loaded.identify(corpus).to_polars()["source"].equals(expected.to_polars()["source"])


@pytest.mark.parametrize(
    "encoder", [WordCounter(256), WordCounter(lowercase=False), WordCounter(norm="l1")]
)
def test_other_encoder_is_refused(tell_path, encoder):
    with pytest.raises(ModeltellError, match="fitted with another encoder"):
        modeltell.load(tell_path, encoder=encoder)


def test_missing_or_superfluous_encoder_is_refused(tell_path, text_tell_path):
    with pytest.raises(ModeltellError, match="pass the same object"):
        modeltell.load(tell_path)
    with pytest.raises(ModeltellError, match="fitted without an encoder object"):
        modeltell.load(text_tell_path, encoder=WordCounter())


@pytest.mark.parametrize(("kind", "expected"), [("text", 3177607934), ("image", 3047361007)])
def test_probe_inputs_are_frozen_because_saved_files_depend_on_them(kind, expected):
    contents = []

    def record_inputs(inputs):
        contents.extend(item.encode() if kind == "text" else item.tobytes() for item in inputs)
        return np.eye(len(inputs))

    define_custom_method(kind, record_inputs).create_encoder(None, "cpu")
    assert zlib.crc32(b"".join(contents)) == expected


def test_exception_of_the_encoder_is_not_reported_as_damage(tell_path):
    with pytest.raises(KeyError):
        modeltell.load(tell_path, encoder=lambda texts: [{}[text] for text in texts])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"encoder": 3}, "cannot encode samples"),
        ({"encoder": WordCounter}, "cannot encode samples"),
        ({"encoder": lambda texts: np.ones(len(texts))}, r"the shape \(4,\) for 4 samples"),
        ({"encoder": lambda texts: np.full((len(texts), 2), np.nan)}, "NaN"),
        ({"encoder": lambda texts: [text.split() for text in texts]}, "not a matrix"),
        ({"encoder": lambda texts: np.eye(len(texts))}, "4 features for one batch"),
        ({"encoder": WordCounter(2**20)}, "the limit is 65,536"),
        ({"encoder": WordCounter(), "method": "words"}, "method does not apply"),
        ({"encoder": WordCounter(), "region": "faces"}, "region does not apply"),
        ({"method": "custom"}, "needs an encoder object"),
    ],
)
def test_invalid_encoder_is_refused(options, expected):
    with pytest.raises(ModeltellError, match=expected):
        modeltell.fit(make_text_corpus(prompts=range(6)), **options)
