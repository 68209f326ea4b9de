"""Tests of verdicts on texts in other forms than those of the references."""

from functools import cache
from statistics import mean

import pytest

import modeltell
from modeltell.transforms.text_forms import wrap_lines
from modeltell.transforms.texts import collapse_whitespace, strip_markdown
from tests.helpers.formatted_texts import MARKER_WORDS, make_prose, make_prose_corpus
from tests.helpers.transform_chains import transform_content

STYLES = {"alpha": "bold", "beta": "headings", "human": "plain"}
TYPOGRAPHY_CHAINS = [
    "wrapped", "hyphenated:50", "curly-quotes", "two-spaces", "zero-width", "homoglyphs",
    "lowercase", "lowercase+curly-quotes+two-spaces+wrapped+zero-width",
]  # fmt: skip
TEST_INDICES = range(100, 108)


def make_styled_prose(source, index, marker_rate=0.6):
    return make_prose(source, index, marker_rate, STYLES[source])


@cache
def fit_styled_attributor():
    """Fit on references of which only the human ones are wrapped."""

    def make_text(source, index):
        text = make_styled_prose(source, index)
        return wrap_lines(text, 60) if source == "human" else text

    return modeltell.fit(make_prose_corpus(make_text))


@cache
def fit_layout_only_attributor():
    """Fit on references whose wording is the same for all sources."""
    return modeltell.fit(make_prose_corpus(lambda *key: make_styled_prose(*key, marker_rate=0)))


def make_test_texts(source, chain="truncate:100000"):
    return [transform_content(make_styled_prose(source, index), chain) for index in TEST_INDICES]


@pytest.mark.parametrize("chain", TYPOGRAPHY_CHAINS)
def test_typography_changes_no_field_of_a_result(chain):
    attributor = fit_styled_attributor()
    for source in MARKER_WORDS:
        expected = attributor.identify(make_test_texts(source))
        assert attributor.identify(make_test_texts(source, chain)) == expected
        assert {result.source for result in expected} == {source}


@pytest.mark.parametrize("chain", ["pasted", "docx", "pdf", "flatten", "excerpt:60"])
def test_other_forms_get_matches_and_none_is_wrong(chain):
    attributor = fit_styled_attributor()
    matches = [
        (source, result.source)
        for source in MARKER_WORDS
        for result in attributor.identify(make_test_texts(source, chain))
        if result.verdict == "match"
    ]
    assert len(matches) >= len(TEST_INDICES) // 2
    assert all(source == matched_source for source, matched_source in matches)


def test_footer_does_not_change_the_likeliest_source():
    for source in MARKER_WORDS:
        results = fit_styled_attributor().identify(make_test_texts(source, "footer"))
        assert {result.source for result in results} == {source}


@pytest.mark.parametrize("chain", ["wrapped", "two-spaces", "pdf", "footer"])
def test_true_claim_is_not_refuted_in_another_form(chain):
    verification = fit_styled_attributor().verify(make_test_texts("alpha", chain), "alpha")
    assert verification.outcome != "refuted"


@pytest.mark.parametrize("edit", [str, collapse_whitespace])
def test_markdown_is_evidence_where_it_is_present(edit):
    for source in ("alpha", "beta"):
        texts = [edit(make_styled_prose(source, index, marker_rate=0)) for index in TEST_INDICES]
        results = fit_layout_only_attributor().identify(texts)
        assert {result.source for result in results} == {source}


def test_absence_of_markdown_is_no_evidence():
    texts = [strip_markdown(make_styled_prose("alpha", index, 0)) for index in range(100, 130)]
    results = fit_layout_only_attributor().identify(texts)
    assert not any(result.verdict == "match" for result in results)
    assert mean(result.probabilities["human"] for result in results) == pytest.approx(
        1 / 3, abs=0.1
    )


def test_layout_cannot_rule_out_a_source_whose_references_lack_it():
    texts = [make_prose("human", index, 0, "bold") for index in TEST_INDICES]
    results = fit_layout_only_attributor().identify(texts)
    assert not any(result.verdict == "match" for result in results)
    assert mean(result.probabilities["human"] for result in results) > 0.1


def test_saved_attributor_keeps_layout_evidence(tmp_path):
    attributor, texts = fit_layout_only_attributor(), make_test_texts("alpha")
    attributor.save(tmp_path / "layout.tell")
    assert modeltell.load(tmp_path / "layout.tell").identify(texts) == attributor.identify(texts)


def test_evidence_offsets_refer_to_the_text_as_given():
    text = transform_content(make_styled_prose("alpha", 100), "curly-quotes+two-spaces+wrapped")
    evidence = modeltell.explain_sample(fit_styled_attributor(), modeltell.Sample("", text))
    strongest = max(evidence.passages, key=lambda passage: passage.weight)
    passage_text = text[strongest.start : strongest.end].lower()
    assert any(word in passage_text for word in MARKER_WORDS["alpha"])
