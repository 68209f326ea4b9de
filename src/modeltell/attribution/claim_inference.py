"""Verification of a claim: observing the samples, and running the tests that apply."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import FloatArray, IndexArray
from modeltell.attribution.claim_evidence import (
    MIN_PROMPTS_TO_TEST,
    ClaimEvidence,
    SampleDetails,
    mark_evidence,
    supports_routing_test,
)
from modeltell.attribution.decision.group_verdict import (
    RULE_OUT_ERROR_RATE_DIVISOR,
)
from modeltell.attribution.decision.grouping import DEFAULT_GROUP_ID
from modeltell.attribution.group_inference import (
    attribute_rows,
    collect_member_findings,
    observe_samples,
)
from modeltell.attribution.observations import index_prompts
from modeltell.attribution.per_prompt import hash_prompt
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.state import AttributorState
from modeltell.attribution.verification.boilerplate import extract_edges, find_shared_edge
from modeltell.attribution.verification.fingerprints import (
    Fingerprints,
    compute_image_fingerprints,
    compute_text_fingerprints,
)
from modeltell.attribution.verification.outcome import ClaimDecision, decide_claim
from modeltell.attribution.verification.paired_test import run_paired_test
from modeltell.attribution.verification.protocol import (
    describe_protocol,
    find_named_rival,
    read_reply_metadata,
    summarize_protocol,
)
from modeltell.attribution.verification.reference_records import is_cut_off
from modeltell.attribution.verification.results import (
    PairedTest,
    ProtocolFindings,
    RoutingTest,
    Verification,
)
from modeltell.attribution.verification.routing_test import (
    compute_routing_p_value,
    run_routing_test,
)
from modeltell.corpus.sample import Sample
from modeltell.encoders.base import EncodedBatch
from modeltell.errors import ModeltellError
from modeltell.utils.formatting import format_count

FALSE_REFUTATION_RATE_FACTOR = 0.2  # times the error rate
SETTINGS_NOTE = (
    "Other sampling settings, a hidden system prompt or quantization also make an endpoint differ "
    "from the references."
)
UNPAIRED_NOTE = (
    "The samples do not answer the references' prompts, so a similar source that is not enrolled "
    "is not ruled out."
)
NO_RIVAL_NOTE = "No other source is enrolled, so routing of a part of the calls is not ruled out."


def verify_claim(
    state: AttributorState,
    samples: Iterable[Sample],
    claim: str,
    *,
    level_fraction: float = 1,
    is_unedited: bool = False,
) -> Verification:
    """Test the claim that the source `claim` produced `samples`.

    Args:
        state: The attributor's components.
        samples: The samples, which are consumed lazily.
        claim: The claimed source.
        level_fraction: The fraction of the false-refutation rate that this test may spend.
        is_unedited: Whether the samples come straight from the model, so that a small size does not
            indicate an excerpt.

    Raises:
        ModeltellError: If `claim` is not enrolled, or there are no samples.
    """
    sources = state.decision_model.sources
    shared_prompt_hashes = get_shared_prompt_hashes(state, claim)

    def describe_batch(samples: list[Sample], batch: EncodedBatch) -> Iterable[SampleDetails]:
        return map(
            SampleDetails,
            collect_member_findings(state, samples, batch),
            (read_reply_metadata(sample, claim, sources) for sample in samples),
            map(is_cut_off, samples),
            extract_edges(samples),
            _iter_fingerprints(state, samples, batch, shared_prompt_hashes),
        )

    observations, details = observe_samples(state, samples, describe_batch)
    findings = [item.findings for item in details]
    group = attribute_rows(
        state, observations, findings, np.arange(len(observations)), DEFAULT_GROUP_ID
    )
    evidence = ClaimEvidence(state, claim, observations, details, group)
    return _run_tests(evidence, level_fraction, is_unedited)


def get_shared_prompt_hashes(state: AttributorState, claim: str) -> set[int]:
    """Return the hashes of the prompts on which samples can be paired with references of `claim`.

    Raises:
        ModeltellError: If `claim` is not enrolled.
    """
    sources = state.decision_model.sources
    if claim not in sources:
        raise ModeltellError(f"no source '{claim}'", hint=f"choose from {', '.join(sources)}")
    if state.paired_references is None:
        return set()
    return set(state.paired_references.get_prompt_hashes(sources.index(claim)).tolist())


def is_routing_significant(state: AttributorState, claim: str, outputs: HeadOutput) -> bool:
    """Return whether the routing test alone refutes `claim`, on independent samples."""
    outputs = outputs[mark_evidence(state, outputs)]
    if not supports_routing_test(state, claim) or len(outputs) < MIN_PROMPTS_TO_TEST:
        return False
    label, level = state.decision_model.sources.index(claim), _get_false_refutation_rate(state)
    p_value, _ = compute_routing_p_value(
        state.decision_model.calibrator.predict_proba(outputs),
        np.arange(len(outputs)),
        label,
        _get_reference_probabilities(state, label),
        level,
    )
    return p_value <= level


def _get_false_refutation_rate(state: AttributorState) -> float:
    return round(
        FALSE_REFUTATION_RATE_FACTOR * float(state.decision_model.thresholds.error_rate), 6
    )


def _get_reference_probabilities(state: AttributorState, label: int) -> FloatArray | None:
    return state.reference_scores.get_probabilities(label) if state.reference_scores else None


def _iter_fingerprints(
    state: AttributorState, samples: list[Sample], batch: EncodedBatch, prompt_hashes: set[int]
) -> Iterator[Fingerprints | None]:
    """Yield each sample's fingerprint, or None if its prompt is not among `prompt_hashes`."""
    is_shared = [hash_prompt(sample.prompt) in prompt_hashes for sample in samples]
    if not any(is_shared):
        return iter([None] * len(samples))
    if state.decision_model.kind == "text":
        fingerprints = compute_text_fingerprints([sample.text for sample in samples])
    else:
        fingerprints = compute_image_fingerprints(state.head.compute_embeddings(batch))
    return (fingerprints[[row]] if is_shared[row] else None for row in range(len(samples)))


