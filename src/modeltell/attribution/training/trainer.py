"""Resumable training of a neural classifier with `transformers.Trainer`. This imports PyTorch."""

import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from filelock import FileLock

from modeltell.array_types import BoolArray, IndexArray
from modeltell.attribution.training.config import TrainingConfig
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter
from modeltell.utils.files import get_checkpoint_directory
from modeltell.utils.progress import track_progress

CUTMIX_PROBABILITY = 0.5
SELECTION_METRIC = "balanced_accuracy"
TIE_BREAK_WEIGHT = 1e-4

# Names in the `state_dict` of a checkpoint. Trainer skips unknown names without an error, so after
# a rename it would resume an existing checkpoint without its weights.
FEATURE_MODULE_KEY = "body"
OUTPUT_LAYER_KEY = "last"
CLASS_WEIGHTS_KEY = "shares"


@dataclass(frozen=True)
class TrainerDataset:
    """The training and validation rows of one training.

    Attributes:
        items: The preprocessed input of each row.
        collate_inputs: Stacks some of `items` into the model's input tensor.
        labels: The class index of each row.
        validation_mask: The rows that select the best epoch. The other rows are trained on.
        checkpoint_key: Names the checkpoint directory. Only identical trainings may share a key.
    """

    items: Sequence[Any]
    collate_inputs: Callable[[Sequence[Any]], Any]
    labels: IndexArray
    validation_mask: BoolArray
    checkpoint_key: str


class NeuralClassifier(torch.nn.Module):  # type: ignore[misc]
    """A feature extractor, dropout and a linear layer, with class-balanced cross-entropy loss.

    Args:
        feature_module: The module that holds the feature extractor's parameters.
        extract_features: Runs `feature_module` on a batch of inputs, and returns a tensor of shape
            (batch_size, feature_count).
        feature_count: The input width of the output layer, which is initialized to zero.
        train_labels: The labels of the training rows, which determine the class weights.
        config: The hyperparameters.
    """

    def __init__(
        self,
        feature_module: Any,
        extract_features: Callable[[Any], Any],
        feature_count: int,
        train_labels: IndexArray,
        config: TrainingConfig,
    ) -> None:
        super().__init__()
        class_sizes = np.bincount(train_labels)
        output_layer = torch.nn.Linear(feature_count, len(class_sizes))
        torch.nn.init.zeros_(output_layer.weight)
        torch.nn.init.zeros_(output_layer.bias)
        class_weights = torch.tensor(class_sizes.mean() / class_sizes, dtype=torch.float32)
        self.add_module(FEATURE_MODULE_KEY, feature_module)
        self.add_module(OUTPUT_LAYER_KEY, output_layer)
        self.register_buffer(CLASS_WEIGHTS_KEY, class_weights)
        self.training_config = config
        # `extract_features` may be a module, which would be registered twice if not wrapped.
        self._extract_features = partial(extract_features)

    @property
    def output_layer(self) -> Any:
        return self.get_submodule(OUTPUT_LAYER_KEY)

    def forward(self, inputs: Any, labels: Any) -> dict[str, Any]:
        functional, config = torch.nn.functional, self.training_config
        class_weights = self.get_buffer(CLASS_WEIGHTS_KEY)
        targets = functional.one_hot(labels, len(class_weights)).float()
        if self.training and config.mixup_alpha:
            inputs, targets = apply_mixup_or_cutmix(inputs, targets, config)
        features = functional.dropout(self._extract_features(inputs), config.dropout, self.training)
        logits = self.output_layer(features).float()
        loss = functional.cross_entropy(
            logits, targets, class_weights, label_smoothing=config.label_smoothing
        )
        return {"loss": loss, "logits": logits}

    def state_dict(self, **options: Any) -> dict[str, Any]:
        """Return contiguous copies, because a checkpoint cannot hold shared or strided tensors."""
        return {
            name: tensor.clone(memory_format=torch.contiguous_format)
            for name, tensor in super().state_dict(**options).items()
        }


def apply_mixup_or_cutmix(images: Any, targets: Any, config: TrainingConfig) -> tuple[Any, Any]:
    """Mix a batch with its reverse, by Mixup (Zhang et al., 2018) or CutMix (Yun et al., 2019).

    Args:
        images: A tensor of shape (batch_size, channel_count, side, side).
        targets: The class probabilities, of shape (batch_size, class_count).
        config: Gives the Beta distribution from which the mixing weight is drawn.

    Returns:
        The mixed images, and the targets mixed in the same proportion.
    """
    uses_cutmix = bool(torch.rand(()) < CUTMIX_PROBABILITY)
    alpha = config.cutmix_alpha if uses_cutmix else config.mixup_alpha
    target_weight = float(torch.distributions.Beta(alpha, alpha).sample())
    if uses_cutmix:
        image_side = images.shape[-1]
        box_side = round(image_side * math.sqrt(1 - target_weight))
        top, left = torch.randint(image_side - box_side + 1, (2,)).tolist()
        pixel_weights = torch.ones_like(images[0, 0])
        pixel_weights[top : top + box_side, left : left + box_side] = 0
        target_weight = 1 - (box_side / image_side) ** 2
    else:
        pixel_weights = target_weight
    mixed_images = pixel_weights * images + (1 - pixel_weights) * images.flip(0)
    mixed_targets = target_weight * targets + (1 - target_weight) * targets.flip(0)
    return mixed_images, mixed_targets


