"""`audit` on synthetic corpora whose fingerprints are known."""

from dataclasses import replace
from math import ceil

import numpy as np
import polars as pl
import pytest

from modeltell import ModeltellError, Sample, errors
from modeltell.messages import format_with_flags
from modeltell.report.studies.audit.tables import build_audit_document
from modeltell.studies.arena.audit import attacks
from modeltell.studies.arena.audit.study import audit
from tests.helpers.audit_embeddings import SEPARABLE_PROMPTS, make_audit_embeddings
from tests.helpers.synthetic_corpora import SOURCES, make_image_corpus, make_text, make_text_corpus
from tests.helpers.vote_logs import write_vote_csv

LABEL_TABLE, EMBEDDINGS = make_audit_embeddings()


@pytest.fixture(scope="module")
def embedding_report():
    return audit(LABEL_TABLE, vectors=EMBEDDINGS)


def get_defenses_by_name(report):
    return {defense.name: defense for defense in report.defences}


def test_audit_finds_retires_and_exploits_separable_prompts(embedding_report):
    report = embedding_report
    accuracy = report.attacks[0].top[0].value

    assert report.has_known_prompts
    assert (report.reference_count, report.query_count) == (432, 144)
    assert set(report.retired) == set(SEPARABLE_PROMPTS)
    assert report.separability.controlled["centroid"].value > accuracy
    assert report.separability.correlation["centroid"] > 0.5
    assert report.curve[0].accuracy_mean[0] < report.curve[-1].accuracy_mean[0] == accuracy
    assert [projection.prompt in SEPARABLE_PROMPTS for projection in report.maps] == [True, False]
    assert list(report.skipped_methods) == ["default"]


def test_audit_defenses_lower_accuracy_or_need_more_accounts(embedding_report):
    defenses = get_defenses_by_name(embedding_report)
    undefended, rotation_accuracy = defenses["none"], defenses["rotate"].accuracy

    assert rotation_accuracy.low < embedding_report.chance_accuracy < rotation_accuracy.high
    for name in ("retire", "limit"):
        assert defenses[name].accuracy.value < undefended.accuracy.value - 0.05
        assert defenses[name].cost.votes.value > undefended.cost.votes.value
    assert defenses["cap"].accuracy == defenses["screen"].accuracy == undefended.accuracy
    assert defenses["cap"].cost.accounts.value == ceil(undefended.cost.votes.value / 20)
    assert defenses["screen"].cost.accounts.value > undefended.cost.accounts.value


def test_audit_leads_with_recommendation_and_declares_synthetic_arena(embedding_report):
    document = build_audit_document(embedding_report)
    votes = embedding_report.defences[0].cost.votes

    assert document.findings[0] == "Recommendation: rotate prompts and screen voters."
    assert "simulated arena" in document.title
    assert "In a simulated arena, not yours" in document.summary
    assert f"{votes.value:,} votes ({votes.low:,} to {votes.high:,})" in document.summary


def test_audit_gives_no_cost_for_few_test_samples():
    is_selected = LABEL_TABLE["prompt"].is_in(SEPARABLE_PROMPTS).to_numpy()

    report = audit(LABEL_TABLE.filter(is_selected), vectors=EMBEDDINGS[is_selected])

    assert report.query_count == 9 * len(report.models)
    assert all(defense.cost is None for defense in report.defences)
    assert "too few test samples" in build_audit_document(report).summary


def test_audit_rejects_vote_log_of_other_models(tmp_path):
    log_path = write_vote_csv(tmp_path, "model_a,model_b,winner\nx,y,a")

    with pytest.raises(ModeltellError, match=r"\(x, y\) have no model in common"):
        audit(LABEL_TABLE, vectors=EMBEDDINGS, votes=log_path)


def test_audit_notes_spell_parameters_for_each_front_end():
    report = audit(make_text_corpus(prompts=range(8)), methods=["centroid"], defences=["none"])

    paragraph = build_audit_document(report).blocks[1]

    assert paragraph.endswith("not selected with methods.")
    assert format_with_flags(paragraph).endswith("not selected with --method.")