def _run_tests(evidence: ClaimEvidence, level_fraction: float, is_unedited: bool) -> Verification:
    paired_test = routing_test = None
    protocol = summarize_protocol(
        [item.metadata for item in evidence.details],
        repeated_count=int(evidence.observations.is_usable.sum()) - len(evidence.group.rows),
        reference_copy_count=_count_reference_copies(evidence),
    )
    false_refutation_rate = _get_false_refutation_rate(evidence.state)
    if obstacle := evidence.find_obstacle(is_unedited):
        decision = ClaimDecision("inconclusive", obstacle)
    elif test_count := bool(len(evidence.paired_rows)) + bool(len(evidence.routing_rows)):
        level = false_refutation_rate * level_fraction / test_count
        paired_test, routing_test = (
            _run_paired_test(evidence, level),
            _run_routing_test(evidence, level),
        )
        decision = decide_claim(
            evidence.claim, paired_test, routing_test, evidence.group.attribution
        )
        decision = _confirm_decision(evidence, decision, protocol)
        if not is_unedited:
            decision = _discount_boilerplate(evidence, decision)
    else:
        decision = evidence.explain_missing_tests()
    return Verification(
        claim=evidence.claim,
        outcome=decision.outcome,
        reason=decision.reason,
        attribution=evidence.group.attribution,
        errors=tuple(evidence.observations.build_error_results()),
        false_refutation_rate=false_refutation_rate,
        paired_test=paired_test,
        routing_test=routing_test,
        required_sample_count=decision.required_sample_count,
        protocol=protocol,
        notes=(*describe_protocol(protocol), *_iter_caveats(evidence, decision)),
    )


def _get_fingerprints(evidence: ClaimEvidence, rows: IndexArray) -> Fingerprints:
    chunks = (evidence.details[row].fingerprint for row in rows)
    return Fingerprints.concatenate([chunk for chunk in chunks if chunk is not None])


