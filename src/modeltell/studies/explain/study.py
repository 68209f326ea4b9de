"""The `explain` study: what characterizes each source, and which sources resemble each other."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from modeltell.array_types import IndexArray
from modeltell.attribution.data.references import ReferenceSet, prepare_references
from modeltell.attribution.methods.registry import resolve_method
from modeltell.attribution.methods.spec import MethodSpec
from modeltell.corpus.input_types import CorpusInput
from modeltell.corpus.loader import ColumnOverrides, read_corpus
from modeltell.corpus.sample import Corpus, Sample, SampleKind
from modeltell.corpus.text_normalization import escape_surrogates, normalize_text
from modeltell.encoders.devices import check_device
from modeltell.encoders.text.sentence import SentenceEncoder
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter
from modeltell.providers.model_spec import DEFAULT_CONCURRENCY, ModelSpec
from modeltell.providers.models_file import resolve_model_spec
from modeltell.studies.base import EXCLUDE_FROM_JSON, Report
from modeltell.studies.explain.class_similarity import compute_class_similarity
from modeltell.studies.explain.content_terms import (
    analyze_content_with_judge,
    analyze_content_with_lexicons,
)
from modeltell.studies.explain.detail_ranking import (
    rank_detail_by_feature,
    rank_detail_with_judge,
    select_prompt_matched_samples,
)
from modeltell.studies.explain.llm_explanations import ExplainerSplit, generate_llm_explanations
from modeltell.studies.explain.llm_judge import LLMJudge
from modeltell.studies.explain.out_of_fold import (
    compute_sample_scores,
    predict_out_of_fold_probabilities,
)
from modeltell.studies.explain.phrases import rank_distinctive_phrases, rank_tfidf_phrases
from modeltell.studies.explain.results import (
    ClassSimilarity,
    ContentAnalysis,
    DetailRanking,
    FeatureEffect,
    LLMExplanations,
    RankedPhrase,
    SampleScores,
    SourceSummary,
)
from modeltell.studies.explain.sampling import sample_rows_per_source
from modeltell.studies.explain.style_features import (
    IMAGE_DETAIL_FEATURE,
    TEXT_DETAIL_FEATURE,
    StyleFeatures,
    compute_feature_effects,
    extract_image_style_features,
    extract_text_style_features,
    select_notable_features,
)
from modeltell.studies.explain.word_ngrams import WordSequence
from modeltell.utils.validation import check_range

TYPICAL_SAMPLE_COUNT = 5
MAX_CHARACTER_COUNT = 60_000_000  # Statistics of a larger corpus are computed on a subsample.
MIN_SUBSAMPLE_COUNT_PER_SOURCE = 2
MIN_BATCH_COUNT = 2  # Variation is measured between pairs of explanations.


@dataclass(frozen=True)
class Explanation(Report):
    """The result of `explain`.

    Attributes:
        corpus_name: The name of the explained corpus.
        kind: "text" or "image".
        method: The attribution method behind the scores and `class_similarity`.
        sources: The source names, in alphabetical order.
        source_summaries: The phrases, notable features and typical samples of each source.
        feature_effects: The mean and effect size of each style feature, by source.
        class_similarity: The out-of-fold accuracy, confusion and dendrogram of the sources.
        content_analysis: The use of color, texture and composition terms, or None for images.
        detail_ranking: The ranking by level of detail, or None if no prompt has samples from all
            sources.
        llm_explanations: The explainer's descriptions, or None without an explainer.
        notes: Caveats about the data.
        skipped_samples: The reason for each unusable sample, by sample ID.
        sample_scores: The out-of-fold scores of each usable sample.
        typical_samples: The samples that `SourceSummary.typical_sample_ids` refers to, by source.
            They are not written to JSON.
    """

    corpus_name: str
    kind: SampleKind
    method: str
    sources: tuple[str, ...]
    source_summaries: dict[str, SourceSummary]
    feature_effects: tuple[FeatureEffect, ...]
    class_similarity: ClassSimilarity
    content_analysis: ContentAnalysis | None
    detail_ranking: DetailRanking | None
    llm_explanations: LLMExplanations | None
    notes: tuple[str, ...]
    skipped_samples: dict[str, str]
    sample_scores: SampleScores = field(repr=False)
    typical_samples: dict[str, tuple[Sample, ...]] = field(repr=False, metadata=EXCLUDE_FROM_JSON)


@dataclass(frozen=True)
class CorpusStatistics:
    """The statistics that need no model.

    Attributes:
        row_indices: The references that were measured: all, or a subsample of a large text corpus.
        style_features: The features of those references.
        tfidf_phrases: The TF-IDF ranking for each label.
        distinctive_phrases: The contrastive ranking for each label.
    """

    row_indices: IndexArray
    style_features: StyleFeatures
    tfidf_phrases: list[tuple[RankedPhrase, ...]]
    distinctive_phrases: list[tuple[RankedPhrase, ...]]


@dataclass(frozen=True)
class _JudgePlan:
    """An LLM judge and the references that it will see.

    Attributes:
        rating_rows: The texts to rate for texture and composition, one per call.
        ranking_rows: The samples to rank by detail, shape (calls, sources).
    """

    judge: LLMJudge
    rating_rows: IndexArray
    ranking_rows: IndexArray


def explain(
    corpus: CorpusInput,
    *,
    method: str = "default",
    sources: Sequence[str] = (),
    columns: ColumnOverrides = None,
    encoder: str | None = None,
    device: str = "auto",
    judge: str | ModelSpec | None = None,
    explainer: str | ModelSpec | None = None,
    models_file: str | os.PathLike[str] | None = None,
    samples: int = 20,
    batches: int = 5,
    family: Sequence[str] = (),
    text_encoder: str | None = None,
    max_calls: int = 500,
    concurrency: int = DEFAULT_CONCURRENCY,
    announce: Callable[[str], object] | None = None,
) -> Explanation:
    """Describe what distinguishes each source of a corpus, and how similar the sources are.

    Every sample is scored by a classifier that was fitted without its prompt. No LLM is called
    unless `judge` or `explainer` is given.

    Args:
        corpus: Labeled samples from at least two sources, in any form that `read_corpus` accepts.
        method: The attribution method that scores the samples. It must not train a network.
        sources: The sources to explain. By default, all are.
        columns: A table's column names by role, as in `read_corpus`.
        encoder: The pretrained network of `method`, as in `fit`.
        device: The device that runs networks, as in `fit`.
        judge: A model, such as "openai:NAME", that rates texture and composition and ranks samples
            by detail. By default, lexicons and a style feature do so.
        explainer: A model that describes each source's style in words.
        models_file: A TOML file that defines models for `judge` and `explainer` to name.
        samples: The maximum number of samples per source that the judge rates, that it ranks, and
            that the explainer is validated on. It must be at least 1.
        batches: The number of explanations to request per source, at least 2.
        family: The sources from the explainer's vendor. By default, they are inferred from names.
        text_encoder: The sentence encoder that compares the explanations.
        max_calls: The maximum total number of calls to `judge` and `explainer`.
        concurrency: The maximum number of concurrent calls, at least 1.
        announce: Receives a sentence with the planned number of calls, before the first is made.

    Returns:
        The phrases, style features and similarities of the sources, and each sample's scores.

    Raises:
        ModeltellError: If an argument is invalid, the corpus cannot be read or is too small, the
            planned calls exceed `max_calls`, or a model fails before it has ever replied.

    Example:
        >>> modeltell.explain("answers.csv").save_html("sources.html")
    """
    corpus = read_corpus(corpus, columns=columns)
    if sources:
        corpus = corpus.select_sources(sources)
    if len(corpus.source_counts) < 2:
        raise ModeltellError(f"{corpus.name}: an explanation compares two sources or more")
    check_range("samples", samples, 1)
    check_range("concurrency", concurrency, 1)
    check_range("batches", batches, MIN_BATCH_COUNT)
    corpus.select_sources(family)  # This only validates the names.
    method_spec = _resolve_explainable_method(corpus.kind, method)
    check_device(device)
    method_encoder = method_spec.create_encoder(encoder, device)
    sentence_encoder = SentenceEncoder(text_encoder, device=device) if explainer else None
    references = prepare_references(method_spec.region.filter_corpus(corpus), keep_duplicates=True)

    def connect_llm(model: str | ModelSpec) -> LLMJudge:
        return LLMJudge(resolve_model_spec(model, models_file), corpus.kind == "image", concurrency)

    # All calls are planned first, so that their number is checked before any is made.
    judge_llm = connect_llm(judge) if judge else None
    explainer_llm = connect_llm(explainer) if explainer else None
    judge_plan = explainer_split = None
    call_counts = []
    if judge_llm:
        judge_plan = _plan_judge_calls(judge_llm, references, samples)
        judge_call_count = len(judge_plan.rating_rows) + len(judge_plan.ranking_rows)
        call_counts.append((judge_llm.name, judge_call_count))
    if explainer_llm:
        explainer_split = ExplainerSplit.from_references(references, batches, samples)
        call_counts.append((explainer_llm.name, batches + len(explainer_split.test_indices)))
    _check_and_announce_calls(call_counts, max_calls, announce)

    probabilities = predict_out_of_fold_probabilities(references, method_spec, method_encoder)
    sample_scores = compute_sample_scores(references, probabilities)
    typical_samples = _select_typical_samples(references.corpus, sample_scores)
    statistics = compute_corpus_statistics(references)
    feature_effects = compute_feature_effects(
        statistics.style_features, references.labels[statistics.row_indices], references.sources
    )
    content_analysis = _analyze_content(references, statistics, judge_plan)
    detail_ranking = _rank_detail(references, statistics, judge_plan)
    llm_explanations = None
    if explainer_llm and explainer_split and sentence_encoder:
        llm_explanations = generate_llm_explanations(
            explainer_llm, references, explainer_split, sentence_encoder, family
        )

    truncated_count = sum(llm.truncated_text_count for llm in (judge_llm, explainer_llm) if llm)
    return Explanation(
        corpus_name=corpus.name,
        kind=corpus.kind,
        method=method,
        sources=references.sources,
        source_summaries=_summarize_sources(
            references, statistics, feature_effects, typical_samples
        ),
        feature_effects=feature_effects,
        class_similarity=compute_class_similarity(references, probabilities),
        content_analysis=content_analysis,
        detail_ranking=detail_ranking,
        llm_explanations=llm_explanations,
        notes=_build_notes(references, statistics, detail_ranking, truncated_count),
        skipped_samples=references.skipped_samples,
        sample_scores=sample_scores,
        typical_samples=typical_samples,
    )


def compute_corpus_statistics(references: ReferenceSet) -> CorpusStatistics:
    """Extract style features and, for texts, rank each source's phrases."""
    corpus = references.corpus
    if corpus.kind == "image":
        return CorpusStatistics(
            row_indices=np.arange(len(corpus)),
            style_features=extract_image_style_features(corpus),
            tfidf_phrases=[() for _ in references.sources],
            distinctive_phrases=[() for _ in references.sources],
        )
    rows = _subsample_texts(references)
    texts, labels = _get_normalized_texts(corpus, rows), references.labels[rows]
    words = WordSequence.from_texts(texts)
    return CorpusStatistics(
        row_indices=rows,
        style_features=extract_text_style_features(texts, words),
        tfidf_phrases=rank_tfidf_phrases(words, labels),
        distinctive_phrases=rank_distinctive_phrases(words, labels, references.groups[rows]),
    )


