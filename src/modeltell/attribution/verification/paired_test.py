"""A two-sample permutation test on samples and references that answer the same prompts.

For each prompt `i`, let `d[i]` be the mean fingerprint of its samples minus that of its references.
The statistic is the sum of the inner products `<d[i], d[j]>` over distinct prompts, which is large
if the samples differ from the references in the same direction on every prompt. If one source
produced both sides, the labels are exchangeable within each prompt, whatever its topic. Permuting
them there gives the exact null distribution.

If a prompt has more than two answers, the statistic also includes the squared norm of its `d[i]`,
which detects a difference in any direction, as the maximum mean discrepancy does.
"""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.observations import average_by_prompt, index_prompts
from modeltell.attribution.verification.fingerprints import Fingerprints, remove_incomparable_layout
from modeltell.attribution.verification.results import PairedTest
from modeltell.numerics.permutation import compute_permutation_p_value
from modeltell.numerics.preprocessing import l2_normalize_rows

# These limits bound the size of the kernel matrix.
MAX_ROW_COUNT = 2000
MAX_ROWS_PER_PROMPT = 10  # on each side
# If no prompt of `n` shows a difference, up to this many in `n` may have one (the rule of three).
UNOBSERVED_DIFFERENCE_COUNT = 3
WITHIN_PROMPT_WEIGHT = 3
EPSILON = 1e-6


def run_paired_test(
    samples: Fingerprints,
    sample_prompt_keys: NDArray[np.int64],
    references: Fingerprints,
    reference_prompt_keys: NDArray[np.int64],
    significance_level: float,
    error_rate: float,
) -> PairedTest:
    """Test whether one source produced the samples and the references.

    Args:
        samples: The fingerprints of at least one sample.
        sample_prompt_keys: Their prompts, each of which has a reference.
        references: The fingerprints of the references. Those of other prompts are ignored.
        reference_prompt_keys: Their prompts.
        significance_level: The level at which the p-value must be resolved.
        error_rate: One minus the confidence of the upper bound on the effect size.
    """
    prompt_indices = index_prompts(np.append(sample_prompt_keys, reference_prompt_keys))
    is_sample = np.arange(len(prompt_indices)) < len(samples)
    rows = _select_rows(prompt_indices, is_sample)
    fingerprints = Fingerprints.concatenate([samples, references])[rows]
    prompt_indices, is_sample = prompt_indices[rows], is_sample[rows]

    kernel = _build_kernel(remove_incomparable_layout(fingerprints, is_sample), prompt_indices)
    weights = _compute_contrast_weights(prompt_indices, is_sample)

    def draw_statistics(rng: np.random.Generator, draw_count: int) -> FloatArray:
        # The rows are sorted by prompt, so sorting these keys permutes them within each prompt.
        sort_keys = prompt_indices + rng.random((draw_count, len(rows)))
        permuted_weights = weights[np.argsort(sort_keys, axis=1)]
        return np.asarray(np.vecdot(permuted_weights @ kernel, permuted_weights))

    prompt_starts = np.flatnonzero(np.diff(prompt_indices, prepend=-1))
    products = kernel * weights * weights[:, None]
    products = np.add.reduceat(np.add.reduceat(products, prompt_starts), prompt_starts, axis=1)
    np.fill_diagonal(products, 0)
    z_scores = _compute_cumulative_z_scores(products)
    effect_size, effect_size_high = _estimate_effect_size(
        products, z_scores[-1], prompt_indices, is_sample, error_rate
    )
    return PairedTest(
        prompt_count=len(prompt_starts),
        sample_count=int(is_sample.sum()),
        p_value=compute_permutation_p_value(
            float(weights @ kernel @ weights), draw_statistics, significance_level
        ),
        significance_level=significance_level,
        effect_size=effect_size,
        effect_size_high=effect_size_high,
        z_scores=tuple(z_scores.tolist()),
    )


def _select_rows(prompt_indices: IndexArray, is_sample: BoolArray) -> IndexArray:
    """Return the rows of as many of the samples' prompts as fit the limits, sorted by prompt."""
    selected_rows: list[int] = []
    for prompt_index in range(prompt_indices[is_sample].max() + 1):
        is_prompt = prompt_indices == prompt_index
        for side_mask in (is_sample, ~is_sample):
            selected_rows += np.flatnonzero(is_prompt & side_mask)[:MAX_ROWS_PER_PROMPT].tolist()
        if len(selected_rows) >= MAX_ROW_COUNT:
            break
    return np.array(selected_rows)


