"""The built-in model lists of recipes, and their earlier versions that stored corpora still use."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from modeltell.generation.call_plan import CallPlan
from modeltell.generation.output_store import OutputStore
from modeltell.providers.model_spec import ModelSpec
from modeltell.providers.models_file import read_models_file

RECIPE_MODELS_DIRECTORY = Path(__file__).with_name("models")

logger = logging.getLogger("modeltell")


def read_recipe_models(filename: str | None) -> dict[str, ModelSpec]:
    """Return the models of a built-in models file by source, or none if `filename` is None."""
    return read_models_file(RECIPE_MODELS_DIRECTORY / filename) if filename else {}


def restore_superseded_models(
    models: Sequence[ModelSpec], plan: CallPlan, store: OutputStore
) -> list[ModelSpec]:
    """Give each model the recipe's earlier name and settings, if `store` has samples with those.

    A name or settings that the user specified are retained.
    """
    superseded_models = read_recipe_models(plan.recipe.superseded_models_filename)
    if not superseded_models:
        return list(models)
    current_models = read_recipe_models(plan.recipe.models_filename)
    stored_configs = store.read_model_configs()
    restored_models = []
    for model in models:
        if superseded := superseded_models.get(model.source):
            candidate = _revert_model(model, current_models[model.source], superseded)
            stored_config = stored_configs.get(model.source)
            if candidate != model and plan.get_model_config(candidate) == stored_config:
                logger.warning(
                    "%s: %s continues with an outdated configuration of the recipe; "
                    "use another directory for the current one",
                    store.directory,
                    model.source,
                )
                model = candidate
        restored_models.append(model)
    return restored_models


def _revert_model(model: ModelSpec, current: ModelSpec, superseded: ModelSpec) -> ModelSpec:
    return replace(
        model,
        name=superseded.name if model.name == current.name else model.name,
        settings=superseded.settings if model.settings == current.settings else model.settings,
    )