def test_audit_of_duplicated_noise_has_chance_accuracy():
    noise = np.random.default_rng(1).normal(size=(len(LABEL_TABLE), 200))

    report = audit(pl.concat([LABEL_TABLE] * 2), vectors=np.vstack([noise] * 2), defences=["none"])

    accuracy = report.attacks[0].top[0]
    assert accuracy.low < report.chance_accuracy < accuracy.high
    assert "576 duplicates" in report.notes[0]
    assert report.recommendation.anonymity == "anonymous"
    assert "votes" not in build_audit_document(report).summary


def test_audit_refits_only_on_references_that_each_defense_leaves(monkeypatch):
    fitted_corpora, original_fit = [], attacks.fit

    def record_fit(corpus, method, device):
        fitted_corpora.append(corpus)
        return original_fit(corpus, method=method, device=device)

    monkeypatch.setattr(attacks, "fit", record_fit)
    train_corpus = make_text_corpus(prompts=range(9), seeds=(0, 1, 2))

    report = audit(train_corpus, test=make_text_corpus(prompts=range(9), seeds=(3,)))

    full_corpus, *rotation_folds, limited_corpus, stripped_corpus = fitted_corpora
    assert len(full_corpus) == len(stripped_corpus) == len(train_corpus)
    assert [len({sample.prompt for sample in fold}) for fold in rotation_folds] == [6, 6, 6]
    assert (
        len(limited_corpus)
        == len({(sample.prompt, sample.source) for sample in limited_corpus})
        == 36
    )
    assert {attack.method for attack in report.attacks} == {"default", "centroid"}
    assert report.attacks[0].top[0].value >= max(report.attacks[1].top[0].value, 0.8)
    for defense in report.defences:
        assert set(defense.accuracy_by_method) == {"default", "centroid"}
        assert defense.accuracy.value == max(defense.accuracy_by_method.values())


def test_audit_strip_defense_removes_formatting_fingerprint():
    templates = {"alpha": "**{}**", "beta": "- {}", "gamma": "## {}"}

    def format_words(sample):
        lines = [templates[sample.source].format(word) for word in sample.text.split()]
        return replace(sample, content="\n".join(lines))

    corpus = make_text_corpus(list(templates), range(40), strength=0)

    report = audit(corpus.with_samples(map(format_words, corpus)))

    defenses = get_defenses_by_name(report)
    assert defenses["none"].accuracy.value > 0.95
    assert defenses["strip"].accuracy.value < 0.6

    # The corpus has only one sample per prompt and model.
    assert not report.has_known_prompts
    assert report.separability is None
    assert defenses["rotate"].accuracy == defenses["none"].accuracy
    assert defenses["retire"].accuracy is None
    assert defenses["limit"].accuracy is None
    paragraphs = [block for block in build_audit_document(report).blocks if isinstance(block, str)]
    assert sum("per prompt and model" in paragraph for paragraph in paragraphs) == 3


@pytest.mark.parametrize(("prompt", "has_known_prompts"), [("the only one", True), (None, False)])
def test_audit_cannot_rotate_or_retire_fewer_than_two_prompts(prompt, has_known_prompts):
    table = LABEL_TABLE.with_columns(prompt=pl.lit(prompt, pl.String))

    report = audit(table, vectors=EMBEDDINGS)

    defenses = get_defenses_by_name(report)
    assert report.has_known_prompts == has_known_prompts
    assert defenses["rotate"].accuracy is None
    assert defenses["retire"].accuracy is None
    assert "unseen" not in build_audit_document(report).summary


def test_audit_without_torch_reports_skipped_methods(monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda module: None)
    corpus = make_image_corpus(prompts=range(12))
    corrupt_sample = Sample("corrupt", b"not an image", "alpha", "prompt 0")

    report = audit(corpus.with_samples([*corpus, corrupt_sample]), defences=["none"])

    assert [attack.method for attack in report.attacks] == ["default"]
    assert set(report.skipped_methods) == {"thorough", "centroid"}
    assert all("torch" in reason for reason in report.skipped_methods.values())
    assert report.embedding_name == "texture vectors"
    assert list(report.skipped_samples) == ["corrupt"]
    with pytest.raises(ModeltellError, match="'torch' extra"):
        audit(corpus, methods=["default", "centroid"])


