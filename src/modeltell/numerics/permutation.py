"""Sequential Monte Carlo p-values for permutation tests."""

import math
from collections.abc import Callable

import numpy as np

from modeltell.array_types import FloatArray

DRAW_BATCH_SIZE = 500
MAX_EXCEEDANCE_COUNT = 10
TIE_TOLERANCE = 1e-4  # A permuted statistic is a sum in another order, in single precision.

# Returns the statistics of the given number of random permutations.
StatisticSampler = Callable[[np.random.Generator, int], FloatArray]


def compute_permutation_p_value(
    statistic: float, draw_statistics: StatisticSampler, significance_level: float
) -> float:
    """Return the upper-tail p-value of `statistic`, by the method of Besag and Clifford.

    Sampling stops at the draw `L` that gives exceedance number `h = MAX_EXCEEDANCE_COUNT`, and the
    p-value is then `h / L`. If the `B >= h / significance_level` draws give only `g < h`
    exceedances, it is `(g + 1) / (B + 1)`. The generator is seeded, so the result is reproducible.
    """
    rng = np.random.default_rng(0)
    threshold = statistic - TIE_TOLERANCE * (1 + abs(statistic))
    batch_count = math.ceil(MAX_EXCEEDANCE_COUNT / significance_level / DRAW_BATCH_SIZE)
    exceedance_indices: list[int] = []
    for batch_index in range(batch_count):
        indices = np.flatnonzero(draw_statistics(rng, DRAW_BATCH_SIZE) >= threshold)
        exceedance_indices += (indices + batch_index * DRAW_BATCH_SIZE).tolist()
        if len(exceedance_indices) >= MAX_EXCEEDANCE_COUNT:
            return MAX_EXCEEDANCE_COUNT / (exceedance_indices[MAX_EXCEEDANCE_COUNT - 1] + 1)
    return (len(exceedance_indices) + 1) / (batch_count * DRAW_BATCH_SIZE + 1)