def _get_references(evidence: ClaimEvidence) -> tuple[Fingerprints, NDArray[np.int64]]:
    """Return the fingerprints and the prompt hashes of the claimed source's references."""
    references, label = evidence.state.paired_references, evidence.label
    assert references is not None
    return references.get_fingerprints(label), references.get_prompt_hashes(label)


def _count_reference_copies(evidence: ClaimEvidence) -> int:
    rows = evidence.shared_prompt_rows
    if not len(rows):
        return 0
    reference_sketches = {sketch.tobytes() for sketch in _get_references(evidence)[0].sketches}
    sketches = _get_fingerprints(evidence, rows).sketches
    return sum(sketch.tobytes() in reference_sketches for sketch in sketches)


def _run_paired_test(evidence: ClaimEvidence, level: float) -> PairedTest | None:
    rows = evidence.paired_rows
    if not len(rows):
        return None
    return run_paired_test(
        _get_fingerprints(evidence, rows),
        evidence.observations.prompt_keys[rows],
        *_get_references(evidence),
        significance_level=level,
        error_rate=float(evidence.state.decision_model.thresholds.error_rate),
    )


def _run_routing_test(evidence: ClaimEvidence, level: float) -> RoutingTest | None:
    rows, model = evidence.routing_rows, evidence.state.decision_model
    if not len(rows):
        return None
    return run_routing_test(
        model.calibrator.predict_proba(evidence.observations.outputs[rows]),
        index_prompts(evidence.observations.prompt_keys[rows]),
        model.sources,
        evidence.claim,
        _get_reference_probabilities(evidence.state, evidence.label),
        significance_level=level,
        error_rate=float(model.thresholds.error_rate),
    )


def _confirm_decision(
    evidence: ClaimEvidence, decision: ClaimDecision, protocol: ProtocolFindings
) -> ClaimDecision:
    """Withdraw an outcome that the replies contradict, or that a format-1 file cannot support.

    A format-1 file lacks the null distribution, so the set's posterior must agree.
    """
    model = evidence.state.decision_model
    if decision.outcome == "consistent":
        for name in protocol.other_models:
            if rival := find_named_rival(name, evidence.claim, model.sources):
                reason = f"{decision.reason}, but the model field of a response names {rival}"
                return ClaimDecision("inconclusive", reason)
    elif decision.outcome == "refuted" and evidence.state.reference_scores is None:
        probability = (evidence.group.attribution.probabilities or {})[evidence.claim]
        if probability >= model.thresholds.error_rate / RULE_OUT_ERROR_RATE_DIVISOR:
            reason = "a file of format 1 cannot establish partial routing; fit again"
            return ClaimDecision("inconclusive", f"{decision.reason}, but {reason}")
    return decision


def _discount_boilerplate(evidence: ClaimEvidence, decision: ClaimDecision) -> ClaimDecision:
    """Withdraw a refutation that a header or a footer of most samples could have caused."""
    edge = find_shared_edge([evidence.details[row].edges for row in evidence.group.rows])
    if decision.outcome != "refuted" or not edge:
        return decision
    reason = f"most samples have the same {edge}, which could explain that; remove it"
    return ClaimDecision("inconclusive", f"{decision.reason}, but {reason}")


def _iter_caveats(evidence: ClaimEvidence, decision: ClaimDecision) -> Iterator[str]:
    readable_count = evidence.observations.errors.count(None)
    unusable_count = readable_count - int(evidence.observations.is_usable.sum())
    outlier_count = len(evidence.group.rows) - len(evidence.in_distribution_rows)
    if rejected_count := unusable_count + outlier_count:
        yield (
            f"{format_count(rejected_count, 'sample')} of {readable_count:,} could not be "
            "classified: too small, or unlike all references."
        )
    if decision.outcome == "refuted":
        yield SETTINGS_NOTE
    elif decision.outcome == "consistent" and not len(evidence.paired_rows):
        yield UNPAIRED_NOTE
    elif decision.outcome == "consistent" and not len(evidence.routing_rows):
        yield NO_RIVAL_NOTE
