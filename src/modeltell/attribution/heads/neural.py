"""Heads that are trained by gradient descent: a fine-tuned backbone, and a multilayer perceptron.

Each is trained only once, so all of its holdout masks must be equal. They select the validation
rows, which choose the best epoch and are never trained on.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np

from modeltell.array_types import BoolArray, FloatArray
from modeltell.attribution.heads.logistic import LogisticRegressionHead, stack_pooled_vectors
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.training.training_set import LazyEncodedBatches, TrainingSet
from modeltell.encoders.backbone import Backbone
from modeltell.numerics.preprocessing import fit_standardizer

HIDDEN_UNIT_COUNT = 256
CHECKPOINT_KEY_LENGTH = 24


@dataclass(frozen=True)
class FineTunedHead(LogisticRegressionHead):
    """The linear output layer of a fine-tuned backbone. `fit` updates the encoder in place."""

    @classmethod
    def fit(cls, training_set: TrainingSet) -> tuple[Self, list[HeadOutput]]:
        validation_mask, backbone = _get_validation_mask(training_set), _get_backbone(training_set)
        items = backbone.preprocess_samples(training_set.samples)
        coef, intercept = _train_network(
            training_set,
            feature_module=backbone.model,
            extract_features=backbone.extract_features,
            feature_count=backbone.compute_embeddings(items[:1]).shape[1],
            items=items,
            collate_inputs=backbone.collate_inputs,
            max_cpu_batch_size=backbone.max_cpu_batch_size,
        )
        # After this round trip, the weights are exactly those that a saved file will hold.
        backbone.load_state(backbone.export_state())

        validation_samples = list(compress(training_set.samples, validation_mask))
        validation_batches = LazyEncodedBatches(training_set.encoder, validation_samples)
        vectors, input_sizes = stack_pooled_vectors(validation_batches)
        # The standardizer serves the out-of-distribution score. The layer was trained on raw
        # features, so its parameters are transformed to give the same logits on standardized ones.
        mean, scale = fit_standardizer(vectors)
        head = cls(
            mean=mean, scale=scale, coef=coef * scale[:, None], intercept=intercept + mean @ coef
        )
        outputs = head.predict_from_vectors(vectors, input_sizes)
        return head, [outputs] * len(training_set.holdout_masks)


@dataclass(frozen=True)
class MLPHead(LogisticRegressionHead):
    """A multilayer perceptron with one ReLU hidden layer, on a frozen backbone's features.

    Attributes:
        coef: The output layer's weights, of shape (hidden_unit_count, class_count).
        hidden_coef: The hidden layer's weights, of shape (feature_count, hidden_unit_count).
        hidden_bias: The hidden layer's biases, of shape (hidden_unit_count,).
    """

    hidden_coef: FloatArray
    hidden_bias: FloatArray

    @classmethod
    def fit(cls, training_set: TrainingSet) -> tuple[Self, list[HeadOutput]]:
        import torch

        validation_mask = _get_validation_mask(training_set)
        vectors, input_sizes = stack_pooled_vectors(training_set.batches)
        mean, scale = fit_standardizer(vectors[~validation_mask])
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            hidden_layer = torch.nn.Linear(len(mean), HIDDEN_UNIT_COUNT)
        feature_module = torch.nn.Sequential(hidden_layer, torch.nn.ReLU())

        def collate_inputs(batch_vectors: Sequence[FloatArray]) -> Any:
            return torch.from_numpy((np.array(batch_vectors) - mean) / scale)

        coef, intercept = _train_network(
            training_set,
            feature_module=feature_module,
            extract_features=feature_module,
            feature_count=HIDDEN_UNIT_COUNT,
            items=list(vectors),
            collate_inputs=collate_inputs,
            max_cpu_batch_size=training_set.training_config.batch_size,
        )
        hidden_coef, hidden_bias = _export_linear_layer(hidden_layer)
        head = cls(
            mean=mean,
            scale=scale,
            coef=coef,
            intercept=intercept,
            hidden_coef=hidden_coef,
            hidden_bias=hidden_bias,
        )
        outputs = head.predict_from_vectors(vectors[validation_mask], input_sizes[validation_mask])
        return head, [outputs] * len(training_set.holdout_masks)

    def _compute_penultimate_features(self, features: FloatArray) -> FloatArray:
        return np.asarray(np.maximum(features @ self.hidden_coef + self.hidden_bias, 0))


def _get_validation_mask(training_set: TrainingSet) -> BoolArray:
    validation_mask, *other_masks = training_set.holdout_masks
    assert all((mask == validation_mask).all() for mask in other_masks), "holdout masks differ"
    return validation_mask


def _get_backbone(training_set: TrainingSet) -> Backbone:
    assert isinstance(training_set.encoder, Backbone)
    return training_set.encoder


def _train_network(
    training_set: TrainingSet,
    *,
    feature_module: Any,
    extract_features: Callable[[Any], Any],
    feature_count: int,
    items: Sequence[Any],
    collate_inputs: Callable[[Sequence[Any]], Any],
    max_cpu_batch_size: int,
) -> tuple[FloatArray, FloatArray]:
    """Train `feature_module` in place under a new output layer, and return that layer's parameters.

    The keywords are those of `NeuralClassifier`, `TrainerDataset` and `train_classifier`.
    """
    from modeltell.attribution.training.trainer import (
        NeuralClassifier,
        TrainerDataset,
        train_classifier,
    )

    validation_mask = _get_validation_mask(training_set)
    dataset = TrainerDataset(
        items=items,
        collate_inputs=collate_inputs,
        labels=training_set.labels,
        validation_mask=validation_mask,
        checkpoint_key=_compute_checkpoint_key(training_set, feature_count, items),
    )
    model = NeuralClassifier(
        feature_module=feature_module,
        extract_features=extract_features,
        feature_count=feature_count,
        train_labels=training_set.labels[~validation_mask],
        config=training_set.training_config,
    )
    train_classifier(model, dataset, _get_backbone(training_set).device, max_cpu_batch_size)
    return _export_linear_layer(model.output_layer)


def _compute_checkpoint_key(
    training_set: TrainingSet, feature_count: int, items: Sequence[Any]
) -> str:
    """Hash the backbone, the hyperparameters and the data, which determine a training."""
    backbone = _get_backbone(training_set)
    config_key = training_set.training_config.format_checkpoint_key()
    header = f"{backbone.identity}{backbone.device}{config_key}{feature_count}"
    digest = hashlib.sha256(header.encode())
    for array in (training_set.labels, _get_validation_mask(training_set), *items):
        digest.update(array.tobytes())
    return digest.hexdigest()[:CHECKPOINT_KEY_LENGTH]


def _export_linear_layer(layer: Any) -> tuple[FloatArray, FloatArray]:
    """Return copies of a layer's weights, of shape (input_count, output_count), and biases."""
    return layer.weight.detach().cpu().numpy().T.copy(), layer.bias.detach().cpu().numpy().copy()
