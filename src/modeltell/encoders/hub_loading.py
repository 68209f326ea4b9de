"""Wrappers of transformers' `from_pretrained` that prefer cached files and run no remote code."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from modeltell.encoders.hub_files import (
    HUB_NAME_PATTERN,
    check_hub_connection,
    describe_hub_error,
    get_download_revision,
    list_cache_revisions,
)
from modeltell.errors import ModeltellError


def load_pretrained_component(class_name: str, model_name: str | Path, **options: Any) -> Any:
    """Load a model, tokenizer or configuration, without network access if its files are cached.

    Args:
        class_name: A class of the transformers package, such as "AutoTokenizer".
        model_name: A local directory, or a hub name of the form OWNER/NAME.
        **options: Passed to `from_pretrained`.

    Raises:
        ModeltellError: The component cannot be found or loaded.
    """
    if not Path(model_name).is_dir() and not HUB_NAME_PATTERN.fullmatch(str(model_name)):
        raise ModeltellError(
            f"{model_name}: no such directory",
            hint="pass a model's directory, or a hub name of the form OWNER/NAME",
        )
    from_pretrained = getattr(import_transformers(), class_name).from_pretrained
    if class_name.startswith("Auto"):
        options["trust_remote_code"] = False
    try:
        for revision in list_cache_revisions(str(model_name)):
            with suppress(OSError):
                component = from_pretrained(
                    model_name, revision=revision, local_files_only=True, **options
                )
                if not _is_empty_tokenizer(component):
                    return component
        if not Path(model_name).is_dir():
            check_hub_connection()
        component = from_pretrained(
            model_name, revision=get_download_revision(str(model_name)), **options
        )
    except ImportError as error:
        raise ModeltellError(
            f"{model_name}: the model needs a library that is not installed",
            hint="for a timm model, install the 'timm' extra",
        ) from error
    except Exception as error:  # The hub client and each architecture raise different types.
        raise ModeltellError(
            f"{model_name}: cannot load the model ({describe_hub_error(error)})",
            hint="check its name and the network connection, "
            "or download it again and pass its directory",
        ) from error
    if _is_empty_tokenizer(component):
        raise ModeltellError(
            f"{model_name}: its tokenizer is missing", hint="download the model again"
        )
    return component


def load_pretrained_model(class_name: str, model_name: str | Path, **options: Any) -> Any:
    """Load a model in float32 and evaluation mode, as `load_pretrained_component` does.

    transformers initializes missing weights randomly. To prevent that, a pooling layer without
    weights is removed, and any other missing weight raises `ModeltellError`.
    """
    model, loading_info = load_pretrained_component(
        class_name, model_name, dtype="float32", output_loading_info=True, **options
    )
    missing_keys = sorted(loading_info["missing_keys"])
    required_keys = [key for key in missing_keys if not key.startswith("pooler.")]
    if required_keys:
        raise ModeltellError(
            f"{model_name}: the weights lack {required_keys[0]}", hint="pass a complete checkpoint"
        )
    if missing_keys:
        model.pooler = None
    return model.eval()


def import_transformers() -> Any:
    """Import transformers, and disable its warnings, progress bars and conversion requests."""
    import transformers

    # Otherwise it asks a public service to convert a model that has no safetensors file.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def _is_empty_tokenizer(component: Any) -> bool:
    """Check for a tokenizer with only special tokens, which is what missing files produce."""
    return hasattr(component, "all_special_ids") and len(component) <= len(
        component.all_special_ids
    )
