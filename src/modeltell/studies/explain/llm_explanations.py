"""Descriptions of each source's style by an LLM, with measures of how informative they are.

Specificity and variation follow section 4.2 of the AI-Faker paper. As a further validation, the
LLM attributes held-out samples from the descriptions alone.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from modeltell.array_types import FloatArray, IndexArray
from modeltell.attribution.data.references import ReferenceSet
from modeltell.encoders.text.sentence import SentenceEncoder
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter
from modeltell.studies.bootstrap import estimate_proportion
from modeltell.studies.explain.llm_judge import JudgeQuery, LLMJudge
from modeltell.studies.explain.results import LLMExplanations, ReplyStatistics, SourceExplanation
from modeltell.studies.explain.sampling import sample_rows_per_source

SAMPLE_COUNT_PER_SOURCE = 5
MAX_EXPLANATION_CHARACTERS = 2000
MIN_SIMILARITY_SUM = 1e-3
NO_PREDICTION = -1
# Values that an LLM copies from the response format, or writes in place of a description.
PLACEHOLDER_DESCRIPTIONS = ("", "...", "DESCRIPTION")
SOURCE_ALIAS_PATTERN = re.compile(r"(?:\b(?:[Ss]ource|[Mm]odel) )?\bS(\d{1,4})\b")
# Each pattern matches the model names of one vendor.
MODEL_FAMILY_PATTERNS = [
    r"gpt|openai|dall.?e|sora|davinci|(?<![a-z])o[134](?![a-z0-9])",
    r"claude|anthropic",
    r"gemini|gemma|imagen|google|nano.?banana",
    r"(?<!o)llama",
    r"m[a-z]{1,4}tral",
    r"qwen|qwq",
    r"deepseek|janus",
    r"grok",
    r"(?<![a-z])phi(?![a-z])",
    r"cohere|command.?[ar](?![a-z])",
    r"smol(?:lm|vlm)",
]


@dataclass(frozen=True)
class ExplainerSplit:
    """The references that the explainer describes, and those that validate its descriptions.

    Attributes:
        batch_indices: The rows to describe, shape (batches, sources, `SAMPLE_COUNT_PER_SOURCE`).
        test_indices: The rows to validate on, from prompts that no batch contains.
    """

    batch_indices: IndexArray
    test_indices: IndexArray

    @classmethod
    def from_references(
        cls, references: ReferenceSet, batch_count: int, test_count_per_source: int
    ) -> Self:
        """Draw the test rows from the first fold, and the batches from outside it.

        Raises:
            ModeltellError: If a source has too few samples outside the first fold.
        """
        fold = references.folds[0]
        train_mask = ~fold.excluded_mask
        train_counts = np.bincount(references.labels[train_mask], minlength=len(references.sources))
        if train_counts.min() < SAMPLE_COUNT_PER_SOURCE:
            source = references.sources[train_counts.argmin()]
            raise ModeltellError(
                (
                    f"{references.corpus.name}: source '{source}' has {train_counts.min()} samples "
                    "besides the held-out ones, and ",
                    Parameter("explainer"),
                    f" needs {SAMPLE_COUNT_PER_SOURCE}",
                ),
                hint="add samples",
            )
        rng = np.random.default_rng(0)
        batches = [
            sample_rows_per_source(references, train_mask, SAMPLE_COUNT_PER_SOURCE, rng)
            for _ in range(batch_count)
        ]
        test_rows = sample_rows_per_source(references, fold.test_mask, test_count_per_source, rng)
        return cls(
            batch_indices=np.reshape(batches, (batch_count, -1, SAMPLE_COUNT_PER_SOURCE)),
            test_indices=test_rows,
        )


def generate_llm_explanations(
    explainer: LLMJudge,
    references: ReferenceSet,
    split: ExplainerSplit,
    encoder: SentenceEncoder,
    family: Sequence[str],
) -> LLMExplanations:
    """Request one explanation per source and batch, and evaluate the explanations.

    Args:
        explainer: The model that writes the explanations, and then attributes the test samples.
        references: The labeled samples.
        split: The rows to describe and to validate on.
        encoder: Embeds the explanations, for their specificity and variation.
        family: The sources from the explainer's vendor. If empty, they are inferred from names.
    """
    sources = references.sources
    batches, reply_statistics = _request_explanations(explainer, references, split.batch_indices)
    test_rows = split.test_indices if batches else split.test_indices[:0]
    predicted_labels, validation_statistics = _predict_from_explanations(
        explainer, references, batches, test_rows
    )
    labels, groups = references.labels[test_rows], references.groups[test_rows]
    is_correct, is_answered = predicted_labels == labels, predicted_labels != NO_PREDICTION

    per_source = {}
    if batches:
        embeddings = encoder.embed_texts([text for batch in batches for text in batch]).vectors
        embeddings = embeddings.reshape(len(batches), len(sources), -1).swapaxes(0, 1)
        specificity, variation = compute_specificity(embeddings), compute_variation(embeddings)
        for label, source in enumerate(sources):
            per_source[source] = SourceExplanation(
                explanations=tuple(batch[label] for batch in batches),
                specificity=tuple(specificity[label].tolist()),
                variation=tuple(variation[label].tolist()),
                recall=estimate_proportion(groups, is_correct, is_answered & (labels == label)),
            )
    explainer_names = f"{explainer.name} {explainer.model.name}"
    return LLMExplanations(
        explainer=explainer.name,
        batch_count=len(batches),
        per_source=per_source,
        same_family_sources=tuple(family) or find_same_family_sources(explainer_names, sources),
        accuracy=estimate_proportion(groups, is_correct, is_answered),
        chance_accuracy=1 / len(sources),
        reply_statistics=reply_statistics,
        validation_reply_statistics=validation_statistics,
    )


def compute_specificity(embeddings: FloatArray) -> FloatArray:
    """Return how unlike the other sources' explanations each explanation is.

    The specificity of e is `1 / sum over the other sources s of max over e' of s of cos(e, e')`.

    Args:
        embeddings: Unit vectors, shape (sources, batches, features).

    Returns:
        An array of shape (sources, batches).
    """
    max_similarities = np.einsum("sbw,tcw->sbtc", embeddings, embeddings).max(axis=-1)
    is_other_source = ~np.eye(len(embeddings), dtype=bool)[:, None]
    similarity_sums = (max_similarities * is_other_source).sum(axis=-1)
    return np.asarray(1 / np.maximum(similarity_sums, MIN_SIMILARITY_SUM))


def compute_variation(embeddings: FloatArray) -> FloatArray:
    """Return the cosine distance of each ordered pair of one source's explanations.

    Args:
        embeddings: Unit vectors, shape (sources, batches, features).

    Returns:
        An array of shape (sources, batches * (batches - 1)).
    """
    is_off_diagonal = ~np.eye(embeddings.shape[1], dtype=bool)
    similarities = embeddings @ embeddings.swapaxes(1, 2)
    return np.asarray(np.maximum(1 - similarities[:, is_off_diagonal], 0))


def find_same_family_sources(model_name: str, sources: Sequence[str]) -> tuple[str, ...]:
    """Return the sources whose names match the same vendor as `model_name`."""
    patterns = [
        pattern
        for pattern in MODEL_FAMILY_PATTERNS
        if re.search(pattern, model_name, re.IGNORECASE)
    ]
    return tuple(
        source
        for source in sources
        if any(re.search(pattern, source, re.IGNORECASE) for pattern in patterns)
    )


def _make_aliases(source_count: int) -> list[str]:
    """Return the names "S1", "S2", ... that replace the sources' names in a query."""
    return [f"S{position + 1}" for position in range(source_count)]


