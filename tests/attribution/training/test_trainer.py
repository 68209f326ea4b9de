"""Epoch selection, checkpoint tensor names and batch mixing in the training loop."""

from dataclasses import replace

import numpy as np
import pytest

from modeltell.attribution.training.config import MLP_CONFIG, RESNET18_CONFIG

pytestmark = pytest.mark.torch


def train_on_contradictory_validation_rows(epoch_count):
    """Train on one feature whose sign is flipped in the validation rows, and return its weight."""
    import torch

    from modeltell.attribution.training.trainer import (
        NeuralClassifier,
        TrainerDataset,
        train_classifier,
    )

    labels, validation_mask = np.arange(80) % 2, np.arange(80) >= 64
    features = ((labels ^ validation_mask) - 0.5).astype(np.float32)[:, None]
    dataset = TrainerDataset(
        items=list(features),
        collate_inputs=lambda rows: torch.tensor(np.array(rows)),
        labels=labels,
        validation_mask=validation_mask,
        checkpoint_key="contradictory",
    )
    identity = torch.nn.Identity()
    model = NeuralClassifier(
        feature_module=identity,
        extract_features=identity,
        feature_count=1,
        train_labels=labels,
        config=replace(MLP_CONFIG, epochs=epoch_count, lr_scheduler_type="constant", dropout=0),
    )
    train_classifier(model, dataset, device="cpu", max_cpu_batch_size=32)
    return model.output_layer.weight[1, 0].item()


def test_train_classifier_restores_best_validation_epoch():
    """Every further epoch lowers the validation score, so the first must be restored."""
    first_epoch_weight = train_on_contradictory_validation_rows(epoch_count=1)
    assert train_on_contradictory_validation_rows(epoch_count=5) == first_epoch_weight > 0


def test_classifier_state_dict_keeps_checkpoint_keys():
    import torch

    from modeltell.attribution.training.trainer import NeuralClassifier

    layer = torch.nn.Linear(2, 2)
    model = NeuralClassifier(layer, layer, 2, np.array([0, 1]), MLP_CONFIG)
    expected_keys = {"body.weight", "body.bias", "last.weight", "last.bias", "shares"}
    assert set(model.state_dict()) == expected_keys


def test_mixup_and_cutmix_mix_images_and_targets_in_equal_proportion():
    import torch

    from modeltell.attribution.training.trainer import apply_mixup_or_cutmix

    torch.manual_seed(0)
    images = torch.stack([torch.zeros(3, 16, 16), torch.ones(3, 16, 16)])
    cutmix_count = 0
    for _ in range(40):
        mixed_images, targets = apply_mixup_or_cutmix(images, torch.eye(2), RESNET18_CONFIG)
        assert torch.allclose(mixed_images.mean(dim=(1, 2, 3)), targets[:, 1], atol=1e-5)
        if len(mixed_images[0].unique()) == 2:
            cutmix_count += 1
    assert 10 < cutmix_count < 30
