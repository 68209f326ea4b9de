"""Detection of shortcuts: trivial features of the references that predict their source.

Each feature, such as the text length or the file format, is evaluated with a cross-validated
categorical naive Bayes classifier.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import IndexArray
from modeltell.attribution.data.references import ReferenceSet
from modeltell.attribution.diagnostics.shortcut_features import (
    extract_image_shortcut_features,
    extract_text_shortcut_features,
    extract_wrapping_feature,
)
from modeltell.encoders.base import Encoder
from modeltell.encoders.text.ngrams import NgramEncoder
from modeltell.model_selection.folds import Fold

MAX_SAMPLE_COUNTS = {"text": 4000, "image": 1500}
MIN_SAMPLES_PER_SOURCE = 12
TIE_TOLERANCE = 1e-5
MARGIN_STANDARD_ERRORS = 3
MIN_RELATIVE_ACCURACY_GAIN = 0.3  # as a fraction of the attributor's gain over chance accuracy
# A feature leaks a source if it identifies the source with this recall and precision.
MIN_LEAK_RECALL = 0.75
MIN_LEAK_PRECISION = 0.9
MAX_LISTED_SOURCE_COUNT = 5

COMBINED_FEATURE_NAME = "all together"
NOTE_SUBJECTS_AND_HINTS = {
    "file format": ("File format", "get every source's pictures in one format"),
    "pixel size": ("Pixel size", "generate or resize every source's pictures to one size"),
    "JPEG tables": ("JPEG quality", "save every source's originals with the same JPEG settings"),
    "length": ("Text length", "ask every source for the same length, or cut the texts to one"),
    "markdown": ("Markdown", "strip it from the references, unless your samples keep theirs"),
    "line wrapping": ("Line wrapping", "unwrap the references, or use the default method"),
    "special tokens": ("A leftover special token", "remove such tokens from the references"),
    "self-naming": ("A model naming itself", "remove such sentences from the references"),
    COMBINED_FEATURE_NAME: (
        "A mix of trivial cues",
        "give every source the same instructions and processing",
    ),
}


@dataclass(frozen=True)
class Shortcut:
    """How well one trivial feature predicts the source of the references.

    Attributes:
        cue: The name of the feature, such as "length", or "all together" for their combination.
        accuracy: The out-of-fold balanced accuracy of a classifier that uses only this feature.
        chance: The accuracy of random guessing, which is 1 divided by the number of sources.
        margin: Three standard errors of the accuracy of random guessing.
        gives_away: The sources that the feature identifies with high recall and precision.
    """

    cue: str
    accuracy: float
    chance: float
    margin: float
    gives_away: tuple[str, ...] = ()


def measure_shortcuts(
    references: ReferenceSet, encoder: Encoder | None = None
) -> tuple[Shortcut, ...]:
    """Return one `Shortcut` per feature and one for their combination, or none for one source.

    Line wrapping is a feature only for an `encoder` that does not canonicalize texts.
    """
    corpus, sources = references.corpus, references.sources
    if len(sources) < 2:
        return ()
    indices = _subsample_by_class(references.labels, MAX_SAMPLE_COUNTS[corpus.kind])
    samples, labels = [corpus.samples[index] for index in indices], references.labels[indices]
    folds = [
        Fold(test_mask=fold.test_mask[indices], excluded_mask=fold.excluded_mask[indices])
        for fold in references.folds
    ]
    if corpus.kind == "text":
        texts = [sample.text for sample in samples]
        features = extract_text_shortcut_features(texts, sources)
        if not (encoder is None or isinstance(encoder, NgramEncoder)):
            features |= extract_wrapping_feature(texts)
    else:
        features = extract_image_shortcut_features(sample.image for sample in samples)

    shortcuts = []
    combined_scores = np.zeros((len(indices), len(sources)), np.float32)
    for feature_name, columns in features.items():
        scores = np.zeros_like(combined_scores)
        for column in columns:
            scores += _compute_naive_bayes_scores(column, labels, len(sources), folds)
        shortcuts.append(_evaluate_scores(feature_name, scores, labels, sources))
        combined_scores += scores
    return (*shortcuts, _evaluate_scores(COMBINED_FEATURE_NAME, combined_scores, labels, sources))


def build_shortcut_notes(shortcuts: Sequence[Shortcut], accuracy: float) -> list[str]:
    """Return a note per shortcut that leaks a source or explains much of the `accuracy`.

    `accuracy` is the attributor's balanced accuracy. The combination of all features gets a note
    only if no single feature does.
    """
    notes_by_feature = {}
    for shortcut in shortcuts:
        if note := _format_note(shortcut, accuracy):
            notes_by_feature[shortcut.cue] = note
    if len(notes_by_feature) > 1:
        notes_by_feature.pop(COMBINED_FEATURE_NAME, None)
    return list(notes_by_feature.values())


def _format_note(shortcut: Shortcut, attributor_accuracy: float) -> str | None:
    subject, hint = NOTE_SUBJECTS_AND_HINTS[shortcut.cue]
    accuracy_gain = shortcut.accuracy - shortcut.chance
    if accuracy_gain <= shortcut.margin:
        return None
    if accuracy_gain >= MIN_RELATIVE_ACCURACY_GAIN * (attributor_accuracy - shortcut.chance):
        return (
            f"{subject} alone tells the source of {shortcut.accuracy:.0%} of the references "
            f"(chance is {shortcut.chance:.0%}), so verdicts may rest on it: {hint}."
        )
    if not shortcut.gives_away:
        return None
    source_list = ", ".join(shortcut.gives_away[:MAX_LISTED_SOURCE_COUNT])
    omitted_count = len(shortcut.gives_away) - MAX_LISTED_SOURCE_COUNT
    if omitted_count > 0:
        source_list += f" and {omitted_count} more"
    return f"{subject} alone gives away {source_list}, so verdicts may rest on it: {hint}."


def _subsample_by_class(labels: IndexArray, max_sample_count: int) -> IndexArray:
    """Return the indices of a random subsample with the same size limit for every class."""
    class_count = labels.max() + 1
    max_class_size = max(MIN_SAMPLES_PER_SOURCE, max_sample_count // class_count)
    permutation = np.random.default_rng(0).permutation(len(labels))
    permuted_labels = labels[permutation]
    return np.concatenate(
        [permutation[permuted_labels == label][:max_class_size] for label in range(class_count)]
    )


def _compute_naive_bayes_scores(
    column: Sequence[Hashable], labels: IndexArray, class_count: int, folds: Sequence[Fold]
) -> NDArray[np.float32]:
    """Return the out-of-fold scores `log(P(category | class) / P(category))`.

    `P(category)` is the mean frequency over the classes, and also smooths each class's frequencies
    with the weight of one sample. A category that is None or absent from the training rows scores
    zero. The result has the shape (sample_count, class_count).
    """
    code_by_category: dict[Hashable, int] = {}
    codes = np.array(
        [code_by_category.setdefault(category, len(code_by_category)) for category in column]
    )
    has_category = np.array([category is not None for category in column])
    scores = np.zeros((len(codes), class_count), np.float32)
    for fold in folds:
        train_mask = has_category & ~fold.excluded_mask
        counts = np.zeros((len(code_by_category), class_count), np.float32)
        np.add.at(counts, (codes[train_mask], labels[train_mask]), 1)
        class_sizes = counts.sum(axis=0)
        frequencies = counts / np.maximum(class_sizes, 1)
        marginals = frequencies.sum(axis=1) / max(1, np.count_nonzero(class_sizes))

        test_mask = has_category & fold.test_mask & (marginals[codes] > 0)
        test_codes = codes[test_mask]
        scaled_counts = counts[test_codes] / marginals[test_codes, None]
        scores[test_mask] = np.log((scaled_counts + 1) / (class_sizes + 1))
    return scores


def _evaluate_scores(
    feature_name: str, scores: NDArray[np.float32], labels: IndexArray, sources: Sequence[str]
) -> Shortcut:
    """Compute the class-balanced metrics of the classifier that predicts the highest score.

    A tie is split evenly between the classes, so a constant feature has exactly chance accuracy.
    """
    is_predicted = scores >= scores.max(axis=1, keepdims=True) - TIE_TOLERANCE
    class_sizes = np.bincount(labels)
    votes = is_predicted / (is_predicted.sum(axis=1) * class_sizes[labels])[:, None]
    recalls = np.bincount(labels, votes[np.arange(len(labels)), labels])
    is_leaked = (recalls >= MIN_LEAK_RECALL) & (recalls >= MIN_LEAK_PRECISION * votes.sum(axis=0))
    chance_accuracy = 1 / len(sources)
    recall_sum_std = np.sqrt(chance_accuracy * (1 - chance_accuracy) * np.sum(1 / class_sizes))
    return Shortcut(
        cue=feature_name,
        accuracy=float(recalls.mean()),
        chance=chance_accuracy,
        margin=float(MARGIN_STANDARD_ERRORS * chance_accuracy * recall_sum_std),
        gives_away=tuple(sources[label] for label in np.flatnonzero(is_leaked).tolist()),
    )
