"""The `audit` study: deanonymization accuracy, rigging cost and defenses for an arena's models."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from modeltell.array_types import FloatArray
from modeltell.attribution.methods.registry import METHODS
from modeltell.corpus.input_types import CorpusInput
from modeltell.corpus.sample import Sample, SampleKind
from modeltell.encoders.devices import check_device
from modeltell.errors import ModeltellError
from modeltell.messages import Message, Parameter
from modeltell.studies.arena.audit.attacks import (
    CENTROID_METHOD,
    AttackRunner,
    AttackScores,
    create_attack_runner,
)
from modeltell.studies.arena.audit.dataset import AuditDataset, build_audit_dataset
from modeltell.studies.arena.audit.defenses import (
    CONTENT_FREE_DEFENSES,
    DEFENSES_BY_KIND,
    NO_DEFENSE,
    DefenseConfig,
    DefenseEvaluator,
    DefenseResult,
)
from modeltell.studies.arena.audit.detection import (
    TargetDetectionResults,
    compute_centroid_similarities,
    evaluate_one_vs_rest,
    evaluate_target_only,
)
from modeltell.studies.arena.audit.embeddings import EmbeddingsInput
from modeltell.studies.arena.audit.labeled_embeddings import (
    LabeledEmbeddings,
    compute_centroid_scores,
)
from modeltell.studies.arena.audit.learning_curve import LearningCurvePoint, compute_learning_curve
from modeltell.studies.arena.audit.loader import AuditInputs, load_audit_inputs
from modeltell.studies.arena.audit.recommendation import Recommendation, recommend_defenses
from modeltell.studies.arena.audit.separability import (
    PromptProjection,
    SeparabilityAnalysis,
    compute_prompt_projection,
    compute_separability,
)
from modeltell.studies.arena.ratings.vote_log import VoteLog, read_votes
from modeltell.studies.arena.simulation.adversary import match_model_names
from modeltell.studies.arena.simulation.attack_cost import (
    SYNTHETIC_ARENA_DESCRIPTION,
    AttackCostEstimator,
    build_leaderboard,
)
from modeltell.studies.base import EXCLUDE_FROM_JSON, Report
from modeltell.studies.bootstrap import Estimate
from modeltell.studies.evaluation.confused_pairs import ConfusedPair, find_confused_pairs
from modeltell.studies.metrics import compute_confusion_matrix, compute_top_k_accuracy
from modeltell.utils.validation import check_choice, check_open_unit_interval, check_range

DEFAULT_ATTACK_METHODS: dict[SampleKind, tuple[str, ...]] = {
    "image": ("default", "thorough", CENTROID_METHOD),
    "text": ("default", CENTROID_METHOD),
}


@dataclass(frozen=True)
class AuditAttackResult:
    """The performance of one attack method without a defense.

    Attributes:
        method: The method's name.
        top: The top-1, top-2, ... accuracies, up to top-5, with 95% confidence intervals from a
            cluster bootstrap over prompts.
        confusion: The counts of test samples, in the form `{true: {predicted: count}}`.
        pairs: The pairs of models that are confused most often or belong to one family.
        one_vs_rest: The method's performance as a detector of each single model.
    """

    method: str
    top: tuple[Estimate, ...]
    confusion: dict[str, dict[str, int]]
    pairs: tuple[ConfusedPair, ...]
    one_vs_rest: TargetDetectionResults


@dataclass(frozen=True)
class Audit(Report):
    """The result of `audit`.

    Attributes:
        corpus_name: The name of the corpus.
        models: The audited models, sorted.
        prompt_count: The number of distinct prompts.
        reference_count: The number of samples that the adversary trained on.
        query_count: The number of test samples.
        has_known_prompts: Whether at least half of the test samples have references of the same
            prompt and model.
        chance_accuracy: The accuracy of random guessing.
        attacks: The results of the attack methods, most accurate first.
        skipped_methods: The reason why each other default method did not run.
        confusion: The confusion matrix of the most accurate method, which `simulate` accepts.
        embedding_name: The embeddings from which the fields `curve` to `target_only` are computed.
        curve: The nearest-centroid accuracy by the number of references per prompt and model, or
            per model if the prompts are not known.
        separability: The ranking of the prompts by distinguishability, or None if no prompt has
            two references from each of two models.
        maps: PCA projections of the requested prompts, or else of the first and last ranked ones.
        one_vs_rest: The detection of single models by the nearest-centroid classifier.
        target_only: The detection of single models from only their references.
        arena_description: The vote log or synthetic arena on which the costs were simulated.
        defences: The adversary's accuracy and cost without a defense, and then under each one.
        retired: The prompts that the defense "retire" removes, most distinguishable first.
        notes: Remarks on the split, and on models that the vote log does not match.
        skipped_samples: The reason why each unusable sample was skipped, by sample ID.
        is_arena_synthetic: Whether the costs were simulated without a vote log.
        cost_target: The model whose rank the costs refer to, or None if there are no costs.
        recommendation: Whether the models are anonymous, and the defenses to adopt.
        example_samples: The images for the HTML report: those of the prompts of `maps`, or else of
            the first prompt, or all images if there are no prompts. They are not in the JSON.
    """

    corpus_name: str
    models: tuple[str, ...]
    prompt_count: int
    reference_count: int
    query_count: int
    has_known_prompts: bool
    chance_accuracy: float
    attacks: tuple[AuditAttackResult, ...]
    skipped_methods: dict[str, str]
    confusion: dict[str, dict[str, int]]
    embedding_name: str
    curve: tuple[LearningCurvePoint, ...]
    separability: SeparabilityAnalysis | None
    maps: tuple[PromptProjection, ...]
    one_vs_rest: TargetDetectionResults
    target_only: TargetDetectionResults
    arena_description: str
    defences: tuple[DefenseResult, ...]
    retired: tuple[str, ...]
    notes: tuple[str, ...]
    skipped_samples: dict[str, str]
    is_arena_synthetic: bool
    cost_target: str | None
    recommendation: Recommendation
    example_samples: tuple[Sample, ...] = field(
        default=(), repr=False, compare=False, metadata=EXCLUDE_FROM_JSON
    )


@dataclass(frozen=True)
class _AuditPlan:
    """The validated inputs and options of an audit, with defaults applied."""

    inputs: AuditInputs
    methods: list[str]
    defenses: list[str]
    defense_config: DefenseConfig
    tau: float
    map_prompts: Sequence[str]
    vote_log: VoteLog | None
    arena_description: str


def audit(
    corpus: CorpusInput,
    *,
    test: CorpusInput | None = None,
    methods: Sequence[str] = (),
    sources: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    vectors: EmbeddingsInput | None = None,
    encoder: str | None = None,
    tau: float = 0.5,
    maps: Sequence[str] = (),
    defences: Sequence[str] = (),
    retire: float = 0.25,
    shown: int = 1,
    cap: int = 20,
    votes: str | os.PathLike[str] | None = None,
    device: str = "auto",
) -> Audit:
    """Measure how accurately a voter could identify an arena's models, and how much defenses help.

    The samples are split into references and test samples. Each attack method trains on the
    references and predicts the model of every test sample. Each defense is then evaluated against
    an adversary that adapts to it, by the remaining accuracy and by the simulated cost of moving
    the median model up one rank. The costs have 95% intervals, and are omitted if most models have
    fewer than ten test samples.

    Args:
        corpus: Texts or images labeled with their model (`source`) and `prompt`, in any form that
            `read_corpus` accepts. With `vectors`, it can be a table of only `source`, `prompt` and
            `id`.
        test: The test samples, in the same form. By default, a quarter of `corpus` is held out.
        methods: The attack methods: "centroid", or any method of `fit`. The default is "default",
            "centroid" and, for images, "thorough", skipping those that cannot run.
        sources: The models to audit. The default is all of them.
        columns: A table's column names by role, such as `{"source": "system"}`.
        vectors: Precomputed embeddings for the centroid method and the embedding statistics: an
            array or a .npy file with one row per sample, those of `test` last, or a .npz file with
            the arrays `vectors` and `ids`.
        encoder: The Hugging Face Hub name or the directory of a CLIP or SigLIP model, for the
            centroid method on images.
        tau: The leave-one-out nearest-neighbor accuracy above which a model counts as separable on
            a prompt, strictly between 0 and 1.
        maps: The prompts to project by PCA. The default is the most and the least distinguishable.
        defences: The defenses to evaluate: "rotate", "retire", "limit", "level" (images), "strip"
            (texts), "cap" or "screen". The default is all that apply, and `["none"]` skips them.
        retire: The fraction of prompts that "retire" removes, strictly between 0 and 1.
        shown: The number of generations per prompt and model that "limit" shows.
        cap: The number of votes per voter that "cap" allows.
        votes: The path of the vote log on which to simulate costs. The default is a synthetic arena
            of the audited models.
        device: The device for neural networks: "auto", "cpu" or "cuda".

    Returns:
        The results of the attacks, the embedding statistics and the results of the defenses.

    Raises:
        ModeltellError: An option or an input is invalid, the samples cannot be split so that two
            models have references, a method in `methods` fails, no method can run, or `votes` has
            none of the models.

    Example:
        >>> report = modeltell.audit("answers.csv", defences=["rotate", "strip"])
        >>> report.save_html("audit.html")
    """
    check_open_unit_interval("tau", tau)
    check_open_unit_interval("retire", retire)
    check_range("shown", shown, 1)
    check_range("cap", cap, 1)
    check_device(device)
    inputs = load_audit_inputs(corpus, test, vectors, columns)
    if sources:
        inputs = inputs.select_sources(sources)
    defenses = _resolve_defenses(inputs, defences)
    attack_methods = _resolve_methods(inputs, methods)
    _check_map_prompts(inputs, maps)
    if encoder:
        _check_encoder_is_used(inputs, attack_methods)
    vote_log = None if votes is None else read_votes(Path(votes))
    if vote_log is not None:
        # This raises an error before the attacks are fitted, instead of after.
        match_model_names(inputs.corpus.source_counts, vote_log.models)
    plan = _AuditPlan(
        inputs=inputs,
        methods=attack_methods,
        defenses=defenses,
        defense_config=DefenseConfig(
            retired_prompt_fraction=retire,
            max_generations_per_prompt=shown,
            max_votes_per_voter=cap,
        ),
        tau=tau,
        map_prompts=maps,
        vote_log=vote_log,
        arena_description=str(votes or SYNTHETIC_ARENA_DESCRIPTION),
    )
    runner = _prepare_attacks(plan, encoder, device)
    baseline = _run_baseline_attacks(runner, plan.methods, require_all=bool(methods))
    return _build_report(plan, runner, baseline)


def _resolve_methods(inputs: AuditInputs, methods: Sequence[str]) -> list[str]:
    """Validate the requested methods and remove repeats, or return the defaults."""
    if inputs.has_content:
        choices = list(dict.fromkeys([*METHODS[inputs.corpus.kind], CENTROID_METHOD]))
        defaults = list(DEFAULT_ATTACK_METHODS[inputs.corpus.kind])
    else:
        choices = defaults = [CENTROID_METHOD]
    for method in methods:
        check_choice("methods", method, choices)
    return list(dict.fromkeys(methods or defaults))


def _resolve_defenses(inputs: AuditInputs, defenses: Sequence[str]) -> list[str]:
    """Return `NO_DEFENSE`, followed by the validated `defenses` or by all that apply."""
    choices = DEFENSES_BY_KIND[inputs.corpus.kind] if inputs.has_content else CONTENT_FREE_DEFENSES
    for defense in defenses:
        check_choice("defences", defense, [*choices, NO_DEFENSE])
    return list(dict.fromkeys([NO_DEFENSE, *(defenses or choices)]))


def _check_map_prompts(inputs: AuditInputs, map_prompts: Sequence[str]) -> None:
    known_prompts = {sample.prompt for sample in inputs.samples if sample.prompt}
    for prompt in map_prompts:
        if prompt in known_prompts:
            continue
        hint = "use a value of the 'prompt' column"
        if suggestions := get_close_matches(prompt, known_prompts, n=1):
            hint = f"did you mean '{suggestions[0]}'?"
        raise ModeltellError(
            (Parameter("maps"), f": no sample has the prompt '{prompt}'"), hint=hint
        )


def _check_encoder_is_used(inputs: AuditInputs, methods: Sequence[str]) -> None:
    embeds_images = inputs.corpus.kind == "image" and inputs.embeddings is None
    if not embeds_images or CENTROID_METHOD not in methods:
        raise ModeltellError(
            (
                Parameter("encoder"),
                " applies only to the centroid method on images, without ",
                Parameter("vectors"),
            )
        )


def _prepare_attacks(plan: _AuditPlan, encoder_name: str | None, device: str) -> AttackRunner:
    """Split and embed the samples."""
    inputs = plan.inputs
    # If no method needs the samples' content, the search for duplicates need not read it either.
    is_centroid_only = plan.methods == [CENTROID_METHOD]
    dataset = build_audit_dataset(
        inputs.corpus, inputs.test_corpus, inputs.embeddings if is_centroid_only else None
    )
    return create_attack_runner(
        dataset,
        inputs.embeddings,
        use_centroid_method=CENTROID_METHOD in plan.methods,
        encoder_name=encoder_name,
        device=device,
    )


def _run_baseline_attacks(
    runner: AttackRunner, methods: Sequence[str], require_all: bool
) -> AttackScores:
    """Run the methods without a defense, and order their scores by descending accuracy.

    The first method's error is raised if all methods fail, or if any does and `require_all` is set.
    """
    dataset = runner.dataset
    results = runner.run_attacks(methods, [(dataset.is_reference, dataset.is_query)])
    if results.errors_by_method and (require_all or not results.scores_by_method):
        raise ModeltellError(next(iter(results.errors_by_method.values())))
    labels = dataset.labels[dataset.is_query]
    ranked_scores = sorted(
        results.scores_by_method.items(),
        key=lambda item: -int((item[1].argmax(axis=1) == labels).sum()),
    )
    return AttackScores(dict(ranked_scores), results.errors_by_method)


def _build_report(plan: _AuditPlan, runner: AttackRunner, baseline: AttackScores) -> Audit:
    """Compute the statistics of the attacks and the embeddings, and evaluate the defenses."""
    dataset, scores_by_method = runner.dataset, baseline.scores_by_method
    samples = dataset.label_embeddings(runner.embeddings)
    references, queries = samples[dataset.is_reference], samples[dataset.is_query]
    centroid_detection = _evaluate_centroid_detection(references, queries, dataset.models)
    attacks = tuple(
        _summarize_attack(method, scores, dataset, centroid_detection)
        for method, scores in scores_by_method.items()
    )
    is_correct_by_method = {
        method: scores.argmax(axis=1) == queries.labels
        for method, scores in scores_by_method.items()
    }
    separability = compute_separability(
        references, queries, is_correct_by_method, dataset.models, dataset.prompt_names, plan.tau
    )
    map_prompts = plan.map_prompts or _get_extreme_prompts(separability)
    cost_estimator = AttackCostEstimator(
        attacks[0].confusion, build_leaderboard(plan.vote_log, dataset.models)
    )
    evaluator = DefenseEvaluator(
        runner, scores_by_method, separability, plan.defense_config, cost_estimator
    )
    defenses = tuple(evaluator.evaluate_defense(name) for name in plan.defenses)
    chance_accuracy = 1 / len(dataset.models)
    return Audit(
        corpus_name=plan.inputs.corpus.name,
        models=dataset.models,
        prompt_count=len(dataset.prompt_names),
        reference_count=len(references),
        query_count=len(queries),
        has_known_prompts=dataset.has_known_prompts,
        chance_accuracy=chance_accuracy,
        attacks=attacks,
        skipped_methods=_describe_skipped_methods(plan, baseline.errors_by_method),
        confusion=attacks[0].confusion,
        embedding_name=runner.embedding_name,
        curve=compute_learning_curve(
            references if dataset.has_known_prompts else references.drop_prompts(), queries
        ),
        separability=separability,
        maps=_project_prompts(dataset, samples, map_prompts),
        one_vs_rest=centroid_detection,
        target_only=evaluate_target_only(references, queries, dataset.models),
        arena_description=plan.arena_description,
        defences=defenses,
        retired=evaluator.retired_prompts,
        notes=(
            *dataset.notes,
            *(cost_estimator.notes if plan.vote_log and cost_estimator.target else ()),
        ),
        skipped_samples=dataset.skipped_samples,
        is_arena_synthetic=plan.vote_log is None,
        cost_target=cost_estimator.target,
        recommendation=recommend_defenses(attacks[0].top[0], chance_accuracy, defenses),
        example_samples=_select_example_images(dataset, map_prompts),
    )


def _evaluate_centroid_detection(
    references: LabeledEmbeddings, queries: LabeledEmbeddings, models: Sequence[str]
) -> TargetDetectionResults:
    """Evaluate one-vs-rest detection that decides by distance and ranks by cosine similarity."""
    predicted_labels = compute_centroid_scores(references, queries).argmax(axis=1)
    similarities = compute_centroid_similarities(references, queries)
    return evaluate_one_vs_rest(similarities, predicted_labels, queries.labels, models)


def _summarize_attack(
    method: str,
    scores: FloatArray,
    dataset: AuditDataset,
    centroid_detection: TargetDetectionResults,
) -> AuditAttackResult:
    labels, predicted_labels = dataset.labels[dataset.is_query], scores.argmax(axis=1)
    confusion = compute_confusion_matrix(labels, predicted_labels, dataset.models)
    if method == CENTROID_METHOD:
        detection = centroid_detection
    else:
        detection = evaluate_one_vs_rest(scores, predicted_labels, labels, dataset.models)
    return AuditAttackResult(
        method=method,
        top=compute_top_k_accuracy(scores, labels, dataset.groups[dataset.is_query]),
        confusion=confusion,
        pairs=find_confused_pairs(confusion),
        one_vs_rest=detection,
    )


def _get_extreme_prompts(separability: SeparabilityAnalysis | None) -> list[str]:
    """Return the most and the least distinguishable prompt, if the prompts are ranked."""
    if separability is None:
        return []
    return [separability.prompts[0].prompt, separability.prompts[-1].prompt]


def _project_prompts(
    dataset: AuditDataset, samples: LabeledEmbeddings, prompts: Sequence[str]
) -> tuple[PromptProjection, ...]:
    """Project the references and queries of each prompt that has any."""
    is_used = dataset.is_reference | dataset.is_query
    projections = []
    for prompt in dict.fromkeys(prompts):
        is_selected = is_used & (dataset.prompt_indices == dataset.prompt_names.index(prompt))
        if is_selected.any():
            projections.append(
                compute_prompt_projection(prompt, samples[is_selected], dataset.models)
            )
    return tuple(projections)


def _select_example_images(dataset: AuditDataset, map_prompts: Sequence[str]) -> tuple[Sample, ...]:
    if dataset.corpus.kind != "image":
        return ()
    prompts = map_prompts or dataset.prompt_names[:1]
    return tuple(sample for sample in dataset.corpus if not prompts or sample.prompt in prompts)


def _describe_skipped_methods(
    plan: _AuditPlan, errors_by_method: Mapping[str, str]
) -> dict[str, str]:
    reason: str
    if plan.inputs.has_content:
        reason = Message(("not selected with ", Parameter("methods")))
    else:
        reason = "it needs the samples, not only vectors"
    default_methods = DEFAULT_ATTACK_METHODS[plan.inputs.corpus.kind]
    unselected = {method: reason for method in default_methods if method not in plan.methods}
    return unselected | dict(errors_by_method)
