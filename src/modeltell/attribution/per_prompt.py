"""Per-prompt linear classifiers, for prompts under which each source has several references.

This is the setting of an arena, in which the prompt of a new sample is known. Each such prompt gets
a linear classifier on the head's embeddings, whose scores are blended with the head's scores.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.data.augmented_samples import AugmentedSamples
from modeltell.attribution.data.cross_validation import CrossValidationPlan
from modeltell.attribution.data.references import FOLD_COUNT, ReferenceSet
from modeltell.attribution.decision.calibration import ProbabilityCalibrator
from modeltell.attribution.decision.model import DecisionModel
from modeltell.attribution.heads.base import SupportsPerPromptFit
from modeltell.attribution.predictions import HeadOutput
from modeltell.corpus.sample import Sample
from modeltell.corpus.text_normalization import normalize_text
from modeltell.model_selection.folds import Fold, compute_group_ids, make_folds
from modeltell.numerics.hashing import HASHED_FEATURE_COUNT

NO_PROMPT = -1  # in place of a prompt's hash or index; valid ones are non-negative
PROMPT_HASH_BYTES = 7  # fits in a non-negative int64
MAX_COEF_COUNT = 24_000_000  # over all prompts
MIN_REFERENCES_PER_CLASS = 2
PROMPT_WEIGHT_GRID = (0, 0.15, 0.3, 0.5, 0.75)
LOG_LOSS_EPSILON = 1e-3


def hash_prompt(prompt: str | None) -> int:
    """Return the stored hash of `prompt` with normalized whitespace, or `NO_PROMPT` if blank."""
    data = " ".join(normalize_text(prompt or "").split()).encode("utf-8", "surrogatepass")
    if not data:
        return NO_PROMPT
    return int.from_bytes(hashlib.blake2b(data, digest_size=PROMPT_HASH_BYTES).digest())


@dataclass(frozen=True)
class PerPromptClassifiers:
    """One linear classifier per known prompt.

    Attributes:
        prompt_hashes: The hashes of the prompts, of shape (prompt_count,).
        coef: An array of shape (prompt_count, embedding_size + 1, class_count). The last row of
            each classifier is its intercept.
        blend_weights: The weights of the head's scores and of the per-prompt scores, of shape (2,).
    """

    prompt_hashes: NDArray[np.int64]
    coef: FloatArray
    blend_weights: FloatArray

    def lookup_indices(self, samples: Sequence[Sample]) -> IndexArray:
        """Return the index of each sample's classifier, or `NO_PROMPT` if its prompt has none."""
        prompt_hashes = (hash_prompt(sample.prompt) for sample in samples)
        return np.array([self._index_by_hash.get(key, NO_PROMPT) for key in prompt_hashes], np.intp)

    def blend_outputs(
        self, outputs: HeadOutput, embeddings: FloatArray, prompt_indices: IndexArray
    ) -> HeadOutput:
        """Blend each row of `outputs` with the scores of the classifier that its index selects.

        The rows whose index is `NO_PROMPT` are meaningless, and the caller must discard them.
        """
        prompt_scores = [
            _compute_linear_scores(embedding, self.coef[index])
            for embedding, index in zip(embeddings, prompt_indices, strict=True)
        ]
        return _blend_scores(outputs, np.array(prompt_scores), self.blend_weights)

    @cached_property
    def _index_by_hash(self) -> dict[int, int]:
        return {key: index for index, key in enumerate(self.prompt_hashes.tolist())}


@dataclass(frozen=True)
class PerPromptModel:
    """The per-prompt classifiers, and the decision model calibrated on their blended scores."""

    classifiers: PerPromptClassifiers
    decision_model: DecisionModel


@dataclass(frozen=True)
class WithinPromptPlan(CrossValidationPlan):
    """Cross-validation that holds out references within each prompt, instead of entire prompts.

    Attributes:
        prompt_hashes: The prompt hash of each row, or `NO_PROMPT` if its prompt gets no classifier.
    """

    prompt_hashes: NDArray[np.int64]


