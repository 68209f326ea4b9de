"""Fitting an attributor and identifying new samples, in Python and on the command line."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import modeltell
from tests.helpers.synthetic_corpora import (
    SOURCES,
    make_image,
    make_image_corpus,
    make_text,
    make_text_corpus,
    write_corpus_csv,
)

TEST_PROMPTS = range(100, 125)  # disjoint from the prompts of the references
FIRST_CJK_CODE_POINT = 0x4E00


def compute_accuracy(attributor, corpus):
    results = attributor.identify(corpus)
    return np.mean(
        [result.source == sample.source for result, sample in zip(results, corpus, strict=True)]
    )


def convert_to_cjk(corpus):
    """Replace each word with one CJK character, and remove the spaces."""

    def convert_text(text):
        word_ids = (int(word.strip(",."), 36) % 5003 for word in text.split())
        return "".join(chr(FIRST_CJK_CODE_POINT + word_id) for word_id in word_ids)

    return corpus.with_samples(
        replace(sample, content=convert_text(sample.text)) for sample in corpus
    )


def test_identify_attributes_texts_with_new_prompts(text_attributor):
    assert compute_accuracy(text_attributor, make_text_corpus(prompts=TEST_PROMPTS)) > 0.95


def test_identify_attributes_images_with_new_prompts(image_attributor):
    assert compute_accuracy(image_attributor, make_image_corpus(prompts=TEST_PROMPTS)) > 0.9


@pytest.mark.torch
def test_thorough_method_is_accurate_after_reload(tmp_path):
    references = make_image_corpus(SOURCES[:2], range(8), image_size=64)
    modeltell.fit(references, method="thorough").save(tmp_path / "a.tell")
    test_corpus = make_image_corpus(SOURCES[:2], range(100, 106), image_size=64)
    assert compute_accuracy(modeltell.load(tmp_path / "a.tell"), test_corpus) > 0.9


def test_identify_result_is_independent_of_batch(text_attributor):
    texts = [make_text("beta", prompt, strength=0.08) for prompt in TEST_PROMPTS]
    batch_results = text_attributor.identify(texts)
    for text, batch_result in zip(texts[:3], batch_results[:3], strict=True):
        (single_result,) = text_attributor.identify(text)
        assert single_result.probabilities == pytest.approx(batch_result.probabilities, abs=1e-4)


def test_identify_does_not_truncate_long_text(text_attributor):
    prefix = " ".join([make_text("none", 1, strength=0, word_count=30)] * 3000)
    texts = [f"{prefix} {make_text(source, 1, strength=0.7, word_count=200)}" for source in SOURCES]
    assert tuple(result.source for result in text_attributor.identify(texts)) == SOURCES


def test_identify_attributes_texts_without_spaces():
    attributor = modeltell.fit(convert_to_cjk(make_text_corpus()))
    test_corpus = convert_to_cjk(make_text_corpus(prompts=TEST_PROMPTS))
    assert compute_accuracy(attributor, test_corpus) > 0.95


def test_identify_gives_same_result_for_image_object_path_and_bytes(image_attributor, tmp_path):
    image, path = make_image("beta", 100), tmp_path / "a.png"
    image.save(path)
    results = image_attributor.identify([image, path, str(path), path.read_bytes()])
    assert [result.id for result in results] == ["1", str(path), str(path), "4"]
    assert all(result.probabilities == results[0].probabilities for result in results)


def test_cli_fits_and_identifies(run_cli, tmp_path):
    test_corpus = make_text_corpus(prompts=TEST_PROMPTS)
    train_path = write_corpus_csv(make_text_corpus(), tmp_path / "train.csv")
    test_path = write_corpus_csv(test_corpus, tmp_path / "test.csv")
    assert run_cli("fit", train_path, "-o", tmp_path / "a.tell").returncode == 0

    process = run_cli("identify", tmp_path / "a.tell", test_path, "--format", "jsonl")
    assert process.returncode == 0
    records = [json.loads(line) for line in process.stdout.splitlines()]
    assert [record["id"] for record in records] == [sample.id for sample in test_corpus]
    for record in records:
        probabilities = record["probabilities"]
        assert set(probabilities) == set(SOURCES)
        assert sum(probabilities.values()) == pytest.approx(1)
        top_source = max(probabilities, key=probabilities.get)
        assert record["source"] == top_source == record["candidates"][0]
    assert sum(record["verdict"] == "match" for record in records) > len(records) / 2


def test_cli_demo_attributes_bundled_sample(run_cli):
    process = run_cli("demo")
    assert process.returncode == 0
    assert "match    gpt2" in process.stdout


def test_cli_startup_imports_no_heavy_packages():
    code = (
        "import sys, modeltell.cli.main; "
        "print({'numpy', 'polars', 'rich', 'PIL'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["fit", "nowhere", "-o", "a.tell"], "nowhere"),
        (["fit", "t.csv", "-o", "nowhere/a.tell"], "nowhere/a.tell"),
        (["fit", "t.csv", "-o", "t.csv"], "not a .tell file"),
        (["fit", "t.csv", "-o", "a.tell", "--method", "best"], "choose from default"),
        (["identify", "t.csv", "t.csv"], "not a .tell file"),
        (["evaluate", "t.csv", "--by", "color"], "no column 'color'"),
        (["evaluate", "t.csv", "--under", "jpeg"], "no text transform 'jpeg'"),
    ],
)
def test_cli_reports_usage_error_on_one_line(run_cli, tmp_path, arguments, expected_message):
    write_corpus_csv(make_text_corpus(prompts=range(6)), tmp_path / "t.csv")
    process = run_cli(*arguments, cwd=tmp_path)
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (2, "", 1)
    assert expected_message in process.stderr
