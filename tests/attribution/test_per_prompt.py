"""Per-prompt classifiers, for references that repeat their prompts."""

import numpy as np
import pytest

import modeltell
from modeltell import Corpus, Sample
from modeltell.attribution.methods.registry import METHODS
from modeltell.attribution.methods.spec import MethodSpec
from modeltell.encoders.base import EncodedBatch
from tests.helpers.synthetic_corpora import SOURCES, make_text


class NumericTextEncoder:
    """Parses each text as a vector of whitespace-separated numbers."""

    kind = "text"
    thread_count = 1
    identity = "numeric-text"

    def encode(self, samples):
        vectors = np.array([[list(map(float, sample.text.split()))] for sample in samples])
        return EncodedBatch(vectors, np.full(len(samples), 100), [None] * len(samples))


def make_numeric_sample(vector, source=None, prompt=None):
    return Sample("", " ".join(map(str, vector)), source, prompt)


def make_prompt_specific_corpus(seeds):
    """Return texts in which a source has characteristic words per prompt, and none overall."""
    samples = [
        Sample("", make_text(f"{source}{prompt}", prompt, seed, 0.5), source, f"Prompt {prompt}")
        for prompt in range(12)
        for source in SOURCES
        for seed in seeds
    ]
    return Corpus("text", tuple(samples))


def test_known_prompt_selects_separately_calibrated_classifier(tmp_path):
    path = tmp_path / "a.tell"
    modeltell.fit(make_prompt_specific_corpus(seeds=range(6))).save(path)
    assert b"Prompt 1" not in path.read_bytes()
    attributor, test_corpus = modeltell.load(path), make_prompt_specific_corpus(seeds=[9, 10])
    texts = [sample.text for sample in test_corpus]

    padded_prompts = [f" {sample.prompt}\r\n" for sample in test_corpus]
    results = attributor.identify(texts, prompts=padded_prompts)
    pairs = zip(results, test_corpus, strict=True)
    assert np.mean([result.source == sample.source for result, sample in pairs]) > 0.9
    assert np.mean([result.verdict == "match" for result in results]) > 0.4

    new_prompt_results = attributor.identify(texts, prompts="Another prompt")
    assert all(result.verdict != "match" for result in new_prompt_results)


@pytest.mark.parametrize("query_prompt", ["2", "new"])
def test_centroid_method_ranks_sources_by_distance(monkeypatch, query_prompt):
    monkeypatch.setitem(METHODS["text"], "centroid", METHODS["image"]["centroid"])
    monkeypatch.setattr(MethodSpec, "create_encoder", lambda *_: NumericTextEncoder())
    # The axes are prompt, source, seed and feature.
    rng = np.random.default_rng(0)
    means = rng.normal(size=(5, 4, 1, 16)) + rng.normal(size=(1, 4, 1, 16))
    vectors = means + rng.normal(size=(5, 4, 6, 16))
    references = [
        make_numeric_sample(vectors[prompt, label, seed], SOURCES[label], str(prompt))
        for prompt, label, seed in np.ndindex(5, 4, 6)
    ]
    attributor = modeltell.fit(Corpus("text", tuple(references)), method="centroid")

    centroids = vectors[2].mean(axis=1) if query_prompt == "2" else vectors.mean(axis=(0, 2))
    for query in rng.normal(size=(30, 16)):
        (result,) = attributor.identify(make_numeric_sample(query, prompt=query_prompt))
        ranked_labels = np.argsort(np.linalg.norm(centroids - query, axis=1))
        assert list(result.probabilities) == [SOURCES[label] for label in ranked_labels]
