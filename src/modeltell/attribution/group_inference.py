"""Inference on sets of samples, which are streamed and reduced to `Observations`."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import IndexArray
from modeltell.attribution.batch_inference import attach_declarations, attribute_batch
from modeltell.attribution.decision.grouping import DEFAULT_GROUP_ID, GroupResult, classify_rows
from modeltell.attribution.head_outputs import predict_head_outputs
from modeltell.attribution.observations import Observations
from modeltell.attribution.per_prompt import NO_PROMPT, hash_prompt
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.reasons import EMPTY_REASONS, Reason
from modeltell.attribution.results import Attribution, Authorship
from modeltell.attribution.state import AttributorState
from modeltell.corpus.sample import Sample
from modeltell.encoders.base import EncodedBatch, encode_batches
from modeltell.errors import ModeltellError
from modeltell.provenance.declaration import Declaration
from modeltell.utils.progress import track_progress

DetailT = TypeVar("DetailT")

# A set is not human work if the fraction of its members that are attributed to a model exceeds this
# multiple of the false-positive rate.
MAX_FALSE_POSITIVE_FACTOR = 2


class MemberFindings(NamedTuple):
    """The parts of a sample's own result that the result for its set depends on."""

    authorship: Authorship | None
    declared: tuple[Declaration, ...]


class _ObservedBatch(NamedTuple):
    ids: list[str]
    errors: list[str | None]
    outputs: HeadOutput
    signatures: NDArray[np.generic]
    prompt_hashes: list[int]
    details: Iterable[Any]


def observe_samples(
    state: AttributorState,
    samples: Iterable[Sample],
    describe_batch: Callable[[list[Sample], EncodedBatch], Iterable[DetailT]],
) -> tuple[Observations, list[DetailT]]:
    """Score `samples` batch by batch, without retaining them.

    Args:
        state: The attributor's components.
        samples: The samples, which are consumed lazily.
        describe_batch: Returns what else the caller needs of each sample in a batch.

    Returns:
        The observations, and the result of `describe_batch` for each sample.

    Raises:
        ModeltellError: If there are no samples.
    """
    from modeltell.model_selection.near_duplicates import (
        cluster_lsh_signatures,
        create_signature_encoder,
        extract_signatures,
    )

    signature_encoder = create_signature_encoder(state.decision_model.kind)

    def observe_batch(batch_samples: list[Sample], batch: EncodedBatch) -> _ObservedBatch:
        return _ObservedBatch(
            ids=[sample.id for sample in batch_samples],
            errors=batch.errors,
            outputs=predict_head_outputs(state, batch_samples, batch),
            signatures=extract_signatures(
                signature_encoder, signature_encoder.encode(batch_samples)
            ),
            prompt_hashes=[hash_prompt(sample.prompt) for sample in batch_samples],
            details=list(describe_batch(batch_samples, batch)),
        )

    samples = track_progress(samples, "Identifying")
    batches = list(encode_batches(state.encoder, samples, observe_batch))
    if not batches:
        raise ModeltellError("no samples were given")
    outputs = HeadOutput.concatenate([batch.outputs for batch in batches])
    errors = [error for batch in batches for error in batch.errors]
    prompt_hashes = np.concatenate([batch.prompt_hashes for batch in batches])
    is_too_small = state.decision_model.thresholds.is_too_small(outputs)
    observations = Observations(
        ids=[sample_id for batch in batches for sample_id in batch.ids],
        errors=errors,
        outputs=outputs,
        is_usable=~is_too_small & np.array([error is None for error in errors]),
        duplicate_cluster_ids=cluster_lsh_signatures(
            np.concatenate([batch.signatures for batch in batches]),
            signature_encoder.band_count,
            signature_encoder.similarity_threshold,
        ),
        prompt_keys=np.where(
            prompt_hashes == NO_PROMPT, -1 - np.arange(len(errors)), prompt_hashes
        ),
    )
    return observations, [detail for batch in batches for detail in batch.details]


def collect_member_findings(
    state: AttributorState, samples: list[Sample], batch: EncodedBatch
) -> list[MemberFindings]:
    """Attribute the samples of a batch separately, if that can affect the result for their set."""
    if state.decision_model.kind == "text" and state.decision_model.authorship_test is None:
        return [MemberFindings(None, ())] * len(samples)
    results = attribute_batch(state, samples, batch)
    return [MemberFindings(result.authorship, result.declared) for result in results]


def attribute_groups(
    state: AttributorState, samples: Iterable[Sample], by: str | None
) -> list[Attribution]:
    """Return a result per value of the column `by`, and then one per unreadable sample."""

    def describe_batch(
        batch_samples: list[Sample], batch: EncodedBatch
    ) -> Iterable[tuple[str, MemberFindings]]:
        group_ids = [
            (sample.get_column_value(by) or "") if by else DEFAULT_GROUP_ID
            for sample in batch_samples
        ]
        return zip(group_ids, collect_member_findings(state, batch_samples, batch), strict=True)

    observations, details = observe_samples(state, samples, describe_batch)
    rows_by_group: dict[str, list[int]] = {}
    for row, (group_id, _) in enumerate(details):
        rows_by_group.setdefault(group_id, []).append(row)
    findings = [member_findings for _, member_findings in details]
    results = [
        attribute_rows(state, observations, findings, np.array(rows), group_id).attribution
        for group_id, rows in rows_by_group.items()
    ]
    return results + observations.build_error_results()


def attribute_rows(
    state: AttributorState,
    observations: Observations,
    findings: Sequence[MemberFindings],
    rows: IndexArray,
    group_id: str,
) -> GroupResult:
    """Attribute the samples at `rows` as one set, given the `findings` on all observations."""
    kind, strategy = state.decision_model.kind, state.region_strategy
    group = classify_rows(state.decision_model, observations, rows, group_id)
    result = group.attribution
    if result.reason == EMPTY_REASONS[kind]:
        result = replace(result, reason=strategy.get_empty_group_reason(kind).value)
    elif result.verdict != "unknown" and len(group.rows):
        region_reason = strategy.check_group(group, observations.outputs, state.head)
        if region_reason and (result.verdict == "match" or result.family):
            result = result.with_unsure_verdict(region_reason.value)
        elif not region_reason:
            result = _revise_authorship(
                state, result, [findings[row].authorship for row in group.rows]
            )
    declarations = dict.fromkeys(item for row in rows for item in findings[row].declared)
    return replace(group, attribution=attach_declarations(state, result, tuple(declarations)))


def _revise_authorship(
    state: AttributorState, result: Attribution, member_authorships: list[Authorship | None]
) -> Attribution:
    """Reconcile the authorship of a set with that of its members."""
    false_positive_rate = state.decision_model.false_positive_rate
    counts, member_count = Counter(member_authorships), len(member_authorships)
    if member_count == counts["mixed"] == 1:
        return replace(
            result.with_unsure_verdict(Reason.MIXED_AUTHORSHIP.value),
            authorship="mixed",
            false_positive_rate=false_positive_rate,
        )
    max_chance_count = MAX_FALSE_POSITIVE_FACTOR * false_positive_rate * member_count
    if result.authorship == "human" and counts["model"] + counts["mixed"] > max_chance_count:
        return result.with_unsure_verdict(Reason.MIXED_SOURCES.value)
    if result.authorship == "unsure" and 2 * counts["model"] > member_count and not counts["human"]:
        return replace(result, authorship="model", false_positive_rate=false_positive_rate)
    return result
