"""The share of unenrolled sources that a deficit of matches implies.

An unenrolled source that resembles the enrolled ones forms no cluster, but its samples are seldom
matched. If the enrolled sources' samples are matched at the rate `m`, a share `u` of unenrolled
samples lowers the batch's rate by `u * (m - UNENROLLED_MATCH_RATE)`. Shorter samples and other
topics lower it too, so a deficit never raises the lower bound of the unknown share.
"""

from typing import NamedTuple

import numpy as np

from modeltell.array_types import BoolArray, FloatArray

UNENROLLED_MATCH_RATE = 0.03
MIN_RATE_GAP = 1e-3
MIN_DEFICIT_Z_SCORE = 3
INTERVAL_Z_SCORE = 1.96


class MatchDeficit(NamedTuple):
    """The part of the enrolled sources' shares that unenrolled sources account for.

    Attributes:
        shares: The estimated part of each source's share. It is 0 unless that source's deficit is
            significant.
        high: The upper bound of the total.
    """

    shares: FloatArray
    high: float


def estimate_match_deficit(
    responsibilities: FloatArray,
    is_match: BoolArray,
    prompt_count: int,
    match_rates: FloatArray,
    reference_counts: FloatArray,
) -> MatchDeficit:
    """Compare the matches in a batch with those that the references predict.

    Args:
        responsibilities: Each sample's posterior probability of each enrolled source.
        is_match: Whether each sample is matched to a source.
        prompt_count: The number of independent observations among the samples.
        match_rates: The out-of-fold match rate of each source's references.
        reference_counts: The number of references behind each rate.
    """
    shares = responsibilities.mean(axis=0)
    deficits = shares * match_rates - is_match @ responsibilities / len(is_match)
    rate_gaps = np.maximum(match_rates - UNENROLLED_MATCH_RATE, MIN_RATE_GAP)
    variances = (rate_gaps + UNENROLLED_MATCH_RATE) * (1 - match_rates) * shares
    variances *= 1 / prompt_count + shares / reference_counts
    # All of the share of a source that is seldom matched may be from an unenrolled one.
    unenrolled_shares = np.clip(deficits / rate_gaps, 0, shares)
    margins = np.minimum(
        INTERVAL_Z_SCORE * np.sqrt(variances) / rate_gaps, shares - unenrolled_shares
    )
    is_significant = deficits > MIN_DEFICIT_Z_SCORE * np.sqrt(variances + 1 / prompt_count**2)
    return MatchDeficit(
        shares=unenrolled_shares * is_significant,
        high=float(unenrolled_shares.sum() + np.linalg.norm(margins)),
    )
