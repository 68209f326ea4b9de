"""The training hyperparameters of the neural networks from the papers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from modeltell.errors import ModeltellError
from modeltell.messages import Parameter

# The keys of the `train` parameter of `fit`. Integer bounds mean that the value must be an integer.
OVERRIDE_RANGES = {
    "epochs": (1, 10_000),
    "batch": (1, 4096),
    "rate": (1e-8, 1.0),
    "tokens": (8, 32_768),
    "side": (16, 2048),
}


@dataclass(frozen=True)
class TrainingConfig:
    """The hyperparameters of a training with AdamW.

    Attributes:
        epochs: The number of passes over the training rows.
        batch_size: The number of rows per optimizer step.
        learning_rate: The peak learning rate.
        weight_decay: AdamW's decoupled weight decay.
        lr_scheduler_type: The name of a transformers learning-rate schedule.
        warmup_ratio: The fraction of the steps over which the learning rate rises to its peak.
        dropout: The dropout probability before the output layer.
        label_smoothing: The label smoothing of the cross-entropy loss.
        mixup_alpha: The parameter of Mixup's Beta distribution. 0 disables Mixup and CutMix.
        cutmix_alpha: The parameter of CutMix's Beta distribution.
        max_length: The maximum number of tokens per text, or None for the backbone's default.
        image_size: The side of the input images in pixels, or None for the backbone's default.
    """

    epochs: int = 3
    batch_size: int = 32
    learning_rate: float = 2e-5
    weight_decay: float = 0.01
    lr_scheduler_type: str = "linear"
    warmup_ratio: float = 0.0
    dropout: float = 0.1
    label_smoothing: float = 0.0
    mixup_alpha: float = 0.0
    cutmix_alpha: float = 0.0
    max_length: int | None = None
    image_size: int | None = None

    def with_overrides(self, overrides: Mapping[str, float | str]) -> "TrainingConfig":
        """Return a copy with `overrides`, whose keys are those of `OVERRIDE_RANGES`.

        Raises:
            ModeltellError: If a key is unknown or a value is out of range.
        """
        values: dict[str, Any] = {
            key: _parse_override(key, value) for key, value in overrides.items()
        }
        return replace(
            self,
            epochs=values.get("epochs", self.epochs),
            batch_size=values.get("batch", self.batch_size),
            learning_rate=values.get("rate", self.learning_rate),
            max_length=values.get("tokens", self.max_length),
            image_size=values.get("side", self.image_size),
        )

    def format_checkpoint_key(self) -> str:
        """Return the string that identifies this configuration in the hash of a checkpoint.

        Its labels are fixed: changing one makes interrupted trainings restart.
        """
        values = {
            "epochs": self.epochs,
            "batch": self.batch_size,
            "rate": self.learning_rate,
            "decay": self.weight_decay,
            "schedule": self.lr_scheduler_type,
            "warm_up": self.warmup_ratio,
            "dropout": self.dropout,
            "smoothing": self.label_smoothing,
            "mixup": self.mixup_alpha,
            "cutmix": self.cutmix_alpha,
            "tokens": self.max_length,
            "side": self.image_size,
        }
        return "Recipe(" + ", ".join(f"{label}={value!r}" for label, value in values.items()) + ")"


def _parse_override(key: str, value: float | str) -> float:
    """Return `value` as a number within the range for `key`, or raise `ModeltellError`."""
    if key not in OVERRIDE_RANGES:
        raise ModeltellError(
            f"no training setting '{key}'", hint=f"choose from {', '.join(OVERRIDE_RANGES)}"
        )
    minimum, maximum = OVERRIDE_RANGES[key]
    try:
        parsed_value = float(value)
    except (TypeError, ValueError):
        parsed_value = math.nan
    requires_integer = isinstance(minimum, int)
    if not minimum <= parsed_value <= maximum or (requires_integer and parsed_value % 1):
        expected_type = "an integer" if requires_integer else "a number"
        requirement = f" must be {expected_type} from {minimum:,} to {maximum:,}, got {value}"
        raise ModeltellError((Parameter("train", key=key), requirement))
    return int(parsed_value) if requires_integer else parsed_value


# BERT_CONFIG and RESNET18_CONFIG follow the Idiosyncrasies paper. AI-Faker, the source of the other
# networks, publishes no hyperparameters.
BERT_CONFIG = TrainingConfig()
RESNET18_CONFIG = TrainingConfig(
    epochs=300,
    batch_size=64,
    learning_rate=5e-4,
    weight_decay=0.05,
    lr_scheduler_type="cosine",
    warmup_ratio=20 / 300,
    dropout=0,
    label_smoothing=0.1,
    mixup_alpha=0.8,
    cutmix_alpha=1.0,
)
VIT_CONFIG = TrainingConfig(
    epochs=10, learning_rate=1e-4, lr_scheduler_type="cosine", warmup_ratio=0.1, dropout=0
)
CNN_CONFIG = replace(VIT_CONFIG, learning_rate=5e-4)
MLP_CONFIG = TrainingConfig(epochs=20, learning_rate=1e-3)
