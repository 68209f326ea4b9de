"""Inference on one encoded batch: from feature vectors to a complete result per sample."""

from dataclasses import replace

import numpy as np

from modeltell.attribution.head_outputs import predict_head_outputs
from modeltell.attribution.passages.mixed_authorship import revise_for_passages
from modeltell.attribution.per_prompt import NO_PROMPT
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.results import Attribution
from modeltell.attribution.state import AttributorState
from modeltell.corpus.sample import Sample
from modeltell.encoders.base import EncodedBatch
from modeltell.provenance.declaration import Declaration
from modeltell.provenance.trust_list import TrustList


def attribute_batch(
    state: AttributorState,
    samples: list[Sample],
    batch: EncodedBatch,
    trust_list: TrustList | None = None,
) -> list[Attribution]:
    """Classify a batch, and add each sample's passages, region and provenance metadata."""
    outputs = predict_head_outputs(state, samples, batch)
    results = _classify_batch(state, samples, batch, outputs)
    results = revise_for_passages(state, samples, outputs, results)
    results = state.region_strategy.annotate_results(
        results, batch, state.head, state.decision_model.sources
    )
    if state.decision_model.kind == "image":
        return [
            _add_provenance(state, sample, result, trust_list)
            for sample, result in zip(samples, results, strict=True)
        ]
    return results


def _classify_batch(
    state: AttributorState, samples: list[Sample], batch: EncodedBatch, outputs: HeadOutput
) -> list[Attribution]:
    """Return each sample's verdict, from the per-prompt model if that knows its prompt."""
    head, per_prompt_model = state.head, state.per_prompt_model
    sample_ids = [sample.id for sample in samples]
    results = state.decision_model.classify_samples(sample_ids, outputs, batch.errors)
    if per_prompt_model is None:
        return results
    prompt_indices = per_prompt_model.classifiers.lookup_indices(samples)
    known_prompt_rows = np.flatnonzero(prompt_indices != NO_PROMPT).tolist()
    if not known_prompt_rows:
        return results

    blended_outputs = per_prompt_model.classifiers.blend_outputs(
        outputs, head.compute_embeddings(batch), prompt_indices
    )
    per_prompt_results = per_prompt_model.decision_model.classify_samples(
        sample_ids, blended_outputs, batch.errors
    )
    for row in known_prompt_rows:
        results[row] = per_prompt_results[row]
    return results


def _add_provenance(
    state: AttributorState, sample: Sample, result: Attribution, trust_list: TrustList | None
) -> Attribution:
    """Add the declarations in an image's metadata, and any conflict with a match."""
    from modeltell.provenance.reader import read_declarations

    if result.verdict == "error":
        return result
    return attach_declarations(state, result, read_declarations(sample.image, trust_list))


def attach_declarations(
    state: AttributorState, result: Attribution, declarations: tuple[Declaration, ...]
) -> Attribution:
    """Return `result` with `declarations`, and with their conflict if they contradict a match."""
    from modeltell.provenance.conflicts import describe_disagreement

    if not declarations:
        return result
    disagreement = None
    if result.verdict == "match" and result.source:
        disagreement = describe_disagreement(
            declarations,
            result.source,
            state.decision_model.sources,
            state.decision_model.protected_sources,
        )
    return replace(result, declared=declarations, disagreement=disagreement)