def test_audit_uses_battle_log_as_corpus_and_vote_log(tmp_path):
    rng = np.random.default_rng(0)
    rows = []
    for index in range(120):
        model_a, model_b = rng.choice(SOURCES, 2, replace=False).tolist()
        rows.append(
            {
                "prompt": f"p{index}",
                "model_a": model_a,
                "model_b": model_b,
                "winner": ["model_a", "model_b", "tie"][index % 3],
                "response_a": make_text(model_a, index),
                "response_b": make_text(model_b, index),
            }
        )
    rows[0] |= {"model_a": "brand new", "response_a": make_text("brand new", 0)}
    log_path = tmp_path / "battles.csv"
    pl.DataFrame(rows).write_csv(log_path)

    report = audit(log_path, votes=log_path, defences=["none"])

    assert report.reference_count + report.query_count == 239
    assert report.arena_description == str(log_path)
    assert report.skipped_methods == {}
    assert report.notes[0] == "Too few samples to audit: brand new."
    assert report.attacks[0].top[0].value > 0.8
    assert report.defences[0].cost.votes.value < 120
    assert "simulated arena" not in build_audit_document(report).summary


def test_audit_matches_npz_vectors_by_id(embedding_report, tmp_path):
    order = np.random.default_rng(0).permutation(len(LABEL_TABLE))
    path = tmp_path / "vectors.npz"
    np.savez(path, ids=order + 1, vectors=7 * EMBEDDINGS[order])
    is_selected = LABEL_TABLE["source"].is_in(SOURCES[:2]).to_numpy()
    expected = audit(
        LABEL_TABLE.filter(is_selected), vectors=EMBEDDINGS[is_selected], defences=["none"]
    )

    full_report = audit(LABEL_TABLE, vectors=path, defences=["none"])
    subset_report = audit(LABEL_TABLE, vectors=path, sources=SOURCES[:2], defences=["none"])

    assert full_report.confusion == embedding_report.confusion
    assert subset_report.confusion == expected.confusion


def test_audit_applies_sources_to_test_corpus():
    is_test = np.arange(len(LABEL_TABLE)) % 4 == 0

    def run_audit(is_included, sources):
        train_mask, test_mask = is_included & ~is_test, is_included & is_test
        return audit(
            LABEL_TABLE.filter(train_mask),
            test=LABEL_TABLE.filter(test_mask),
            vectors=np.vstack([EMBEDDINGS[train_mask], EMBEDDINGS[test_mask]]),
            sources=sources,
            defences=["none"],
        )

    report = run_audit(np.ones(len(LABEL_TABLE), bool), sources=SOURCES[:2])

    expected = run_audit(LABEL_TABLE["source"].is_in(SOURCES[:2]).to_numpy(), sources=())
    assert report.query_count == 72
    assert report.confusion == expected.confusion


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tau": 1}, "--tau must be greater than 0 and less than 1, got 1"),
        ({"shown": 0}, "--shown must be at least 1, got 0"),
        ({"methods": ["thorough"]}, "--method must be one of centroid, got 'thorough'"),
        ({"defences": ["level"]}, "cap, screen, none, got 'level'"),
        ({"maps": ["dul 3"]}, "did you mean 'dull 3'"),
        ({"encoder": "some/model"}, "--encoder applies only"),
        ({"sources": ["alpha"]}, "two models or more"),
        ({"votes": "missing.csv"}, "missing.csv"),
        ({"vectors": "missing.npy"}, "no such file"),
        ({"vectors": __file__}, "not a NumPy file"),
        ({"vectors": np.ones((3, 2))}, "3 rows for 576 samples"),
        ({"vectors": np.ones(576)}, "needs a matrix"),
        ({"vectors": np.arange(576)[:, None] - 4}, "sample 5 is zero"),
        ({"vectors": np.full((576, 2), np.nan)}, "sample 1 is zero or not finite"),
    ],
)
def test_audit_rejects_invalid_input(options, message):
    with pytest.raises(ModeltellError) as error_info:
        audit(LABEL_TABLE, **{"vectors": EMBEDDINGS, **options})

    assert message in format_with_flags(str(error_info.value))
