"""A test of whether a share of the samples comes from other enrolled sources than the claimed one.

The statistic is the Bayes factor of `routing_likelihood`. Its null distribution comes from
permuting the samples with the claimed source's out-of-fold references, so the error rate does not
depend on the calibration of the probabilities.
"""

from statistics import NormalDist

import numpy as np

from modeltell.array_types import FloatArray, IndexArray
from modeltell.attribution.decision.routing_likelihood import (
    compute_likelihood_ratios,
    compute_log_bayes_factor,
    compute_routing_terms,
)
from modeltell.attribution.observations import average_by_prompt
from modeltell.attribution.verification.results import RoutingTest
from modeltell.numerics.permutation import compute_permutation_p_value

MAX_RIVAL_COUNT = 30
# The permutation test rejects any shift toward a rival, however far the samples remain from it. So
# it decides alone only from this Bayes factor, which a shift in topic or length seldom reaches.
MIN_BAYES_FACTOR = 100
# The correlation that is assumed between two answers to one prompt.
INTRA_PROMPT_CORRELATION = 0.5
PROFILE_STEP_COUNT = 100
PROFILE_SHARES = np.linspace(0, 1, PROFILE_STEP_COUNT + 1, dtype=np.float32)[:, None]
EM_ITERATION_COUNT = 40


def compute_routing_p_value(
    probabilities: FloatArray,
    prompt_indices: IndexArray,
    label: int,
    reference_probabilities: FloatArray | None,
    significance_level: float,
) -> tuple[float, FloatArray]:
    """Test whether class `label` produced all the samples.

    Args:
        probabilities: The calibrated probabilities of at least one sample.
        prompt_indices: Each sample's prompt index.
        label: The claimed class.
        reference_probabilities: The out-of-fold probabilities of its references. Without them, the
            p-value is the reciprocal of the Bayes factor.
        significance_level: The level at which the p-value must be resolved.

    Returns:
        The p-value, and the log Bayes factor after each prompt.
    """
    ratios = compute_likelihood_ratios(probabilities, label)
    if reference_probabilities is not None:
        reference_ratios = compute_likelihood_ratios(reference_probabilities, label)
        ratios = np.concatenate([ratios, reference_ratios])
    # The rivals are selected on both sides together, which preserves exchangeability.
    terms = compute_routing_terms(ratios[:, np.argsort(-ratios.sum(axis=0))[:MAX_RIVAL_COUNT]])
    sample_terms, reference_terms = np.split(terms, [len(probabilities)])
    prompt_terms = average_by_prompt(sample_terms, prompt_indices)
    weights = _compute_effective_counts(prompt_indices)
    log_bayes_factors = compute_log_bayes_factor(np.cumsum(prompt_terms * weights[:, None], axis=0))
    log_bayes_factor = float(log_bayes_factors[-1])
    e_value_bound = float(np.exp(-max(log_bayes_factor, 0)))
    min_p_value = e_value_bound if e_value_bound > 1 / MIN_BAYES_FACTOR else 0
    if reference_probabilities is None or min_p_value > significance_level:
        return e_value_bound, log_bayes_factors

    pooled_terms = np.concatenate([prompt_terms, reference_terms])
    pooled_weights = np.append(weights, np.zeros(len(reference_terms), np.float32))

    def draw_statistics(rng: np.random.Generator, draw_count: int) -> FloatArray:
        permuted_weights = rng.permuted(np.tile(pooled_weights, (draw_count, 1)), axis=1)
        return compute_log_bayes_factor(permuted_weights @ pooled_terms)

    p_value = compute_permutation_p_value(log_bayes_factor, draw_statistics, significance_level)
    return max(p_value, min_p_value), log_bayes_factors


def run_routing_test(
    probabilities: FloatArray,
    prompt_indices: IndexArray,
    sources: tuple[str, ...],
    claim: str,
    reference_probabilities: FloatArray | None,
    significance_level: float,
    error_rate: float,
) -> RoutingTest:
    """Run `compute_routing_p_value`, and estimate the share of the other `sources`.

    The bounds come from the profile likelihood. The upper one is one-sided, at the confidence
    `1 - error_rate`, and at least the binomial bound for no routed sample. The lower one accuses
    the seller, so it is stricter: the likelihood there is `error_rate` times the maximum.
    """
    label = sources.index(claim)
    p_value, log_bayes_factors = compute_routing_p_value(
        probabilities, prompt_indices, label, reference_probabilities, significance_level
    )
    prompt_weights = _compute_effective_counts(prompt_indices) / np.bincount(prompt_indices)
    ratios = compute_likelihood_ratios(probabilities, label)
    if reference_probabilities is not None:
        # Under the claim, a true likelihood ratio has a mean of 1. A higher one biases the share.
        ratios /= np.maximum(compute_likelihood_ratios(reference_probabilities, label).mean(0), 1)
    log_likelihoods, rival_weights = _profile_routed_share(
        ratios, prompt_weights[prompt_indices].astype(np.float32)
    )
    best_index = int(log_likelihoods.argmax())
    deficits = log_likelihoods.max() - log_likelihoods
    low_index = np.flatnonzero(deficits <= -np.log(error_rate))[0]
    high_index = max(
        np.flatnonzero(deficits <= NormalDist().inv_cdf(error_rate) ** 2 / 2)[-1] + 1,
        np.ceil(PROFILE_STEP_COUNT * (1 - error_rate ** (1 / len(log_bayes_factors)))),
    )
    rivals = [source for source in sources if source != claim]
    return RoutingTest(
        prompt_count=len(log_bayes_factors),
        sample_count=len(probabilities),
        p_value=p_value,
        significance_level=significance_level,
        rival=rivals[rival_weights[max(best_index, 1)].argmax()],
        share=best_index / PROFILE_STEP_COUNT,
        low=int(low_index) / PROFILE_STEP_COUNT,
        high=min(int(high_index) / PROFILE_STEP_COUNT, 1.0),
        log_bayes_factors=tuple(log_bayes_factors.tolist()),
    )


def _compute_effective_counts(prompt_indices: IndexArray) -> FloatArray:
    """Return each prompt's number of samples, divided by Kish's design effect."""
    counts = np.bincount(prompt_indices)
    return np.asarray(counts / (1 + (counts - 1) * INTRA_PROMPT_CORRELATION), np.float32)


def _profile_routed_share(
    ratios: FloatArray, sample_weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Maximize the likelihood over the rivals' weights by EM, for each of `PROFILE_SHARES`.

    Returns:
        The log-likelihood for each share, and the weights, of shape (share_count, rival_count).
    """
    weights = np.full((len(PROFILE_SHARES), ratios.shape[1]), 1 / ratios.shape[1], np.float32)
    for _ in range(EM_ITERATION_COUNT):
        likelihoods = 1 - PROFILE_SHARES + PROFILE_SHARES * (weights @ ratios.T)
        weights *= (sample_weights / likelihoods) @ ratios
        weights = weights / weights.sum(axis=1, keepdims=True) + np.float32(1e-12)
    likelihoods = 1 - PROFILE_SHARES + PROFILE_SHARES * (weights @ ratios.T)
    return np.log(likelihoods) @ sample_weights, weights