def _resolve_explainable_method(kind: SampleKind, method: str) -> MethodSpec:
    method_spec = resolve_method(kind, method)
    if method_spec.is_gradient_trained:
        raise ModeltellError(
            f"explain would train {method} up to 16 times",
            hint="choose a method that trains no network",
        )
    return method_spec


def _plan_judge_calls(
    judge: LLMJudge, references: ReferenceSet, count_per_source: int
) -> _JudgePlan:
    rating_rows = np.zeros(0, np.intp)
    if references.corpus.kind == "text":
        all_rows = np.ones(len(references.corpus), bool)
        rng = np.random.default_rng(0)
        rating_rows = sample_rows_per_source(references, all_rows, count_per_source, rng)
    matched_rows = select_prompt_matched_samples(references.labels, references.groups)
    return _JudgePlan(
        judge=judge, rating_rows=rating_rows, ranking_rows=matched_rows[:count_per_source]
    )


def _check_and_announce_calls(
    call_counts: list[tuple[str, int]], max_calls: int, announce: Callable[[str], object] | None
) -> None:
    """Enforce `max_calls` on the planned (model name, call count) pairs, and announce them."""
    total = sum(count for _, count in call_counts)
    if total > max_calls:
        raise ModeltellError(
            (f"this takes {total:,} calls, and ", Parameter("max_calls"), f" allows {max_calls:,}"),
            hint=("raise it, or lower ", Parameter("samples")),
        )
    if call_counts and announce:
        summary = " and ".join(f"{count:,} calls to {name}" for name, count in call_counts)
        announce(f"Up to {summary}.")