def _compute_contrast_weights(prompt_indices: IndexArray, is_sample: BoolArray) -> FloatArray:
    """Return the weights that give each prompt's difference of means, scaled to unit norm."""
    sample_fractions = average_by_prompt(is_sample.astype(np.float32), prompt_indices)
    weights = is_sample - sample_fractions[prompt_indices]
    norms = np.sqrt(np.bincount(prompt_indices, weights**2))
    return np.asarray(weights / norms[prompt_indices], np.float32)


def _build_kernel(fingerprints: Fingerprints, prompt_indices: IndexArray) -> FloatArray:
    """Sum the Gram matrices of the parts of the fingerprints, each scaled to unit norm.

    The rows are centered within their prompt. The entries within a prompt are scaled separately.
    """

    def center_rows(vectors: FloatArray) -> FloatArray:
        centered = vectors - average_by_prompt(vectors, prompt_indices)[prompt_indices]
        return np.where(abs(centered) > EPSILON, centered, 0)

    feature_blocks = []
    for sketch in fingerprints.sketches.swapaxes(0, 1):
        vectors = center_rows(l2_normalize_rows(sketch.astype(np.float32)))
        # A text without layout has a zero sketch, so its prompt says nothing about layout.
        vectors[average_by_prompt(1.0 - sketch.any(axis=1), prompt_indices)[prompt_indices] > 0] = 0
        variances = average_by_prompt(np.vecdot(vectors, vectors), prompt_indices)
        feature_blocks.append(vectors / np.sqrt(variances[prompt_indices, None] + EPSILON))
    within_prompt_kernel = _build_within_prompt_kernel(feature_blocks, prompt_indices)
    for statistics in (fingerprints.style_statistics, np.log1p(fingerprints.layout_counts)):
        differences = center_rows(statistics)
        # The square root limits the influence of a single prompt.
        feature_blocks.append(
            l2_normalize_rows((np.sign(differences) * abs(differences) ** 0.5).T).T
        )

    is_other_prompt = prompt_indices != prompt_indices[:, None]
    kernel = np.zeros(is_other_prompt.shape, np.float32)
    for vectors in feature_blocks:
        gram_matrix = vectors @ vectors.T * is_other_prompt
        kernel += gram_matrix / (np.linalg.norm(gram_matrix) + EPSILON)
    return kernel + WITHIN_PROMPT_WEIGHT * within_prompt_kernel


def _build_within_prompt_kernel(blocks: list[FloatArray], prompt_indices: IndexArray) -> FloatArray:
    """Return the centered inner products of distinct answers to one prompt, scaled to unit norm."""
    is_pair = (prompt_indices == prompt_indices[:, None]) & ~np.eye(len(prompt_indices), dtype=bool)
    vectors = np.concatenate(blocks, axis=1)
    products = vectors @ vectors.T * is_pair
    pair_means = average_by_prompt(products.sum(axis=1) / is_pair.sum(axis=1), prompt_indices)
    is_informative = is_pair & (is_pair.sum(axis=1, keepdims=True) > 1)
    centered = (products - pair_means[prompt_indices, None]) * is_informative
    return np.asarray(centered / (np.linalg.norm(centered) + EPSILON), np.float32)


def _compute_cumulative_z_scores(products: FloatArray) -> FloatArray:
    """Return the statistic over the first 1, 2, ... prompts, in null standard deviations."""
    lower_triangle = np.tril(products).astype(np.float64)
    variances = np.cumsum((lower_triangle**2).sum(axis=1))
    return np.asarray(np.cumsum(lower_triangle.sum(axis=1)) / np.sqrt(variances + EPSILON**2))


def _estimate_effect_size(
    products: FloatArray,
    z_score: float,
    prompt_indices: IndexArray,
    is_sample: BoolArray,
    error_rate: float,
) -> tuple[float, float]:
    """Return the expected z-score per pair of one sample and one reference, and an upper bound.

    A prompt whose answers are all equal has no effect, and so dilutes that of the others.
    """
    row_counts, sample_counts = np.bincount(prompt_indices), np.bincount(prompt_indices, is_sample)
    pair_count = (2 * sample_counts * (row_counts - sample_counts) / row_counts).sum()
    differing_count = min(products.any(axis=1).sum() + UNOBSERVED_DIFFERENCE_COUNT, len(products))
    scale = differing_count / len(products) / pair_count
    margin = NormalDist().inv_cdf(1 - error_rate)
    z_score = max(z_score, 0)
    return float(z_score * scale), float((z_score + margin) * scale)
