"""The findings and tables of `explain`."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from modeltell.report.cells import MISSING, Cell, Count, Number, Percent, PercentInterval
from modeltell.report.document import Block, ReportDocument, ReportTable, Row, format_interval
from modeltell.studies.explain.results import (
    ClassSimilarity,
    ContentAnalysis,
    DetailRanking,
    FeatureEffect,
    LLMExplanations,
    ReplyStatistics,
)
from modeltell.studies.explain.study import Explanation
from modeltell.utils.formatting import format_count, format_percent

MAX_PHRASE_COUNT = 10
MAX_FEATURE_COUNT = 4
MAX_CONFUSION_TABLE_SOURCE_COUNT = 30
DICTIONARY_RATER = "by dictionary"
TEXT_SHARE_UNIT = "% of texts"


def build_explanation_document(report: Explanation) -> ReportDocument:
    """Describe what distinguishes each source, and which sources resemble each other.

    The first blocks are one table per source, in the order of `report.source_summaries`.
    """
    blocks: list[Block] = [
        *_iter_source_tables(report),
        *_iter_class_similarity_tables(report.class_similarity),
    ]
    if report.content_analysis:
        blocks += _iter_content_blocks(report.content_analysis)
    if report.detail_ranking:
        blocks += _iter_detail_ranking_blocks(report.detail_ranking)
    if report.llm_explanations:
        blocks += _iter_llm_explanation_blocks(report.llm_explanations)
    return ReportDocument(
        title=f"Fingerprints in {report.corpus_name}",
        findings=list(_iter_findings(report)),
        blocks=[*blocks, *report.notes],
    )


def _iter_findings(report: Explanation) -> Iterator[str]:
    similarity = report.class_similarity
    chance_accuracy = 1 / len(report.sources)
    yield (
        f"On held-out prompts, {format_interval(similarity.accuracy)} of the samples are traced to "
        f"their source; chance is {format_percent(chance_accuracy)}."
    )
    if similarity.accuracy.low <= chance_accuracy:
        yield "That shows no fingerprint, so the differences below may be noise."
    elif len(report.sources) > 2:
        first_merge = similarity.merges[0]
        yield f"The most similar sources are {first_merge.left[0]} and {first_merge.right[0]}."
        source, error_fraction = next(iter(similarity.false_positive_fractions.items()))
        if error_fraction:
            yield f"{source} receives the most misattributions ({error_fraction:.0%})."


def _iter_source_tables(report: Explanation) -> Iterator[ReportTable]:
    effects_by_name = {effect.name: effect for effect in report.feature_effects}
    for source, summary in report.source_summaries.items():
        rows = [
            _build_feature_row(effects_by_name[name], source)
            for name in summary.notable_features[:MAX_FEATURE_COUNT]
        ]
        rows += [
            [
                f'"{phrase.text}" ({TEXT_SHARE_UNIT})',
                Percent(phrase.document_frequency),
                Percent(phrase.background_document_frequency),
            ]
            for phrase in summary.distinctive_phrases[:MAX_PHRASE_COUNT]
        ]
        notes = [] if rows else ["No measured feature or phrase distinguishes this source."]
        if summary.tfidf_phrases:
            phrases = ", ".join(phrase.text for phrase in summary.tfidf_phrases[:MAX_PHRASE_COUNT])
            notes.append(f"By TF-IDF: {phrases}.")
        notes.append(f"Most typical: {', '.join(summary.typical_sample_ids)}.")
        yield ReportTable(
            title=f"{source}: {format_count(summary.sample_count, 'sample')}",
            columns=["Mark", "Here", "Other sources"],
            rows=rows,
            note=" ".join(notes),
        )


def _build_feature_row(effect: FeatureEffect, source: str) -> Row:
    """Compare a feature's mean for `source` with the average of the other sources' means."""
    source_mean = effect.means[source]
    background_mean = fmean(mean for name, mean in effect.means.items() if name != source)
    if effect.unit == "share":
        return [
            f"{effect.name} ({TEXT_SHARE_UNIT})",
            Percent(source_mean),
            Percent(background_mean),
        ]
    decimals = 2 if max(abs(source_mean), abs(background_mean)) < 10 else 1
    cells = [
        Number(mean, decimals, group_thousands=True) for mean in (source_mean, background_mean)
    ]
    return [f"{effect.name} ({effect.unit})", *cells]


def _iter_class_similarity_tables(similarity: ClassSimilarity) -> Iterator[ReportTable]:
    if len(similarity.leaf_order) <= MAX_CONFUSION_TABLE_SOURCE_COUNT:
        yield _build_misclassification_table(similarity)
    yield _build_false_positive_table(similarity)
    if len(similarity.leaf_order) > 2:
        yield ReportTable(
            title="Family tree",
            columns=["Source", "Distance"],
            rows=list(_iter_dendrogram_rows(similarity, similarity.leaf_order)),
            note="At distance 0 the same samples score high for both branches, and at 0.5 their "
            "scores are uncorrelated. A similar style is not proof of a common origin.",
            is_terminal_only=True,
        )


def _build_misclassification_table(similarity: ClassSimilarity) -> ReportTable:
    sources = similarity.leaf_order
    rows: list[Row] = []
    for index, true_source in enumerate(sources, start=1):
        rates = similarity.misclassification_rates[true_source]
        rows.append(
            [f"{index} {true_source}", *(Number(100 * rates[source]) for source in sources)]
        )
    return ReportTable(
        title="Mistakes, in % of each source's samples",
        columns=["Made by", *map(str, range(1, len(sources) + 1))],
        rows=rows,
        note="Columns: the predicted source, by number. Correct predictions, on the diagonal, are "
        "set to 0.",
    )


def _build_false_positive_table(similarity: ClassSimilarity) -> ReportTable:
    rows: list[Row] = [
        [
            source,
            Percent(error_fraction),
            _find_most_confused_source(similarity, source) if error_fraction else MISSING,
            Percent(similarity.recall[source]),
        ]
        for source, error_fraction in similarity.false_positive_fractions.items()
    ]
    columns = ["Source", "Share of all mistakes", "Mostly from", "Own samples traced"]
    return ReportTable("Sources that attract mistakes", columns, rows)


def _find_most_confused_source(similarity: ClassSimilarity, predicted_source: str) -> str:
    """Return the source whose samples are misattributed to `predicted_source` most often."""
    rates = similarity.misclassification_rates
    return max(rates, key=lambda true_source: rates[true_source][predicted_source])


def _iter_dendrogram_rows(
    similarity: ClassSimilarity, leaves: tuple[str, ...], prefix: str = "", indent: str = ""
) -> Iterator[Row]:
    """Draw a subtree with box-drawing characters.

    Args:
        similarity: The clustering.
        leaves: The sources of the subtree, in order.
        prefix: The characters before the subtree's root.
        indent: The characters before each of its descendants.
    """
    if len(leaves) == 1:
        yield [f"{prefix} {leaves[0]}", ""]
        return
    merge = next(merge for merge in similarity.merges if merge.left + merge.right == leaves)
    yield [f"{prefix}┐", Number(merge.distance, decimals=2)]
    yield from _iter_dendrogram_rows(similarity, merge.left, f"{indent}├─", f"{indent}│ ")
    yield from _iter_dendrogram_rows(similarity, merge.right, f"{indent}└─", f"{indent}  ")


def _iter_content_blocks(content: ContentAnalysis) -> Iterator[Block]:
    # A judge rates texture and composition. Color terms always come from the dictionary.
    rater = DICTIONARY_RATER
    if content.reply_statistics:
        rated_texts = format_count(sum(content.rated_counts.values()), "text")
        rater = f"model-labelled by {content.rater} on {rated_texts}"
    tables = [
        _build_term_table(content, "colour", DICTIONARY_RATER),
        _build_term_table(content, "texture", rater),
        _build_composition_table(content, rater),
    ]
    yield from (table for table in tables if table.rows)
    yield from _iter_invalid_reply_notes(content.reply_statistics, "on texture and composition")


def _build_term_table(content: ContentAnalysis, topic: str, rater: str) -> ReportTable:
    rows: list[Row] = []
    for source, basic in content.terms[f"basic {topic}"].items():
        nuanced = content.terms[f"nuanced {topic}"][source]
        rows.append(
            [
                source,
                Count(basic.total_count),
                Count(nuanced.total_count),
                Percent(basic.document_frequency),
                Percent(nuanced.document_frequency),
                Number(basic.mean_count, decimals=2),
                Number(nuanced.mean_count, decimals=2),
            ]
        )
    columns = ["Basic", "Nuanced", "With basic", "With nuanced", "Basic/text", "Nuanced/text"]
    return ReportTable(f"{topic.title()} terms, {rater}", ["Source", *columns], rows)


def _build_composition_table(content: ContentAnalysis, rater: str) -> ReportTable:
    rows: list[Row] = [
        [source, *(Percent(fractions[source]) for fractions in content.composition.values())]
        for source, rated_count in content.rated_counts.items()
        if rated_count
    ]
    columns = ["Source", *(criterion.capitalize() for criterion in content.composition)]
    return ReportTable(f"Texts that describe composition, {rater}", columns, rows)


def _iter_detail_ranking_blocks(ranking: DetailRanking) -> Iterator[Block]:
    if ranking.ranking_count:
        rater = f"by {ranking.rater}"
        if ranking.reply_statistics:
            rater = f"model-labelled {rater}"
        rows: list[Row] = [
            [
                source,
                Number(mean_rank, decimals=2),
                Percent(ranking.rank_distributions[source][0]),
                Percent(ranking.rank_distributions[source][-1]),
            ]
            for source, mean_rank in sorted(ranking.mean_rank.items(), key=lambda item: item[1])
        ]
        prompts = format_count(ranking.ranking_count, "shared prompt")
        yield ReportTable(
            title=f"Level of detail on {prompts}, {rater}",
            columns=["Source", "Mean rank", "Most detailed", "Least detailed"],
            rows=rows,
        )
    yield from _iter_invalid_reply_notes(ranking.reply_statistics, "on detail")


def _iter_llm_explanation_blocks(explanations: LLMExplanations) -> Iterator[Block]:
    explainer, same_family = explanations.explainer, explanations.same_family_sources
    sources_by_title = {
        f"Explanations by {explainer}": [
            source for source in explanations.per_source if source not in same_family
        ],
        f"Explanations of {explainer}'s own family": [
            source for source in explanations.per_source if source in same_family
        ],
    }
    for title, sources in sources_by_title.items():
        if sources:
            yield _build_llm_explanation_table(title, explanations, sources)
    if explanations.accuracy:
        paragraph = (
            f"From the explanations alone, {explainer} identified the source of "
            f"{format_interval(explanations.accuracy)} of held-out samples; chance is "
            f"{format_percent(explanations.chance_accuracy)}."
        )
        if explanations.accuracy.low <= explanations.chance_accuracy:
            paragraph += " That is not shown to beat chance."
        yield paragraph
    for source, result in explanations.per_source.items():
        yield f"{source}, as described by {explainer}: {' '.join(result.explanations[0].split())}"
    yield from _iter_invalid_reply_notes(explanations.reply_statistics, "with explanations")
    yield from _iter_invalid_reply_notes(
        explanations.validation_reply_statistics, "on held-out samples"
    )


def _build_llm_explanation_table(
    title: str, explanations: LLMExplanations, sources: Sequence[str]
) -> ReportTable:
    rows: list[Row] = []
    specificities: list[float] = []
    for source in sources:
        result = explanations.per_source[source]
        specificities += result.specificity
        rows.append(
            [
                source,
                _make_mean_cell(result.specificity),
                _make_mean_cell(result.variation),
                PercentInterval.from_estimate(result.recall),
            ]
        )
    note = (
        f"Mean specificity: {_make_mean_cell(specificities)}. "
        "Higher specificity and lower variation are better."
    )
    return ReportTable(title, ["Source", "Specificity", "Variation", "Picked out"], rows, note)


def _make_mean_cell(values: Sequence[float]) -> Cell:
    return Number(fmean(values), decimals=3) if values else MISSING


def _iter_invalid_reply_notes(statistics: ReplyStatistics | None, topic: str) -> Iterator[str]:
    """Yield a paragraph about a model's invalid replies, if there were any."""
    if statistics and statistics.invalid_count:
        yield (
            f"{statistics.invalid_count:,} of {statistics.call_count:,} replies {topic} could not "
            f"be scored, such as: {' | '.join(statistics.invalid_examples)}"
        )
