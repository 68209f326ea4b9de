"""Maximum a posteriori mixture weights, by expectation-maximization (EM)."""

from collections.abc import Iterable

import numpy as np

from modeltell.array_types import FloatArray, IndexArray
from modeltell.attribution.results import Attribution

# Added to every calibrated probability, so that one sample cannot establish a source.
PROBABILITY_FLOOR = 1e-3
EM_ITERATION_COUNT = 60
# The sparse Dirichlet prior subtracts this from each component's expected count, as in Figueiredo
# and Jain's method. Without it, the absent sources together take a tenth of a batch.
SPARSITY_PENALTY = 0.5
BOOTSTRAP_RESAMPLE_COUNT = 200
MIN_WEIGHT = 1e-9


def estimate_source_shares(results: Iterable[Attribution]) -> dict[str, float]:
    """Estimate each source's share of the samples whose verdict is "match" or "unsure".

    Unlike a count of the matches, the estimate is not biased toward distinctive sources.

    Returns:
        The positive shares in decreasing order. They sum to 1, unless there is no such sample.
    """
    rows = [
        result.probabilities
        for result in results
        if result.probabilities and result.verdict != "unknown"
    ]
    if not rows:
        return {}
    sources = list(rows[0])
    probabilities = np.array([[row[source] for source in sources] for row in rows])
    shares = fit_mixture_weights(probabilities + PROBABILITY_FLOOR)
    return {sources[index]: float(shares[index]) for index in np.argsort(-shares) if shares[index]}


def fit_mixture_weights(
    likelihoods: FloatArray, sample_weights: FloatArray | None = None
) -> FloatArray:
    """Return the weights of the components, which sum to 1.

    Args:
        likelihoods: An array of shape (sample_count, component_count). Each row may have any scale.
        sample_weights: The multiplicity of each sample, by default 1. An array of shape
            (fit_count, sample_count) gives one row of weights per fit.
    """
    likelihoods = (likelihoods / likelihoods.max(axis=1, keepdims=True)).astype(np.float32)
    if sample_weights is None:
        sample_weights = np.ones(len(likelihoods), np.float32)
    weights = np.ones((*sample_weights.shape[:-1], likelihoods.shape[1]), np.float32)
    for iteration in range(2 * EM_ITERATION_COUNT):
        counts = weights * ((sample_weights / (weights @ likelihoods.T)) @ likelihoods)
        # From the uniform start, the prior would remove components at random.
        if iteration >= EM_ITERATION_COUNT // 4:
            counts -= np.minimum(SPARSITY_PENALTY, counts.max(axis=-1, keepdims=True) / 2)
        weights = np.maximum(counts, MIN_WEIGHT)
    shares = np.where(weights > MIN_WEIGHT, weights, 0).astype(np.float64)
    return np.asarray(shares / shares.sum(axis=-1, keepdims=True))


def bootstrap_mixture_weights(likelihoods: FloatArray, prompt_indices: IndexArray) -> FloatArray:
    """Return one row of weights per Bayesian bootstrap resample of the prompts."""
    shape = BOOTSTRAP_RESAMPLE_COUNT, prompt_indices.max() + 1
    prompt_weights = np.random.default_rng(0).standard_exponential(shape, np.float32)
    return fit_mixture_weights(likelihoods, prompt_weights[:, prompt_indices])