def plan_within_prompt_holdouts(
    dataset: AugmentedSamples, references: ReferenceSet
) -> WithinPromptPlan | None:
    """Select the prompts that get a classifier, and split their references into folds.

    The folds are stratified by prompt and class, so that each prompt is on both sides of a split.

    Returns:
        The plan, or None if a class has too few references under the selected prompts or they
        fill fewer than two folds.
    """
    labels, class_count = references.labels, len(references.sources)
    hash_prompt_cached = cache(hash_prompt)
    prompt_hashes = np.array([hash_prompt_cached(sample.prompt) for sample in references.corpus])
    distinct_hashes, prompt_indices = np.unique(prompt_hashes, return_inverse=True)
    is_selected = _select_references(distinct_hashes, prompt_indices, labels, class_count)
    if np.bincount(labels[is_selected], minlength=class_count).min() < MIN_REFERENCES_PER_CLASS:
        return None

    cluster_ids = references.duplicate_cluster_ids
    groups = compute_group_ids(references.corpus.samples, cluster_ids, group_by_prompt=False)
    prompt_label_pairs = np.where(is_selected, prompt_indices, NO_PROMPT) * class_count + labels
    strata = np.unique(prompt_label_pairs, return_inverse=True)[1]
    folds = [
        Fold(test_mask=fold.test_mask & is_selected, excluded_mask=fold.excluded_mask)
        for fold in make_folds(groups, cluster_ids, strata, FOLD_COUNT)
        if (fold.test_mask & is_selected).any()
    ]
    if len(folds) < 2:
        return None
    row_hashes = np.where(is_selected, prompt_hashes, NO_PROMPT)[dataset.original_indices]
    return WithinPromptPlan(dataset=dataset, folds=folds, prompt_hashes=row_hashes)


