"""`probe`, a sequential test of whether a callable model is the source that it is claimed to be."""

import json
import random
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from modeltell.attribution.attributor import Attributor
from modeltell.attribution.claim_evidence import supports_routing_test
from modeltell.attribution.claim_inference import get_shared_prompt_hashes
from modeltell.attribution.per_prompt import hash_prompt
from modeltell.attribution.results import Attribution
from modeltell.attribution.sequential_verification import (
    FIRST_INTERIM_SIZE,
    CollectedSamples,
    verify_sequentially,
)
from modeltell.attribution.verification.results import Verification
from modeltell.corpus.loader import read_samples
from modeltell.errors import ModeltellError
from modeltell.generation.call_plan import CallPlan, ModelCall
from modeltell.generation.generate import StrPath
from modeltell.generation.inputs import read_input_items
from modeltell.generation.jobs import JOBS
from modeltell.generation.output_store import CORPUS_FILENAME, OutputStore
from modeltell.generation.recipes import GenerationRecipe, resolve_recipe
from modeltell.generation.scheduler import ModelQueue, dispatch_calls
from modeltell.messages import Parameter
from modeltell.providers.model_spec import DEFAULT_CONCURRENCY, ModelSpec
from modeltell.providers.models_file import resolve_model_spec
from modeltell.providers.settings import validate_settings
from modeltell.utils.validation import check_choice, check_range

MAX_CALLS_PER_PROMPT = 4
SEED_UPPER_BOUND = 2**31
NO_USABLE_REPLY_REASON = "no reply was usable"


@dataclass(frozen=True)
class ProbeResult:
    """The result of `probe`.

    Attributes:
        verification: The result of the last interim test.
        call_count: The number of calls that were made.
        status_counts: The number of calls by status.
        settings: The generation settings that were used.
        has_recorded_settings: Whether the claimed source's references recorded their settings.
        last_error: The message of the most recent failed call, if any.
    """

    verification: Verification
    call_count: int
    status_counts: Mapping[str, int]
    settings: Mapping[str, Any]
    has_recorded_settings: bool
    last_error: str | None


def probe(
    attributor: Attributor,
    claim: str,
    model: str | ModelSpec,
    *,
    models_file: StrPath | None = None,
    prompts: StrPath | None = None,
    job: str | None = None,
    instruction: str | None = None,
    settings: Mapping[str, Any] | None = None,
    max_calls: int = 100,
    concurrency: int = DEFAULT_CONCURRENCY,
    output: StrPath | None = None,
) -> ProbeResult:
    """Call a model, and test the claim that it is one of an attributor's sources.

    This is a group sequential test with alpha spending, so the false-refutation rate holds over all
    interim tests. They run at 10, 20, 40, ... usable replies and after the last call, until the
    claim is refuted or tightly confirmed. The prompts that the references of `claim` answer are
    sent first. If those references recorded their generation settings, these replace the model's.

    Args:
        attributor: A fitted attributor that has `claim` among its sources.
        claim: The source that the model is claimed to be.
        model: The model to call: `KIND:NAME`, a source from `models_file`, or a `ModelSpec`.
        models_file: A TOML file with one table of settings per model.
        prompts: The inputs, as for `generate`. None selects the built-in probe prompts.
        job: The job, as for `generate`. The default is "chat" for a text attributor and "image"
            for an image attributor.
        instruction: A prompt template that replaces the job's.
        settings: Generation settings that override the recorded ones and the model's.
        max_calls: The maximum number of calls, including those with unusable replies. If there
            are fewer prompts, each is sent up to four times.
        concurrency: The maximum number of concurrent calls.
        output: A new directory in which to save the replies. By default they are discarded.

    Returns:
        The result, whose `verification.outcome` is "consistent", "refuted" or "inconclusive".

    Raises:
        ModeltellError: If an argument is invalid, `output` contains earlier replies, the model
            cannot be connected to, or a call failed and no reply was usable.

    Example:
        >>> result = modeltell.probe(attributor, "gpt-4o", "openai:gpt-4o", max_calls=50)
        >>> print(result.verification.outcome)
    """
    check_choice("claim", claim, attributor.sources)
    check_range("max_calls", max_calls, 1)
    check_range("concurrency", concurrency, 1)
    recipe = _resolve_probe_recipe(attributor, job, instruction)
    model = resolve_model_spec(model, models_file)
    recorded_settings = attributor.settings.get(claim)
    if recorded_settings is not None:
        model = replace(model, settings=_parse_recorded_settings(recorded_settings, claim))
    plan = _build_shuffled_plan(recipe, prompts, settings)
    queue = ModelQueue(model)
    if not queue.is_imported:
        plan = replace(plan, draw_count=MAX_CALLS_PER_PROMPT)
    calls = _randomize_seeds(_order_calls(attributor, claim, queue.build_calls(plan))[:max_calls])
    queue.open_provider(attributor.kind)
    queue.raise_last_error()
    model_config = plan.get_model_config(model)

    with TemporaryDirectory(prefix="modeltell-") as temporary_directory:
        store = OutputStore(Path(output or temporary_directory))
        if (store.directory / CORPUS_FILENAME).exists():
            raise ModeltellError(f"{output}: contains earlier replies", hint="name a new directory")
        with store.open_for_writing(plan.get_task_config(), {model.source: model_config}):
            verification = _run_sequential_test(attributor, claim, queue, calls, store, concurrency)

    if verification is None:
        queue.raise_last_error()
        attribution = Attribution("all", "unknown", reason=NO_USABLE_REPLY_REASON, samples=0)
        verification = Verification(claim, "inconclusive", NO_USABLE_REPLY_REASON, attribution)
    return ProbeResult(
        verification=verification,
        call_count=queue.call_count,
        status_counts=dict(Counter(store.call_statuses.values())),
        settings=model_config["settings"][0],
        has_recorded_settings=recorded_settings is not None,
        last_error=queue.last_error,
    )


