"""Verdicts on the family and on the authorship, through `fit` and `identify`."""

from dataclasses import replace

import numpy as np
import pytest

import modeltell
from modeltell.attribution.reasons import Reason
from tests.helpers.synthetic_corpora import make_text, make_text_corpus

# The versions of a style have one distribution, so only their family can be established.
VERSIONS = {"alpha": ("ant-1", "ant-2"), "beta": ("bee-1", "bee-2"), "gamma": ("cow-1", "dog-1")}
TEST_PROMPTS = range(1000, 1100)


def make_family_corpus(prompts):
    samples = list(make_text_corpus(["human", "delta"], prompts))
    for style, sources in VERSIONS.items():
        for seed, source in enumerate(sources):
            texts = make_text_corpus([style], prompts, seeds=[seed])
            samples += [replace(sample, source=source) for sample in texts]
    return modeltell.Corpus("text", tuple(samples))


@pytest.fixture(scope="module")
def attributor(tmp_path_factory):
    path = tmp_path_factory.mktemp("families") / "families.tell"
    modeltell.fit(make_family_corpus(range(80))).save(path)
    return modeltell.load(path)


def identify_style(attributor, style):
    return attributor.identify(make_text_corpus([style], TEST_PROMPTS))


@pytest.mark.parametrize(("style", "expected"), [("alpha", "ant"), ("gamma", "cow/dog")])
def test_inseparable_sources_get_their_family(attributor, style, expected):
    results = [result for result in identify_style(attributor, style) if result.family]
    assert len(results) > 70
    for result in results:
        assert (result.verdict, result.family, result.authorship) == ("unsure", expected, "model")
        assert sorted(result.candidates) == list(VERSIONS[style])


def test_match_has_the_family_of_its_source(attributor):
    results = [
        result for result in identify_style(attributor, "delta") if result.verdict == "match"
    ]
    assert len(results) > 30
    assert {(result.family, result.false_positive_rate) for result in results} == {("delta", 0.01)}


def test_unenrolled_sources_seldom_get_a_family(attributor):
    results = attributor.identify(make_text_corpus(["epsilon", "zeta", "eta"], TEST_PROMPTS))
    assert np.mean([result.family is not None for result in results]) <= 0.1


def test_human_texts_are_seldom_called_model(attributor):
    results = attributor.identify(make_text_corpus(["human"], range(1000, 1600)))
    authorships = np.array([result.authorship for result in results])
    assert np.isin(authorships, ["model", "mixed"]).mean() <= 0.01
    assert np.mean(authorships == "human") > 0.9
    assert not any(result.family for result in results)


def test_out_of_distribution_text_has_no_any_model(attributor):
    (result,) = attributor.identify("Съешь же ещё этих мягких французских булок да выпей чаю. " * 3)
    record = result.to_dict()
    assert (record["verdict"], record["reason_code"]) == ("unknown", "text_out_of_distribution")
    assert (record["authorship"], record["any_model"], record["family"]) == ("unsure", None, None)


def test_authorship_is_absent_without_human_references(text_attributor):
    assert "authorship" not in text_attributor.identify(make_text("alpha", 1000))[0].to_dict()


def test_notes_name_the_sources_that_cannot_be_matched(attributor):
    (note,) = [note for note in attributor.notes if "can never get a match" in note]
    assert "ant-1 (family ant)" in note
    assert "delta" not in note


def test_supported_error_rate_does_not_depend_on_the_requested_one():
    references = make_text_corpus(prompts=range(12), strength=0.2)
    sentences = {
        " ".join(modeltell.fit(references, error_rate=rate).notes)
        .partition("These references support")[2]
        .partition("%")[0]
        for rate in (0.01, 0.05, 0.2)
    }
    assert len(sentences) == 1
    assert sentences.pop().startswith(" error rates down to ")


def test_collections_are_held_out_so_that_their_shortcuts_give_no_matches():
    """Each collection has its own styles for both sources, so nothing carries over to another."""
    samples = [
        modeltell.Sample(
            "", make_text(source + name, f"{name}{index}"), source, None, {"collection": name}
        )
        for name in "abcd"
        for source in ("alpha", "beta")
        for index in range(25)
    ]
    attributor = modeltell.fit(modeltell.Corpus("text", tuple(samples)))
    assert "held-out collections" in attributor.notes[0]
    assert "no single sample will get a match" in attributor.notes[1]
    ungrouped = modeltell.Corpus("text", tuple(replace(sample, columns={}) for sample in samples))
    assert "no single sample" not in modeltell.fit(ungrouped).notes[1]


def test_reason_codes_are_stable():
    expected_codes = {
        "empty_text",
        "blank_image",
        "text_too_short",
        "image_too_small",
        "text_out_of_distribution",
        "image_out_of_distribution",
        "outlier",
        "unknown_class_plausible",
        "human_plausible",
        "error_rate_unsupported",
        "single_source",
        "source_unsupported",
        "mixed_authorship",
        "model_passage_plausible",
        "pixels_not_judged",
    }
    codes = [
        modeltell.Attribution("", "unsure", reason=reason.value).reason_code for reason in Reason
    ]
    assert expected_codes <= set(codes)
    assert len(set(codes)) == len(codes)
    assert modeltell.Attribution("", "error", reason="no such file").reason_code == "unreadable"


def test_two_sources_seldom_match_other_sources():
    attributor = modeltell.fit(make_text_corpus(["alpha", "beta"], range(150), strength=0.12))
    known_rate, unknown_rate = (
        np.mean([result.verdict == "match" for result in attributor.identify(corpus)])
        for corpus in (
            make_text_corpus(sources, TEST_PROMPTS, strength=0.12)
            for sources in (["alpha", "beta"], ["gamma", "delta", "epsilon", "zeta", "human"])
        )
    )
    assert known_rate > 0.25
    assert unknown_rate <= 0.1


@pytest.mark.parametrize(
    "styles", [("alpha", "alpha", "alpha"), ("alpha", "alpha", "beta", "beta")], ids=["one", "two"]
)
def test_unrelated_sources_seldom_get_a_family_if_every_source_has_a_relative(styles):
    samples = [
        replace(sample, source=f"{style}-{seed}")
        for seed, style in enumerate(styles)
        for sample in make_text_corpus([style], range(100), seeds=[seed], strength=0.1)
    ]
    attributor = modeltell.fit(modeltell.Corpus("text", tuple(samples)))
    others = make_text_corpus(["gamma", "delta", "epsilon", "zeta"], TEST_PROMPTS, strength=0.1)
    assert np.mean([result.family is not None for result in attributor.identify(others)]) <= 0.1