def _subsample_texts(references: ReferenceSet) -> IndexArray:
    """Return all rows, or a class-balanced subsample of about `MAX_CHARACTER_COUNT` characters."""
    lengths = np.array([len(sample.text) for sample in references.corpus])
    if lengths.sum() <= MAX_CHARACTER_COUNT:
        return np.arange(len(lengths))
    count_per_source = max(
        MIN_SUBSAMPLE_COUNT_PER_SOURCE,
        int(MAX_CHARACTER_COUNT / lengths.mean() / len(references.sources)),
    )
    all_rows = np.ones(len(lengths), bool)
    return sample_rows_per_source(references, all_rows, count_per_source, np.random.default_rng(0))


def _get_normalized_texts(corpus: Corpus, rows: IndexArray) -> pl.Series:
    return pl.Series([escape_surrogates(normalize_text(corpus.samples[row].text)) for row in rows])


def _analyze_content(
    references: ReferenceSet, statistics: CorpusStatistics, judge_plan: _JudgePlan | None
) -> ContentAnalysis | None:
    if references.corpus.kind != "text":
        return None
    rows = statistics.row_indices
    analysis = analyze_content_with_lexicons(
        _get_normalized_texts(references.corpus, rows), references.labels[rows], references.sources
    )
    if judge_plan is None:
        return analysis
    return analyze_content_with_judge(
        analysis, judge_plan.judge, references, judge_plan.rating_rows
    )


