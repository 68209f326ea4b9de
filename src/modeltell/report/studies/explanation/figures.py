"""The charts, word clouds and gallery of `explain`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from modeltell.corpus.sample import Sample
from modeltell.report.charts.bar_plots import render_bar_chart, render_stacked_bar_chart
from modeltell.report.charts.heatmap import render_confusion_heatmap, render_heatmap
from modeltell.report.charts.thumbnails import (
    GALLERY_THUMBNAIL_SIZE,
    MAX_GALLERY_IMAGE_COUNT,
    make_thumbnail_url,
)
from modeltell.report.charts.types import (
    Chart,
    ChartGrid,
    Figure,
    GalleryFigure,
    GalleryItem,
    ReportFigures,
)
from modeltell.report.charts.vega_spec import (
    ChartAxis,
    ChartBar,
    ChartPoint,
    ReferenceLine,
    make_estimate_bar,
    make_percent_axis,
)
from modeltell.report.charts.word_cloud import render_word_cloud
from modeltell.report.charts.xy_plots import render_dendrogram
from modeltell.studies.explain.results import (
    ClassSimilarity,
    ContentAnalysis,
    DetailRanking,
    FeatureEffect,
    LLMExplanations,
    RankedPhrase,
)
from modeltell.studies.explain.study import Explanation
from modeltell.utils.formatting import format_count, format_percent, truncate_text

MAX_FEATURE_COUNT = 12
MAX_TEXTS_PER_SOURCE = 3
MAX_IMAGES_PER_SOURCE = 5
MAX_TEXT_LENGTH = 280
# With more ranks than this, a chart bins them into `RANK_BIN_LABELS`.
MAX_UNBINNED_RANK_COUNT = 5
RANK_BIN_LABELS = ("top third", "middle third", "bottom third")


def build_explanation_figures(report: Explanation) -> ReportFigures:
    """Build the HTML-only content of an explanation."""
    sample_count = sum(summary.sample_count for summary in report.source_summaries.values())
    return ReportFigures(
        study_name="Fingerprints",
        key_metrics=[
            (
                format_percent(report.class_similarity.accuracy.value),
                f"traced to their source; chance is {format_percent(1 / len(report.sources))}",
            ),
            (f"{len(report.sources):,}", "sources"),
            (f"{sample_count:,}", f"{report.kind}s"),
        ],
        figures=list(_iter_figures(report)),
        metadata=[
            ("Method", report.method),
            ("Data", f"{report.corpus_name}: {', '.join(report.sources)}"),
            ("Test", "Each sample is scored by a model that was fitted without its prompt."),
        ],
    )


def _iter_figures(report: Explanation) -> Iterator[Figure]:
    similarity, summaries = report.class_similarity, report.source_summaries
    if len(report.sources) > 2:
        yield _build_dendrogram_chart(similarity)
    if any(similarity.false_positive_fractions.values()):
        yield _build_misclassification_chart(similarity)
    yield from _iter_word_cloud_grids(
        "Word clouds",
        "The larger a phrase, the more it distinguishes its source.",
        {source: summary.distinctive_phrases for source, summary in summaries.items()},
    )
    if report.feature_effects:
        yield _build_feature_effect_chart(report.feature_effects, similarity.leaf_order)
    if report.detail_ranking and report.detail_ranking.ranking_count:
        yield _build_detail_ranking_chart(report.detail_ranking)
    if report.content_analysis:
        yield from _iter_content_charts(report.content_analysis)
    if report.llm_explanations:
        yield from _iter_llm_explanation_figures(report.llm_explanations)
    yield _build_typical_sample_gallery(report.typical_samples)
    yield from _iter_word_cloud_grids(
        "Word clouds by TF-IDF",
        "The phrases that each source uses most, whether or not other sources use them too.",
        {source: summary.tfidf_phrases for source, summary in summaries.items()},
    )


def _iter_word_cloud_grids(
    title: str, note: str, phrases_by_source: Mapping[str, Sequence[RankedPhrase]]
) -> Iterator[ChartGrid]:
    """Yield a grid with a word cloud for each source that has phrases, if any source does."""
    charts = [
        Chart(source, "", render_word_cloud([(phrase.text, phrase.weight) for phrase in phrases]))
        for source, phrases in phrases_by_source.items()
        if phrases
    ]
    if charts:
        yield ChartGrid(title, note, charts)


def _build_dendrogram_chart(similarity: ClassSimilarity) -> Chart:
    cluster_positions = {
        frozenset([source]): ChartPoint(0, index)
        for index, source in enumerate(similarity.leaf_order)
    }
    links = []
    for merge in similarity.merges:
        left = cluster_positions[frozenset(merge.left)]
        right = cluster_positions[frozenset(merge.right)]
        links.append(
            [left, ChartPoint(merge.distance, left.y), ChartPoint(merge.distance, right.y), right]
        )
        midpoint = ChartPoint(merge.distance, (left.y + right.y) / 2)
        cluster_positions[frozenset(merge.left + merge.right)] = midpoint
    axis = ChartAxis("Distance: 0 is alike, 0.5 unrelated", ".1f", domain=(0, 1))
    return Chart(
        title="Family tree",
        note="Sources that merge at a small distance have correlated scores. "
        "That shows similarity, not a common origin.",
        svg=render_dendrogram(similarity.leaf_order, links, axis),
    )


def _build_misclassification_chart(similarity: ClassSimilarity) -> Chart:
    rates = {source: similarity.misclassification_rates[source] for source in similarity.leaf_order}
    return Chart(
        title="Who is taken for whom",
        note="In percent of each source's samples. Correct predictions are left blank, so that "
        "the errors stand out.",
        svg=render_confusion_heatmap(rates),
    )


def _build_feature_effect_chart(effects: Sequence[FeatureEffect], sources: Sequence[str]) -> Chart:
    ranked_effects = sorted(
        effects, key=lambda effect: -max(map(abs, effect.effect_sizes.values()))
    )
    top_effects = ranked_effects[:MAX_FEATURE_COUNT]
    effect_sizes = {
        source: {effect.name: effect.effect_sizes[source] for effect in top_effects}
        for source in sources
    }
    return Chart(
        title="Habits",
        note="How far a source's mean is above (blue) or below (orange) that of the others, in "
        "standard deviations.",
        svg=render_heatmap(effect_sizes, [effect.name for effect in top_effects], is_signed=True),
    )


def _build_detail_ranking_chart(ranking: DetailRanking) -> Chart:
    rank_labels = _make_rank_labels(max(map(len, ranking.rank_distributions.values())))
    fractions = {}
    for source in sorted(ranking.mean_rank, key=lambda source: ranking.mean_rank[source]):
        fractions[source] = dict.fromkeys(rank_labels, 0.0)
        for label, fraction in zip(rank_labels, ranking.rank_distributions[source], strict=False):
            fractions[source][label] += fraction
    note = (
        f"Each source's ranks in {format_count(ranking.ranking_count, 'ranking')} of one prompt's "
        f"samples, by {ranking.rater}."
    )
    return Chart("Detail rankings", note, render_stacked_bar_chart(fractions, "Rankings"))


def _make_rank_labels(rank_count: int) -> list[str]:
    """Return a label for each rank. The ranks of one bin have the same label."""
    if rank_count <= MAX_UNBINNED_RANK_COUNT:
        middle_labels = [f"rank {rank}" for rank in range(2, rank_count)]
        return ["most detailed", *middle_labels, "least detailed"]
    return [
        RANK_BIN_LABELS[int((index + 0.5) * len(RANK_BIN_LABELS) / rank_count)]
        for index in range(rank_count)
    ]


def _iter_content_charts(content: ContentAnalysis) -> Iterator[Chart]:
    """Yield a heat map of the content categories, unless no text mentions any of them."""
    fractions: dict[str, dict[str, float]] = defaultdict(dict)
    for category, frequencies in content.terms.items():
        for source, frequency in frequencies.items():
            fractions[source][category] = frequency.document_frequency
    for criterion, fraction_by_source in content.composition.items():
        for source, fraction in fraction_by_source.items():
            fractions[source][criterion] = fraction
    if any(any(row.values()) for row in fractions.values()):
        yield Chart(
            title="Colour, texture and composition",
            note="The percentage of each source's texts that mention each category, "
            f"by {content.rater}.",
            svg=render_heatmap(fractions, [*content.terms, *content.composition]),
        )


def _iter_llm_explanation_figures(explanations: LLMExplanations) -> Iterator[Figure]:
    results = explanations.per_source
    values_by_metric = {
        "Specificity": {source: result.specificity for source, result in results.items()},
        "Variation": {source: result.variation for source, result in results.items()},
    }
    charts = []
    for metric, values_by_source in values_by_metric.items():
        bars = [
            ChartBar(source, fmean(values), low=min(values), high=max(values))
            for source, values in values_by_source.items()
            if values
        ]
        if bars:
            charts.append(Chart(metric, "", render_bar_chart(bars, ChartAxis(metric, ".2f"))))
    if charts:
        note = (
            f"Of the explanations by {explanations.explainer}. Specificity is how much they differ "
            "from those of other sources, and variation is how much they differ between batches. "
            "Error bars span the minimum to the maximum."
        )
        yield ChartGrid("Specificity and variation", note, charts)

    recall_bars = [
        make_estimate_bar(source, result.recall)
        for source, result in results.items()
        if result.recall
    ]
    if recall_bars:
        chance_line = ReferenceLine("chance", explanations.chance_accuracy)
        yield Chart(
            title="Do the explanations work?",
            note=f"How often {explanations.explainer} identified a held-out sample's source from "
            "the explanations alone.",
            svg=render_bar_chart(recall_bars, make_percent_axis("Recall"), chance_line),
        )


def _build_typical_sample_gallery(
    samples_by_source: Mapping[str, Sequence[Sample]],
) -> GalleryFigure:
    rows = [
        (source, _build_gallery_items(samples, source_count=len(samples_by_source)))
        for source, samples in samples_by_source.items()
    ]
    note = "The samples that are attributed to their own source most confidently."
    return GalleryFigure("Typical examples", note, rows)


def _build_gallery_items(samples: Sequence[Sample], source_count: int) -> list[GalleryItem]:
    if samples and isinstance(samples[0].content, str):
        return [
            GalleryItem(text=truncate_text(sample.text, MAX_TEXT_LENGTH))
            for sample in samples[:MAX_TEXTS_PER_SOURCE]
        ]
    image_count = max(1, min(MAX_IMAGES_PER_SOURCE, MAX_GALLERY_IMAGE_COUNT // source_count))
    return [
        GalleryItem(image_url=make_thumbnail_url(sample.image, GALLERY_THUMBNAIL_SIZE))
        for sample in samples[:image_count]
    ]
