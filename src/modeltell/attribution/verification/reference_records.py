"""What a .tell file records of the references, so that `verify` and `mixture` can use them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.data.references import ReferenceSet
from modeltell.attribution.decision.model import DecisionModel
from modeltell.attribution.per_prompt import NO_PROMPT, hash_prompt
from modeltell.attribution.predictions import HeadOutput, OutOfFoldPredictions
from modeltell.attribution.verification.fingerprints import Fingerprints
from modeltell.corpus.sample import Sample
from modeltell.numerics.sampling import shuffle_within_groups

# The number of out-of-fold rows per source is the budget over the square of the source count.
PROBABILITY_BUDGET = 500_000
ROWS_PER_SOURCE_RANGE = (20, 500)
# A fingerprint takes up to about 4 kB.
MAX_FINGERPRINT_COUNT = 4000
MAX_FINGERPRINTS_PER_PROMPT = 10  # for each source
CLOSING_CHARACTERS = "*_`"


def is_cut_off(sample: Sample) -> bool:
    """Return whether `sample` is a text that ends in a word or a comma, as most excerpts do."""
    if not isinstance(sample.content, str):
        return False
    last_character = sample.content.rstrip().rstrip(CLOSING_CHARACTERS)[-1:]
    return last_character.isalnum() or last_character == ","


def mark_matches(decision_model: DecisionModel, outputs: HeadOutput) -> BoolArray:
    """Mark the samples whose verdict is "match"."""
    results = decision_model.classify_samples([""] * len(outputs), outputs, [None] * len(outputs))
    return np.array([result.verdict == "match" for result in results])


@dataclass(frozen=True)
class ReferenceScores:
    """The out-of-fold probabilities of some references, and each source's typical size.

    Attributes:
        probabilities: An array of shape (row_count, class_count).
        labels: The class of each row.
        median_input_sizes: The median input size of each class.
        cut_off_fractions: The fraction of each class's references for which `is_cut_off` holds.
        match_rates: The fraction of each class's classifiable rows that get a match.
    """

    probabilities: NDArray[np.float16]
    labels: NDArray[np.int32]
    median_input_sizes: FloatArray
    cut_off_fractions: FloatArray
    match_rates: FloatArray

    @classmethod
    def fit(
        cls,
        references: ReferenceSet,
        predictions: OutOfFoldPredictions,
        decision_model: DecisionModel,
    ) -> ReferenceScores:
        """Summarize `references`, given their `predictions` and the model fitted on those."""
        class_count, labels = predictions.class_count, predictions.labels
        row_limit = np.clip(PROBABILITY_BUDGET // class_count**2, *ROWS_PER_SOURCE_RANGE)
        is_selected = shuffle_within_groups(labels, seed=0) < row_limit
        outputs, labels = predictions.outputs[is_selected], labels[is_selected]
        is_classifiable = ~decision_model.thresholds.is_rejected(outputs)
        match_counts, classifiable_counts = (
            np.bincount(labels, mask, class_count)
            for mask in (mark_matches(decision_model, outputs), is_classifiable)
        )
        sizes_by_class = (outputs.input_sizes[labels == label] for label in range(class_count))
        cut_off_counts = np.bincount(references.labels, list(map(is_cut_off, references.corpus)))
        return cls(
            probabilities=decision_model.calibrator.predict_proba(outputs).astype(np.float16),
            labels=labels.astype(np.int32),
            median_input_sizes=np.array(
                [np.median(sizes) if len(sizes) else 0.0 for sizes in sizes_by_class]
            ),
            cut_off_fractions=cut_off_counts / np.bincount(references.labels),
            match_rates=match_counts / np.maximum(classifiable_counts, 1),
        )

    def get_probabilities(self, label: int) -> FloatArray:
        """Return the rows of class `label`."""
        return np.asarray(self.probabilities[self.labels == label], np.float32)


@dataclass(frozen=True)
class PairedReferences:
    """The fingerprints of references that have a prompt, with one row per reference.

    Attributes:
        prompt_hashes: The hash of the reference's prompt.
        labels: Its class.
        sketches: As in `Fingerprints`.
        style_statistics: As in `Fingerprints`.
        layout_counts: As in `Fingerprints`.
    """

    prompt_hashes: NDArray[np.int64]
    labels: NDArray[np.int32]
    sketches: NDArray[np.int8]
    style_statistics: FloatArray
    layout_counts: FloatArray

    @classmethod
    def fit(
        cls,
        references: ReferenceSet,
        compute_fingerprints: Callable[[Sequence[Sample]], Fingerprints],
    ) -> PairedReferences | None:
        """Fingerprint up to `MAX_FINGERPRINT_COUNT` references, or return None without prompts."""
        samples = references.corpus.samples
        hash_prompt_cached = cache(hash_prompt)
        prompt_hashes = np.array([hash_prompt_cached(sample.prompt) for sample in samples])
        rows = _select_rows(prompt_hashes, references)
        if not len(rows):
            return None
        return cls(
            prompt_hashes=prompt_hashes[rows],
            labels=references.labels[rows].astype(np.int32),
            **vars(compute_fingerprints([samples[row] for row in rows])),
        )

    def get_prompt_hashes(self, label: int) -> NDArray[np.int64]:
        """Return the prompt hash of each reference of class `label`."""
        return np.asarray(self.prompt_hashes[self.labels == label])

    def get_fingerprints(self, label: int) -> Fingerprints:
        """Return the fingerprint of each reference of class `label`."""
        fingerprints = Fingerprints(self.sketches, self.style_statistics, self.layout_counts)
        return fingerprints[self.labels == label]


def _select_rows(prompt_hashes: NDArray[np.int64], references: ReferenceSet) -> IndexArray:
    """Select distinct references with a prompt, evenly over the sources and then their prompts."""
    labels = references.labels
    cluster_label_pairs = references.duplicate_cluster_ids * len(references.sources) + labels
    rows = np.unique(cluster_label_pairs, return_index=True)[1]
    rows = rows[prompt_hashes[rows] != NO_PROMPT]
    prompt_indices = np.unique(prompt_hashes[rows], return_inverse=True)[1]
    draw_ranks = shuffle_within_groups(prompt_indices * len(references.sources) + labels[rows], 0)
    # Sorting by the hash gives all sources the same prompts.
    order = np.lexsort((prompt_indices, draw_ranks, labels[rows]))
    rows = rows[order[draw_ranks[order] < MAX_FINGERPRINTS_PER_PROMPT]]
    source_ranks = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
    return np.sort(rows[np.argsort(source_ranks, kind="stable")[:MAX_FINGERPRINT_COUNT]])
