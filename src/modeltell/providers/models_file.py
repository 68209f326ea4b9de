"""Reading of the TOML models file, which has one table per source, and selection from it."""

import os
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from modeltell.errors import ModeltellError
from modeltell.messages import Parameter
from modeltell.providers.model_spec import ModelSpec, parse_model_spec
from modeltell.providers.secrets import SECRET_NAME_PATTERN, redact_secrets
from modeltell.providers.settings import SETTING_TYPES, check_setting_value, validate_settings

# The keys that set the `ModelSpec` field of the same name.
OPTION_TYPES: dict[str, tuple[type, ...]] = {
    "concurrency": (int,),
    "timeout": (float, int),
    "base_url": (str,),
    "key_env": (str,),
    "retries": (int,),
    "send_seed": (bool,),
    "device": (str,),
    "dtype": (str,),
    "processor": (dict,),
    "components": (dict,),
}
KEY_TYPES = {"model": (str,), "command": (list,), **SETTING_TYPES, "extra": (dict,), **OPTION_TYPES}


def read_models_file(path: Path) -> dict[str, ModelSpec]:
    """Read and validate a models file, and return its models by source."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ModeltellError(f"{path}: not valid TOML: {error}") from error
    if not tables:
        raise ModeltellError(f"{path}: no models", hint='add a [table] with model = "KIND:NAME"')
    return {
        source: _parse_model_table(source, table, location=f"{path}, [{source}]")
        for source, table in tables.items()
    }


def resolve_model_specs(
    specs: Sequence[str | ModelSpec], configured_models: Mapping[str, ModelSpec]
) -> list[ModelSpec]:
    """Resolve the requested models, dropping exact duplicates.

    Args:
        specs: Each is a `ModelSpec`, a configured source, `KIND:NAME` or `SOURCE=KIND:NAME`.
            The last two inherit the settings of a configured model with the same source, but
            none of its connection options. An empty sequence selects all configured models.
        configured_models: The models of a models file or recipe, by source.

    Raises:
        ModeltellError: If a spec is invalid, two models share a source, or none is selected.
    """
    models_by_source: dict[str, ModelSpec] = {}
    for spec in specs or list(configured_models):
        model = _resolve_spec(spec, configured_models)
        if models_by_source.setdefault(model.source, model) != model:
            raise ModeltellError(
                f"two models are called '{model.source}'",
                hint="give them distinct names with SOURCE=KIND:NAME",
            )
    if not models_by_source:
        raise ModeltellError(
            "no model was specified",
            hint=(
                "pass ",
                Parameter("models", "KIND:NAME"),
                " or ",
                Parameter("models_file", "FILE.toml"),
            ),
        )
    return list(models_by_source.values())


def resolve_model_spec(
    spec: str | ModelSpec, models_file: str | os.PathLike[str] | None
) -> ModelSpec:
    """Resolve one model as `resolve_model_specs` does, against an optional models file."""
    return _resolve_spec(spec, read_models_file(Path(models_file)) if models_file else {})


def _resolve_spec(spec: str | ModelSpec, configured_models: Mapping[str, ModelSpec]) -> ModelSpec:
    if isinstance(spec, ModelSpec):
        return spec
    if spec in configured_models:
        return configured_models[spec]
    if configured_models and ":" not in spec:
        raise ModeltellError(
            f"no model '{redact_secrets(spec)}'",
            hint=f"write KIND:NAME or one of {', '.join(configured_models)}",
        )
    model = parse_model_spec(spec)
    return replace(model, settings=configured_models.get(model.source, model).settings)


def _parse_model_table(source: str, table: Any, location: str) -> ModelSpec:
    _validate_model_table(table, location)
    if "model" in table:
        spec = table["model"]
    else:
        spec = f"command:{shlex.join(map(str, table['command']))}"
    try:
        model = parse_model_spec(spec)
    except ModeltellError as error:
        raise error.add_prefix(f"{location}: ") from error
    settings = {key: table[key] for key in SETTING_TYPES if key in table} | table.get("extra", {})
    options = {key: table[key] for key in OPTION_TYPES if key in table}
    return replace(model, source=source, settings=validate_settings(settings, location), **options)


def _validate_model_table(table: Any, location: str) -> None:
    """Check a table's keys and types. Messages quote no string value, as it could be a secret."""
    if not isinstance(table, dict) or ("model" in table) == ("command" in table):
        raise ModeltellError(
            f'{location}: needs either model = "KIND:NAME" or command = [...]',
            hint='quote a name with dots, as in ["gpt-4.1"]',
        )
    for key, value in table.items():
        if SECRET_NAME_PATTERN.search(key):
            raise ModeltellError(
                f"{location}: remove '{key}', and name its environment variable in key_env"
            )
        if key not in KEY_TYPES:
            raise ModeltellError(
                f"{location}: no setting '{key}'", hint=f"choose from {', '.join(KEY_TYPES)}"
            )
        check_setting_value(key, value, KEY_TYPES[key], location)
    key_env = table.get("key_env")
    if key_env is not None and not (key_env.isidentifier() and key_env.isupper()):
        raise ModeltellError(
            f"{location}: key_env must name a variable, such as OPENROUTER_API_KEY"
        )
