"""Shortcut detection on corpora in which one source has an injected trivial feature."""

import io
import random
from dataclasses import replace

import pytest

import modeltell
from modeltell import Corpus, Sample
from modeltell.attribution.data.references import prepare_references
from modeltell.attribution.diagnostics.shortcuts import (
    COMBINED_FEATURE_NAME,
    MAX_SAMPLE_COUNTS,
    NOTE_SUBJECTS_AND_HINTS,
    Shortcut,
    build_shortcut_notes,
    measure_shortcuts,
)
from modeltell.encoders.text.minhash import MinHashEncoder
from modeltell.encoders.text.ngrams import StyleNgramEncoder
from modeltell.transforms.registry import apply_transform_chain
from modeltell.transforms.text_forms import wrap_lines
from tests.helpers.formatted_texts import make_prose, make_prose_corpus
from tests.helpers.synthetic_corpora import (
    SOURCES,
    encode_png,
    make_image,
    make_image_corpus,
    make_text_corpus,
)


def measure_by_feature(corpus):
    return {shortcut.cue: shortcut for shortcut in measure_shortcuts(prepare_references(corpus))}


def build_notes(shortcuts_by_feature, accuracy=0.95):
    return build_shortcut_notes(list(shortcuts_by_feature.values()), accuracy)


def encode_jpeg(image, quality=90):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def make_texts_with_shortcut(transform_beta):
    """Return texts that all have one style, with `transform_beta` applied to those of "beta"."""
    corpus = make_text_corpus(strength=0)
    return corpus.with_samples(
        replace(sample, content=transform_beta(sample.text)) if sample.source == "beta" else sample
        for sample in corpus
    )


def make_images_with_shortcut(transform_beta, transform_others=encode_jpeg):
    samples = []
    for source in SOURCES[:3]:
        transform = transform_beta if source == "beta" else transform_others
        samples += [
            Sample(f"{source}{index}", transform(make_image(source, index)), source, str(index))
            for index in range(20)
        ]
    return Corpus("image", tuple(samples))


@pytest.mark.parametrize(
    ("feature_name", "transform"),
    [
        ("length", lambda text: f"{text} {text}"),
        ("markdown", lambda text: f"## {text[3:]}"),
        ("special tokens", lambda text: f"{text[:-10]}<|im_end|>"),
        ("self-naming", lambda text: f"I am Claude. {text[13:]}"),
        ("self-naming", lambda text: f"I'm Beta. {text[10:]}"),
    ],
)
def test_only_the_injected_text_shortcut_is_reported(feature_name, transform):
    shortcuts = measure_by_feature(make_texts_with_shortcut(transform))
    assert shortcuts[feature_name].gives_away == ("beta",)
    assert shortcuts[feature_name].accuracy == pytest.approx(0.5, abs=0.08)
    (note,) = build_notes(shortcuts)
    assert note.startswith(NOTE_SUBJECTS_AND_HINTS[feature_name][0])
    assert "im_end" not in note and "claude" not in note.lower()


@pytest.mark.parametrize(
    ("feature_name", "transform"),
    [
        ("file format", encode_png),
        ("pixel size", lambda image: encode_jpeg(image.resize((128, 128)))),
        ("JPEG tables", lambda image: encode_jpeg(image, 75)),
    ],
)
def test_only_the_injected_image_shortcut_is_reported(feature_name, transform):
    shortcuts = measure_by_feature(make_images_with_shortcut(transform))
    assert shortcuts[feature_name].accuracy == pytest.approx(2 / 3)
    assert shortcuts[feature_name].gives_away == ("beta",)
    assert shortcuts[COMBINED_FEATURE_NAME].gives_away == ("beta",)
    (note,) = build_notes(shortcuts)
    assert note.startswith(NOTE_SUBJECTS_AND_HINTS[feature_name][0])


def test_references_without_shortcuts_get_no_notes():
    assert build_notes(measure_by_feature(make_text_corpus(strength=0)), accuracy=0.3) == []
    shortcuts = measure_by_feature(make_image_corpus())
    assert [shortcut.accuracy for shortcut in shortcuts.values()] == pytest.approx([1 / 3] * 4)
    assert build_notes(shortcuts) == []


