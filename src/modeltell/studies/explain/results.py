"""The parts of an `Explanation`. Dictionaries are keyed by source unless documented otherwise."""

from dataclasses import dataclass

from modeltell.studies.bootstrap import Estimate


@dataclass(frozen=True)
class RankedPhrase:
    """A phrase that is characteristic of a source.

    Attributes:
        text: The lowercase words, separated by spaces.
        weight: The ranking score, which also sets the phrase's size in a word cloud.
        document_frequency: The fraction of the source's texts that contain the phrase.
        background_document_frequency: The mean of that fraction over the other sources.
    """

    text: str
    weight: float
    document_frequency: float
    background_document_frequency: float


@dataclass(frozen=True)
class FeatureEffect:
    """How one style feature differs between the sources.

    Attributes:
        name: The feature's name.
        unit: Its unit, which is "share" for a binary feature.
        means: The feature's mean.
        effect_sizes: The standardized mean difference from the other sources, in pooled
            within-source standard deviations.
    """

    name: str
    unit: str
    means: dict[str, float]
    effect_sizes: dict[str, float]


@dataclass(frozen=True)
class SourceSummary:
    """What characterizes one source.

    Attributes:
        sample_count: The number of its usable samples.
        tfidf_phrases: Its phrases by mean TF-IDF. It is empty for images.
        distinctive_phrases: Its phrases by contrast with the other sources. It is empty for images.
        notable_features: The names of the style features on which it differs significantly from
            the other sources, by descending absolute effect size.
        typical_sample_ids: The samples that are attributed to it most confidently.
    """

    sample_count: int
    tfidf_phrases: tuple[RankedPhrase, ...]
    distinctive_phrases: tuple[RankedPhrase, ...]
    notable_features: tuple[str, ...]
    typical_sample_ids: tuple[str, ...]


@dataclass(frozen=True)
class DendrogramMerge:
    """One step of the hierarchical clustering of sources.

    Attributes:
        left: The sources of one cluster.
        right: The sources of the other cluster.
        distance: `(1 - r) / 2`, where r is the mean correlation between their sources' scores.
    """

    left: tuple[str, ...]
    right: tuple[str, ...]
    distance: float


@dataclass(frozen=True)
class ClassSimilarity:
    """Out-of-fold accuracy, confusion and clustering of the sources.

    Attributes:
        accuracy: The top-1 accuracy.
        recall: The fraction of each source's samples that are attributed to it.
        misclassification_rates: `[true][predicted]` is a fraction of the true source's samples. The
            diagonal is 0.
        false_positive_fractions: Each predicted source's fraction of the sum of all
            misclassification rates, in descending order.
        merges: The dendrogram, from the closest pair to the root.
        leaf_order: An order of the sources in which the dendrogram's branches do not cross.
    """

    accuracy: Estimate
    recall: dict[str, float]
    misclassification_rates: dict[str, dict[str, float]]
    false_positive_fractions: dict[str, float]
    merges: tuple[DendrogramMerge, ...]
    leaf_order: tuple[str, ...]


@dataclass(frozen=True)
class TermFrequency:
    """How often one source uses one category of terms.

    Attributes:
        total_count: The number of occurrences in all texts.
        document_frequency: The fraction of texts with at least one occurrence.
        mean_count: The number of occurrences per text.
    """

    total_count: int
    document_frequency: float
    mean_count: float


@dataclass(frozen=True)
class ReplyStatistics:
    """How many of an LLM's replies could not be used.

    Attributes:
        call_count: The number of queries.
        invalid_count: The number that failed or got an invalid reply.
        invalid_examples: The beginnings of the first few distinct invalid replies.
    """

    call_count: int
    invalid_count: int
    invalid_examples: tuple[str, ...]


@dataclass(frozen=True)
class ContentAnalysis:
    """How often each source's texts describe color, texture and composition.

    A source without a valid rating from the judge is missing from texture and composition results.

    Attributes:
        terms: `terms[category][source]`, for the categories "basic colour", "nuanced colour",
            "basic texture" and "nuanced texture".
        composition: `composition[criterion][source]` is the fraction of texts that meet it.
        rater: "dictionary", or the name of the judge that rated texture and composition. Colors
            are always counted by lexicon.
        rated_counts: The number of texts that were rated for texture and composition.
        reply_statistics: The judge's invalid replies, or None without a judge.
    """

    terms: dict[str, dict[str, TermFrequency]]
    composition: dict[str, dict[str, float]]
    rater: str
    rated_counts: dict[str, int]
    reply_statistics: ReplyStatistics | None


@dataclass(frozen=True)
class DetailRanking:
    """How the sources' samples for the same prompt rank by level of detail.

    Attributes:
        rater: The name of the style feature or the judge that ranked them.
        ranking_count: The number of prompts with a valid ranking.
        rank_distributions: The fraction of prompts at each rank, starting with the most detailed.
        mean_rank: The mean rank, where 1 is the most detailed.
        reply_statistics: The judge's invalid replies, or None without a judge.
    """

    rater: str
    ranking_count: int
    rank_distributions: dict[str, tuple[float, ...]]
    mean_rank: dict[str, float]
    reply_statistics: ReplyStatistics | None


@dataclass(frozen=True)
class SourceExplanation:
    """An LLM's descriptions of one source's style.

    Attributes:
        explanations: One description per batch.
        specificity: For each description, the reciprocal of its summed cosine similarities to the
            closest description of every other source.
        variation: The cosine distance of each ordered pair of descriptions.
        recall: The fraction of the source's held-out samples that the LLM attributed to it, among
            those with a valid reply.
    """

    explanations: tuple[str, ...]
    specificity: tuple[float, ...]
    variation: tuple[float, ...]
    recall: Estimate | None


@dataclass(frozen=True)
class LLMExplanations:
    """An LLM's descriptions of all sources, and their validation on held-out samples.

    Attributes:
        explainer: The LLM's name.
        batch_count: The number of batches with a valid reply.
        per_source: The descriptions. It is empty if no reply was valid.
        same_family_sources: The sources from the same vendor as the explainer.
        accuracy: The LLM's accuracy on held-out samples from the descriptions alone, among its
            valid replies.
        chance_accuracy: 1 divided by the number of sources.
        reply_statistics: The invalid replies to requests for descriptions.
        validation_reply_statistics: The invalid replies about held-out samples.
    """

    explainer: str
    batch_count: int
    per_source: dict[str, SourceExplanation]
    same_family_sources: tuple[str, ...]
    accuracy: Estimate | None
    chance_accuracy: float
    reply_statistics: ReplyStatistics
    validation_reply_statistics: ReplyStatistics


@dataclass(frozen=True)
class SampleScores:
    """Out-of-fold scores, as columns with one entry per usable sample.

    Attributes:
        id: The sample's ID.
        source: Its labeled source.
        likeliest: Its most probable source.
        fingerprint: The probability of its labeled source.
        typicality: The rank of that probability within the source, scaled to run from 0 to 1.
        weight: A class-balancing weight: the mean source size divided by its source's size.
    """

    id: tuple[str, ...]
    source: tuple[str, ...]
    likeliest: tuple[str, ...]
    fingerprint: tuple[float, ...]
    typicality: tuple[float, ...]
    weight: tuple[float, ...]
