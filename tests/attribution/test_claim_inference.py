"""`Attributor.verify` and `modeltell.verify`, on texts and images."""

import textwrap
from dataclasses import replace

import pytest

import modeltell
from modeltell.attribution.sequential_verification import CollectedSamples, verify_sequentially
from modeltell.transforms.texts import strip_markdown
from tests.helpers.synthetic_corpora import make_image_corpus, make_text_corpus

NEW_PROMPTS = range(1000, 1060)


def make_answers(source, prompts=range(40), seed=1, **options):
    return list(make_text_corpus([source], prompts, seeds=[seed], **options))


def edit_texts(samples, edit):
    return [replace(sample, content=edit(sample.text)) for sample in samples]


def end_sentences(samples):
    return edit_texts(samples, lambda text: text.rstrip(",.") + ".")


@pytest.fixture(scope="module")
def single_source_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("verify") / "alpha.tell"
    modeltell.fit(end_sentences(make_answers("alpha", range(60), seed=0))).save(path)
    return path


@pytest.fixture(scope="module")
def single_source(single_source_path):
    return modeltell.load(single_source_path)


def test_shared_prompts_decide_a_claim_without_a_rival(single_source):
    verification = single_source.verify(end_sentences(make_answers("alpha", range(60))), "alpha")
    assert verification.outcome == "consistent"
    assert "ruled out on 60 shared prompts" in verification.reason
    verification = single_source.verify(end_sentences(make_answers("beta", range(15))), "alpha")
    assert verification.outcome == "refuted"
    assert any("hidden system prompt" in note for note in verification.notes)


def test_file_holds_no_prompt_or_text(single_source_path):
    content = single_source_path.read_bytes()
    (reference,) = make_answers("alpha", [17], seed=0)
    assert reference.prompt.encode() not in content
    assert reference.text[:20].encode() not in content


@pytest.mark.parametrize("source", ["alpha", "beta"])
def test_distance_alone_decides_nothing(single_source, source):
    verification = single_source.verify(end_sentences(make_answers(source, NEW_PROMPTS)), "alpha")
    assert (verification.outcome, verification.tests) == ("inconclusive", [])
    assert "use the references' prompts" in verification.reason


@pytest.mark.parametrize(
    ("edit", "expected_reason"),
    [
        (lambda text: textwrap.fill(text, 40), "ruled out on"),
        (lambda text: text.replace(". ", ".  ").upper(), "ruled out on"),
        (lambda text: f"<think>Let me think about this first.</think>\n{text}", "ruled out on"),
        (lambda text: text[:250].rstrip(",. "), "mid-sentence"),
        (lambda text: " ".join(text.split()[:20]) + ".", "excerpts"),
        (lambda text: f"{text}\n\nSent from my phone.", "the same footer"),
    ],
    ids=["wrapped", "typed", "reasoning", "truncated", "excerpt", "footer"],
)
def test_change_of_form_does_not_refute_a_true_claim(single_source, edit, expected_reason):
    samples = edit_texts(end_sentences(make_answers("alpha", range(60))), edit)
    verification = single_source.verify(samples, "alpha")
    assert verification.outcome != "refuted"
    assert expected_reason in verification.reason


def test_layout_is_compared_only_while_the_markdown_is_intact():
    def format_answers(seed, separator):
        return edit_texts(
            make_answers("alpha", seed=seed),
            lambda text: f"**Yes**, **so**:\n\n- {text.replace('. ', '.' + separator)}.",
        )

    attributor = modeltell.fit(format_answers(0, "\n\n- "))
    samples = format_answers(1, "\n\n")
    assert attributor.verify(samples, "alpha").outcome == "refuted"
    assert attributor.verify(edit_texts(samples, strip_markdown), "alpha").outcome != "refuted"


def test_partial_routing_is_refuted_with_its_share(text_attributor):
    samples = make_answers("alpha", NEW_PROMPTS[:42]) + make_answers("gamma", NEW_PROMPTS[42:])
    verification = text_attributor.verify(samples, "alpha")
    test = verification.routing_test
    assert (verification.outcome, test.rival) == ("refuted", "gamma")
    assert test.low < 0.3 < test.high < 0.5


def test_consistent_needs_enough_samples_and_names_the_bound(text_attributor):
    samples = make_answers("alpha", NEW_PROMPTS)
    verification = text_attributor.verify(samples[:8], "alpha")
    assert verification.outcome == "inconclusive"
    verification = text_attributor.verify(samples[: verification.required_sample_count], "alpha")
    assert verification.outcome == "consistent"
    assert f"at most {verification.routing_test.high:.0%} of the samples" in verification.reason


def test_few_samples_refute_nothing(text_attributor):
    verification = text_attributor.verify(make_answers("beta", NEW_PROMPTS[:2]) * 20, "alpha")
    assert (verification.outcome, verification.protocol.repeated_count) == ("inconclusive", 38)


def test_unenrolled_source_is_not_consistent(text_attributor):
    samples = make_answers("omega", NEW_PROMPTS)
    outcomes = {text_attributor.verify(samples, claim).outcome for claim in text_attributor.sources}
    assert "consistent" not in outcomes


def test_model_field_that_names_a_rival_prevents_consistent(text_attributor):
    samples = make_answers("alpha", NEW_PROMPTS)
    samples[0] = replace(samples[0], columns={"served_by": "beta-2025-01-01"})
    verification = text_attributor.verify(samples, "alpha")
    assert verification.outcome == "inconclusive"
    assert verification.protocol.other_models == {"beta-2025-01-01": 1}


def test_copies_of_the_references_are_reported(single_source):
    verification = single_source.verify(end_sentences(make_answers("alpha", seed=0)), "alpha")
    assert (verification.outcome, verification.protocol.reference_copy_count) == ("consistent", 40)


def test_unlabeled_corpus_replaces_an_attributor():
    references = [replace(sample, source=None) for sample in make_answers("alpha", seed=0)]
    assert modeltell.verify(references, make_answers("beta"), "claimed").outcome == "refuted"


def test_shared_prompts_decide_a_claim_on_images():
    attributor = modeltell.fit(make_image_corpus(["alpha"], range(30)))
    true_images, false_images = (
        make_image_corpus([source], range(30), seeds=[1]) for source in ("alpha", "beta")
    )
    assert attributor.verify(true_images, "alpha").outcome == "consistent"
    assert attributor.verify(false_images, "alpha").outcome == "refuted"


def test_false_refutation_rate_holds_over_all_interim_tests():
    """The rate is a fifth of `error_rate`, and each run draws new references."""
    outcomes = []
    for seed in range(30):
        references, samples = (
            make_answers("alpha", range(30), 2 * seed + side, word_count=30) for side in (0, 1)
        )
        verification = verify_sequentially(
            modeltell.fit(references, error_rate=0.5).state,
            "alpha",
            lambda count, samples=samples: CollectedSamples(samples[:count], count, count == 30),
            max_call_count=30,
        )
        assert sum(test.significance_level for test in verification.interim_tests) <= 0.1 + 1e-9
        outcomes.append(verification.outcome)
    assert outcomes.count("refuted") <= 6
    assert outcomes.count("consistent") >= 20
