"""Open-set metrics: the verdicts on samples from sources that the attributor was not fitted on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from modeltell.attribution.results import Attribution
from modeltell.corpus.sample import Sample
from modeltell.model_selection.folds import compute_group_ids
from modeltell.studies.bootstrap import Estimate, estimate_proportion
from modeltell.studies.metrics import has_verdict

UNLABELED_SOURCE_NAME = "(no source)"
MUTUAL_CONFUSION_THRESHOLD = 0.5


@dataclass(frozen=True)
class UnknownClassMetrics:
    """The verdicts on the samples of one unknown source.

    Attributes:
        sample_count: The number of its samples.
        false_match_rate: The fraction with the verdict `match`, which is always wrong here.
        unknown_rate: The fraction with the verdict `unknown`.
        nearest_source: The known source that is predicted most often for them.
        nearest_source_fraction: The fraction for which `nearest_source` is predicted.
    """

    sample_count: int
    false_match_rate: Estimate | None
    unknown_rate: Estimate | None
    nearest_source: str | None
    nearest_source_fraction: float


@dataclass(frozen=True)
class OpenSetMetrics:
    """The verdicts on the samples of all unknown sources.

    Attributes:
        false_match_rate: The fraction of samples with the verdict `match`.
        false_match_rate_excluding_confused: The same without `mutually_confused_sources`.
        mutually_confused_sources: In a leave-one-source-out test, the members of pairs of sources
            that are each predicted for more than half of the other's samples.
        per_source: The metrics of each unknown source.
    """

    false_match_rate: Estimate | None
    false_match_rate_excluding_confused: Estimate | None
    mutually_confused_sources: tuple[str, ...]
    per_source: dict[str, UnknownClassMetrics]


def compute_open_set_metrics(
    samples: Sequence[Sample], attributions: Sequence[Attribution]
) -> OpenSetMetrics:
    """Score attributions of samples from unknown sources, with intervals clustered by prompt."""
    sample_sources = np.array([sample.source or UNLABELED_SOURCE_NAME for sample in samples])
    groups = compute_group_ids(samples, np.arange(len(samples)))
    is_match, is_unknown = has_verdict(attributions, "match"), has_verdict(attributions, "unknown")
    per_source = {}
    for source in sorted(set(sample_sources.tolist())):
        mask = sample_sources == source
        sample_count = int(mask.sum())
        predictions = Counter(attribution.source for attribution in compress(attributions, mask))
        nearest_source, nearest_count = predictions.most_common(1)[0]
        per_source[source] = UnknownClassMetrics(
            sample_count=sample_count,
            false_match_rate=estimate_proportion(groups, is_match, mask),
            unknown_rate=estimate_proportion(groups, is_unknown, mask),
            nearest_source=nearest_source,
            nearest_source_fraction=nearest_count / sample_count,
        )
    confused_sources = _find_mutually_confused_sources(per_source)
    is_confused = np.isin(sample_sources, confused_sources)
    return OpenSetMetrics(
        false_match_rate=estimate_proportion(groups, is_match),
        false_match_rate_excluding_confused=estimate_proportion(groups, is_match, ~is_confused),
        mutually_confused_sources=confused_sources,
        per_source=per_source,
    )


def _find_mutually_confused_sources(
    per_source: Mapping[str, UnknownClassMetrics],
) -> tuple[str, ...]:
    majority_predictions = {
        source: metrics.nearest_source
        for source, metrics in per_source.items()
        if metrics.nearest_source_fraction > MUTUAL_CONFUSION_THRESHOLD
    }
    return tuple(
        source
        for source, prediction in majority_predictions.items()
        if prediction is not None and majority_predictions.get(prediction) == source
    )
