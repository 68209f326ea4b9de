"""`MethodSpec`, which defines a method, and the constructors that text and image methods share.

A factory imports its class when it is called, so that using one method does not import the others'
dependencies.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from modeltell.attribution.heads.base import Head
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.regions.base import RegionStrategy, WholeSample
from modeltell.attribution.training.config import (
    TrainingConfig,
)
from modeltell.attribution.training.training_set import TrainingSet
from modeltell.corpus.sample import SampleKind
from modeltell.encoders.base import Encoder
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter

# Version 1 of a method is what .tell files of format 1 were fitted with.
CURRENT_METHOD_VERSION = 2

# Takes the directory or hub name of the pretrained weights, the input size in tokens or pixels, and
# the device. None selects the encoder's default. A factory ignores the arguments that do not apply.
EncoderFactory = Callable[[str | None, int | None, str], Encoder]
HeadImporter = Callable[[], type[Head]]


@dataclass(frozen=True, kw_only=True)
class MethodSpec:
    """An encoder, a head, and the options with which they are fitted.

    Attributes:
        kind: The kind of sample that the encoder accepts.
        encoder_factory: Imports and constructs the encoder.
        import_head_class: Imports and returns the head's class.
        augmentation_count: The number of augmented copies per reference.
        is_pretrained: Whether the user can name pretrained weights for the encoder.
        deduplicate: Whether near-duplicate references of one source count once.
        calibration: "lda" is shrinkage LDA followed by temperature scaling. "temperature" omits
            the LDA, which preserves the ranking of the head's scores.
        uses_prompts: Whether per-prompt classifiers are fitted. If so, the head must implement
            `SupportsPerPromptFit`.
        blend_prompt_scores: Whether per-prompt scores are blended with the head's scores, or
            replace them.
        training_config: The hyperparameters of a method with a transformers or timm backbone.
        default_backbone: The hub name of the backbone, or None if the encoder chooses it.
        is_gradient_trained: Whether the head is trained by gradient descent, with a single
            validation split instead of cross-validation.
        fine_tunes_encoder: Whether training changes the backbone's weights, which are then saved.
        region: Selects the part of each sample that is attributed.
        version_1: The definition with which format-1 files were fitted, if it differs. It is used
            for inference only.
    """

    kind: SampleKind
    encoder_factory: EncoderFactory
    import_head_class: HeadImporter
    augmentation_count: int = 0
    is_pretrained: bool = False
    deduplicate: bool = True
    calibration: Literal["lda", "temperature"] = "lda"
    uses_prompts: bool = True
    blend_prompt_scores: bool = True
    training_config: TrainingConfig | None = None
    default_backbone: str | None = None
    is_gradient_trained: bool = False
    fine_tunes_encoder: bool = False
    region: RegionStrategy = field(default_factory=WholeSample)
    version_1: MethodSpec | None = None

    @property
    def head_class(self) -> type[Head]:
        return self.import_head_class()

    def create_encoder(self, model_name: str | None, device: str) -> Encoder:
        """Construct the encoder for the method's region.

        Args:
            model_name: A directory or hub name for the pretrained weights, or None for the default.
            device: Where the encoder runs: "auto", "cpu" or "cuda".

        Raises:
            ModeltellError: If `model_name` is given to a method without pretrained weights.
        """
        if model_name and not self.is_pretrained:
            raise ModeltellError(
                "this method has no pretrained weights", hint=("omit ", Parameter("encoder"))
            )
        input_size = None
        if config := self.training_config:
            input_size = config.max_length if self.kind == "text" else config.image_size
            model_name = model_name or self.default_backbone
        return self.region.wrap_encoder(self.encoder_factory(model_name, input_size, device))

    def fit_head(self, training_set: TrainingSet) -> tuple[Head, list[HeadOutput]]:
        """Fit the head on the samples' regions, and return it with its holdout outputs."""
        return self.head_class.fit(self.region.prepare_training_set(training_set))


def apply_paper_protocol(method: MethodSpec) -> MethodSpec:
    """Disable the steps that would make `method` rank the sources differently from its paper."""
    return replace(method, deduplicate=False, calibration="temperature", blend_prompt_scores=False)


def define_backbone_method(
    kind: SampleKind,
    encoder_factory: EncoderFactory,
    import_head_class: HeadImporter,
    *,
    config: TrainingConfig,
    backbone: str | None,
    is_gradient_trained: bool = False,
) -> MethodSpec:
    """Return a paper's method that fits a head on a frozen transformers or timm backbone."""
    method = MethodSpec(
        kind=kind,
        encoder_factory=encoder_factory,
        import_head_class=import_head_class,
        is_pretrained=True,
        uses_prompts=False,
        training_config=config,
        default_backbone=backbone,
        is_gradient_trained=is_gradient_trained,
    )
    return apply_paper_protocol(method)


def define_fine_tuned_method(
    kind: SampleKind, encoder_factory: EncoderFactory, config: TrainingConfig, backbone: str | None
) -> MethodSpec:
    """Return a paper's method that trains a backbone end to end with a linear output layer."""
    method = define_backbone_method(
        kind,
        encoder_factory,
        import_fine_tuned_head,
        config=config,
        backbone=backbone,
        is_gradient_trained=True,
    )
    return replace(method, fine_tunes_encoder=True)


def import_logistic_head() -> type[Head]:
    from modeltell.attribution.heads.logistic import LogisticRegressionHead

    return LogisticRegressionHead


def import_fine_tuned_head() -> type[Head]:
    from modeltell.attribution.heads.neural import FineTunedHead

    return FineTunedHead
