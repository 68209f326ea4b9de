"""Which samples are evidence on a claim, and for which of the tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modeltell.array_types import BoolArray, IndexArray
from modeltell.attribution.decision.group_test import MIN_REFERENCES_FOR_MATCH
from modeltell.attribution.decision.group_verdict import (
    MAX_MISMATCH_FRACTION,
    find_mismatch_reason,
    mark_degraded_images,
)
from modeltell.attribution.decision.grouping import GroupResult
from modeltell.attribution.group_inference import (
    MemberFindings,
)
from modeltell.attribution.observations import Observations
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.reasons import OUT_OF_DISTRIBUTION_REASONS
from modeltell.attribution.state import AttributorState
from modeltell.attribution.verification.boilerplate import TextEdges
from modeltell.attribution.verification.fingerprints import (
    Fingerprints,
)
from modeltell.attribution.verification.outcome import ClaimDecision
from modeltell.attribution.verification.protocol import (
    ReplyMetadata,
)

MAX_ROUTING_SAMPLE_COUNT = 1000
MIN_PROMPTS_TO_TEST = 3
# Excerpts are recognized by the difference between the fractions of texts that are cut off, and by
# an upper quantile of their sizes relative to the references' median. A terse model still gives
# some long answers.
SIZE_QUANTILE_LEVEL = 0.9
MIN_SIZE_RATIO = 0.6
MAX_CUT_OFF_DIFFERENCE = 0.4


class SampleDetails(NamedTuple):
    """What is retained of a sample. It has a `fingerprint` if a reference shares its prompt."""

    findings: MemberFindings
    metadata: ReplyMetadata
    is_cut_off: bool
    edges: TextEdges | None
    fingerprint: Fingerprints | None


def supports_routing_test(state: AttributorState, claim: str) -> bool:
    """Return whether another source is enrolled, and `claim` has enough references."""
    return len(state.references) > 1 and state.references[claim] >= MIN_REFERENCES_FOR_MATCH


def mark_evidence(state: AttributorState, outputs: HeadOutput) -> BoolArray:
    """Mark the samples whose scores are comparable with the references'."""
    model = state.decision_model
    return ~model.thresholds.is_rejected(outputs) & ~mark_degraded_images(model, outputs)


@dataclass(frozen=True)
class ClaimEvidence:
    """The samples of one verification.

    Attributes:
        state: The attributor's components.
        claim: The claimed source.
        observations: One row per sample.
        details: What else is retained of each sample.
        group: The attribution of all samples as one set, and their usable, distinct rows.
    """

    state: AttributorState
    claim: str
    observations: Observations
    details: Sequence[SampleDetails]
    group: GroupResult

    @cached_property
    def label(self) -> int:
        """The class index of the claimed source."""
        return self.state.decision_model.sources.index(self.claim)

    @cached_property
    def in_distribution_rows(self) -> IndexArray:
        """The distinct samples whose scores are evidence."""
        rows = self.group.rows
        return rows[mark_evidence(self.state, self.observations.outputs[rows])]

    @cached_property
    def shared_prompt_rows(self) -> IndexArray:
        """The distinct samples that answer a prompt of the claimed source's references."""
        # A text's fingerprint does not depend on the references' vocabulary.
        is_text = self.state.decision_model.kind == "text"
        rows = self.group.rows if is_text else self.in_distribution_rows
        return rows[[self.details[row].fingerprint is not None for row in rows]]

    @cached_property
    def paired_rows(self) -> IndexArray:
        """The samples of the paired test, or none if it does not apply."""
        rows = self.shared_prompt_rows
        return rows if self._count_prompts(rows) >= MIN_PROMPTS_TO_TEST else rows[:0]

    @cached_property
    def routing_rows(self) -> IndexArray:
        """The samples of the routing test, or none if it does not apply."""
        rows = self.in_distribution_rows
        if (
            not supports_routing_test(self.state, self.claim)
            or self._is_out_of_distribution
            or self._count_prompts(rows) < MIN_PROMPTS_TO_TEST
        ):
            return rows[:0]
        return np.sort(np.random.default_rng(0).permutation(rows)[:MAX_ROUTING_SAMPLE_COUNT])

    @property
    def _is_out_of_distribution(self) -> bool:
        return len(self.in_distribution_rows) < (1 - MAX_MISMATCH_FRACTION) * len(self.group.rows)

    def _count_prompts(self, rows: IndexArray) -> int:
        return len(np.unique(self.observations.prompt_keys[rows]))

    def find_obstacle(self, is_unedited: bool) -> str | None:
        """Return why a difference from the references would be no evidence, or None."""
        state, rows, outputs = self.state, self.group.rows, self.observations.outputs
        kind = state.decision_model.kind
        if not len(rows):
            return f"{self.group.attribution.reason}; give samples like the references"
        if reason := find_mismatch_reason(outputs[rows]):
            return f"{reason}; give samples like the references"
        if mark_degraded_images(state.decision_model, outputs[rows]).mean() > MAX_MISMATCH_FRACTION:
            return (
                "the images were resized, recompressed or edited, unlike the references; give the "
                "originals, or references of the same size and format"
            )
        if self._is_out_of_distribution and (kind == "image" or not len(self.paired_rows)):
            return f"{OUT_OF_DISTRIBUTION_REASONS[kind]}; give samples like the references"
        if region_reason := state.region_strategy.check_group(self.group, outputs, state.head):
            return region_reason.value

        scores, label = state.reference_scores, self.label
        cut_off_fraction = np.mean([self.details[row].is_cut_off for row in rows])
        reference_fraction = scores.cut_off_fractions[label] if scores else cut_off_fraction
        if abs(cut_off_fraction - reference_fraction) > MAX_CUT_OFF_DIFFERENCE:
            return (
                f"{cut_off_fraction:.0%} of the samples and {reference_fraction:.0%} of the "
                "references end in mid-sentence; compare whole texts"
            )
        min_size = MIN_SIZE_RATIO * scores.median_input_sizes[label] if scores else 0
        upper_size = np.quantile(outputs.input_sizes[rows], SIZE_QUANTILE_LEVEL)
        if not is_unedited and upper_size < min_size:
            cause = "excerpts" if kind == "text" else "downscaled copies"
            return (
                f"the samples are much smaller than {self.claim}'s references, as {cause} would "
                "be; give the originals, or call the model"
            )
        return None

    def explain_missing_tests(self) -> ClaimDecision:
        """Return the outcome if neither test applies."""
        if len(self.shared_prompt_rows) or supports_routing_test(self.state, self.claim):
            return ClaimDecision(
                "inconclusive",
                f"a test needs at least {MIN_PROMPTS_TO_TEST} usable samples with distinct "
                "prompts, and 30 or more work best",
            )
        if len(self.state.references) > 1:
            reason = f"{self.claim} needs at least {MIN_REFERENCES_FOR_MATCH} references"
        elif self.state.paired_references:
            reason = (
                "no sample answers a prompt of the references, and no other source is enrolled; "
                "use the references' prompts, or enroll likely substitutes"
            )
        else:
            reason = (
                "the attributor records no prompts, and no other source is enrolled; fit again on "
                "references with prompts, or enroll likely substitutes"
            )
        return ClaimDecision("inconclusive", reason)
