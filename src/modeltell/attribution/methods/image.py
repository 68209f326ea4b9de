"""The image methods: the encoder, the head and the fit options that each name selects."""

from dataclasses import replace
from typing import cast

from modeltell.attribution.heads.base import Head
from modeltell.attribution.methods.spec import (
    EncoderFactory,
    MethodSpec,
    apply_paper_protocol,
    define_backbone_method,
    define_fine_tuned_method,
    import_logistic_head,
)
from modeltell.attribution.training.config import (
    CNN_CONFIG,
    RESNET18_CONFIG,
    VIT_CONFIG,
    TrainingConfig,
)
from modeltell.encoders.base import Encoder


def create_texture_encoder(model_name: str | None, input_size: int | None, device: str) -> Encoder:
    from modeltell.encoders.image.texture import TextureEncoder

    return TextureEncoder(model_name, device=device)


def create_center_crop_encoder(
    model_name: str | None, input_size: int | None, device: str
) -> Encoder:
    from modeltell.encoders.image.texture import CenterCropTextureEncoder

    return CenterCropTextureEncoder(model_name, device=device)


def create_thorough_encoder(model_name: str | None, input_size: int | None, device: str) -> Encoder:
    from modeltell.encoders.image.thorough import ThoroughEncoder

    return ThoroughEncoder(model_name, device=device)


def create_clip_encoder(model_name: str | None, input_size: int | None, device: str) -> Encoder:
    from modeltell.encoders.image.clip import CLIPImageEncoder

    return CLIPImageEncoder(model_name, device=device)


def create_frozen_image_encoder(
    model_name: str | None, input_size: int | None, device: str
) -> Encoder:
    from modeltell.encoders.image.backbone import create_frozen_encoder

    return create_frozen_encoder(model_name, input_size, device=device)


def create_image_backbone(model_name: str | None, input_size: int | None, device: str) -> Encoder:
    from modeltell.encoders.image.backbone import ImageBackbone

    return ImageBackbone(model_name, input_size, device=device)


def import_image_ridge_head() -> type[Head]:
    from modeltell.attribution.heads.image_ridge import ImageRidgeHead

    return ImageRidgeHead


def import_centroid_head() -> type[Head]:
    from modeltell.attribution.heads.nearest_centroid import NearestCentroidHead

    return NearestCentroidHead


def define_ridge_method(
    encoder_factory: EncoderFactory, version_1_factory: EncoderFactory, augmentation_count: int
) -> MethodSpec:
    """Return a gated ridge method whose encoder first normalizes each image to the references."""

    def create_encoder(model_name: str | None, input_size: int | None, device: str) -> Encoder:
        from modeltell.encoders.image.base import ImageEncoder
        from modeltell.encoders.image.normalizing import NormalizingEncoder

        return NormalizingEncoder(
            cast(ImageEncoder, encoder_factory(model_name, input_size, device))
        )

    version_1 = MethodSpec(
        kind="image",
        encoder_factory=version_1_factory,
        import_head_class=import_image_ridge_head,
        is_pretrained=True,
    )
    return replace(
        version_1,
        encoder_factory=create_encoder,
        augmentation_count=augmentation_count,
        version_1=version_1,
    )


IMAGE_METHODS = {
    "default": define_ridge_method(
        create_texture_encoder, create_center_crop_encoder, augmentation_count=3
    ),
    "thorough": define_ridge_method(
        create_thorough_encoder, create_thorough_encoder, augmentation_count=1
    ),
    "centroid": apply_paper_protocol(
        MethodSpec(
            kind="image",
            encoder_factory=create_clip_encoder,
            import_head_class=import_centroid_head,
            is_pretrained=True,
        )
    ),
    "probe": define_backbone_method(
        "image",
        create_frozen_image_encoder,
        import_logistic_head,
        config=TrainingConfig(),
        backbone=None,
    ),
    "vit": define_fine_tuned_method(
        "image", create_image_backbone, VIT_CONFIG, "google/vit-large-patch32-224-in21k"
    ),
    "resnet50": define_fine_tuned_method(
        "image", create_image_backbone, CNN_CONFIG, "microsoft/resnet-50"
    ),
    "pnasnet": define_fine_tuned_method(
        "image", create_image_backbone, CNN_CONFIG, "timm/pnasnet5large.tf_in1k"
    ),
    # Without a backbone, a randomly initialized ResNet-18 is trained.
    "resnet18": define_fine_tuned_method(
        "image", create_image_backbone, RESNET18_CONFIG, backbone=None
    ),
}