def _rank_detail(
    references: ReferenceSet, statistics: CorpusStatistics, judge_plan: _JudgePlan | None
) -> DetailRanking | None:
    if judge_plan is not None and len(judge_plan.ranking_rows) > 0:
        return rank_detail_with_judge(judge_plan.judge, references, judge_plan.ranking_rows)
    rows = statistics.row_indices
    matched_rows = select_prompt_matched_samples(references.labels[rows], references.groups[rows])
    if len(matched_rows) == 0:
        return None
    name, unit = TEXT_DETAIL_FEATURE if references.corpus.kind == "text" else IMAGE_DETAIL_FEATURE
    values = statistics.style_features[name, unit][matched_rows]
    return rank_detail_by_feature(name, values, references.sources)


def _select_typical_samples(corpus: Corpus, scores: SampleScores) -> dict[str, tuple[Sample, ...]]:
    """Return each source's most typical samples, one per prompt if the corpus has several."""
    has_several_prompts = len({sample.prompt for sample in corpus}) > 1
    selected: dict[str, dict[object, Sample]] = {source: {} for source in corpus.source_counts}
    for row in np.argsort(scores.typicality)[::-1]:
        sample, source_samples = corpus.samples[row], selected[scores.source[row]]
        if len(source_samples) < TYPICAL_SAMPLE_COUNT:
            key = sample.prompt if has_several_prompts and sample.prompt else row
            source_samples.setdefault(key, sample)
    return {source: tuple(samples.values()) for source, samples in selected.items()}


def _summarize_sources(
    references: ReferenceSet,
    statistics: CorpusStatistics,
    feature_effects: Sequence[FeatureEffect],
    typical_samples: dict[str, tuple[Sample, ...]],
) -> dict[str, SourceSummary]:
    measured_counts = np.bincount(references.labels[statistics.row_indices]).tolist()
    return {
        source: SourceSummary(
            sample_count=references.corpus.source_counts[source],
            tfidf_phrases=statistics.tfidf_phrases[label],
            distinctive_phrases=statistics.distinctive_phrases[label],
            notable_features=select_notable_features(
                feature_effects,
                source,
                sample_count=measured_counts[label],
                other_sample_count=sum(measured_counts) - measured_counts[label],
            ),
            typical_sample_ids=tuple(sample.id for sample in typical_samples[source]),
        )
        for label, source in enumerate(references.sources)
    }


def _build_notes(
    references: ReferenceSet,
    statistics: CorpusStatistics,
    detail_ranking: DetailRanking | None,
    truncated_text_count: int,
) -> tuple[str, ...]:
    notes = []
    measured_count = len(statistics.row_indices)
    if measured_count < len(references.corpus):
        notes.append(
            f"Phrases, style features and terms were counted on a subsample of {measured_count:,} "
            "texts."
        )
    if detail_ranking is None:
        notes.append(
            "No prompt is shared by all sources, so detail is not ranked, and differences between "
            "sources may be due to topic."
        )
    if truncated_text_count:
        notes.append(f"Texts truncated to fit into a model call: {truncated_text_count:,}.")
    return tuple(notes)
