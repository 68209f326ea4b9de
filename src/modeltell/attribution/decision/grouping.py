"""Reducing a group of samples to independent observations, and giving its verdict.

Near-duplicates count once, and samples that share a prompt are averaged.
"""

from dataclasses import dataclass, replace

from modeltell.array_types import FloatArray, IndexArray
from modeltell.attribution.decision.group_verdict import classify_group
from modeltell.attribution.decision.model import DecisionModel
from modeltell.attribution.observations import Observations, average_by_prompt, index_prompts
from modeltell.attribution.results import Attribution

DEFAULT_GROUP_ID = "all"


@dataclass(frozen=True)
class GroupResult:
    """The attribution of a group, and the samples that it is based on.

    Attributes:
        rows: The rows of the group's usable, distinct samples among all observations.
        prompt_indices: For each of `rows`, the index of its prompt within the group.
        attribution: The verdict on the group.
    """

    rows: IndexArray
    prompt_indices: IndexArray
    attribution: Attribution

    def average_by_prompt(self, vectors: FloatArray) -> FloatArray:
        """Return one mean per prompt of `vectors`, which has one row per observation."""
        return average_by_prompt(vectors[self.rows], self.prompt_indices)


def classify_rows(
    decision_model: DecisionModel, observations: Observations, rows: IndexArray, group_id: str
) -> GroupResult:
    """Attribute the samples at `rows` of `observations` to one source.

    A group with fewer than two usable, distinct samples gets the verdict of its largest readable
    sample.
    """
    outputs, errors = observations.outputs, observations.errors
    distinct_rows = observations.select_distinct_rows(rows)
    prompt_indices = index_prompts(observations.prompt_keys[distinct_rows])
    if len(distinct_rows) > 1:
        attribution = classify_group(
            decision_model, group_id, outputs[distinct_rows], prompt_indices
        )
    else:
        best_row = max(rows, key=lambda row: (errors[row] is None, outputs.input_sizes[row]))
        (attribution,) = decision_model.classify_samples(
            [group_id], outputs[[best_row]], [errors[best_row]]
        )
    return GroupResult(
        rows=distinct_rows,
        prompt_indices=prompt_indices,
        attribution=replace(attribution, samples=len(distinct_rows)),
    )
