"""Image-to-caption retrieval: which of the sources' captions of one original generated an image.

The zero-shot score of an image embedding x and a caption embedding t is their dot product. The
learned score is `w * s + (x A) . (t B)`, where s is the rescaled zero-shot score and A and B
project onto `PROJECTION_DIMENSION` dimensions. L-BFGS fits w, A and B to the class-balanced softmax
cross-entropy over each image's candidate captions, with an L2 penalty.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.data.labels import encode_labels
from modeltell.corpus.sample import Corpus
from modeltell.numerics.preprocessing import fit_standardizer
from modeltell.studies.transfer.cross_validation import FitPredict, make_validation_mask
from modeltell.studies.transfer.samples import (
    MISSING_INDEX,
    CaptionSetKey,
    get_group_ids,
    get_transfer_samples,
)

PROJECTION_DIMENSION = 16
L2_PENALTY_GRID = (0.003, 0.03, 0.3)
MAX_ITERATIONS = 60
INITIAL_WEIGHT_STD = 0.03
MIN_SCALE = 1e-6


@dataclass(frozen=True)
class _RetrievalFeatures:
    """The normalized inputs of the learned score.

    Attributes:
        images: Image embeddings, shape (images, features).
        candidates: Caption embeddings, shape (images, sources, features).
        zero_shot_scores: Dot products, shape (images, sources).
    """

    images: FloatArray
    candidates: FloatArray
    zero_shot_scores: FloatArray

    def __getitem__(self, mask: BoolArray) -> Self:
        return type(self)(self.images[mask], self.candidates[mask], self.zero_shot_scores[mask])


def find_candidate_captions(images: Corpus, captions: Corpus) -> IndexArray:
    """Return the row in `captions` of each image's candidate captions, shape (images, sources).

    An entry is `MISSING_INDEX` where the source has no caption in the image's caption set.
    """
    sources = tuple(captions.source_counts)
    labels = encode_labels(captions, sources)
    rows_by_set: dict[CaptionSetKey | None, list[int]] = defaultdict(
        lambda: [MISSING_INDEX] * len(sources)
    )
    for row, caption in enumerate(get_transfer_samples(captions)):
        rows_by_set[caption.caption_set][labels[row]] = row
    rows = [rows_by_set[image.caption_set] for image in get_transfer_samples(images)]
    return np.array(rows, np.intp)


def compute_similarities(
    image_embeddings: FloatArray, candidate_embeddings: FloatArray
) -> FloatArray:
    """Return the dot products of shapes (images, features) and (images, sources, features)."""
    return np.asarray(np.einsum("nd,nkd->nk", image_embeddings, candidate_embeddings))


def make_projection_fit_predict(
    corpus: Corpus, image_embeddings: FloatArray, candidate_embeddings: FloatArray
) -> FitPredict:
    """Return a classifier that predicts the candidate caption with the highest learned score.

    The penalty is chosen from `L2_PENALTY_GRID` by the log loss on a grouped validation set.

    Args:
        corpus: The generated images.
        image_embeddings: Shape (images, features).
        candidate_embeddings: Each source's candidate caption, shape (images, sources, features).
    """
    labels, groups = encode_labels(corpus, tuple(corpus.source_counts)), get_group_ids(corpus)
    # The component that an image's candidates have in common cannot discriminate between them.
    candidates = candidate_embeddings - candidate_embeddings.mean(axis=1, keepdims=True)
    raw_features = _RetrievalFeatures(
        images=image_embeddings,
        candidates=candidates,
        zero_shot_scores=compute_similarities(image_embeddings, candidates),
    )

    def fit_predict(train_mask: BoolArray, test_mask: BoolArray) -> IndexArray:
        features = _normalize_features(raw_features, train_mask)
        validation_mask = np.zeros_like(train_mask)
        validation_mask[train_mask] = make_validation_mask(groups[train_mask], labels[train_mask])

        def fit_and_score(fit_mask: BoolArray, score_mask: BoolArray, penalty: float) -> FloatArray:
            weights = _fit_weights(features[fit_mask], labels[fit_mask], penalty)
            return _compute_scores(weights, features[score_mask])[0]

        def compute_validation_loss(penalty: float) -> float:
            scores = fit_and_score(train_mask & ~validation_mask, validation_mask, penalty)
            log_probabilities = log_softmax(scores, axis=1)
            return -float(log_probabilities[np.arange(len(scores)), labels[validation_mask]].sum())

        best_penalty = min(L2_PENALTY_GRID, key=compute_validation_loss)
        return np.asarray(fit_and_score(train_mask, test_mask, best_penalty).argmax(axis=1))

    return fit_predict


def _normalize_features(features: _RetrievalFeatures, train_mask: BoolArray) -> _RetrievalFeatures:
    """Scale embeddings to about unit norm and scores to unit variance on the training rows."""
    train = features[train_mask]
    mean, scale = fit_standardizer(train.images)
    images = (features.images - mean) / scale / np.sqrt(features.images.shape[1])
    candidate_rms_norm = float(np.sqrt((train.candidates**2).sum(axis=2).mean()))
    score_std = float(train.zero_shot_scores.std())
    return _RetrievalFeatures(
        images=images.astype(np.float32),
        candidates=features.candidates / max(candidate_rms_norm, MIN_SCALE),
        zero_shot_scores=features.zero_shot_scores / max(score_std, MIN_SCALE),
    )


def _compute_scores(
    weights: FloatArray, features: _RetrievalFeatures
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the learned scores, the projected images and the projected candidates.

    `weights` is the concatenation of w and the flattened matrices A and B.
    """
    projections = weights[1:].reshape(-1, PROJECTION_DIMENSION).astype(np.float32)
    image_dimension = features.images.shape[1]
    projected_images = features.images @ projections[:image_dimension]
    projected_candidates = features.candidates @ projections[image_dimension:]
    similarities = compute_similarities(projected_images, projected_candidates)
    scores = weights[0] * features.zero_shot_scores + similarities
    return scores, projected_images, projected_candidates