def _resolve_probe_recipe(
    attributor: Attributor, job: str | None, instruction: str | None
) -> GenerationRecipe:
    default_job = "chat" if attributor.kind == "text" else "image"
    recipe = resolve_recipe(job or default_job, None, instruction)
    if JOBS[recipe.job_name].output_kind != attributor.kind:
        raise ModeltellError(
            (Parameter("job", recipe.job_name), f" does not generate {attributor.kind}s"),
            hint="choose another job",
        )
    return recipe


def _parse_recorded_settings(settings_json: str, claim: str) -> dict[str, Any]:
    location = f"the settings recorded for {claim}"
    try:
        settings = json.loads(settings_json)
    except ValueError:
        settings = None
    if not isinstance(settings, dict):
        raise ModeltellError(
            f"{location} are not a JSON object", hint="fix the 'settings' column and fit again"
        )
    return validate_settings(settings, location)


def _build_shuffled_plan(
    recipe: GenerationRecipe, prompts: StrPath | None, settings: Mapping[str, Any] | None
) -> CallPlan:
    """Shuffle the inputs, so that a table sorted by topic is not tested on its first topic only."""
    items = read_input_items(None if prompts is None else Path(prompts), JOBS[recipe.job_name])
    random.Random(0).shuffle(items)
    return CallPlan(
        recipe=recipe, items=items, settings=validate_settings(settings or {}, "settings")
    )


def _order_calls(attributor: Attributor, claim: str, calls: list[ModelCall]) -> list[ModelCall]:
    """Sort each round of `calls` with the references' prompts first, and drop useless calls."""
    shared_hashes = get_shared_prompt_hashes(attributor.state, claim)

    def is_shared(call: ModelCall) -> bool:
        return hash_prompt(call.item.prompt) in shared_hashes

    if supports_routing_test(attributor.state, claim):
        return sorted(calls, key=lambda call: (call.draw_index, not is_shared(call)))
    # If no test applies, a few replies still show what the protocol gives away.
    return list(filter(is_shared, calls)) or calls[:FIRST_INTERIM_SIZE]


def _randomize_seeds(calls: Sequence[ModelCall]) -> list[ModelCall]:
    """Replace the derived seeds, with which a local model would repeat its references verbatim."""
    rng = random.SystemRandom()
    return [replace(call, seed=rng.randrange(SEED_UPPER_BOUND)) for call in calls]


def _run_sequential_test(
    attributor: Attributor,
    claim: str,
    queue: ModelQueue,
    calls: Sequence[ModelCall],
    store: OutputStore,
    concurrency: int,
) -> Verification | None:
    """Return the last interim test's result, or None if no reply was usable."""
    remaining_calls = deque(calls)

    def collect_samples(sample_count: int) -> CollectedSamples | None:
        while (
            remaining_calls
            and not queue.is_stopped
            and (missing_count := sample_count - _count_usable_replies(store)) > 0
        ):
            batch_size = min(missing_count, len(remaining_calls))
            queue.pending_calls.extend(remaining_calls.popleft() for _ in range(batch_size))
            dispatch_calls([queue], store, "Probing", concurrency)
        if not _count_usable_replies(store):
            return None
        return CollectedSamples(
            samples=read_samples(
                store.directory / CORPUS_FILENAME, attributor.kind, encoding="utf-8"
            ),
            call_count=queue.call_count,
            is_exhausted=queue.is_stopped or not remaining_calls,
        )

    return verify_sequentially(
        attributor.state, claim, collect_samples, len(calls), is_unedited=not queue.is_imported
    )


def _count_usable_replies(store: OutputStore) -> int:
    return sum(status == "ok" for status in store.call_statuses.values())
