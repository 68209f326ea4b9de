"""`AttributionClassifier`, the scikit-learn interface of `fit` and `Attributor.identify`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from modeltell.attribution.attributor import Attributor, load
from modeltell.attribution.fitting import fit
from modeltell.corpus.input_types import SampleInputs
from modeltell.corpus.row_inputs import read_row_samples
from modeltell.corpus.sample import SampleKind
from modeltell.encoders.custom.protocol import EncoderArgument
from modeltell.errors import ModeltellError


class AttributionClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier of texts or images, for `Pipeline`, `cross_val_score` and the like.

    `X` has one raw sample per row: a `str`, a `Path`, a PIL image, an array of pixels or the bytes
    of a file. A data frame with one column is read as that column, and one with several as a table.
    Like any scikit-learn classifier it never abstains, so use `attributor_.identify` for verdicts.

    Args:
        method: The features and the classifier, as for `modeltell.fit`.
        kind: "text" or "image". By default it is inferred from `X`, where strings are texts unless
            all of them are names of image files.
        error_rate: The fraction of the matches of `attributor_` that may be wrong.
        human: The label, or a list of the labels, of human work, besides "human" and "real".
        encoder: Pretrained weights or a `CustomEncoder`, as for `modeltell.fit`.
        region: "faces" or "tiles", as for `modeltell.fit`.
        train: Overrides of a neural network's hyperparameters, as for `modeltell.fit`.
        device: Where the encoder runs: "auto", "cpu" or "cuda".

    Attributes:
        classes_: The distinct labels in ascending order, after `fit`.
        attributor_: The fitted `Attributor`, whose sources are the labels as strings.

    Example:
        >>> classifier = modeltell.AttributionClassifier()
        >>> cross_val_score(classifier, texts, labels, groups=prompts, cv=GroupKFold(5))
    """

    classes_: NDArray[Any]
    attributor_: Attributor

    def __init__(
        self,
        method: str = "default",
        *,
        kind: SampleKind | None = None,
        error_rate: float = 0.05,
        human: str | int | Iterable[str | int] = (),
        encoder: EncoderArgument = None,
        region: str | None = None,
        train: Mapping[str, float | str] | None = None,
        device: str = "auto",
    ) -> None:
        self.method = method
        self.kind = kind
        self.error_rate = error_rate
        self.human = human
        self.encoder = encoder
        self.region = region
        self.train = train
        self.device = device

    def fit(self, X: SampleInputs, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit an attributor. Unusable samples are listed in `attributor_.skipped_samples`.

        Args:
            X: The samples, one per row.
            y: Each sample's source, as a string or another class label.
            groups: A label per sample, such as its prompt. The cross-validation that calibrates
                the probabilities keeps each group in one fold.

        Returns:
            This classifier.

        Raises:
            ValueError: If `y` does not hold class labels, or the lengths differ.
            ModeltellError: In the same cases as `modeltell.fit`.

        Example:
            >>> classifier = modeltell.AttributionClassifier().fit(texts, labels, groups=prompts)
        """
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        corpus = read_row_samples(X, self.kind)
        check_consistent_length(corpus.samples, labels, groups)
        samples = [
            replace(sample, source=str(label)) for sample, label in zip(corpus, labels, strict=True)
        ]
        if groups is not None:
            samples = [
                replace(sample, columns={**sample.columns, "parent": f"group {group}"})
                for sample, group in zip(samples, column_or_1d(groups), strict=True)
            ]
        human: Any = [self.human] if np.isscalar(self.human) else self.human
        self.attributor_ = fit(
            corpus.with_samples(samples),
            method=self.method,
            error_rate=self.error_rate,
            human=[str(label) for label in human],
            encoder=self.encoder,
            region=self.region,
            train=self.train,
            device=self.device,
        )
        self.classes_ = np.unique(labels)
        return self

    def predict_proba(self, X: SampleInputs) -> NDArray[np.float64]:
        """Return the calibrated probability of each class. A blank sample gets equal ones.

        Args:
            X: The samples, one per row.

        Returns:
            An array of shape (sample_count, class_count), with columns in the order of `classes_`.

        Raises:
            NotFittedError: If `fit` has not been called.
            ModeltellError: If a sample cannot be read.

        Example:
            >>> confidences = classifier.predict_proba(texts).max(axis=1)
        """
        check_is_fitted(self)
        results = self.attributor_.identify(read_row_samples(X, self.attributor_.kind))
        sources = [str(label) for label in self.classes_]
        probabilities = np.ones((len(results), len(sources)))
        for row, result in enumerate(results):
            if result.verdict == "error":
                raise ModeltellError(result.reason or "unreadable").add_prefix(f"X[{row}]: ")
            if result.probabilities:
                probabilities[row] = [result.probabilities[source] for source in sources]
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))

    def predict(self, X: SampleInputs) -> NDArray[Any]:
        """Return each sample's most probable class, even where the verdict would not be a match.

        Args:
            X: The samples, one per row.

        Returns:
            An array of shape (sample_count,), with values from `classes_`.

        Raises:
            NotFittedError: If `fit` has not been called.
            ModeltellError: If a sample cannot be read.

        Example:
            >>> accuracy = (classifier.predict(texts) == labels).mean()
        """
        class_indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[class_indices])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Store the attributor as a .tell file, because its runtime cannot be pickled."""
        state = dict(super().__getstate__())
        if "attributor_" in state:
            with TemporaryDirectory() as directory:
                path = Path(directory, "attributor.tell")
                self.attributor_.save(path)
                state["attributor_"] = (path.read_bytes(), self.attributor_.skipped_samples)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "attributor_" in state:
            content, skipped_samples = state["attributor_"]
            with TemporaryDirectory() as directory:
                path = Path(directory, "attributor.tell")
                path.write_bytes(content)
                attributor = load(path, encoder=self.encoder, device=self.device)
            self.attributor_ = replace(attributor, skipped_samples=skipped_samples)
