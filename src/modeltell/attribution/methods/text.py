"""The text methods: the encoder, the head and the fit options that each name selects."""

from modeltell.attribution.heads.base import Head
from modeltell.attribution.methods.spec import (
    MethodSpec,
    define_backbone_method,
    define_fine_tuned_method,
    import_logistic_head,
)
from modeltell.attribution.training.config import BERT_CONFIG, MLP_CONFIG, TrainingConfig
from modeltell.encoders.base import Encoder

BERT_MODEL_NAME = "google-bert/bert-base-uncased"


def create_style_encoder(model_name: str | None, input_size: int | None, device: str) -> Encoder:
    from modeltell.encoders.text.ngrams import StyleNgramEncoder

    return StyleNgramEncoder()


def create_word_encoder(model_name: str | None, input_size: int | None, device: str) -> Encoder:
    from modeltell.encoders.text.ngrams import WordNgramEncoder

    return WordNgramEncoder()


def create_raw_style_encoder(
    model_name: str | None, input_size: int | None, device: str
) -> Encoder:
    from modeltell.encoders.text.ngrams import RawStyleNgramEncoder
    from modeltell.encoders.text.plain_typography import PlainTypographyEncoder

    return PlainTypographyEncoder(RawStyleNgramEncoder())


def create_raw_word_encoder(model_name: str | None, input_size: int | None, device: str) -> Encoder:
    from modeltell.encoders.text.ngrams import RawWordNgramEncoder
    from modeltell.encoders.text.plain_typography import PlainTypographyEncoder

    return PlainTypographyEncoder(RawWordNgramEncoder())


def create_text_backbone(model_name: str | None, input_size: int | None, device: str) -> Encoder:
    from modeltell.encoders.text.transformer import TextBackbone

    assert model_name, "every transformer method has a default backbone"
    return TextBackbone(model_name, input_size, device=device)


def create_mean_pooled_backbone(
    model_name: str | None, input_size: int | None, device: str
) -> Encoder:
    from modeltell.encoders.text.transformer import MeanPooledTextBackbone

    assert model_name, "every transformer method has a default backbone"
    return MeanPooledTextBackbone(model_name, input_size, device=device)


def import_text_ridge_head() -> type[Head]:
    from modeltell.attribution.heads.text_ridge import TextRidgeHead

    return TextRidgeHead


def import_layout_ridge_head() -> type[Head]:
    from modeltell.attribution.heads.layout_ridge import LayoutRidgeHead

    return LayoutRidgeHead


def import_raw_text_ridge_head() -> type[Head]:
    from modeltell.attribution.heads.raw_text_ridge import RawTextRidgeHead

    return RawTextRidgeHead


def import_mlp_head() -> type[Head]:
    from modeltell.attribution.heads.neural import MLPHead

    return MLPHead


TEXT_METHODS = {
    "default": MethodSpec(
        kind="text",
        encoder_factory=create_style_encoder,
        import_head_class=import_layout_ridge_head,
        augmentation_count=1,
        version_1=MethodSpec(
            kind="text",
            encoder_factory=create_raw_style_encoder,
            import_head_class=import_raw_text_ridge_head,
        ),
    ),
    "words": MethodSpec(
        kind="text",
        encoder_factory=create_word_encoder,
        import_head_class=import_text_ridge_head,
        augmentation_count=1,
        version_1=MethodSpec(
            kind="text",
            encoder_factory=create_raw_word_encoder,
            import_head_class=import_raw_text_ridge_head,
        ),
    ),
    "bert-lr": define_backbone_method(
        "text",
        create_mean_pooled_backbone,
        import_logistic_head,
        config=TrainingConfig(),
        backbone=BERT_MODEL_NAME,
    ),
    "bert-fcn": define_backbone_method(
        "text",
        create_mean_pooled_backbone,
        import_mlp_head,
        config=MLP_CONFIG,
        backbone=BERT_MODEL_NAME,
        is_gradient_trained=True,
    ),
    "bert": define_fine_tuned_method("text", create_text_backbone, BERT_CONFIG, BERT_MODEL_NAME),
    "gpt2": define_fine_tuned_method(
        "text", create_text_backbone, BERT_CONFIG, "openai-community/gpt2"
    ),
}
