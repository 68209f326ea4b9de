"""`Attributor.estimate_mixture`, and the shares that are estimated from results."""

import numpy as np
import pytest

from modeltell import Attribution, ModeltellError
from modeltell.attribution.mixture.match_deficit import estimate_match_deficit
from modeltell.attribution.mixture.shares import estimate_source_shares
from modeltell.numerics.preprocessing import softmax
from tests.helpers.synthetic_corpora import make_image_corpus, make_text_corpus


def make_batch(counts, make_corpus=make_text_corpus):
    samples = []
    for source, count in counts.items():
        samples += make_corpus([source], range(1000 + len(samples), 1000 + len(samples) + count))
    return samples


def test_shares_of_enrolled_sources_are_recovered(text_attributor):
    mixture = text_attributor.estimate_mixture(make_batch({"beta": 100, "alpha": 70, "delta": 30}))
    assert [share.source for share in mixture.shares] == ["beta", "alpha", "delta", "gamma"]
    for share, expected in zip(mixture.shares, [0.5, 0.35, 0.15, 0], strict=True):
        assert share.share == pytest.approx(expected, abs=0.03)
        assert share.low <= expected < share.high < share.low + 0.2
    assert (mixture.clusters, mixture.unknown.low) == ((), 0)
    assert mixture.unknown.high < 0.2


def test_unenrolled_source_forms_a_cluster(text_attributor):
    mixture = text_attributor.estimate_mixture(make_batch({"alpha": 80, "beta": 60, "omega": 60}))
    (cluster,) = mixture.clusters
    assert mixture.unknown.low < 0.3 < mixture.unknown.high
    assert sum(sample_id.startswith("omega") for sample_id in cluster.ids) > 0.9 * len(cluster.ids)
    assert list(mixture.examples) == list(cluster.ids[:3])
    assert sum(share.share for share in (*mixture.shares, mixture.unknown)) == pytest.approx(1)


def test_deficit_of_matches_gives_the_share_of_a_source_without_a_cluster():
    responsibilities, match_rates = np.repeat(np.eye(2), 200, axis=0), np.array([0.8, 0.8])
    is_match = np.arange(400) % 5 > 0
    arguments = (400, match_rates, np.array([500, 500]))
    deficit = estimate_match_deficit(responsibilities, is_match, *arguments)
    assert not deficit.shares.any()
    assert 0 < deficit.high < 0.1
    is_match[:100] = False
    deficit = estimate_match_deficit(responsibilities, is_match, *arguments)
    assert deficit.shares == pytest.approx([0.25, 0], abs=0.02)
    assert 0.25 < deficit.high < 0.35


def test_references_themselves_form_no_cluster(text_attributor):
    assert text_attributor.estimate_mixture(make_text_corpus()).clusters == ()


def test_shares_of_images_are_recovered(image_attributor):
    mixture = image_attributor.estimate_mixture(
        make_batch({"gamma": 18, "alpha": 6}, make_image_corpus)
    )
    assert mixture.shares[0].source == "gamma"
    assert mixture.shares[0].share == pytest.approx(0.75, abs=0.1)


def test_unusable_samples_are_left_out_and_counted(text_attributor):
    texts = [sample.text for sample in make_batch({"alpha": 1})]
    mixture = text_attributor.estimate_mixture([*texts * 3, "", "Yes."])
    assert (mixture.sample_count, mixture.shares[0].source) == (1, "alpha")
    assert mixture.shares[0].low < 0.3
    assert [note.partition(":")[0] for note in mixture.notes[:2]] == ["Left out 2 samples"] * 2
    with pytest.raises(ModeltellError, match="none of the 2 samples is usable"):
        text_attributor.estimate_mixture(["", "Yes."])


def test_shares_from_results_are_not_biased_toward_a_distinctive_source():
    rng = np.random.default_rng(0)
    means = np.array([[0.0, 0], [1.2, 0], [0, 6]])
    points = means[np.repeat([0, 1, 2], [1200, 200, 600])] + rng.standard_normal((2000, 2))
    posteriors = softmax(-((points[:, None] - means) ** 2).sum(axis=2) / 2)
    results = [
        Attribution("id", "unsure", probabilities=dict(zip("abc", row, strict=True)))
        for row in posteriors
    ]
    shares = estimate_source_shares([*results, Attribution("id", "error")])
    assert shares == pytest.approx({"a": 0.6, "b": 0.1, "c": 0.3}, abs=0.04)
    assert estimate_source_shares([]) == {}
