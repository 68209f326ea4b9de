"""`connect`, which creates the provider for a model and imports only its dependencies."""

from modeltell.errors import ModeltellError, require_extra
from modeltell.providers.base import Provider
from modeltell.providers.model_spec import ModelSpec, parse_model_spec
from modeltell.providers.secrets import redact_message


def connect(model: str | ModelSpec) -> Provider:
    """Create a provider that can call a model.

    No request is sent and no weights are loaded until the first call to `Provider.ask`.

    Args:
        model: A `ModelSpec`, or a string of the form `KIND:NAME` or `SOURCE=KIND:NAME`. KIND is
            `openai` (an OpenAI-compatible endpoint), `hf` (a transformers model), `diffusers`
            (a diffusers pipeline) or `command` (a program with its arguments).

    Returns:
        A thread-safe provider for the model.

    Raises:
        ModeltellError: If `model` is malformed or of the kind `folder`, or if the API key,
            program, directory or extra that it needs is missing.

    Example:
        >>> provider = modeltell.connect("openai:gpt-4o")
        >>> print(provider.ask("Name a color.").text)
    """
    model = parse_model_spec(model) if isinstance(model, str) else model
    try:
        return _create_provider(model)
    except ModeltellError as error:
        # The original exception is not chained, because it may contain a key.
        raise ModeltellError(redact_message(error.message, model.key_env)) from None


def _create_provider(model: ModelSpec) -> Provider:
    match model.kind:
        case "openai":
            from modeltell.providers.openai_endpoint import OpenAIEndpointProvider

            return OpenAIEndpointProvider(model)
        case "command":
            from modeltell.providers.command import CommandProvider

            return CommandProvider(model)
        case "hf":
            require_extra("torch", "transformers", f"hf:{model.name}")
            from modeltell.providers.huggingface import HuggingFaceProvider

            return HuggingFaceProvider(model)
        case "diffusers":
            require_extra("torch", "diffusers", f"diffusers:{model.name}")
            from modeltell.providers.diffusion import DiffusionProvider

            return DiffusionProvider(model)
    raise ModeltellError(
        f"{model.source}: a folder: model only imports samples and cannot be called",
        hint="use an openai:, hf:, diffusers: or command: model",
    )
