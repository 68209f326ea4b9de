"""Tests of `explain_sample` and its occlusion weights."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltell import Sample, explain_sample, fit
from modeltell.encoders.cache import count_vectors_by_encoder
from modeltell.studies.explain.occlusion import compute_occlusion_deltas, find_passage_spans
from tests.helpers.synthetic_corpora import make_image, make_text, make_text_corpus


@given(st.text("ab ,.\n\r\ufeff的😀", max_size=200))
def test_passage_spans_partition_the_text(text):
    spans = find_passage_spans(text)

    assert "".join(text[start:end] for start, end in spans) == text.lstrip()
    assert all(end == next_start for (_, end), (next_start, _) in pairwise(spans))


def test_passage_count_is_limited_for_a_long_text():
    assert len(find_passage_spans("word " * 100_000)) == 8


def test_passage_from_another_source_has_negative_weight(text_attributor):
    alpha_text = make_text("alpha", 900, strength=0.6)
    beta_text = make_text("beta", 900, strength=0.8, word_count=15)

    evidence = explain_sample(text_attributor, Sample("mixed", f"\r\n{alpha_text}\r\n{beta_text}"))

    lowest, *_, highest = sorted(evidence.passages, key=lambda passage: passage.weight)
    assert evidence.source == "alpha"
    assert lowest.weight < 0 < highest.weight
    assert highest.start < len(alpha_text) < lowest.start


def test_occluding_top_passages_lowers_log_odds_more_than_random_passages(text_attributor):
    rng = np.random.default_rng(0)
    deltas = []
    for sample in make_text_corpus(prompts=range(900, 903)):
        evidence = explain_sample(text_attributor, sample)
        ranking = sorted(evidence.passages, key=lambda passage: -passage.weight)
        spans = [(passage.start, passage.end) for passage in ranking]
        occlusions = [spans[:4], rng.permutation(spans)[:4].tolist()]
        deltas.append(
            compute_occlusion_deltas(text_attributor, sample, evidence.source, occlusions)
        )

    top_delta, random_delta = np.mean(deltas, axis=0)
    assert top_delta > 2 * random_delta


def test_heat_map_localizes_another_source_and_bypasses_the_cache(image_attributor):
    image = make_image("alpha", 900, image_size=160)
    image.paste(make_image("beta", 900, image_size=160).crop((0, 0, 160, 32)))
    image_attributor.identify(image)
    initial_cache_counts = count_vectors_by_encoder()

    evidence = explain_sample(image_attributor, Sample("mixed", image))

    assert evidence.source == "alpha"
    assert np.mean(evidence.heat, axis=1).argmin() == 0
    assert count_vectors_by_encoder() == initial_cache_counts


def test_nearest_neighbor_of_a_near_duplicate_is_its_original(text_attributor):
    references = make_text_corpus()
    original = references.samples[17]

    evidence = explain_sample(text_attributor, Sample("copy", original.text[40:]), references)

    assert (evidence.similar[0], evidence.similar_sources[0]) == (original.id, original.source)


@pytest.mark.parametrize(
    "sample", [Sample("blank", " "), Sample("corrupt", "", problem="unreadable")]
)
def test_unscorable_sample_has_no_evidence(text_attributor, sample):
    assert explain_sample(text_attributor, sample).to_dict() == {}


def test_single_source_attributor_gives_no_weights():
    attributor = fit(make_text_corpus(["alpha"], range(20)))

    assert explain_sample(attributor, Sample("query", make_text("alpha", 900))).passages == ()
