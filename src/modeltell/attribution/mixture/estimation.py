"""Estimating the composition of a batch: the enrolled sources' shares, and unknown clusters."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.decision.class_gaussians import stack_score_features
from modeltell.attribution.decision.group_verdict import MAX_MISMATCH_FRACTION, mark_degraded_images
from modeltell.attribution.group_inference import observe_samples
from modeltell.attribution.mixture.match_deficit import MatchDeficit, estimate_match_deficit
from modeltell.attribution.mixture.results import (
    Mixture,
    ShareEstimate,
    SourceShare,
    UnknownCluster,
)
from modeltell.attribution.mixture.shares import bootstrap_mixture_weights, fit_mixture_weights
from modeltell.attribution.mixture.unknown_components import ScoreSpace, find_unknown_components
from modeltell.attribution.observations import Observations, index_prompts
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.state import AttributorState
from modeltell.attribution.verification.reference_records import mark_matches
from modeltell.corpus.sample import Sample
from modeltell.errors import ModeltellError
from modeltell.utils.formatting import format_count

# A larger batch is subsampled for the fit. At this size, miscalibration outweighs sampling error.
MAX_FIT_SAMPLE_COUNT = 2000
INTERVAL_QUANTILES = (0.025, 0.975)
# No resample holds a source that no sample shows, but up to this many samples' worth may exist.
UNOBSERVED_SAMPLE_COUNT = 3
MAX_LEAKED_SHARE = 0.5
EXAMPLE_COUNT = 3
MAX_EXAMPLE_LENGTH = 300
SIMILAR_SOURCE_NOTE = (
    "A source that is not enrolled forms a cluster only if it is distinctive. Otherwise its share "
    "can go to the enrolled sources that it resembles."
)
CLUSTER_NOTE = (
    "A cluster can also be an enrolled source on an unusual topic, or with other settings or "
    "processing."
)
DEFICIT_NOTE = (
    "The unknown share includes {:.0%} that forms no cluster, and is inferred from a deficit of "
    "matches. Shorter samples, other topics or lost formatting cause such a deficit too."
)


def estimate_mixture(state: AttributorState, samples: Iterable[Sample]) -> Mixture:
    """Estimate the composition of `samples`, which are consumed lazily.

    Raises:
        ModeltellError: If no sample is usable.
    """
    observations, previews = observe_samples(
        state, samples, lambda batch_samples, _: map(_make_preview, batch_samples)
    )
    rows = distinct_rows = observations.select_distinct_rows(np.arange(len(observations)))
    if (mismatch_reasons := observations.outputs.mismatch_reasons) is not None:
        rows = rows[[reason is None for reason in mismatch_reasons[rows]]]
    if not len(rows):
        raise ModeltellError(
            f"none of the {len(observations):,} samples is usable",
            hint="run 'modeltell identify' on them to see each reason",
        )

    model = _BatchModel(state, observations, rows)
    shares = model.estimate_source_shares()
    clusters = sorted(model.iter_clusters(), key=lambda cluster: -cluster.share)
    example_ids = [key for cluster in clusters for key in cluster.ids[:EXAMPLE_COUNT]]
    previews_by_id = {preview.id: preview for preview in previews}
    usable_count = int(observations.is_usable.sum())
    notes = _describe_skipped_samples(
        small_count=observations.errors.count(None) - usable_count,
        duplicate_count=usable_count - len(distinct_rows),
        mismatch_count=len(distinct_rows) - len(rows),
    )
    if deficit_share := model.deficit.shares.sum():
        notes.append(DEFICIT_NOTE.format(deficit_share))
    return Mixture(
        shares=tuple(sorted(shares, key=lambda share: (-share.share, -share.high))),
        unknown=model.estimate_unknown_share(shares),
        clusters=tuple(clusters),
        sample_count=len(rows),
        errors=tuple(observations.build_error_results()),
        notes=(*notes, CLUSTER_NOTE if clusters else SIMILAR_SOURCE_NOTE),
        examples={key: previews_by_id[key] for key in example_ids},
    )


@dataclass(frozen=True)
class _BatchModel:
    """The mixture model of the samples at `rows` of `observations`.

    Its components are the enrolled sources, then the clusters, and last the samples that are out of
    distribution and in no cluster.
    """

    state: AttributorState
    observations: Observations
    rows: IndexArray

    def estimate_source_shares(self) -> list[SourceShare]:
        estimates = [self._estimate_share([label]) for label in range(self._class_count)]
        # What goes to sources that may be absent is missing from the others.
        leaked_share = min(sum(item.share for item in estimates if not item.low), MAX_LEAKED_SHARE)
        shares = []
        for source, estimate, deficit in zip(
            self.state.decision_model.sources, estimates, self.deficit.shares.tolist(), strict=True
        ):
            shares.append(
                SourceShare(
                    source=source,
                    share=max(estimate.share - deficit, 0.0),
                    low=max(estimate.low - deficit, 0.0),
                    high=min(estimate.high / (1 - leaked_share), 1.0),
                )
            )
        return shares

    def estimate_unknown_share(self, source_shares: list[SourceShare]) -> ShareEstimate:
        estimate = self._estimate_share(list(range(self._class_count, len(self._weights))))
        share = max(1 - sum(item.share for item in source_shares), 0.0)
        high = min(estimate.high + self.deficit.high, 1.0)
        return ShareEstimate(share=round(share, 12), low=estimate.low, high=max(high, share))

    def iter_clusters(self) -> Iterator[UnknownCluster]:
        assignments = (self._likelihoods * self._weights).argmax(axis=1) - self._class_count
        distances = self._space.compute_squared_distances(self._locations)
        for index in range(len(self._locations)):
            members = np.flatnonzero(assignments == index)
            if len(members):
                rows = self.rows[members[np.argsort(distances[members, index])]]
                nearest_label = self._space.known_likelihoods[members].sum(axis=0).argmax()
                yield UnknownCluster(
                    ids=tuple(self.observations.ids[row] for row in rows),
                    nearest_source=self.state.decision_model.sources[nearest_label],
                    **vars(self._estimate_share([self._class_count + index])),
                )

    @cached_property
    def deficit(self) -> MatchDeficit:
        """The deficit of matches. It is unknown for a format-1 file and for degraded images."""
        scores, class_count = self.state.reference_scores, self._class_count
        if scores is None or self._is_degraded.mean() > MAX_MISMATCH_FRACTION:
            return MatchDeficit(np.zeros(class_count), 1.0)
        joint = self._likelihoods[self._fit_rows] * (self._weights + 1e-12)
        return estimate_match_deficit(
            (joint / joint.sum(axis=1, keepdims=True))[:, :class_count],
            self._is_match,
            prompt_count=int(self._prompt_indices.max()) + 1,
            match_rates=scores.match_rates,
            reference_counts=self.state.decision_model.class_gaussians.class_counts,
        )

    def _estimate_share(self, components: list[int]) -> ShareEstimate:
        """Return the components' total weight, with its bootstrap percentile interval."""
        share = float(self._weights[components].sum())
        resampled_shares = self._resampled_weights[:, components].sum(axis=1)
        low, high = np.quantile(resampled_shares, INTERVAL_QUANTILES).tolist()
        prompt_count = int(self._prompt_indices.max()) + 1
        margin = UNOBSERVED_SAMPLE_COUNT / (prompt_count + UNOBSERVED_SAMPLE_COUNT)
        return ShareEstimate(
            share=share,
            low=max(min(low, share - margin), 0.0),
            high=min(max(high, share + margin), 1.0),
        )

    @property
    def _class_count(self) -> int:
        return len(self.state.references)

    @cached_property
    def _outputs(self) -> HeadOutput:
        return self.observations.outputs[self.rows]

    @cached_property
    def _is_degraded(self) -> BoolArray:
        return mark_degraded_images(self.state.decision_model, self._outputs)

    @cached_property
    def _fit_rows(self) -> IndexArray:
        return np.random.default_rng(0).permutation(len(self.rows))[:MAX_FIT_SAMPLE_COUNT]

    @cached_property
    def _prompt_indices(self) -> IndexArray:
        return index_prompts(self.observations.prompt_keys[self.rows[self._fit_rows]])

    @cached_property
    def _is_match(self) -> BoolArray:
        return mark_matches(self.state.decision_model, self._outputs[self._fit_rows])

    @cached_property
    def _space(self) -> ScoreSpace:
        model, outputs = self.state.decision_model, self._outputs
        return ScoreSpace.from_scores(
            model.class_gaussians,
            stack_score_features(outputs),
            model.calibrator.predict_proba(outputs),
            self._is_degraded,
        )

    @cached_property
    def _locations(self) -> FloatArray:
        return find_unknown_components(self._space[self._fit_rows], self._is_match)

    @cached_property
    def _likelihoods(self) -> FloatArray:
        thresholds = self.state.decision_model.thresholds
        is_outlier = thresholds.is_out_of_distribution(self._outputs) & ~self._is_degraded
        likelihoods = self._space.compute_likelihoods(self._locations)
        likelihoods[is_outlier, : self._class_count] = 0
        return np.column_stack([likelihoods, is_outlier])

    @cached_property
    def _weights(self) -> FloatArray:
        return fit_mixture_weights(self._likelihoods[self._fit_rows])

    @cached_property
    def _resampled_weights(self) -> FloatArray:
        return bootstrap_mixture_weights(self._likelihoods[self._fit_rows], self._prompt_indices)


def _make_preview(sample: Sample) -> Sample:
    content = sample.content
    return Sample(sample.id, content[:MAX_EXAMPLE_LENGTH] if isinstance(content, str) else content)


def _describe_skipped_samples(
    small_count: int, duplicate_count: int, mismatch_count: int
) -> list[str]:
    counts_by_cause = {
        "too small to classify": small_count,
        "near-duplicates count once": duplicate_count,
        "processed unlike the references": mismatch_count,
    }
    return [
        f"Left out {format_count(count, 'sample')}: {cause}."
        for cause, count in counts_by_cause.items()
        if count
    ]
