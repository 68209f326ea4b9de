"""The deanonymization attacks of an audit: classifiers that fit references and score queries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from modeltell.array_types import BoolArray, FloatArray
from modeltell.attribution.fitting import fit
from modeltell.attribution.methods.registry import METHODS
from modeltell.corpus.sample import Corpus
from modeltell.encoders.base import Encoder
from modeltell.encoders.image.clip import DEFAULT_IMAGE_MODEL_NAME
from modeltell.encoders.text.ngrams import RawStyleNgramEncoder
from modeltell.errors import ModeltellError
from modeltell.studies.arena.audit.dataset import AuditDataset
from modeltell.studies.arena.audit.embeddings import embed_corpus
from modeltell.studies.arena.audit.labeled_embeddings import compute_centroid_scores

CENTROID_METHOD = "centroid"
PRECOMPUTED_EMBEDDINGS_NAME = "your own vectors"
PRECOMPUTED_EMBEDDINGS_MESSAGE = "precomputed vectors are not available for transformed samples"
# Probabilities are clipped to this minimum, which keeps their logarithms finite.
MIN_PROBABILITY = 1e-300

# The masks of some references and of the queries that are scored against them.
ReferenceQuerySplit = tuple[BoolArray, BoolArray]
# Maps those two masks to scores of shape (selected queries, models).
SplitScorer = Callable[[BoolArray, BoolArray], FloatArray]


@dataclass(frozen=True)
class AttackScores:
    """The results of several attack methods.

    Attributes:
        scores_by_method: The scores of each method that ran, of shape (queries, models). A higher
            score means a more likely model.
        errors_by_method: The error message of each method that failed.
    """

    scores_by_method: dict[str, FloatArray]
    errors_by_method: dict[str, str]


@dataclass(frozen=True)
class AttackRunner:
    """Runs attack methods on splits of a dataset.

    Attributes:
        dataset: The samples.
        embeddings: The embeddings of the untransformed samples, of shape (samples, dimensions).
        embedding_name: The name of the embeddings in the report.
        encoder: The encoder that computed `embeddings`, or None if they are precomputed.
        device: The device on which the fitted methods run.
        centroid_error: The reason why the centroid method's image encoder is unavailable, if it is.
            `encoder` is then the default method's, and the centroid method does not run.
    """

    dataset: AuditDataset
    embeddings: FloatArray
    embedding_name: str
    encoder: Encoder | None
    device: str
    centroid_error: str | None = None

    def run_attacks(
        self,
        methods: Sequence[str],
        splits: Sequence[ReferenceQuerySplit],
        transformed_corpus: Corpus | None = None,
    ) -> AttackScores:
        """Score every query with each method.

        Args:
            methods: `CENTROID_METHOD`, or names of methods of `fit`.
            splits: The splits to fit and score. Their queries must partition the dataset's.
            transformed_corpus: A transformed version of the dataset's corpus to use in its place.
        """
        scores_by_method, errors_by_method = {}, {}
        if self.centroid_error is not None and CENTROID_METHOD in methods:
            errors_by_method[CENTROID_METHOD] = self.centroid_error
        for method in methods:
            if method in errors_by_method:
                continue
            try:
                scorer = self._create_scorer(method, transformed_corpus)
                scores_by_method[method] = self._score_splits(scorer, splits)
            except ModeltellError as error:
                errors_by_method[method] = str(error)
        return AttackScores(scores_by_method, errors_by_method)

    def _create_scorer(self, method: str, transformed_corpus: Corpus | None) -> SplitScorer:
        if method != CENTROID_METHOD:
            return partial(self._fit_and_score, method, transformed_corpus or self.dataset.corpus)
        if transformed_corpus is None:
            embeddings = self.embeddings
        elif self.encoder is None:
            raise ModeltellError(PRECOMPUTED_EMBEDDINGS_MESSAGE)
        else:
            embeddings = embed_corpus(self.encoder, transformed_corpus)
        samples = self.dataset.label_embeddings(embeddings)

        def score_by_centroids(is_reference: BoolArray, is_query: BoolArray) -> FloatArray:
            return compute_centroid_scores(samples[is_reference], samples[is_query])

        return score_by_centroids

    def _score_splits(
        self, scorer: SplitScorer, splits: Sequence[ReferenceQuerySplit]
    ) -> FloatArray:
        dataset = self.dataset
        scores = np.empty((int(dataset.is_query.sum()), len(dataset.models)))
        for is_reference, is_query in splits:
            missing_labels = np.setdiff1d(dataset.labels, dataset.labels[is_reference])
            if len(missing_labels):
                raise ModeltellError(
                    f"{dataset.models[missing_labels[0]]} would have no references"
                )
            scores[is_query[dataset.is_query]] = scorer(is_reference, is_query)
        return scores

    def _fit_and_score(
        self, method: str, corpus: Corpus, is_reference: BoolArray, is_query: BoolArray
    ) -> FloatArray:
        """Return an attributor's log-probabilities, which are uniform where it gives none."""
        models = self.dataset.models
        attributor = fit(corpus.filter_by_mask(is_reference), method=method, device=self.device)
        uniform_probabilities = dict.fromkeys(models, 1 / len(models))
        probabilities = [
            [(attribution.probabilities or uniform_probabilities)[model] for model in models]
            for attribution in attributor.identify(corpus.filter_by_mask(is_query))
        ]
        return np.log(np.maximum(probabilities, MIN_PROBABILITY))


def create_attack_runner(
    dataset: AuditDataset,
    precomputed_embeddings: FloatArray | None,
    *,
    use_centroid_method: bool,
    encoder_name: str | None,
    device: str,
) -> AttackRunner:
    """Embed the dataset, and return a runner for it.

    The embeddings are the first available of: the precomputed ones, a text's n-grams, those of the
    centroid method's CLIP or SigLIP encoder if that method runs, and those of the default method.

    Raises:
        ModeltellError: The encoder `encoder_name` cannot be used.
    """
    kind = dataset.corpus.kind

    def embed_dataset(encoder: Encoder, name: str, error: str | None = None) -> AttackRunner:
        return AttackRunner(
            dataset=dataset,
            embeddings=embed_corpus(encoder, dataset.corpus),
            embedding_name=name,
            encoder=encoder,
            device=device,
            centroid_error=error,
        )

    if precomputed_embeddings is not None:
        return AttackRunner(
            dataset=dataset,
            embeddings=precomputed_embeddings,
            embedding_name=PRECOMPUTED_EMBEDDINGS_NAME,
            encoder=None,
            device=device,
        )
    if kind == "text":
        # Voters see responses as the models wrote them, so typography and layout are evidence.
        return embed_dataset(RawStyleNgramEncoder(), "n-gram vectors")
    centroid_error = None
    if use_centroid_method:
        try:
            encoder = METHODS[kind][CENTROID_METHOD].create_encoder(encoder_name, device)
            return embed_dataset(encoder, encoder_name or DEFAULT_IMAGE_MODEL_NAME)
        except ModeltellError as error:
            if encoder_name:
                raise
            centroid_error = str(error)
    encoder = METHODS[kind]["default"].create_encoder(None, device)
    return embed_dataset(encoder, "texture vectors", centroid_error)
