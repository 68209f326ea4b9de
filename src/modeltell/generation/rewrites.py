"""`transform`, which chains rule-based transforms with rewrites by a language model."""

import re
from collections import Counter
from dataclasses import replace

from modeltell.corpus.reasoning import remove_inline_reasoning
from modeltell.corpus.sample import Corpus
from modeltell.corpus.skip_warnings import warn_skipped
from modeltell.corpus.text_normalization import normalize_text
from modeltell.errors import ModeltellError
from modeltell.generation.call_plan import CallPlan
from modeltell.generation.inputs import InputItem, compute_digest
from modeltell.generation.output_store import CORPUS_FILENAME, OutputStore
from modeltell.generation.recipes import RECIPES, GenerationRecipe
from modeltell.generation.scheduler import ModelQueue, dispatch_calls
from modeltell.providers.factory import connect
from modeltell.providers.model_spec import (
    DEFAULT_CONCURRENCY,
    PROVIDER_KINDS,
    ModelSpec,
    parse_model_spec,
)
from modeltell.transforms.registry import TRANSFORMS, apply_transform_chain
from modeltell.utils.files import get_cache_directory

PARAPHRASE_VARIANTS = RECIPES["paraphrases"].variants
REWRITE_VARIANTS = {
    "paraphrase": PARAPHRASE_VARIANTS[0],
    **{f"paraphrase-{variant.columns['rewrite']}": variant for variant in PARAPHRASE_VARIANTS[1:]},
    "keywords": RECIPES["keywords"].variants[0],
}
STEP_NAMES = (*REWRITE_VARIANTS, *TRANSFORMS["text"])
# A "+" separates steps only before a step name, because a model name or command may contain one.
STEP_SEPARATOR_PATTERN = re.compile(rf"\+(?=\s*(?:{'|'.join(STEP_NAMES)})\s*(?:[:+]|$))")


def transform(corpus: Corpus, chain: str) -> Corpus:
    """Apply a chain of transforms to every sample of a corpus.

    Rewrites by a model are cached on disk, so each distinct text is sent only once. Images are
    transformed lazily, when they are read.

    Args:
        corpus: The texts or images to transform. It is not modified.
        chain: Steps joined by "+", such as `"flatten+truncate:200"`. A step is `NAME` or
            `NAME:AMOUNT`. For texts, it can also be a rewrite with its model, such as
            `paraphrase:KIND:NAME` or `keywords:KIND:NAME`.

    Returns:
        A corpus with the transformed samples in the same order. A text without a usable rewrite
        is empty and has its `problem` set, and a warning gives the number of such texts.

    Raises:
        ModeltellError: If a step is invalid, or a model cannot be called or keeps failing.

    Example:
        >>> compressed = modeltell.transform(modeltell.read_corpus("images/"), "resize:0.5+jpeg:70")
    """
    if corpus.kind != "text":
        return apply_transform_chain(corpus, chain)
    steps = [step.strip() for step in STEP_SEPARATOR_PATTERN.split(chain)]
    # All steps are validated first, so that an error in a later step costs no calls.
    models = [_parse_rewrite_model(step) for step in steps]
    for step, model in zip(steps, models, strict=True):
        if model is None:
            apply_transform_chain(corpus.with_samples([]), step)
    for step, model in zip(steps, models, strict=True):
        if model is None:
            corpus = apply_transform_chain(corpus, step)
        else:
            corpus = _rewrite_corpus(corpus, step.partition(":")[0], model)
    return corpus


def _parse_rewrite_model(step: str) -> ModelSpec | None:
    """Return the validated model of a rewrite step, or None for a rule-based step."""
    name, _, argument = step.partition(":")
    # Without a model, "keywords" is a rule-based transform.
    has_model = name in REWRITE_VARIANTS and argument.startswith(PROVIDER_KINDS)
    if not has_model and not name.startswith("paraphrase"):
        return None
    if name not in REWRITE_VARIANTS:
        raise ModeltellError(
            f"no rewrite '{name}'", hint=f"choose from {', '.join(REWRITE_VARIANTS)}"
        )
    if not argument:
        raise ModeltellError(f"transform '{name}' needs a model", hint=f"write {name}:openai:NAME")
    model = parse_model_spec(argument)
    model.check_capabilities("text", image_count=0)
    connect(model)  # This fails early if the API key, program or extra is missing.
    return model


def _rewrite_corpus(corpus: Corpus, rewrite_name: str, model: ModelSpec) -> Corpus:
    texts = [normalize_text(sample.text) for sample in corpus]
    items_by_text = {
        text: InputItem(
            id=compute_digest(text), location=f"{corpus.name}: sample {sample.id}", text=text
        )
        for sample, text in zip(corpus, texts, strict=True)
        if text and not sample.problem
    }
    if not items_by_text:
        return corpus
    recipe = GenerationRecipe(job_name="rewrite", variants=(REWRITE_VARIANTS[rewrite_name],))
    plan = CallPlan(recipe=recipe, items=list(items_by_text.values()), settings={})
    results_by_text = _fetch_rewrites(plan, model)

    samples = []
    unusable_counts: Counter[str] = Counter()
    for sample, text in zip(corpus, texts, strict=True):
        if sample.problem or not text:
            samples.append(sample)
            continue
        status, rewritten_text = results_by_text[text]
        if status == "ok":
            samples.append(replace(sample, content=rewritten_text))
        else:
            unusable_counts[status] += 1
            problem = f"{rewrite_name} by {model.source}: {status}"
            samples.append(replace(sample, content="", problem=problem))

    counts = ", ".join(f"{count:,} {status}" for status, count in unusable_counts.most_common())
    reason = f"of {len(corpus):,} for which {model.source} gave no usable {rewrite_name} ({counts})"
    warn_skipped(corpus.name, unusable_counts.total(), "text", reason)
    return corpus.with_samples(samples)


def _fetch_rewrites(plan: CallPlan, model: ModelSpec) -> dict[str, tuple[str, str]]:
    """Return the status and reply of each input text. Only new and failed calls are made."""
    calls = plan.build_calls(model)
    task_config = plan.get_task_config()
    model_configs = {model.source: plan.get_model_config(model)}
    cache_key = compute_digest(task_config, model_configs)
    store = OutputStore(get_cache_directory() / "rewrites" / cache_key)
    queue = ModelQueue(model)
    with store.open_for_writing(task_config, model_configs):
        queue.pending_calls.extend(
            call for call in calls if store.call_statuses.get(call.id, "failed") == "failed"
        )
        if queue.pending_calls:
            queue.open_provider("text")
        dispatch_calls([queue], store, "Rewriting", DEFAULT_CONCURRENCY)
        # Replies that an earlier version cached can contain reasoning.
        replies_by_id = {
            row["id"]: remove_inline_reasoning(row["text"])
            for row in store.read_rows(CORPUS_FILENAME)
        }
    if queue.is_stopped:
        queue.raise_last_error(note="the replies so far are cached for a rerun")
    return {
        call.item.text or "": (store.call_statuses[call.id], replies_by_id.get(call.id, ""))
        for call in calls
    }
