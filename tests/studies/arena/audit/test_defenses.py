"""The adversary's choice of method under a defense, and the normalization of images."""

import numpy as np
from PIL import Image

from modeltell import Corpus, Sample
from modeltell.corpus.images import load_image
from modeltell.studies.arena.audit.attacks import create_attack_runner
from modeltell.studies.arena.audit.dataset import build_audit_dataset
from modeltell.studies.arena.audit.defenses import (
    DefenseConfig,
    DefenseEvaluator,
    normalize_size_and_format,
)
from modeltell.studies.arena.audit.loader import load_audit_inputs
from modeltell.studies.arena.audit.separability import compute_separability
from modeltell.studies.arena.simulation.attack_cost import AttackCostEstimator, build_leaderboard
from tests.helpers.audit_embeddings import SEPARABLE_PROMPTS, make_audit_embeddings
from tests.helpers.vote_logs import make_confusion_counts


def test_adversary_switches_to_the_best_method_under_a_defense():
    table, embeddings = make_audit_embeddings()
    inputs = load_audit_inputs(table, None, embeddings, None)
    dataset = build_audit_dataset(inputs.corpus, None, inputs.embeddings)
    runner = create_attack_runner(
        dataset, inputs.embeddings, use_centroid_method=True, encoder_name=None, device="cpu"
    )
    samples = dataset.label_embeddings(inputs.embeddings)
    references, queries = samples[dataset.is_reference], samples[dataset.is_query]
    separability = compute_separability(
        references, queries, {}, dataset.models, dataset.prompt_names, tau=0.5
    )

    def make_scores(correct_prompts):
        """Return scores that are correct for exactly the queries of `correct_prompts`."""
        is_correct = np.isin(dataset.prompt_names, correct_prompts)[queries.prompt_indices]
        return np.eye(4)[np.where(is_correct, queries.labels, (queries.labels + 1) % 4)]

    # Of 12 prompts, "retire" removes the 3 separable ones.
    scores_by_method = {
        "separable": make_scores([*SEPARABLE_PROMPTS, "dull 0"]),
        "inseparable": make_scores(["dull 0", "dull 1", "dull 2"]),
    }
    config = DefenseConfig(
        retired_prompt_fraction=0.25,
        max_generations_per_prompt=1,
        max_votes_per_voter=20,
    )
    confusion = make_confusion_counts(0.5)
    cost_estimator = AttackCostEstimator(confusion, build_leaderboard(None, list(confusion)))
    evaluator = DefenseEvaluator(runner, scores_by_method, separability, config, cost_estimator)

    undefended, defended = evaluator.evaluate_defense("none"), evaluator.evaluate_defense("retire")

    assert undefended.accuracy_by_method == {"separable": 4 / 12, "inseparable": 3 / 12}
    assert (undefended.method, undefended.accuracy.value) == ("separable", 4 / 12)
    assert defended.accuracy_by_method == {"separable": 1 / 9, "inseparable": 3 / 9}
    assert (defended.method, defended.accuracy.value) == ("inseparable", 3 / 9)


def test_normalize_size_and_format_gives_one_size():
    images = [Image.new("RGB", size, "red") for size in ((90, 40), (200, 300))]
    corpus = Corpus("image", tuple(Sample("id", image) for image in images))

    normalized_corpus = normalize_size_and_format(corpus, 40)

    assert {load_image(sample.image).size for sample in normalized_corpus} == {(40, 40)}
