"""The fitted components of an attributor, without the inference API."""

from dataclasses import dataclass, field

from modeltell.attribution.decision.model import DecisionModel
from modeltell.attribution.heads.base import Head
from modeltell.attribution.per_prompt import PerPromptModel
from modeltell.attribution.regions.base import RegionStrategy
from modeltell.attribution.verification.reference_records import PairedReferences, ReferenceScores
from modeltell.encoders.base import Encoder


@dataclass(frozen=True)
class AttributorState:
    """What `fit` produces, a .tell file stores and `Attributor` wraps.

    Attributes:
        method: The method name, followed by "+faces" or "+tiles" if a region was selected.
        method_version: The version of the method, which is 1 if the attributor was fitted for a
            format-1 file.
        references: The number of references per source, in label order.
        settings: The generation settings per source, where `generate` recorded them.
        notes: Accuracy estimates and caveats to show to the user.
        encoder: Maps samples to feature vectors.
        region_strategy: Selects the part of each sample that is attributed.
        head: Maps feature vectors to class scores.
        decision_model: Maps class scores to verdicts, for unknown prompts.
        per_prompt_model: Classifies samples whose prompt is one of the references'. It is None if
            the method does not use prompts, or if too few references share a prompt.
        reference_scores: The null distribution of the routing test. A format-1 file has none.
        paired_references: What the paired test compares samples with, if references have prompts.
    """

    method: str
    method_version: int
    references: dict[str, int]
    settings: dict[str, str]
    notes: tuple[str, ...]
    encoder: Encoder = field(repr=False)
    region_strategy: RegionStrategy = field(repr=False)
    head: Head = field(repr=False)
    decision_model: DecisionModel = field(repr=False)
    per_prompt_model: PerPromptModel | None = field(repr=False)
    reference_scores: ReferenceScores | None = field(repr=False)
    paired_references: PairedReferences | None = field(repr=False)
