"""The method for an encoder object that the user supplies."""

from modeltell.attribution.heads.base import Head
from modeltell.attribution.methods.spec import MethodSpec
from modeltell.corpus.sample import SampleKind
from modeltell.encoders.base import Encoder
from modeltell.encoders.custom.protocol import CustomEncoder, EncodeFunction
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter

CUSTOM_METHOD_NAME = "custom"


def define_custom_method(
    kind: SampleKind, encoder: CustomEncoder | EncodeFunction | None = None
) -> MethodSpec:
    """Return the method that fits a ridge head on the vectors of `encoder`.

    Without `encoder`, the method describes a fitted attributor but cannot construct its encoder.
    """

    def create_encoder(model_name: str | None, input_size: int | None, device: str) -> Encoder:
        if encoder is None:
            raise ModeltellError(
                f"the method '{CUSTOM_METHOD_NAME}' needs an encoder object",
                hint="in Python, pass one to modeltell.fit as encoder",
            )
        if kind == "text":
            from modeltell.encoders.custom.text import CustomTextEncoder

            return CustomTextEncoder(encoder)
        from modeltell.encoders.custom.image import CustomImageEncoder

        return CustomImageEncoder(encoder)

    return MethodSpec(
        kind=kind,
        encoder_factory=create_encoder,
        import_head_class=import_dense_ridge_head,
        augmentation_count=1,
    )


def check_custom_method_options(method: str, region: str | None, train: object) -> None:
    """Raise `ModeltellError` if an argument of `fit` cannot be combined with an encoder object."""
    is_given_by_name = {
        "method": method not in ("default", CUSTOM_METHOD_NAME),
        "region": region,
        "train": train,
    }
    for name, is_given in is_given_by_name.items():
        if is_given:
            raise ModeltellError(
                (Parameter(name), " does not apply to an encoder object"), hint="omit it"
            )


def import_dense_ridge_head() -> type[Head]:
    from modeltell.attribution.heads.dense_ridge import DenseRidgeHead

    return DenseRidgeHead
