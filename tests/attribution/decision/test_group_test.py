"""Verdicts on groups of samples, and verification of claims against several sources."""

import pytest

import modeltell
from tests.helpers.synthetic_corpora import make_text_corpus

WEAK_STRENGTH = 0.05


def make_weak_texts(source, sample_count, first_prompt=1000):
    prompts = range(first_prompt, first_prompt + sample_count)
    return make_text_corpus([source], prompts, strength=WEAK_STRENGTH)


@pytest.fixture(scope="module")
def attributor():
    return modeltell.fit(make_text_corpus(prompts=range(200), strength=WEAK_STRENGTH))


def test_group_metrics_meet_the_target_rates():
    test_prompts = range(1000, 1150)
    report = modeltell.evaluate(
        make_text_corpus(prompts=range(200), strength=WEAK_STRENGTH),
        test=make_text_corpus(prompts=test_prompts, strength=WEAK_STRENGTH),
        unseen=make_text_corpus(["epsilon", "zeta", "eta"], test_prompts, strength=WEAK_STRENGTH),
        together=20,
    )
    metrics = report.methods[0].group_metrics
    assert metrics.accuracy >= 0.98
    assert metrics.match_rate >= 0.6
    assert metrics.unknown_class_match_rate <= 0.2
    assert metrics.true_claim_refutation_rate <= 0.02
    assert metrics.false_claim_refutation_rate >= 0.95


def test_identify_together_counts_duplicates_once(attributor):
    texts = [sample.text for sample in make_weak_texts("beta", 3)]
    (result,) = attributor.identify_together(texts)
    assert attributor.identify_together(texts * 10) == [result]
    assert result.samples == 3


def test_unsure_group_verdict_suggests_a_sample_size(attributor):
    results = [
        attributor.identify_together(make_weak_texts("beta", 2, first_prompt))[0]
        for first_prompt in range(1000, 1020, 2)
    ]
    reasons = [result.reason for result in results if result.verdict == "unsure"]
    assert reasons
    assert all("samples would probably settle it" in reason for reason in reasons)


def test_verify_accepts_a_true_claim_on_the_reference_prompts(attributor):
    samples = make_weak_texts("beta", 40, first_prompt=0)
    assert attributor.verify(samples, "beta").outcome == "consistent"


def test_verify_does_not_refute_a_true_claim_on_a_topic_with_a_weaker_signal():
    typical_references = make_text_corpus(prompts=range(160))
    weak_references = make_text_corpus(prompts=range(160, 200), strength=0.12)
    attributor = modeltell.fit(
        modeltell.Corpus("text", typical_references.samples + weak_references.samples)
    )
    samples = make_text_corpus(["beta"], range(1000, 1020), strength=0.12)
    verification = attributor.verify(samples, "beta")
    assert verification.outcome != "refuted"
    assert attributor.verify(samples, "alpha").outcome == "refuted"


def test_mixed_set_is_reported_and_not_matched(text_attributor):
    samples = list(make_text_corpus(["alpha"], range(1000, 1016)))
    assert text_attributor.identify_together(samples)[0].verdict == "match"
    samples += make_text_corpus(["beta"], range(1016, 1020))
    (result,) = text_attributor.identify_together(samples)
    assert (result.verdict != "match", result.reason_code) == (True, "mixed_sources")


def test_set_with_model_written_members_is_never_matched_to_human():
    attributor = modeltell.fit(make_text_corpus(("alpha", "beta", "human"), range(80)))
    human_texts = list(make_text_corpus(["human"], range(1000, 1030)))
    (result,) = attributor.identify_together(human_texts)
    assert (result.verdict, result.authorship) == ("match", "human")
    for model_count in (1, 2, 15):
        model_texts = make_text_corpus(["alpha", "beta"], range(2000, 2000 + model_count))
        (result,) = attributor.identify_together([*human_texts, *model_texts])
        assert (result.verdict != "match", result.authorship) == (True, "unsure")
