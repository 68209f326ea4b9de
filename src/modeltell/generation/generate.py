"""`generate`, which sends the same inputs to several models and stores the replies as a corpus."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from modeltell.generation.call_plan import CallPlan, ModelCall
from modeltell.generation.inputs import read_document_text, read_input_items
from modeltell.generation.jobs import JOBS
from modeltell.generation.output_store import OutputStore
from modeltell.generation.recipe_models import read_recipe_models, restore_superseded_models
from modeltell.generation.recipes import GenerationRecipe, resolve_recipe
from modeltell.generation.scheduler import ModelQueue, dispatch_calls
from modeltell.providers.model_spec import DEFAULT_CONCURRENCY, ModelSpec
from modeltell.providers.models_file import read_models_file, resolve_model_specs
from modeltell.providers.settings import validate_settings
from modeltell.utils.validation import check_range

StrPath = str | os.PathLike[str]
REJECTED_STATUSES = {"refused", "empty", "cut-off", "blanked"}


@dataclass(frozen=True)
class GenerationSummary:
    """The result of a `generate` run for one model.

    Attributes:
        source: The model's source name.
        call_count: The number of calls that this run made or, in a dry run, would make.
        status_counts: The number of requested samples by status, including those of earlier
            runs. A status is that of a `Reply`, "failed", or "missing" if not yet attempted.
        last_error: The message of the most recent failure in this run, if any.
        is_stopped: Whether that failure ended the run for this model.
    """

    source: str
    call_count: int
    status_counts: Mapping[str, int]
    last_error: str | None = None
    is_stopped: bool = False


def generate(
    prompts: StrPath | None,
    models: Sequence[str | ModelSpec],
    output: StrPath,
    *,
    columns: Mapping[str, str] | None = None,
    job: str | None = None,
    recipe: str | None = None,
    models_file: StrPath | None = None,
    instruction: str | None = None,
    example: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    n: int = 1,
    seed: int | None = None,
    concurrency: int = DEFAULT_CONCURRENCY,
    max_calls: int | None = None,
    retry_rejected: bool = False,
    dry_run: bool = False,
) -> list[GenerationSummary]:
    """Send the same inputs to several models, and write their replies as a labeled corpus.

    Each reply is written when it arrives, and a rerun makes only the missing and failed calls.
    A failed call raises no exception: it is recorded, and the other models continue.

    Args:
        prompts: A text file with one prompt per line, or a table with a `prompt` column. For a
            job that takes texts or images, a directory or table of those. None selects the
            built-in probe prompts.
        models: The models to call, each as `KIND:NAME`, `SOURCE=KIND:NAME`, a source from
            `models_file` or `recipe`, or a `ModelSpec`. An empty sequence selects every model
            of `models_file` or, without one, of `recipe`.
        output: The directory of the corpus to create or extend.
        columns: The input table's column names by role, such as `{"prompt": "question"}`.
        job: "chat" (the default), "image", "caption", "render", "edit", "review" or "rewrite".
        recipe: The name of a preset job, with the instructions and settings of a paper.
        models_file: A TOML file with one table of settings per model.
        instruction: A prompt template that replaces the job's. `{prompt}`, `{text}`, `{title}`
            and `{example}` are filled in from each input. It cannot be combined with `recipe`.
        example: A document whose text fills `{example}`, such as an example review.
        settings: Generation settings for all models, such as `{"temperature": 0.7}`. They
            override `models_file`, which overrides `recipe`.
        n: The number of samples per input and model.
        seed: The first of the `n` seeds, which are then also sent to endpoints. By default,
            each combination of model and input has its own seeds.
        concurrency: The maximum number of concurrent calls over all models.
        max_calls: The maximum number of calls in this run, or None for no limit.
        retry_rejected: Whether to repeat calls whose replies were refused, empty, cut off or
            blanked.
        dry_run: Whether to only count the remaining calls, without calling or writing anything.

    Returns:
        One summary per model, in the order of `models`.

    Raises:
        ModeltellError: If an argument or input is invalid, `output` was generated with a
            different configuration, or another run is writing to it.

    Example:
        >>> summaries = modeltell.generate("prompts.txt", ["openai:gpt-4o"], "references/", n=2)
        >>> print(summaries[0].status_counts)
    """
    check_range("n", n, 1)
    check_range("concurrency", concurrency, 1)
    check_range("max_calls", max_calls or 0, 0)
    check_range("seed", seed or 0, 0)
    selected_recipe = resolve_recipe(job, recipe, instruction)
    model_specs = _resolve_models(models, models_file, selected_recipe)
    if seed is not None:
        model_specs = [replace(model, send_seed=True) for model in model_specs]
    input_path = None if prompts is None else Path(prompts)
    plan = CallPlan(
        recipe=selected_recipe,
        items=read_input_items(input_path, JOBS[selected_recipe.job_name], columns),
        settings=validate_settings(settings or {}, "settings"),
        draw_count=n,
        seed=seed,
        example=read_document_text(Path(example)) if example else None,
    )
    store = OutputStore(Path(output))
    model_specs = restore_superseded_models(model_specs, plan, store)
    queues = [ModelQueue(model) for model in model_specs]
    planned_calls = {queue.model.source: queue.build_calls(plan) for queue in queues}
    model_configs = {model.source: plan.get_model_config(model) for model in model_specs}

    if dry_run:
        store.load_state(plan.get_task_config(), model_configs)
        _enqueue_calls(queues, planned_calls, store, retry_rejected)
        for queue in queues:
            queue.call_count = 0 if queue.is_imported else len(queue.pending_calls)
    else:
        with store.open_for_writing(plan.get_task_config(), model_configs):
            _enqueue_calls(queues, planned_calls, store, retry_rejected)
            for queue in queues:
                if queue.pending_calls and not queue.is_imported:
                    queue.open_provider(plan.job.output_kind)
            if any(queue.pending_calls for queue in queues):
                dispatch_calls(queues, store, "Generating", concurrency, max_calls)
                store.reorder_rows(call for calls in planned_calls.values() for call in calls)
    return [_build_summary(queue, planned_calls[queue.model.source], store) for queue in queues]


def _resolve_models(
    models: Sequence[str | ModelSpec], models_file: StrPath | None, recipe: GenerationRecipe
) -> list[ModelSpec]:
    """Resolve `models` against the recipe's models and `models_file`, which takes precedence."""
    configured_models = read_recipe_models(recipe.models_filename)
    if models_file:
        user_models = read_models_file(Path(models_file))
        configured_models |= user_models
        models = models or list(user_models)
    return resolve_model_specs([models] if isinstance(models, str) else models, configured_models)


def _enqueue_calls(
    queues: Sequence[ModelQueue],
    planned_calls: Mapping[str, Sequence[ModelCall]],
    store: OutputStore,
    retry_rejected: bool,
) -> None:
    """Enqueue new calls and then repeated ones, so that failing inputs cannot block the others."""
    retry_statuses = {"failed", *REJECTED_STATUSES} if retry_rejected else {"failed"}
    statuses = store.call_statuses
    for queue in queues:
        calls = planned_calls[queue.model.source]
        new_calls = [call for call in calls if call.id not in statuses]
        repeated_calls = [call for call in calls if statuses.get(call.id) in retry_statuses]
        queue.pending_calls.extend(new_calls + repeated_calls)


def _build_summary(
    queue: ModelQueue, calls: Sequence[ModelCall], store: OutputStore
) -> GenerationSummary:
    return GenerationSummary(
        source=queue.model.source,
        call_count=queue.call_count,
        status_counts=dict(Counter(store.call_statuses.get(call.id, "missing") for call in calls)),
        last_error=queue.last_error,
        is_stopped=queue.is_stopped,
    )
