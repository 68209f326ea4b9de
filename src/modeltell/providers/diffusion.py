"""The provider for `diffusers:` models: local text-to-image and image-to-image pipelines."""

import inspect
from collections.abc import Mapping
from typing import Any

from modeltell.corpus.images import load_image
from modeltell.providers.base import CallError, ProviderRequest, Reply
from modeltell.providers.image_encoding import encode_png
from modeltell.providers.local import LocalProvider

PIPELINE_PARAMETER_NAMES = {"steps": "num_inference_steps", "guidance": "guidance_scale"}
# The attributes of a pipeline's output in which safety checkers flag images.
SAFETY_FLAGS = ("nsfw_content_detected", "nsfw_detected")


class DiffusionProvider(LocalProvider):
    """Generates one image per call with a diffusers pipeline."""

    def _load_model(self, device: Any, dtype: Any) -> None:
        import diffusers

        diffusers.logging.set_verbosity_error()
        diffusers.logging.disable_progress_bar()
        components = {
            name: _load_component(name, model_name, dtype)
            for name, model_name in self.model.components.items()
        }
        self.pipeline = diffusers.DiffusionPipeline.from_pretrained(
            self.model.name, dtype=dtype, **components
        ).to(device)

    def _generate_reply(self, request: ProviderRequest) -> Reply:
        import torch
        from diffusers import AutoPipelineForImage2Image

        pipeline = self.pipeline
        options = _build_pipeline_options(request.settings)
        if request.images:
            if "image" not in _get_parameter_names(pipeline):
                pipeline = AutoPipelineForImage2Image.from_pipe(pipeline)
            images = [load_image(image) for image in request.images]
            options["image"] = images if len(images) > 1 else images[0]
        if unknown_names := sorted(set(options) - _get_parameter_names(pipeline)):
            raise CallError(
                f"{type(pipeline).__name__} has no setting '{unknown_names[0]}'",
                hint="remove it",
                fatal=True,
            )
        pipeline.set_progress_bar_config(disable=True)
        # With the CPU generator, a seed gives the same initial noise on every device.
        output = pipeline(prompt=request.prompt, generator=torch.default_generator, **options)
        is_flagged = any(any(getattr(output, flag, None) or ()) for flag in SAFETY_FLAGS)
        return Reply(
            status="blanked" if is_flagged else "ok",
            image=encode_png(output.images[0]),
            is_seeded=request.seed is not None,
        )


def _load_component(component_name: str, model_name: str, dtype: Any) -> Any:
    """Load a tokenizer or causal language model that the pipeline does not include."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    if component_name.startswith("tokenizer"):
        return AutoTokenizer.from_pretrained(model_name, trust_remote_code=False)
    return AutoModelForCausalLM.from_pretrained(model_name, dtype=dtype, trust_remote_code=False)


def _build_pipeline_options(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Translate settings to the keyword arguments of a pipeline call."""
    options = {PIPELINE_PARAMETER_NAMES.get(key, key): value for key, value in settings.items()}
    size = options.pop("size", "auto")
    if size != "auto":
        options["width"], options["height"] = map(int, size.split("x"))
    return options


def _get_parameter_names(pipeline: Any) -> set[str]:
    return set(inspect.signature(pipeline.__call__).parameters)
