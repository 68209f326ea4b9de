"""Builds the quiz that measures a human baseline: its study examples and its held-out trials.

Quiz logs are named by the quiz ID and refer to trials by index. Any change to the split, the
seeds, the trial selection or the hash therefore prevents existing logs from being resumed.
"""

import hashlib
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from modeltell.array_types import IndexArray
from modeltell.attribution.fitting import fit
from modeltell.attribution.results import Attribution
from modeltell.corpus.images import compute_content_hash
from modeltell.corpus.sample import Corpus, Sample
from modeltell.errors import ModeltellError
from modeltell.model_selection.folds import compute_group_ids
from modeltell.studies.train_test_split import plan_splits

MAX_EXAMPLE_SET_COUNT = 50
MAX_TRIAL_COUNT = 90
FOLD_COUNT = 5
SHUFFLE_SEED = 0
QUIZ_ID_LENGTH = 16


@dataclass(frozen=True)
class QuizTrial:
    """One question of the quiz.

    Attributes:
        sample: The held-out sample whose source the participant has to name.
        group_id: The sample's prompt group, which is the resampling unit for the intervals.
        attribution: The prediction of an attributor that was fitted without that group.
    """

    sample: Sample
    group_id: int
    attribution: Attribution


@dataclass(frozen=True)
class Quiz:
    """The material of a quiz.

    Attributes:
        id: A hash of the trials' contents and sources, which is the same after a restart.
        sources: The possible answers.
        example_sets: The labeled samples to study. A set has at most one sample per source, all
            from the same prompt if the sources share prompts.
        trials: The questions, sorted by hash.
    """

    id: str
    sources: tuple[str, ...]
    example_sets: list[list[Sample]]
    trials: list[QuizTrial]

    def get_trial_order(self, participant: str) -> list[int]:
        """Return the permutation of trial indices in which `participant` gets the questions."""
        rng = random.Random(f"{self.id}/{participant}")
        return rng.sample(range(len(self.trials)), len(self.trials))


class _TrialCandidate(NamedTuple):
    sample: Sample
    group_id: int


def build_quiz(corpus: Corpus, method: str, encoder: str | None, device: str) -> Quiz:
    """Draw trials from one fold of `corpus`, split by prompt, and study examples from the others.

    The corpus is split before any region filter, so the questions do not depend on `method`.

    Args:
        corpus: The labeled references.
        method: The method of the attributor that is fitted on the other folds for comparison.
        encoder: A directory or hub name for that attributor's pretrained weights, or None.
        device: Where its encoder runs: "auto", "cpu" or "cuda".

    Raises:
        ModeltellError: If the corpus has one source, or too few samples to split or to fit on.
    """
    if len(corpus.source_counts) < 2:
        raise ModeltellError("a quiz needs examples from at least two sources")
    plan = plan_splits(corpus, None, "prompt", FOLD_COUNT)
    split = plan.splits[0]
    candidates = _select_trial_samples(split.test, plan.test_groups[: len(split.test)])
    # Sorted by hash, so that a trial's index does not reveal its source.
    candidates.sort(key=lambda candidate: _hash_sample(candidate.sample))
    samples = [candidate.sample for candidate in candidates]
    attributions = fit(split.train, method=method, encoder=encoder, device=device).identify(samples)
    digest = hashlib.sha256(b"".join(map(_hash_sample, samples)))
    return Quiz(
        id=digest.hexdigest()[:QUIZ_ID_LENGTH],
        sources=tuple(split.train.source_counts),
        example_sets=_select_example_sets(split.train),
        trials=[
            QuizTrial(sample=sample, group_id=group_id, attribution=attribution)
            for (sample, group_id), attribution in zip(candidates, attributions, strict=True)
        ],
    )


def _hash_sample(sample: Sample) -> bytes:
    content = sample.content
    content_key = content.encode() if isinstance(content, str) else compute_content_hash(content)
    return hashlib.sha256(f"{sample.source}\0".encode() + content_key).digest()


def _select_trial_samples(test_corpus: Corpus, group_ids: IndexArray) -> list[_TrialCandidate]:
    """Select equally many samples per source, each from the least used prompt group so far."""
    candidates = [
        _TrialCandidate(sample, group_id)
        for sample, group_id in zip(test_corpus, group_ids.tolist(), strict=True)
    ]
    pools_by_source: dict[str | None, list[_TrialCandidate]] = defaultdict(list)
    for candidate in random.Random(SHUFFLE_SEED).sample(candidates, len(candidates)):
        pools_by_source[candidate.sample.source].append(candidate)
    pools = list(pools_by_source.values())
    trials_per_source = min(max(1, MAX_TRIAL_COUNT // len(pools)), *map(len, pools))

    trial_counts_by_group: Counter[int] = Counter()
    selected = []
    for _ in range(trials_per_source):
        for pool in pools:
            usage_counts = [trial_counts_by_group[candidate.group_id] for candidate in pool]
            candidate = pool.pop(usage_counts.index(min(usage_counts)))
            trial_counts_by_group[candidate.group_id] += 1
            selected.append(candidate)
    return selected


def _select_example_sets(train_corpus: Corpus) -> list[list[Sample]]:
    """Select the prompt groups that the most sources share.

    If those groups do not cover every source, combine unrelated samples, one per source.
    """
    samples = random.Random(SHUFFLE_SEED).sample(train_corpus.samples, len(train_corpus))
    group_ids = compute_group_ids(samples, np.arange(len(samples)))
    groups: dict[int, dict[str, Sample]] = defaultdict(dict)
    samples_by_source: dict[str, list[Sample]] = {
        source: [] for source in train_corpus.source_counts
    }
    for sample, group_id in zip(samples, group_ids, strict=True):
        groups[group_id].setdefault(sample.source or "", sample)
        samples_by_source[sample.source or ""].append(sample)

    largest_groups = sorted(groups.values(), key=len, reverse=True)[:MAX_EXAMPLE_SET_COUNT]
    shared_groups = [group for group in largest_groups if len(group) > 1]
    if {source for group in shared_groups for source in group} == set(samples_by_source):
        return [[group[source] for source in sorted(group)] for group in shared_groups]
    unrelated_sets = [list(row) for row in zip(*samples_by_source.values(), strict=False)]
    return unrelated_sets[:MAX_EXAMPLE_SET_COUNT]