def _request_explanations(
    explainer: LLMJudge, references: ReferenceSet, batch_indices: IndexArray
) -> tuple[list[list[str]], ReplyStatistics]:
    """Return one explanation per source for each batch with a valid reply."""
    source_count = len(references.sources)
    aliases = _make_aliases(source_count)
    rng = np.random.default_rng(0)
    source_orders = [rng.permutation(source_count) for _ in batch_indices]
    sample_ranges = "; ".join(
        f"{alias} made samples {position * SAMPLE_COUNT_PER_SOURCE + 1} "
        f"to {(position + 1) * SAMPLE_COUNT_PER_SOURCE}"
        for position, alias in enumerate(aliases)
    )
    instruction = (
        f"The samples come from {source_count} sources: {sample_ranges}. For each source, write "
        "two or three sentences on the traits of style by which a reader could recognise its other "
        "work. Leave out topics, and make each description stand alone, without naming any source."
    )
    response_format = "{" + ", ".join(f'"{alias}": DESCRIPTION' for alias in aliases) + "}"
    queries = [
        JudgeQuery(
            instruction=instruction,
            samples=[references.corpus.samples[row] for row in rows[order].ravel()],
            response_format=response_format,
        )
        for rows, order in zip(batch_indices, source_orders, strict=True)
    ]
    replies, statistics = explainer.run_queries(queries, partial(_parse_explanations, aliases))
    batches = [
        [explanations[position] for position in np.argsort(order)]
        for explanations, order in zip(replies, source_orders, strict=True)
        if explanations is not None
    ]
    return batches, statistics


def _parse_explanations(aliases: list[str], reply: dict[str, Any]) -> list[str] | None:
    """Return the description for each alias, or None if any is missing."""
    explanations = []
    for position, alias in enumerate(aliases):
        text = reply.get(alias)
        if not isinstance(text, str) or text.strip() in PLACEHOLDER_DESCRIPTIONS:
            return None
        explanations.append(_remove_aliases(text.strip()[:MAX_EXPLANATION_CHARACTERS], position))
    return explanations


def _remove_aliases(text: str, source_position: int) -> str:
    """Reword aliases, which differ between calls and would mislead the validation."""
    return SOURCE_ALIAS_PATTERN.sub(
        lambda match: "this source" if int(match[1]) == source_position + 1 else "another", text
    )


def _predict_from_explanations(
    explainer: LLMJudge, references: ReferenceSet, batches: list[list[str]], test_rows: IndexArray
) -> tuple[IndexArray, ReplyStatistics]:
    """Have the explainer attribute each test sample from one batch of shuffled explanations.

    Returns:
        The predicted labels, with `NO_PREDICTION` for invalid replies, and the reply statistics.
    """
    source_count = len(references.sources)
    aliases = _make_aliases(source_count)
    rng = np.random.default_rng(1)
    source_orders = [rng.permutation(source_count) for _ in test_rows]
    queries = []
    for index, (row, order) in enumerate(zip(test_rows, source_orders, strict=True)):
        explanations = batches[index % len(batches)]
        lines = "\n".join(
            f"{alias}: {' '.join(explanations[label].split())}"
            for alias, label in zip(aliases, order, strict=True)
        )
        instruction = f"Each line describes a source.\n{lines}\nWhich source made the sample?"
        queries.append(
            JudgeQuery(
                instruction=instruction,
                samples=[references.corpus.samples[row]],
                response_format='{"source": "S<n>"}',
            )
        )
    position_by_alias = {alias: position for position, alias in enumerate(aliases)}
    positions, statistics = explainer.run_queries(
        queries, lambda reply: position_by_alias.get(str(reply.get("source")))
    )
    predicted_labels = [
        NO_PREDICTION if position is None else order[position]
        for position, order in zip(positions, source_orders, strict=True)
    ]
    return np.array(predicted_labels, np.intp), statistics