def _fit_weights(features: _RetrievalFeatures, labels: IndexArray, penalty: float) -> FloatArray:
    """Minimize the class-balanced cross-entropy plus `penalty / 2 * |weights|^2`."""
    images, candidates = features.images, features.candidates
    source_count = candidates.shape[1]
    targets = np.eye(source_count)[labels]
    sample_weights = (1 / source_count / targets.sum(axis=0)[labels])[:, None]

    def compute_loss_and_gradient(weights: FloatArray) -> tuple[float, FloatArray]:
        scores, projected_images, projected_candidates = _compute_scores(weights, features)
        log_probabilities = log_softmax(scores, axis=1)
        residuals = ((np.exp(log_probabilities) - targets) * sample_weights).astype(np.float32)
        zero_shot_gradient = (residuals * features.zero_shot_scores).sum()
        image_gradient = images.T @ np.einsum("nk,nkr->nr", residuals, projected_candidates)
        caption_gradient = np.einsum("nk,nkd->nd", residuals, candidates).T @ projected_images
        gradient = np.concatenate(
            [[zero_shot_gradient], image_gradient.ravel(), caption_gradient.ravel()]
        )
        cross_entropy = -(log_probabilities * targets * sample_weights).sum()
        loss = cross_entropy + penalty / 2 * weights @ weights
        return float(loss), gradient + penalty * weights

    weight_count = 1 + PROJECTION_DIMENSION * (images.shape[1] + candidates.shape[2])
    initial_weights = np.random.default_rng(0).normal(0, INITIAL_WEIGHT_STD, weight_count)
    result = minimize(
        compute_loss_and_gradient,
        initial_weights,
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": MAX_ITERATIONS},
    )
    return np.asarray(result.x)