def train_classifier(
    model: NeuralClassifier, dataset: TrainerDataset, device: str, max_cpu_batch_size: int
) -> None:
    """Train `model` in place, and restore the epoch with the best balanced validation accuracy.

    Each epoch writes a checkpoint, from which an interrupted training with the same
    `dataset.checkpoint_key` resumes. The checkpoints are deleted when the training completes.

    Args:
        model: The classifier, which holds the hyperparameters.
        dataset: The training and validation rows.
        device: "cpu" or "cuda".
        max_cpu_batch_size: On a CPU, larger batches are split by gradient accumulation.

    Raises:
        ModeltellError: If the GPU runs out of memory or the weights become non-finite.
    """
    checkpoint_directory = get_checkpoint_directory() / dataset.checkpoint_key
    checkpoint_directory.parent.mkdir(parents=True, exist_ok=True)

    def collate_batch(indices: list[int]) -> dict[str, Any]:
        inputs = dataset.collate_inputs([dataset.items[index] for index in indices])
        return {"inputs": inputs, "labels": torch.tensor(dataset.labels[indices])}

    with FileLock(checkpoint_directory.with_suffix(".lock")):
        arguments = _build_training_arguments(
            checkpoint_directory, model.training_config, device, max_cpu_batch_size
        )
        trainer = transformers.Trainer(
            model,
            arguments,
            data_collator=collate_batch,
            train_dataset=np.flatnonzero(~dataset.validation_mask).tolist(),
            eval_dataset=np.flatnonzero(dataset.validation_mask).tolist(),
            compute_metrics=_compute_selection_metric,
            callbacks=[_TrainingProgressCallback()],
        )
        trainer.remove_callback(transformers.PrinterCallback)
        try:
            trainer.train(resume_from_checkpoint=_find_latest_checkpoint(checkpoint_directory))
        except torch.OutOfMemoryError as error:
            raise ModeltellError(
                "the GPU ran out of memory", hint=("lower ", Parameter("train", "N", key="batch"))
            ) from error
        shutil.rmtree(checkpoint_directory)
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise ModeltellError(
            "the training diverged", hint=("lower ", Parameter("train", "X", key="rate"))
        )


def _build_training_arguments(
    checkpoint_directory: Path, config: TrainingConfig, device: str, max_cpu_batch_size: int
) -> Any:
    uses_gpu = device == "cuda"
    if uses_gpu:
        accumulation_step_count = 1
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        accumulation_step_count = math.ceil(config.batch_size / max_cpu_batch_size)
        has_bf16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    micro_batch_size = math.ceil(config.batch_size / accumulation_step_count)
    arguments = transformers.TrainingArguments(
        str(checkpoint_directory),
        num_train_epochs=config.epochs,
        per_device_train_batch_size=micro_batch_size,
        per_device_eval_batch_size=micro_batch_size,
        gradient_accumulation_steps=accumulation_step_count,
        learning_rate=config.learning_rate,
        weight_decay=config.weight_decay,
        lr_scheduler_type=config.lr_scheduler_type,
        warmup_steps=config.warmup_ratio,  # A value below 1 is a fraction of the steps.
        use_cpu=not uses_gpu,
        bf16=has_bf16,
        fp16=uses_gpu and not has_bf16,
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=1,
        load_best_model_at_end=True,
        metric_for_best_model=SELECTION_METRIC,
        label_names=["labels"],
        remove_unused_columns=False,
        dataloader_pin_memory=uses_gpu,
        logging_strategy="no",
        log_level="error",
        disable_tqdm=True,
        report_to="none",
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # Each further GPU would multiply the batch size.
    return arguments


def _find_latest_checkpoint(directory: Path) -> str | None:
    """Return the path of the complete checkpoint with the highest step, if there is one."""
    paths_by_step = {}
    # Trainer writes this file last, so a checkpoint in which it is non-empty is complete.
    for state_path in directory.glob("*/trainer_state.json"):
        if state_path.stat().st_size:
            step = int(state_path.parent.name.rpartition("-")[2])
            paths_by_step[step] = str(state_path.parent)
    return paths_by_step[max(paths_by_step)] if paths_by_step else None


def _compute_selection_metric(evaluation: Any) -> dict[str, float]:
    """Return the balanced accuracy, with the true class's mean probability added to break ties."""
    labels = evaluation.label_ids
    probabilities = torch.tensor(evaluation.predictions).softmax(dim=1).numpy()
    is_correct = probabilities.argmax(axis=1) == labels
    scores = is_correct + TIE_BREAK_WEIGHT * probabilities[range(len(labels)), labels]
    return {SELECTION_METRIC: float(np.average(scores, weights=1 / np.bincount(labels)[labels]))}


class _TrainingProgressCallback(transformers.TrainerCallback):  # type: ignore[misc]
    """Reports Trainer's steps through `track_progress`."""

    steps: Iterator[int]

    def on_train_begin(self, _: Any, state: Any, *arguments: Any, **options: Any) -> None:
        remaining_steps = range(state.global_step, state.max_steps)
        self.steps = iter(track_progress(remaining_steps, "Training", unit="steps"))
        next(self.steps, None)

    def on_step_end(self, *arguments: Any, **options: Any) -> None:
        next(self.steps, None)
