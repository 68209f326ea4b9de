"""Evaluation of an arena's defenses against an adaptive adversary.

The adversary knows each defense. It refits its methods if the defense changes its references, and
uses the most accurate one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil

import numpy as np
from PIL import Image, ImageOps

from modeltell.array_types import BoolArray, FloatArray
from modeltell.corpus.sample import Corpus, LazyTransformedImage, SampleKind
from modeltell.encoders.base import encode_batches
from modeltell.encoders.image.simhash import SimHashEncoder
from modeltell.messages import Message
from modeltell.model_selection.folds import make_folds
from modeltell.numerics.sampling import shuffle_within_groups
from modeltell.studies.arena.audit.attacks import (
    CENTROID_METHOD,
    PRECOMPUTED_EMBEDDINGS_MESSAGE,
    AttackRunner,
    ReferenceQuerySplit,
)
from modeltell.studies.arena.audit.dataset import AuditDataset
from modeltell.studies.arena.audit.labeled_embeddings import (
    NO_PROMPT_INDEX,
    compute_prompt_model_ids,
)
from modeltell.studies.arena.audit.separability import SeparabilityAnalysis
from modeltell.studies.arena.simulation.attack_cost import AttackCost, AttackCostEstimator
from modeltell.studies.bootstrap import Estimate, estimate_proportion
from modeltell.transforms.images import compress_jpeg
from modeltell.transforms.registry import apply_transform_chain

NO_DEFENSE = "none"
DEFENSES_BY_KIND: dict[SampleKind, tuple[str, ...]] = {
    "image": ("rotate", "retire", "limit", "level", "cap", "screen"),
    "text": ("rotate", "retire", "limit", "strip", "cap", "screen"),
}
# The defenses that do not transform the samples, and so do not need their content.
CONTENT_FREE_DEFENSES = ("rotate", "retire", "limit", "cap", "screen")

ROTATION_FOLD_COUNT = 3
GENERATION_LIMIT_SEED = 0
NORMALIZED_JPEG_QUALITY = 90
STRIP_TRANSFORM_CHAIN = "strip-markdown+flatten"

PROMPTS_REQUIRED_MESSAGE = "needs two prompts or more"
REPEATS_REQUIRED_MESSAGE = "needs several samples per prompt and model"


@dataclass(frozen=True)
class DefenseConfig:
    """The parameters of the defenses.

    Attributes:
        retired_prompt_fraction: The fraction of the ranked prompts that "retire" removes.
        max_generations_per_prompt: The samples per prompt and model that "limit" shows.
        max_votes_per_voter: The votes per account that "cap" allows.
    """

    retired_prompt_fraction: float
    max_generations_per_prompt: int
    max_votes_per_voter: int


@dataclass(frozen=True)
class DefenseResult:
    """The adversary's performance under one defense.

    If the defense could not be evaluated, `method`, `accuracy` and `cost` are None.

    Attributes:
        name: The defense's name, as in the argument `defences` of `audit`.
        description: The defense and its parameters, in words.
        method: The most accurate attack method under the defense.
        accuracy: That method's top-1 accuracy, with its 95% confidence interval.
        cost: Its simulated cost of moving the median model up one rank, or None if the audit has
            too few test samples.
        accuracy_by_method: The top-1 accuracy of every method that ran.
        note: The reason why a result is missing, or another remark.
    """

    name: str
    description: str
    method: str | None = None
    accuracy: Estimate | None = None
    cost: AttackCost | None = None
    accuracy_by_method: dict[str, float] = field(default_factory=dict)
    note: str | None = None


@dataclass(frozen=True)
class DefenseEvaluator:
    """Evaluates defenses by name.

    Attributes:
        attack_runner: Refits the attack methods.
        baseline_scores: Each method's scores without a defense, of shape (queries, models).
        separability: The ranking of the prompts, if there is one.
        config: The parameters of the defenses.
        cost_estimator: Converts an accuracy to the cost of an attack.
    """

    attack_runner: AttackRunner
    baseline_scores: Mapping[str, FloatArray]
    separability: SeparabilityAnalysis | None
    config: DefenseConfig
    cost_estimator: AttackCostEstimator

    @property
    def dataset(self) -> AuditDataset:
        return self.attack_runner.dataset

    @cached_property
    def retired_prompts(self) -> tuple[str, ...]:
        """The prompts with the highest distinguishability. At least one ranked prompt remains."""
        ranking = self.separability.prompts if self.separability else ()
        # Rounding first prevents floating-point error from raising the ceiling by one.
        requested_count = ceil(round(self.config.retired_prompt_fraction * len(ranking), 9))
        return tuple(entry.prompt for entry in ranking[: min(requested_count, len(ranking) - 1)])

    def evaluate_defense(self, name: str) -> DefenseResult:
        """Evaluate `NO_DEFENSE` or one of `DEFENSES_BY_KIND`."""
        evaluators = {
            NO_DEFENSE: self._evaluate_no_defense,
            "rotate": self._evaluate_prompt_rotation,
            "retire": self._evaluate_prompt_retirement,
            "limit": self._evaluate_generation_limit,
            "level": self._evaluate_image_normalization,
            "strip": self._evaluate_format_stripping,
            "cap": self._evaluate_vote_cap,
            "screen": self._evaluate_voter_screening,
        }
        return evaluators[name](name)

    def _evaluate_no_defense(self, name: str) -> DefenseResult:
        return self._evaluate_scores(name, "No defence", self.baseline_scores)

    def _evaluate_prompt_rotation(self, name: str) -> DefenseResult:
        """Cross-validate over prompts, so that no query's prompt has references."""
        dataset, description = self.dataset, "Rotate prompts"
        if len(dataset.prompt_names) < 2:
            return DefenseResult(name, description, note=PROMPTS_REQUIRED_MESSAGE)
        groups = dataset.groups
        if not np.isin(groups[dataset.is_query], groups[dataset.is_reference]).any():
            note = "no effect, because the test prompts are already unseen"
            return self._evaluate_scores(name, description, self.baseline_scores, note=note)
        splits = [
            (dataset.is_reference & ~fold.test_mask, dataset.is_query & fold.test_mask)
            for fold in make_folds(groups, groups, dataset.labels, ROTATION_FOLD_COUNT)
            if (dataset.is_query & fold.test_mask).any()
        ]
        return self._refit_and_evaluate(name, description, splits)

    def _evaluate_prompt_retirement(self, name: str) -> DefenseResult:
        """Test on the remaining prompts. The adversary keeps its references and does not refit."""
        dataset, description = self.dataset, "Retire the most revealing prompts"
        retired_prompts = set(self.retired_prompts)
        if not retired_prompts:
            note = PROMPTS_REQUIRED_MESSAGE if self.separability else REPEATS_REQUIRED_MESSAGE
            return DefenseResult(name, description, note=note)
        description += f" ({len(retired_prompts):,})"
        retired_indices = [
            index for index, prompt in enumerate(dataset.prompt_names) if prompt in retired_prompts
        ]
        is_remaining = ~np.isin(dataset.prompt_indices[dataset.is_query], retired_indices)
        if is_remaining.all() or not is_remaining.any():
            note = "needs test samples of both the retired and the remaining prompts"
            return DefenseResult(name, description, note=note)
        return self._evaluate_scores(
            name, description, self.baseline_scores, query_selection=is_remaining
        )

    def _evaluate_generation_limit(self, name: str) -> DefenseResult:
        """Refit on a random subsample of the references of each prompt-model pair."""
        dataset, limit = self.dataset, self.config.max_generations_per_prompt
        description = f"Limit generations to {limit:,} per prompt and model"
        if not dataset.has_known_prompts:
            return DefenseResult(name, description, note=REPEATS_REQUIRED_MESSAGE)
        prompt_indices = dataset.prompt_indices[dataset.is_reference]
        pair_ids = compute_prompt_model_ids(dataset.labels[dataset.is_reference], prompt_indices)
        is_within_limit = shuffle_within_groups(pair_ids, GENERATION_LIMIT_SEED) < limit
        is_shown = is_within_limit | (prompt_indices == NO_PROMPT_INDEX)
        if is_shown.all():
            note = "no effect, because the references are already within the limit"
            return self._evaluate_scores(name, description, self.baseline_scores, note=note)
        is_reference = dataset.is_reference.copy()
        is_reference[dataset.is_reference] = is_shown
        return self._refit_and_evaluate(name, description, [(is_reference, dataset.is_query)])

    def _evaluate_image_normalization(self, name: str) -> DefenseResult:
        dataset, description = self.dataset, "Level size and format"
        if not self._can_score_transformed_samples():
            return DefenseResult(name, description, note=PRECOMPUTED_EMBEDDINGS_MESSAGE)
        image_size = _compute_smallest_image_size(
            dataset.corpus.filter_by_mask(dataset.is_reference)
        )
        return self._refit_and_evaluate(
            name,
            f"{description} ({image_size} px, JPEG {NORMALIZED_JPEG_QUALITY})",
            splits=[(dataset.is_reference, dataset.is_query)],
            transformed_corpus=normalize_size_and_format(dataset.corpus, image_size),
        )

    def _evaluate_format_stripping(self, name: str) -> DefenseResult:
        dataset, description = self.dataset, "Strip text formatting"
        if not self._can_score_transformed_samples():
            return DefenseResult(name, description, note=PRECOMPUTED_EMBEDDINGS_MESSAGE)
        return self._refit_and_evaluate(
            name,
            description,
            splits=[(dataset.is_reference, dataset.is_query)],
            transformed_corpus=apply_transform_chain(dataset.corpus, STRIP_TRANSFORM_CHAIN),
        )

    def _evaluate_vote_cap(self, name: str) -> DefenseResult:
        cap = self.config.max_votes_per_voter
        description = f"Cap each voter at {cap:,} votes"
        return self._evaluate_scores(
            name, description, self.baseline_scores, max_votes_per_account=cap
        )

    def _evaluate_voter_screening(self, name: str) -> DefenseResult:
        return self._evaluate_scores(
            name, "Screen the voters", self.baseline_scores, evade_screening=True
        )

    def _can_score_transformed_samples(self) -> bool:
        """Return False if the only attack is the centroid method on precomputed embeddings."""
        has_encoder = self.attack_runner.encoder is not None
        return has_encoder or list(self.baseline_scores) != [CENTROID_METHOD]

    def _refit_and_evaluate(
        self,
        name: str,
        description: str,
        splits: Sequence[ReferenceQuerySplit],
        transformed_corpus: Corpus | None = None,
    ) -> DefenseResult:
        methods = list(self.baseline_scores)
        results = self.attack_runner.run_attacks(methods, splits, transformed_corpus)
        failure_parts = [
            part
            for method, error in results.errors_by_method.items()
            for part in ("; ", f"{method} did not run: ", error)
        ]
        note = Message(tuple(failure_parts[1:])) or None
        if not results.scores_by_method:
            return DefenseResult(name, description, note=note)
        return self._evaluate_scores(name, description, results.scores_by_method, note=note)

    def _evaluate_scores(
        self,
        name: str,
        description: str,
        scores_by_method: Mapping[str, FloatArray],
        *,
        query_selection: BoolArray | slice = slice(None),
        max_votes_per_account: int | None = None,
        evade_screening: bool = False,
        note: str | None = None,
    ) -> DefenseResult:
        """Find the most accurate method on the selected queries, and simulate its attack."""
        dataset = self.dataset
        sample_indices = np.flatnonzero(dataset.is_query)[query_selection]
        labels = dataset.labels[sample_indices]
        predictions_by_method = {
            method: scores[query_selection].argmax(axis=1)
            for method, scores in scores_by_method.items()
        }
        accuracy_by_method = {
            method: float((predictions == labels).mean())
            for method, predictions in predictions_by_method.items()
        }
        best_method = max(accuracy_by_method, key=lambda method: accuracy_by_method[method])
        predictions = predictions_by_method[best_method]
        accuracy = estimate_proportion(dataset.groups[sample_indices], predictions == labels)
        return DefenseResult(
            name=name,
            description=description,
            method=best_method,
            accuracy=accuracy,
            cost=self.cost_estimator.estimate_cost(accuracy, max_votes_per_account, evade_screening)
            if accuracy
            else None,
            accuracy_by_method=accuracy_by_method,
            note=note,
        )


def normalize_size_and_format(corpus: Corpus, image_size: int) -> Corpus:
    """Lazily center-crop and resize each image to an `image_size` square, and JPEG-compress it."""

    def normalize_image(image: Image.Image) -> Image.Image:
        square = ImageOps.fit(image, (image_size, image_size), Image.Resampling.BICUBIC)
        return compress_jpeg(square, NORMALIZED_JPEG_QUALITY)

    # The name is part of the cache key of each transformed image.
    transform_name = f"level:{image_size}:{NORMALIZED_JPEG_QUALITY}"
    return corpus.with_samples(
        replace(sample, content=LazyTransformedImage(sample.image, transform_name, normalize_image))
        for sample in corpus
    )


def _compute_smallest_image_size(corpus: Corpus) -> int:
    """Return the minimum over the models of the median shorter side of their images, in pixels."""
    batches = encode_batches(SimHashEncoder(), corpus, lambda _, batch: batch.input_sizes)
    image_sizes = np.concatenate(list(batches))
    sources = np.array([sample.source for sample in corpus])
    return int(min(np.median(image_sizes[sources == source]) for source in corpus.source_counts))
