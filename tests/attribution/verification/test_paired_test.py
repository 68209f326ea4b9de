"""The error rate and the power of the paired test, by simulation."""

import numpy as np
import pytest

from modeltell.attribution.verification.fingerprints import (
    compute_image_fingerprints,
    compute_text_fingerprints,
)
from modeltell.attribution.verification.outcome import MAX_EFFECT_SIZE
from modeltell.attribution.verification.paired_test import run_paired_test
from tests.helpers.synthetic_corpora import make_text

DIMENSION = 32
MARKDOWN_TEXT = '## Plan\n\nIt\'s a **well-known** "fact":\n\n1. First, wait.\n2. Then - go on!'


def simulate_test(rng, shift=0.0, samples_per_prompt=1, references_per_prompt=1, prompt_count=20):
    """Test skewed vectors whose topics dominate them, and share a common direction."""
    topics = 5 + 3 * rng.standard_normal((prompt_count, DIMENSION))
    arguments = []
    for count, offset in [(samples_per_prompt, shift), (references_per_prompt, 0)]:
        prompts = np.tile(np.arange(prompt_count), count)
        vectors = topics[prompts] + rng.exponential(size=(len(prompts), DIMENSION))
        vectors[:, ::2] += offset
        arguments += [compute_image_fingerprints(vectors), prompts]
    return run_paired_test(*arguments, significance_level=0.1, error_rate=0.05)


@pytest.mark.parametrize(("sample_count", "reference_count"), [(1, 1), (3, 1), (1, 2)])
def test_rejection_rate_under_the_null_is_the_level(sample_count, reference_count):
    rng = np.random.default_rng(0)
    tests = [simulate_test(rng, 0, sample_count, reference_count) for _ in range(250)]
    assert 0.04 < np.mean([test.is_significant for test in tests]) < 0.16  # three standard errors


def test_small_shift_is_rejected_and_not_bounded():
    rng = np.random.default_rng(0)
    tests = [simulate_test(rng, shift=0.8) for _ in range(30)]
    assert np.mean([test.is_significant for test in tests]) > 0.9
    assert min(test.effect_size_high for test in tests) > MAX_EFFECT_SIZE


def test_effect_size_is_bounded_under_the_null_with_enough_prompts():
    rng = np.random.default_rng(0)
    bounds = [simulate_test(rng, prompt_count=60).effect_size_high for _ in range(30)]
    assert np.mean(np.array(bounds) <= MAX_EFFECT_SIZE) > 0.9


def test_identical_answers_are_no_evidence_of_a_difference():
    fingerprints = compute_text_fingerprints([make_text("alpha", prompt) for prompt in range(12)])
    prompts = np.arange(12)
    test = run_paired_test(fingerprints, prompts, fingerprints, prompts, 0.01, 0.05)
    assert (test.p_value, test.effect_size) == (1, 0)
    assert test.effect_size_high < MAX_EFFECT_SIZE


def test_fingerprint_differs_only_in_layout_after_pasting():
    pasted_text = "PLAN It\u2019s a well-\nknown \u201cfact\u201d:  First, wa\u200bit.  Then go on!"
    fingerprints = compute_text_fingerprints([MARKDOWN_TEXT, pasted_text])
    np.testing.assert_array_equal(*fingerprints.sketches[:, :-1])
    np.testing.assert_array_equal(*fingerprints.style_statistics)
    assert fingerprints.layout_counts.any(axis=1).tolist() == [True, False]


def test_fingerprint_does_not_depend_on_the_batch():
    texts = [MARKDOWN_TEXT, "", "x", make_text("alpha", 1)]
    batch = compute_text_fingerprints(texts)
    for row, text in enumerate(texts):
        for name, array in vars(compute_text_fingerprints([text])).items():
            np.testing.assert_array_equal(array[0], getattr(batch, name)[row], err_msg=name)


def test_repeated_answers_reveal_differences_without_a_common_direction():
    rng, prompts = np.random.default_rng(0), np.tile(np.arange(10), 2)
    samples, references = (
        compute_image_fingerprints(
            rng.standard_normal((10, DIMENSION))[prompts] + rng.standard_normal((20, DIMENSION))
        )
        for _ in range(2)
    )
    assert run_paired_test(samples, prompts, references, prompts, 0.01, 0.05).is_significant
