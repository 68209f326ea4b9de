"""The head's outputs for a batch, with source code marked for attributors that know only prose."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.reasons import Reason
from modeltell.attribution.state import AttributorState
from modeltell.corpus.sample import Sample
from modeltell.encoders.base import EncodedBatch

CODE_SYMBOLS = rb"(){}[];=<>_/\$"


def predict_head_outputs(
    state: AttributorState, samples: Sequence[Sample], batch: EncodedBatch
) -> HeadOutput:
    """Return the outputs for `batch`, with a mismatch for texts above `max_symbol_rate`."""
    outputs = state.head.predict_outputs(batch)
    max_symbol_rate = state.decision_model.thresholds.max_symbol_rate
    if max_symbol_rate is None or state.decision_model.kind != "text":
        return outputs
    encoded_texts = (sample.text.encode("ascii", "ignore") for sample in samples)
    symbol_counts = np.array(
        [len(text) - len(text.translate(None, CODE_SYMBOLS)) for text in encoded_texts]
    )
    reasons = np.full(len(samples), None)
    reasons[symbol_counts > max_symbol_rate * outputs.input_sizes] = Reason.TEXT_IS_CODE.value
    return replace(outputs, mismatch_reasons=reasons)
