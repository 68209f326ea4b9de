"""Expansion of a job into one call per model, input, recipe variant and draw.

A call's ID is a hash of all that determines its reply, which lets a rerun skip completed calls.
The string keys in this module are stored in corpora or hashed into IDs, and must not change.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modeltell.corpus.reasoning import INLINE_REASONING_COLUMN
from modeltell.corpus.tables.column_names import COLUMN_NAMES_BY_ROLE
from modeltell.errors import ModeltellError
from modeltell.generation.inputs import InputItem, compute_digest
from modeltell.generation.jobs import JOBS, GenerationJob
from modeltell.generation.recipes import GenerationRecipe, RecipeVariant
from modeltell.messages import Parameter
from modeltell.providers.model_spec import ModelSpec

INSTRUCTION_PLACEHOLDER_PATTERN = re.compile(r"\{(prompt|text|title|example)\}")
DERIVED_SEED_MODULUS = 2**30
# These columns describe the input itself, so they are not copied to the output row.
EXCLUDED_INPUT_COLUMNS = {
    *("id", "path2", "original2", "source_caption", "example", "original", "asked"),
    *("input", "generator", "settings", "seed", "seeded", "draw", "served_by", "status"),
    INLINE_REASONING_COLUMN,
    # The corpus loader would read these as the output row's text, image or source.
    *(
        name
        for role in ("text", "path", "source")
        for group in COLUMN_NAMES_BY_ROLE[role]
        for name in group
    ),
}


@dataclass(frozen=True, slots=True)
class ModelCall:
    """One planned call, which produces one output row.

    Attributes:
        id: A hash of the task, model, settings, input and seed.
        settings: The merged settings of the variant, the model and the plan.
        draw_index: The index among the repeated samples for the same input and variant.
        example: The text for `{example}`, unless the input has an `example` column.
    """

    id: str
    job: GenerationJob
    model: ModelSpec
    item: InputItem
    variant: RecipeVariant
    settings: Mapping[str, Any]
    draw_index: int
    seed: int
    example: str | None

    @property
    def instruction(self) -> str | None:
        """The prompt template, or None if the input's prompt is sent unchanged."""
        if self.variant.instruction:
            return self.variant.instruction
        # An image's prompt is a question about it, unless the image was generated from it.
        is_generated = bool(self.item.columns.get("generator"))
        if self.job.input_kind == "image" and self.item.prompt and not is_generated:
            return None
        return self.job.instruction

    def render_message(self) -> str:
        """Return the text to send to the model.

        Raises:
            ModeltellError: If the input has no value for a placeholder of the instruction.
        """
        item, template = self.item, self.instruction
        if template is None:
            is_generated_image = item.image_paths and item.columns.get("generator")
            return "" if is_generated_image else item.prompt or ""
        input_placeholder = "{" + self.job.input_kind + "}"
        if self.job.input_kind != "image" and input_placeholder not in template:
            template += f"\n\n{input_placeholder}"
        # Substitution takes a single pass, so that braces in the user's text are left unchanged.
        return INSTRUCTION_PLACEHOLDER_PATTERN.sub(
            lambda match: self._get_placeholder_value(match[1]), template
        )

    def _get_placeholder_value(self, name: str) -> str:
        item = self.item
        values = {
            "prompt": item.prompt,
            "text": item.text,
            "title": item.columns.get("title"),
            "example": item.columns.get("example") or self.example,
        }
        if value := values[name]:
            return value
        alternative = ("pass ", Parameter("example", "FILE"), " or ") if name == "example" else ()
        raise ModeltellError(
            f"{item.location}: no value for {{{name}}}",
            hint=(*alternative, f"fill the '{name}' column"),
        )

    def build_row(self, output_directory: Path) -> dict[str, Any]:
        """Build the output row without the reply. Paths are relative to `output_directory`."""
        item, job = self.item, self.job
        default_parent = None if job.input_kind == "prompt" else item.id
        row: dict[str, Any] = {
            "id": self.id,
            "source": item.source if job.keeps_source and item.source else self.model.source,
            # Rows with the same prompt stay on one side of every split, so the shared
            # instruction here would merge all rows into a single group.
            "prompt": item.prompt,
            "parent": item.columns.get("parent") or default_parent,
            "input": item.id,
            "generator": self.model.source,
            "asked": self.instruction,
            "settings": json.dumps(dict(self.settings), sort_keys=True),
            "draw": self.draw_index,
            "seed": self.seed,
        }
        if (job.input_kind, job.output_kind) == ("text", "image"):
            row |= {"prompt": self.render_message(), "source_caption": item.text}
        if item.original_image_path:
            row["original"] = _format_relative_path(item.original_image_path, output_directory)
        if len(item.image_paths) > 1:
            row["original2"] = _format_relative_path(item.image_paths[1], output_directory)
        copied_columns = {
            name: value
            for name, value in item.columns.items()
            if name not in EXCLUDED_INPUT_COLUMNS and name not in row
        }
        return row | copied_columns | dict(self.variant.columns)


