"""The lookup of a method by its name, region and version."""

from collections.abc import Mapping
from dataclasses import replace

from modeltell.attribution.methods.custom import CUSTOM_METHOD_NAME, define_custom_method
from modeltell.attribution.methods.image import IMAGE_METHODS
from modeltell.attribution.methods.spec import CURRENT_METHOD_VERSION, MethodSpec
from modeltell.attribution.methods.text import TEXT_METHODS
from modeltell.attribution.methods.tiles import define_tile_method
from modeltell.attribution.regions.base import RegionStrategy, WholeSample
from modeltell.corpus.sample import SampleKind
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter

METHODS: dict[SampleKind, dict[str, MethodSpec]] = {"text": TEXT_METHODS, "image": IMAGE_METHODS}


def resolve_method(
    kind: SampleKind,
    name: str,
    region: str | None = None,
    training_overrides: Mapping[str, float | str] | None = None,
    version: int = CURRENT_METHOD_VERSION,
) -> MethodSpec:
    """Look up a method, and apply a region and training overrides to it.

    Args:
        kind: The kind of the samples.
        name: `CUSTOM_METHOD_NAME`, or a key of `METHODS[kind]`. A key may have a region as a
            suffix, as in "default+tiles".
        region: "faces", "tiles", or None for the entire sample or the region in `name`.
        training_overrides: The `train` argument of `fit`.
        version: The version of the method, as a .tell file records it.

    Raises:
        ModeltellError: If an argument is invalid, or does not apply to the method.
    """
    if name == CUSTOM_METHOD_NAME:
        return define_custom_method(kind)
    if region is None and "+" in name:
        name, region = name.split("+", 1)
    if name not in METHODS[kind]:
        raise ModeltellError(
            f"no {kind} method '{name}'", hint=f"choose from {', '.join(METHODS[kind])}"
        )
    method = _select_version(METHODS[kind][name], version)
    if training_overrides:
        if method.training_config is None:
            raise ModeltellError(
                f"the method '{name}' has no training settings", hint=("omit ", Parameter("train"))
            )
        training_config = method.training_config.with_overrides(training_overrides)
        method = replace(method, training_config=training_config)
    if region is None:
        return method

    if kind != "image":
        raise ModeltellError((Parameter("region"), " is for images, but the samples are texts"))
    if region == "tiles":
        if name != "default":
            raise ModeltellError(
                (Parameter("region", region), f" works with the default method only, not '{name}'")
            )
        return _select_version(define_tile_method(), version)
    return replace(method, region=create_region_strategy(region))


def create_region_strategy(region: str | None) -> RegionStrategy:
    """Return the strategy for `region`: "faces", "tiles", or None for the entire sample.

    Raises:
        ModeltellError: If `region` is any other value.
    """
    if region is None:
        return WholeSample()
    if region == "faces":
        from modeltell.attribution.regions.faces import FaceRegion

        return FaceRegion()
    if region == "tiles":
        return define_tile_method().region
    raise ModeltellError(f"no region '{region}'", hint="choose from faces, tiles")


def _select_version(method: MethodSpec, version: int) -> MethodSpec:
    return method.version_1 if version == 1 and method.version_1 else method
