"""Characteristic phrases of each source, ranked by TF-IDF and by contrast with other sources."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import bdtrc

from modeltell.array_types import FloatArray, IndexArray
from modeltell.studies.explain.results import RankedPhrase
from modeltell.studies.explain.word_ngrams import WordNgramCounts, WordSequence

MAX_PHRASE_COUNT = 50
MAX_CANDIDATE_COUNT = 4 * MAX_PHRASE_COUNT  # Before overlapping phrases are removed.
MIN_PROMPT_COUNT = 3
MIN_FREQUENCY_RATIO = 2
MAX_P_VALUE = 0.001
DUPLICATE_FREQUENCY_RATIO = 0.7
WEIGHT_BONUS_PER_WORD = 0.05  # Favors the longer of two overlapping phrases.
WEIGHT_DECIMALS = 6


def rank_tfidf_phrases(words: WordSequence, labels: IndexArray) -> list[tuple[RankedPhrase, ...]]:
    """Rank 2- and 3-grams of content words by their mean TF-IDF in each source's texts.

    This follows section 3.3 of the Idiosyncrasies paper. As in scikit-learn's `TfidfVectorizer`,
    `idf = 1 + ln((1 + n) / (1 + df))` for n texts, and each text's vector is L2-normalized.

    Returns:
        Up to `MAX_PHRASE_COUNT` phrases for each label, by descending weight.
    """
    content_words = words.select_content_words()
    ngrams = WordNgramCounts.from_words(
        content_words,
        min_length=2,
        max_length=3,
        token_mask=np.ones(len(content_words.token_ids), bool),
    )
    tfidf = _convert_to_tfidf(ngrams.counts)
    text_counts = np.bincount(labels)
    entry_weights = np.repeat(1 / text_counts[labels], np.diff(tfidf.indptr))
    frequency_sums = np.bincount(tfidf.indices, entry_weights)  # Over all sources.
    rankings = []
    for label, text_count in enumerate(text_counts):
        source_rows = tfidf[labels == label]
        mean_tfidf = np.bincount(source_rows.indices, source_rows.data) / text_count
        columns = _select_top_indices(mean_tfidf, MAX_PHRASE_COUNT)
        frequencies = np.bincount(source_rows.indices)[columns] / text_count
        background = np.maximum(frequency_sums[columns] - frequencies, 0) / (len(text_counts) - 1)
        phrases = _build_phrases(ngrams, columns, mean_tfidf[columns], frequencies, background)
        rankings.append(tuple(phrases))
    return rankings


def rank_distinctive_phrases(
    words: WordSequence, labels: IndexArray, groups: IndexArray
) -> list[tuple[RankedPhrase, ...]]:
    """Rank the 1- to 3-grams that a source uses for many prompts and the others for few.

    A document is all texts of one source for one prompt group, since those are not independent.
    Let p be a phrase's document frequency in the source, q its mean in the other sources, and m
    the number of their documents. The weight is `p * log2(r)` with `r = p / (q * v + 1 / m)`. The
    factor v, at least 1, is the source's relative number of distinct phrases per document, because
    a verbose source contains more of every phrase. A phrase needs `MIN_PROMPT_COUNT` documents,
    r of at least `MIN_FREQUENCY_RATIO`, and a one-sided binomial p-value of at most `MAX_P_VALUE`.
    The frequencies in the result are fractions of texts, not of these documents.

    Returns:
        Up to `MAX_PHRASE_COUNT` phrases for each label, by descending weight.
    """
    ngrams = WordNgramCounts.from_words(
        words, min_length=1, max_length=3, token_mask=words.match_pattern(r"\w")
    )
    frequent_columns = np.flatnonzero(np.bincount(ngrams.counts.indices) >= MIN_PROMPT_COUNT)
    counts = ngrams.counts[:, frequent_columns]
    occurrences, document_counts = _count_documents(counts, labels, groups)
    text_occurrences, text_counts = _count_documents(counts, labels, np.arange(len(labels)))
    phrases_per_source = occurrences.sum(axis=1) + 1
    total_occurrences = occurrences.sum(axis=0)
    frequency_sums = (1 / document_counts) @ occurrences
    rankings = []
    for label, document_count in enumerate(document_counts):
        source_occurrences = occurrences[[label]].toarray()[0]
        frequencies = source_occurrences / document_count
        background = np.maximum(frequency_sums - frequencies, 0) / (len(document_counts) - 1)
        other_verbosity = np.delete(phrases_per_source / document_counts, label).mean()
        verbosity = max(1, phrases_per_source[label] / document_count / other_verbosity)
        smoothing = 1 / (document_counts.sum() - document_count)
        ratios = frequencies / (background * verbosity + smoothing)

        columns = np.flatnonzero(
            (source_occurrences >= MIN_PROMPT_COUNT) & (ratios >= MIN_FREQUENCY_RATIO)
        )
        # Under the null hypothesis, each occurrence falls on a random document of any source.
        p_values = bdtrc(
            source_occurrences[columns].astype(int) - 1,
            total_occurrences[columns].astype(int),
            document_count / document_counts.sum(),
        )
        columns = columns[p_values <= MAX_P_VALUE]
        weights = frequencies[columns] * np.log2(ratios[columns])
        top_indices = _select_top_indices(weights, MAX_CANDIDATE_COUNT)
        columns, weights = columns[top_indices], weights[top_indices]
        text_frequencies = text_occurrences[:, columns].toarray() / text_counts[:, None]
        phrases = _build_phrases(
            ngrams,
            frequent_columns[columns],
            weights,
            frequencies=text_frequencies[label],
            background_frequencies=np.delete(text_frequencies, label, axis=0).mean(axis=0),
        )
        rankings.append(_remove_redundant_phrases(phrases)[:MAX_PHRASE_COUNT])
    return rankings


def _convert_to_tfidf(counts: Any) -> Any:
    """Convert a CSR matrix of shape (texts, n-grams) in place, and return it."""
    text_count, ngram_count = counts.shape
    document_counts = np.bincount(counts.indices, minlength=ngram_count)
    idf = (1 + np.log((1 + text_count) / (1 + document_counts))).astype(np.float32)
    counts.data *= idf[counts.indices]
    counts.data /= np.repeat(np.sqrt(counts.power(2).sum(axis=1)), np.diff(counts.indptr))
    return counts


def _count_documents(counts: Any, labels: IndexArray, groups: IndexArray) -> tuple[Any, IndexArray]:
    """Merge the texts of each source and group into one document, and count the documents.

    Returns:
        The number that contain each n-gram, as a sparse matrix of shape (sources, n-grams), and
        the number of each source.
    """
    source_count = labels.max() + 1
    document_keys, document_indices = np.unique(groups * source_count + labels, return_inverse=True)
    document_labels = document_keys % source_count
    is_in_document = (_build_group_sum_matrix(document_indices) @ counts).sign()
    return _build_group_sum_matrix(document_labels) @ is_in_document, np.bincount(document_labels)


def _build_group_sum_matrix(group_indices: IndexArray) -> Any:
    """Return the sparse matrix of shape (groups, rows) that sums the rows of each group."""
    coordinates = group_indices.astype(np.int32), np.arange(len(group_indices), dtype=np.int32)
    return csr_array((np.ones(len(group_indices), np.float32), coordinates))


def _select_top_indices(weights: FloatArray, max_count: int) -> IndexArray:
    """Return the indices of up to `max_count` positive weights, in stable descending order."""
    indices = np.flatnonzero(weights > 0)
    if len(indices) > max_count:
        threshold = np.partition(weights[indices], -max_count)[-max_count]
        indices = indices[weights[indices] >= threshold]
    return indices[np.argsort(-weights[indices], kind="stable")][:max_count]


def _build_phrases(
    ngrams: WordNgramCounts,
    columns: IndexArray,
    weights: FloatArray,
    frequencies: FloatArray,
    background_frequencies: FloatArray,
) -> list[RankedPhrase]:
    return [
        RankedPhrase(
            text=text,
            weight=weight,
            document_frequency=frequency,
            background_document_frequency=background_frequency,
        )
        for text, weight, frequency, background_frequency in zip(
            ngrams.decode_ngrams(columns),
            weights.round(WEIGHT_DECIMALS).tolist(),
            frequencies.round(WEIGHT_DECIMALS).tolist(),
            background_frequencies.round(WEIGHT_DECIMALS).tolist(),
            strict=True,
        )
    ]


def _remove_redundant_phrases(phrases: list[RankedPhrase]) -> tuple[RankedPhrase, ...]:
    """Greedily keep the phrases with the highest weights, after a bonus for length."""

    def compute_priority(phrase: RankedPhrase) -> float:
        return phrase.weight * (1 + WEIGHT_BONUS_PER_WORD * phrase.text.count(" "))

    selected: list[RankedPhrase] = []
    for phrase in sorted(phrases, key=compute_priority, reverse=True):
        if not any(_is_redundant_pair(phrase, other) for other in selected):
            selected.append(phrase)
    return tuple(sorted(selected, key=lambda phrase: -phrase.weight))


def _is_redundant_pair(first: RankedPhrase, second: RankedPhrase) -> bool:
    """Whether two phrases of similar frequency share two words, or one if either is a unigram."""
    first_words, second_words = first.text.split(), second.text.split()
    if len(set(first_words) & set(second_words)) < min(2, len(first_words), len(second_words)):
        return False
    lower, higher = sorted((first.document_frequency, second.document_frequency))
    return lower >= DUPLICATE_FREQUENCY_RATIO * higher
