"""The result of a submission on the Identify page."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from modeltell.attribution.results import Attribution
from modeltell.corpus.sample import Sample
from modeltell.report.attributions.statements import (
    LABEL_DESCRIPTIONS,
    StatementLabel,
    build_statement,
)
from modeltell.utils.formatting import format_count, truncate_text
from modeltell.web.identify_service import SampleRequest, identify_request_samples
from modeltell.web.workspace import ActiveAttributor

MAX_EXCERPT_LENGTH = 60


@dataclass(frozen=True)
class IdentifyResult:
    """The attributions of the samples of one request.

    Attributes:
        active: The attributor that was active at the time of the request.
        request: The samples and their files.
        attributions: One per sample, also if the samples were judged together.
        group_attribution: The attribution of the samples as one set, if that was requested.
    """

    active: ActiveAttributor
    request: SampleRequest
    attributions: list[Attribution]
    group_attribution: Attribution | None = None

    @cached_property
    def labels(self) -> list[StatementLabel]:
        """The label of each sample's most specific statement."""
        return [build_statement(attribution).label for attribution in self.attributions]

    @property
    def label_counts(self) -> dict[StatementLabel, int]:
        """The number of samples with each label that occurs, the most specific first."""
        counts = Counter(self.labels)
        return {label: counts[label] for label in LABEL_DESCRIPTIONS if label in counts}

    @property
    def closest_source_counts(self) -> list[tuple[str, int]]:
        """How many samples have each source as their most probable one, in descending order."""
        return Counter(result.source for result in self.attributions if result.source).most_common()

    @property
    def reported_attributions(self) -> list[Attribution]:
        """What the API and the command line return for the same request."""
        if self.group_attribution is None:
            return self.attributions
        errors = [result for result in self.attributions if result.verdict == "error"]
        return [self.group_attribution, *errors]

    @property
    def title(self) -> str:
        samples = describe_samples(self.request.samples)
        return f"{samples}, judged together" if self.group_attribution else samples

    @cached_property
    def summary(self) -> str:
        if len(self.attributions) == 1 or self.group_attribution:
            return build_statement(self.reported_attributions[0]).headline
        counts = self.label_counts.items()
        return ", ".join(f"{count:,} {LABEL_DESCRIPTIONS[label]}" for label, count in counts)


async def compute_identify_result(
    active: ActiveAttributor, request: SampleRequest
) -> IdentifyResult:
    """Attribute each sample, and also the set if `request.is_group`."""
    attributions = await identify_request_samples(active, replace(request, is_group=False))
    group_attribution = None
    if request.is_group:
        group_attribution, *_ = await identify_request_samples(active, request)
    return IdentifyResult(active, request, attributions, group_attribution)


def describe_samples(samples: list[Sample]) -> str:
    """Name the first sample, by its start if it was pasted, and count the others."""
    if not samples:
        return "No samples"
    sample = samples[0]
    is_pasted = isinstance(sample.content, str) and sample.id.isdecimal()
    name = f"“{truncate_text(sample.text, MAX_EXCERPT_LENGTH)}”" if is_pasted else sample.id
    other_count = len(samples) - 1
    return f"{name} and {format_count(other_count, 'other')}" if other_count else name
