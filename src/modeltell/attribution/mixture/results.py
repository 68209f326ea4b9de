"""The result of `mixture`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from modeltell.attribution.results import Attribution
from modeltell.corpus.sample import Sample
from modeltell.studies.base import EXCLUDE_FROM_JSON, Report


@dataclass(frozen=True)
class ShareEstimate:
    """A fraction of a batch, with the bounds of its 95% interval."""

    share: float
    low: float
    high: float


@dataclass(frozen=True)
class SourceShare(ShareEstimate):
    """The share of an enrolled source."""

    source: str


@dataclass(frozen=True)
class UnknownCluster(ShareEstimate):
    """Similar samples that no enrolled source explains.

    Attributes:
        ids: The IDs of the members, from the most to the least typical.
        nearest_source: The enrolled source that the members resemble most.
    """

    ids: tuple[str, ...] = field(repr=False)
    nearest_source: str


@dataclass(frozen=True)
class Mixture(Report):
    """The estimated composition of a batch. The shares and the unknown share sum to 1.

    Attributes:
        shares: The share of every enrolled source, in decreasing order.
        unknown: The share of sources that are not enrolled. Its lower bound covers only the
            clusters and the samples that are out of distribution.
        clusters: The clusters within the unknown share, in order of decreasing share.
        sample_count: The number of usable, distinct samples, which the shares refer to.
        errors: One "error" result per sample that could not be read.
        notes: Caveats.
        examples: The most typical members of the clusters, by ID. Long texts are shortened.

    Example:
        >>> mixture = attributor.estimate_mixture(Path("answers.csv"))
        >>> print(mixture.shares[0].source, mixture.unknown.share)
    """

    shares: tuple[SourceShare, ...]
    unknown: ShareEstimate
    clusters: tuple[UnknownCluster, ...]
    sample_count: int
    errors: tuple[Attribution, ...]
    notes: tuple[str, ...]
    examples: Mapping[str, Sample] = field(repr=False, metadata=EXCLUDE_FROM_JSON)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields other than `examples` as JSON values.

        Example:
            >>> mixture.to_dict()["unknown"]["share"]
        """
        return {
            "shares": [asdict(share) for share in self.shares],
            "unknown": asdict(self.unknown),
            "clusters": [asdict(cluster) for cluster in self.clusters],
            "sample_count": self.sample_count,
            "errors": [error.to_dict() for error in self.errors],
            "notes": list(self.notes),
        }