@dataclass(frozen=True)
class CallPlan:
    """The part of a run that is common to all models.

    Attributes:
        settings: Settings that override each model's, which in turn override the recipe's.
        draw_count: The number of samples per input and variant.
        seed: The seed of the first draw, or None to derive it from the model and the input.
        example: The text for the `{example}` placeholder.
    """

    recipe: GenerationRecipe
    items: Sequence[InputItem]
    settings: Mapping[str, Any]
    draw_count: int = 1
    seed: int | None = None
    example: str | None = None

    @property
    def job(self) -> GenerationJob:
        return JOBS[self.recipe.job_name]

    def get_task_config(self) -> dict[str, Any]:
        """Return the configuration that all rows of an output directory must share."""
        return {
            "job": self.recipe.job_name,
            "instructions": [variant.instruction for variant in self.recipe.variants],
            "example": self.example and compute_digest(self.example),
        }

    def get_model_config(self, model: ModelSpec) -> dict[str, Any]:
        """Return the configuration that all rows of one model must share."""
        settings_per_variant = [
            {**variant.settings, **model.settings, **self.settings}
            for variant in self.recipe.variants
        ]
        return {**model.get_identity(), "settings": settings_per_variant}

    def build_calls(self, model: ModelSpec) -> list[ModelCall]:
        """Return the model's calls, ordered by draw. Inputs with equal content share a call.

        Raises:
            ModeltellError: If a call is bound to fail, so that the run stops before any cost.
        """
        calls_by_id: dict[str, ModelCall] = {}
        for call in self._iter_calls(model):
            calls_by_id.setdefault(call.id, call)
        calls = sorted(calls_by_id.values(), key=lambda call: call.draw_index)
        for image_count in {len(item.image_paths) for item in self.items}:
            model.check_capabilities(self.job.output_kind, image_count)
        for call in calls:
            if call.draw_index == 0:
                self._validate_call(call)
        return calls

    def _validate_call(self, call: ModelCall) -> None:
        location = call.item.location
        if not call.render_message() and call.model.kind not in ("command", "folder"):
            raise ModeltellError(
                f"{location}: has no prompt", hint=("pass ", Parameter("instruction"))
            )
        if self.recipe.image_count not in (None, len(call.item.image_paths)):
            raise ModeltellError(
                f"{location}: needs a second image", hint="fill the 'path2' column"
            )

    def _iter_calls(self, model: ModelSpec) -> Iterator[ModelCall]:
        model_config = self.get_model_config(model)
        config_digest = compute_digest(self.get_task_config(), model.source, model_config)
        variants = list(zip(self.recipe.variants, model_config["settings"], strict=True))
        for item in self.items:
            base_seed = _derive_seed(model, item) if self.seed is None else self.seed
            for variant, settings in variants:
                for draw_index in range(self.draw_count):
                    seed = base_seed + draw_index
                    yield ModelCall(
                        id=compute_digest(
                            config_digest, item.content_key, variant.instruction, seed
                        ),
                        job=self.job,
                        model=model,
                        item=item,
                        variant=variant,
                        settings=settings,
                        draw_index=draw_index,
                        seed=seed,
                        example=self.example,
                    )


def _derive_seed(model: ModelSpec, item: InputItem) -> int:
    """Derive a seed that is specific to the model and the input.

    Shared initial noise gives different prompts the same layout, which could be mistaken for a
    model's fingerprint.
    """
    return int(compute_digest(model.source, item.content_key), 16) % DERIVED_SEED_MODULUS


def _format_relative_path(path: Path, directory: Path) -> str:
    """Return `path` relative to `directory`, or absolute if it is on another Windows drive."""
    resolved_path = path.resolve()
    try:
        return Path(os.path.relpath(resolved_path, directory)).as_posix()
    except ValueError:
        return resolved_path.as_posix()
