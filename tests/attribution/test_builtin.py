"""The shipped weights, through `scan` and `load`."""

import textwrap
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open

import modeltell
from modeltell.attribution.serialization.locations import BUILTIN_PATH
from tests.helpers.synthetic_corpora import make_text_corpus

REPOSITORY_DIRECTORY = Path(__file__).parents[2]
ESSAY_PATH = REPOSITORY_DIRECTORY / "examples" / "model-written" / "essay.txt"
FAMILIES = "claude deepseek gemini gemma glm gpt grok kimi llama mistral qwen"
GERMAN_TEXT = (
    "Öffentliche Bibliotheken gelten oft als Überbleibsel einer früheren Zeit, doch diese Sicht "
    "verkennt, was sie tatsächlich leisten. Sie gehören zu den wenigen Orten, an denen Menschen "
    "zusammenkommen können, ohne etwas kaufen zu müssen. Studierende, Arbeitssuchende und ältere "
    "Menschen finden dort ruhige Arbeitsplätze und fachkundige Beratung, die ihnen zu Hause fehlt."
)


def test_file_is_small_and_quantized():
    assert BUILTIN_PATH.stat().st_size <= 15_000_000
    with safe_open(BUILTIN_PATH, "numpy") as file:
        assert file.get_slice("head.weights").get_dtype() == "I8"


def test_builtin_knows_the_documented_families():
    attributor = modeltell.load("builtin")
    assert sorted(set(attributor.families.values())) == FAMILIES.split()
    assert attributor.protected_sources == ("human",)


def test_file_named_builtin_is_loaded_by_its_path(text_attributor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text_attributor.save("builtin")
    assert modeltell.load("./builtin").sources == text_attributor.sources
    assert modeltell.load("builtin").sources != text_attributor.sources


def test_model_written_essay_is_recognized_in_every_form():
    text = ESSAY_PATH.read_text(encoding="utf-8")
    for result in modeltell.scan([ESSAY_PATH, textwrap.fill(text, 40), text.lower()]):
        assert (result.authorship, result.false_positive_rate) == ("model", 0.01)


@pytest.mark.parametrize(
    ("text", "expected_code"),
    [
        ("Thanks for the update. Thursday afternoon works well for me.", "text_too_short"),
        (GERMAN_TEXT, "text_out_of_distribution"),
        (Path(textwrap.__file__).read_text(encoding="utf-8")[-3000:], "text_is_code"),
        (
            (REPOSITORY_DIRECTORY / "src/modeltell/web/static/app.js").read_text(encoding="utf-8"),
            "text_is_code",
        ),
    ],
    ids=["short", "german", "python", "javascript"],
)
def test_scan_abstains(text, expected_code):
    (result,) = modeltell.scan(text)
    assert (result.verdict, result.authorship) == ("unknown", "unsure")
    assert (result.reason_code, result.any_model) == (expected_code, None)


def test_scan_keeps_the_order_of_texts_and_images(tmp_path):
    Image.new("RGB", (80, 80)).save(tmp_path / "image.png")
    (tmp_path / "broken.png").write_bytes(b"no image")
    results = modeltell.scan([tmp_path / "image.png", ESSAY_PATH, tmp_path / "broken.png"])
    assert [result.reason_code for result in results[::2]] == ["pixels_not_judged", "unreadable"]
    assert results[1].authorship == "model"


def test_compressed_head_scores_like_the_original(text_attributor):
    head = text_attributor.state.head
    ngram_count = len(head.feature_hashes)
    compressed = head.compress(ngram_count // 2, np.ones(ngram_count))
    (batch,) = text_attributor.encode_samples(make_text_corpus(prompts=range(1000, 1020)))
    scores, expected = (item.predict_outputs(batch) for item in (compressed, head))
    assert len(compressed.feature_hashes) == ngram_count // 2
    np.testing.assert_array_equal(scores.ood_scores, expected.ood_scores)
    assert np.corrcoef(scores.scores.ravel(), expected.scores.ravel())[0, 1] > 0.98