def test_shuffled_labels_get_no_notes():
    corpus = make_texts_with_shortcut(lambda text: f"## {text} {text}</s>")
    sources = random.Random(0).sample([sample.source for sample in corpus], len(corpus))
    shuffled_corpus = corpus.with_samples(
        replace(sample, source=source) for sample, source in zip(corpus, sources, strict=True)
    )
    assert build_notes(measure_by_feature(shuffled_corpus), accuracy=0.3) == []


def test_unique_image_sizes_have_chance_accuracy():
    widths = iter(random.Random(0).sample(range(64, 164), 60))

    def resize_to_unique_width(image):
        return encode_png(image.resize((next(widths), 96)))

    corpus = make_images_with_shortcut(resize_to_unique_width, resize_to_unique_width)
    assert measure_by_feature(corpus)["pixel size"].accuracy == pytest.approx(1 / 3)


def test_accuracy_and_subsampling_are_class_balanced(monkeypatch):
    monkeypatch.setitem(MAX_SAMPLE_COUNTS, "text", 60)
    majority_texts = make_text_corpus(["alpha"], range(300))
    minority_texts = [
        replace(sample, content=f"# {sample.text}")
        for sample in make_text_corpus(["beta"], range(15))
    ]
    shortcuts = measure_by_feature(majority_texts.with_samples([*majority_texts, *minority_texts]))
    assert shortcuts["special tokens"].accuracy == pytest.approx(0.5)
    assert shortcuts["markdown"].accuracy == pytest.approx(1)


def test_image_features_are_read_from_memory_files_and_transformed_images(tmp_path):
    memory_corpus = make_images_with_shortcut(
        lambda image: image.resize((128, 128)), lambda image: image
    )
    for sample in memory_corpus:
        sample.content.save(tmp_path / f"{sample.id}.png")
    file_corpus = memory_corpus.with_samples(
        replace(sample, content=tmp_path / f"{sample.id}.png") for sample in memory_corpus
    )
    for corpus in memory_corpus, file_corpus, apply_transform_chain(file_corpus, "jpeg"):
        assert measure_by_feature(corpus)["pixel size"].gives_away == ("beta",)


def test_single_source_has_no_shortcuts():
    assert measure_by_feature(make_text_corpus(["alpha"])) == {}


def test_note_requires_a_large_relative_gain_or_a_leaked_source():
    weak_shortcut = Shortcut(cue="length", accuracy=0.15, chance=0.05, margin=0.01)
    assert build_shortcut_notes([weak_shortcut], 0.9) == []
    assert "15%" in build_shortcut_notes([weak_shortcut], 0.2)[0]
    leaking_shortcut = replace(weak_shortcut, gives_away=("beta",))
    assert "gives away beta" in build_shortcut_notes([leaking_shortcut], 0.9)[0]
    combined_shortcut = replace(weak_shortcut, cue=COMBINED_FEATURE_NAME, accuracy=0.5)
    assert "mix" in build_shortcut_notes([weak_shortcut, combined_shortcut], 0.9)[0]


def test_fit_and_evaluate_report_an_injected_shortcut(text_attributor):
    corpus = make_text_corpus(SOURCES[:2], strength=0)
    corpus = corpus.with_samples(
        replace(sample, content=sample.text[:200]) if sample.source == "alpha" else sample
        for sample in corpus
    )
    for notes in (modeltell.fit(corpus).notes, modeltell.evaluate(corpus, folds=2).notes):
        assert any(note.startswith("Text length alone") for note in notes)
    assert not any("alone" in note for note in text_attributor.notes)


def test_wrapping_is_a_shortcut_only_for_an_encoder_that_sees_it():
    def make_text(source, index):
        text = make_prose(source, index)
        return wrap_lines(text, 40) if source == "human" else text

    references = prepare_references(make_prose_corpus(make_text, prompt_count=30))

    def get_leaked_sources(encoder):
        shortcuts = measure_shortcuts(references, encoder)
        return {shortcut.cue: shortcut.gives_away for shortcut in shortcuts}

    assert get_leaked_sources(MinHashEncoder())["line wrapping"] == ("human",)
    assert "line wrapping" not in get_leaked_sources(StyleNgramEncoder())
