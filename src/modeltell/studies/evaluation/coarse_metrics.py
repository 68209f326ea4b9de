"""Metrics of the statements that are coarser than a match: the family and the authorship."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modeltell.array_types import IndexArray
from modeltell.attribution.results import Attribution
from modeltell.studies.bootstrap import Estimate, estimate_proportion
from modeltell.studies.metrics import has_verdict


@dataclass(frozen=True)
class CoarseMetrics:
    """The rates of the `family` and `authorship` fields. A rate is None if it has no samples.

    Attributes:
        match_or_family_rate: The fraction of samples that get a match or a family.
        match_or_family_precision: The fraction of those whose true source is the matched one, or
            a member of the family.
        model_authorship_rate: The fraction of models' samples with the authorship `model`.
        human_false_positive_rate: The fraction of the protected sources' samples with the
            authorship `model` or `mixed`.
    """

    match_or_family_rate: Estimate | None
    match_or_family_precision: Estimate | None
    model_authorship_rate: Estimate | None
    human_false_positive_rate: Estimate | None


def compute_coarse_metrics(
    attributions: Sequence[Attribution],
    true_sources: Sequence[str],
    groups: IndexArray,
    protected_sources: Sequence[str],
) -> CoarseMetrics:
    """Score attributions against their true sources, with intervals clustered by `groups`."""
    is_named = has_verdict(attributions, "match") | [bool(result.family) for result in attributions]
    is_candidate = [
        source in result.candidates
        for source, result in zip(true_sources, attributions, strict=True)
    ]
    authorships = np.array([result.authorship or "" for result in attributions])
    is_human = np.array([source in protected_sources for source in true_sources])
    is_flagged = np.isin(authorships, ["model", "mixed"])
    return CoarseMetrics(
        match_or_family_rate=estimate_proportion(groups, is_named),
        match_or_family_precision=estimate_proportion(groups, is_candidate, is_named),
        model_authorship_rate=estimate_proportion(
            groups, authorships == "model", ~is_human & (authorships != "")
        ),
        human_false_positive_rate=estimate_proportion(groups, is_flagged, is_human),
    )
