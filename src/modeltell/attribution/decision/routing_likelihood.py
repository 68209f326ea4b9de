"""The likelihood of a set in which a share of the samples is from a rival of one source.

Under a uniform prior, the ratio of two calibrated probabilities is a likelihood ratio. If a share
`s` of the samples is from the rival `r` and the rest from the source `c`, then the likelihood of a
sample, relative to that under `c` alone, is `1 - s + s * p[r] / p[c]`.
"""

import numpy as np

from modeltell.array_types import FloatArray

# Added to every probability, so that a few outliers cannot outweigh the other samples.
PROBABILITY_FLOOR = 0.01
SHARE_GRID = np.array([0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 1], np.float32)


def compute_likelihood_ratios(probabilities: FloatArray, label: int) -> FloatArray:
    """Return the likelihood of each other class relative to class `label`, one row per sample."""
    floored = probabilities.astype(np.float32) + np.float32(PROBABILITY_FLOOR)
    return np.delete(floored / floored[:, [label]], label, axis=1)


def compute_routing_terms(ratios: FloatArray) -> FloatArray:
    """Return each sample's log-likelihood ratio under each alternative, a rival and a share.

    The shape is (sample_count, rival_count * len(SHARE_GRID)).
    """
    terms = np.log(1 - SHARE_GRID + SHARE_GRID * ratios[:, :, None])
    return np.asarray(terms.reshape(len(ratios), ratios.shape[1] * len(SHARE_GRID)))


def compute_log_bayes_factor(term_sums: FloatArray) -> FloatArray:
    """Return the log of the mean likelihood ratio over the alternatives on the last axis.

    For calibrated probabilities, the Bayes factor is an e-value: if the source produced all the
    samples, it reaches `1 / a` with a probability of at most `a`.
    """
    largest = term_sums.max(axis=-1)
    return np.asarray(largest + np.log(np.exp(term_sums - largest[..., None]).mean(axis=-1)))