def _select_references(
    distinct_hashes: NDArray[np.int64],
    prompt_indices: IndexArray,
    labels: IndexArray,
    class_count: int,
) -> BoolArray:
    """Return a mask of the references whose prompt gets a classifier.

    A prompt is eligible if it has at least two classes, with `MIN_REFERENCES_PER_CLASS` references
    on average. The prompts with the most references are selected, up to `MAX_COEF_COUNT`.
    """
    reference_counts = np.bincount(prompt_indices)
    class_counts = np.bincount(np.unique(prompt_indices * class_count + labels) // class_count)
    eligible_prompts = np.flatnonzero(
        (distinct_hashes != NO_PROMPT)
        & (class_counts > 1)
        & (reference_counts >= MIN_REFERENCES_PER_CLASS * class_counts)
    )
    ranked_prompts = eligible_prompts[np.argsort(-reference_counts[eligible_prompts])]
    max_prompt_count = MAX_COEF_COUNT // (HASHED_FEATURE_COUNT * class_count)
    return np.isin(prompt_indices, ranked_prompts[:max_prompt_count])


def fit_per_prompt_classifiers(
    head: SupportsPerPromptFit,
    plan: WithinPromptPlan,
    embeddings: FloatArray,
    holdout_outputs: Sequence[HeadOutput],
    blend_with_head: bool,
) -> tuple[PerPromptClassifiers, list[HeadOutput]]:
    """Fit one classifier per prompt on its references, without their augmented copies.

    Args:
        head: The fitted head, which defines the type of classifier.
        plan: The rows, their prompts and the holdout sets.
        embeddings: The head's embeddings of the rows, of shape (row_count, embedding_size).
        holdout_outputs: The head's outputs for each of `plan.holdout_masks`.
        blend_with_head: Whether to select blend weights. If False, the per-prompt scores replace
            the head's class scores.

    Returns:
        The classifiers, and `holdout_outputs` blended with the out-of-fold per-prompt scores.
    """
    dataset, holdout_masks, class_count = plan.dataset, plan.holdout_masks, plan.dataset.class_count
    distinct_hashes, rows_by_prompt = _group_rows_by_prompt(plan.prompt_hashes)
    coefs = []
    prompt_scores = [np.zeros((mask.sum(), class_count), np.float32) for mask in holdout_masks]
    # Per holdout mask, the index of each row among the rows that the mask selects.
    holdout_indices = [np.cumsum(mask) - 1 for mask in holdout_masks]
    for prompt_rows in rows_by_prompt:
        train_rows = prompt_rows[~dataset.is_augmented[prompt_rows]]
        full_fit_coef, *holdout_coefs = head.fit_prompt_classifier(
            embeddings[train_rows],
            dataset.labels[train_rows],
            class_count,
            [mask[train_rows] for mask in holdout_masks],
        )
        coefs.append(full_fit_coef)
        for mask, scores, indices, coef in zip(
            holdout_masks, prompt_scores, holdout_indices, holdout_coefs, strict=True
        ):
            test_rows = prompt_rows[mask[prompt_rows]]
            scores[indices[test_rows]] = _compute_linear_scores(embeddings[test_rows], coef)

    if blend_with_head:
        blend_weights = _select_blend_weights(plan, holdout_outputs, prompt_scores)
    else:
        blend_weights = np.array([0.0, 1.0])
    classifiers = PerPromptClassifiers(
        prompt_hashes=distinct_hashes, coef=np.array(coefs), blend_weights=blend_weights
    )
    return classifiers, _blend_holdout_scores(holdout_outputs, prompt_scores, blend_weights)


def _group_rows_by_prompt(
    prompt_hashes: NDArray[np.int64],
) -> tuple[NDArray[np.int64], list[IndexArray]]:
    """Return the distinct hashes other than `NO_PROMPT`, sorted, and the row indices of each."""
    has_prompt = prompt_hashes != NO_PROMPT
    distinct_hashes, row_counts = np.unique(prompt_hashes[has_prompt], return_counts=True)
    sorted_rows = np.argsort(prompt_hashes, kind="stable")[np.count_nonzero(~has_prompt) :]
    return distinct_hashes, np.split(sorted_rows, np.cumsum(row_counts)[:-1])


def _select_blend_weights(
    plan: CrossValidationPlan,
    holdout_outputs: Sequence[HeadOutput],
    prompt_scores: Sequence[FloatArray],
) -> FloatArray:
    """Grid-search the blend weights that minimize the calibrated, class-balanced log loss."""

    def compute_log_loss(blend_weights: FloatArray) -> float:
        blended_outputs = _blend_holdout_scores(holdout_outputs, prompt_scores, blend_weights)
        predictions = plan.build_calibration_data(blended_outputs).clean
        probabilities = ProbabilityCalibrator.fit(predictions)[1][0]
        likelihoods = probabilities[np.arange(len(predictions.labels)), predictions.labels]
        return -float(predictions.sample_weights @ np.log(likelihoods + LOG_LOSS_EPSILON))

    candidates = (np.array([1 - weight, weight]) for weight in PROMPT_WEIGHT_GRID)
    return min(candidates, key=compute_log_loss)


def _compute_linear_scores(embeddings: FloatArray, coef: FloatArray) -> FloatArray:
    return np.asarray(embeddings @ coef[:-1].astype(np.float32) + coef[-1])


def _blend_holdout_scores(
    holdout_outputs: Sequence[HeadOutput],
    prompt_scores: Sequence[FloatArray],
    blend_weights: FloatArray,
) -> list[HeadOutput]:
    return [
        _blend_scores(outputs, scores, blend_weights)
        for outputs, scores in zip(holdout_outputs, prompt_scores, strict=True)
    ]


def _blend_scores(
    outputs: HeadOutput, prompt_scores: FloatArray, blend_weights: FloatArray
) -> HeadOutput:
    """Replace the class scores with the weighted sum. The auxiliary scores are unchanged."""
    head_weight, prompt_weight = blend_weights
    scores, class_count = outputs.scores.copy(), prompt_scores.shape[1]
    scores[:, :class_count] = head_weight * scores[:, :class_count] + prompt_weight * prompt_scores
    return replace(outputs, scores=scores)
