"""The methods with a transformers or timm backbone, on tiny randomly initialized backbones."""

import json
import random
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image

import modeltell
from modeltell import Corpus, ModeltellError, Sample
from modeltell.attribution.methods.registry import METHODS
from modeltell.attribution.serialization.container import read_container, write_container
from modeltell.utils.files import get_checkpoint_directory
from modeltell.utils.progress import progress_callback
from tests.helpers.backbones import BACKBONE_IMAGE_SIZE, save_tiny_backbone
from tests.helpers.synthetic_corpora import SOURCES, WORDS, encode_png, write_corpus_csv

pytestmark = pytest.mark.torch

TRAIN_OVERRIDES = {"epochs": 4, "batch": 16, "rate": 0.005}
TRAIN_FLAGS = [f"--train={key}={value}" for key, value in TRAIN_OVERRIDES.items()]
TEST_PROMPTS = range(100, 120)
RESNET18_BACKBONE_PARAMETER_COUNT = 11_176_512
METHOD_FAMILY_PAIRS = [
    ("bert-lr", "Bert"),
    ("bert-fcn", "Bert"),
    ("bert", "Bert"),
    ("bert", "T5"),
    ("gpt2", "GPT2"),
    ("probe", "SiglipVision"),
    ("probe", "ViT"),
    ("vit", "ViT"),
    ("resnet50", "ResNet"),
    ("resnet18", "ResNet"),
]


def make_separable_text(label, prompt):
    """Return a text in which every second word is one of two words that identify `label`."""
    class_words = sorted(set(WORDS))[2 * label : 2 * label + 2]
    rng = random.Random(f"{label}/{prompt}")
    return " ".join(f"{rng.choice(WORDS)} {rng.choice(class_words)}" for _ in range(10))


def make_separable_image(label, prompt):
    """Return a PNG in which the color channel `label` is brighter than the others."""
    pixels = np.random.default_rng([label, prompt]).uniform(0, 170, (8, 8, 3))
    pixels[..., label] += 85
    return encode_png(Image.fromarray(pixels.astype(np.uint8)).resize((80, 80)))


def make_separable_corpus(kind, prompts, sources=SOURCES[:3]):
    make_content = make_separable_text if kind == "text" else make_separable_image
    samples = [
        Sample(f"{source}-{prompt}", make_content(label, prompt), source, f"prompt {prompt}")
        for prompt in prompts
        for label, source in enumerate(sources)
    ]
    return Corpus(kind, tuple(samples))


def predict_probabilities(attributor, corpus):
    return np.array(
        [
            [result.probabilities[source] for source in attributor.sources]
            for result in attributor.identify(corpus)
        ]
    )


def run_with_timm(*arguments):
    script_path = find_spec("tests.helpers.run_with_timm").origin
    command = [sys.executable, script_path, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def fit_and_count_steps(backbone_directory, interrupt_at_step=None):
    """Fine-tune a backbone, and return the attributor and the number of training steps run."""
    completed_steps = []

    def record_step(label, step, total):
        if label == "Training" and step:
            completed_steps.append(step)
            if step == interrupt_at_step:
                raise KeyboardInterrupt

    corpus = make_separable_corpus("text", range(60))
    token = progress_callback.set(record_step)
    try:
        attributor = modeltell.fit(
            corpus, method="bert", encoder=backbone_directory, train=TRAIN_OVERRIDES
        )
    finally:
        progress_callback.reset(token)
    return attributor, len(completed_steps)


@pytest.fixture(scope="module")
def bert_directory(tmp_path_factory):
    return save_tiny_backbone(tmp_path_factory.mktemp("tiny-bert"), "Bert")


def test_cases_cover_all_backbone_methods():
    backbone_methods = {
        name
        for methods in METHODS.values()
        for name, method in methods.items()
        if method.training_config
    }
    assert backbone_methods == {"pnasnet", *(method for method, _ in METHOD_FAMILY_PAIRS)}


@pytest.mark.parametrize(("method", "family"), METHOD_FAMILY_PAIRS)
def test_backbone_method_is_accurate_calibrated_and_reloadable(
    method, family, tmp_path, monkeypatch
):
    kind = "text" if method in METHODS["text"] else "image"
    backbone = save_tiny_backbone(tmp_path / "private" / "tiny", family)
    train = TRAIN_OVERRIDES | ({"side": BACKBONE_IMAGE_SIZE} if family == "ResNet" else {})
    references = make_separable_corpus(kind, range(60))
    attributor = modeltell.fit(references, method=method, encoder=backbone, train=train)

    test_corpus = make_separable_corpus(kind, TEST_PROMPTS)
    probabilities = predict_probabilities(attributor, test_corpus)
    true_labels = np.array([attributor.sources.index(sample.source) for sample in test_corpus])
    accuracy = np.mean(probabilities.argmax(axis=1) == true_labels)
    assert accuracy > 0.85
    assert abs(probabilities.max(axis=1).mean() - accuracy) < 0.12

    attributor.save(tmp_path / "a.tell")
    assert b"private" not in (tmp_path / "a.tell").read_bytes()
    with monkeypatch.context() as patch:
        patch.setenv("MODELTELL_CACHE", str(tmp_path / "empty-cache"))
        loaded = modeltell.load(tmp_path / "a.tell", encoder=backbone)
        assert np.allclose(predict_probabilities(loaded, test_corpus), probabilities, atol=0.01)
    assert not list(get_checkpoint_directory().glob("*/*"))


@pytest.mark.slow
def test_timm_backbone_method_is_accurate(tmp_path):
    backbone_directory, tell_path = tmp_path / "tiny", tmp_path / "a.tell"
    run_with_timm(backbone_directory)
    train_path = write_corpus_csv(make_separable_corpus("image", range(60)), tmp_path / "t.csv")
    flags = [*TRAIN_FLAGS, f"--train=side={BACKBONE_IMAGE_SIZE}", "--encoder", backbone_directory]
    run_with_timm("fit", train_path, "--method", "pnasnet", *flags, "-o", tell_path)

    test_path = write_corpus_csv(make_separable_corpus("image", TEST_PROMPTS), tmp_path / "new.csv")
    output = run_with_timm(
        "identify", tell_path, test_path, "--encoder", backbone_directory, "--format", "jsonl"
    )
    records = [json.loads(line) for line in output.splitlines()]
    assert np.mean([record["id"].startswith(record["source"]) for record in records]) > 0.85


def test_resnet18_trains_without_pretrained_weights(tmp_path):
    references = make_separable_corpus("image", range(20))
    train = {"epochs": 1, "side": BACKBONE_IMAGE_SIZE}
    attributor = modeltell.fit(references, method="resnet18", train=train)
    encoder = attributor.state.encoder
    parameter_count = sum(parameter.numel() for parameter in encoder.model.parameters())
    assert parameter_count == RESNET18_BACKBONE_PARAMETER_COUNT
    attributor.save(tmp_path / "a.tell")
    assert modeltell.load(tmp_path / "a.tell").state.encoder.identity == encoder.identity


def test_interrupted_fit_resumes_from_last_epoch(bert_directory):
    uninterrupted, total_step_count = fit_and_count_steps(bert_directory)
    with pytest.raises(KeyboardInterrupt):
        fit_and_count_steps(bert_directory, interrupt_at_step=total_step_count // 2 + 1)
    resumed, resumed_step_count = fit_and_count_steps(bert_directory)
    assert resumed_step_count == total_step_count // 2
    assert resumed.state.encoder.identity == uninterrupted.state.encoder.identity


def test_cli_evaluate_compares_backbone_method_with_default(run_cli, bert_directory, tmp_path):
    table_path = write_corpus_csv(make_separable_corpus("text", range(60)), tmp_path / "t.csv")
    flags = ["--method", "default", "--method", "bert", "--encoder", bert_directory, "--folds", 1]
    process = run_cli("evaluate", table_path, *flags, *TRAIN_FLAGS, "--json", tmp_path / "e.json")
    assert (process.returncode, process.stderr) == (0, "")
    assert "loss" not in process.stdout
    results = json.loads((tmp_path / "e.json").read_text())["methods"]
    assert [result["method"] for result in results] == ["default", "bert"]


def test_load_requires_matching_backbone_and_does_not_download(bert_directory, tmp_path):
    path, references = tmp_path / "a.tell", make_separable_corpus("text", range(20))
    modeltell.fit(references, method="bert-lr", encoder=bert_directory).save(path)
    with pytest.raises(ModeltellError, match="backbone tiny-bert") as error_info:
        modeltell.load(path)
    assert error_info.value.parameter == "encoder"
    with pytest.raises(ModeltellError, match="another encoder"):
        modeltell.load(path, encoder=save_tiny_backbone(tmp_path / "other", "Bert", seed=1))

    settings_json, tensors = read_container(path)
    settings = json.loads(settings_json)
    settings["network"]["name"] = "someone/never-fetched"
    write_container(path, json.dumps(settings), tensors)
    with pytest.raises(ModeltellError, match="backbone someone/never-fetched"):
        modeltell.load(path)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"train": {"epoch": 1}}, "no training setting 'epoch'"),
        ({"train": {"epochs": 1.5}}, "must be an integer"),
        ({"train": {"rate": "fast"}}, "got fast"),
        ({"train": {"tokens": 64}}, "32 tokens at most"),
        ({"method": "words", "encoder": None, "train": {"epochs": 1}}, "no training settings"),
        ({"encoder": "bert-large-uncased"}, "OWNER/NAME"),
        ({"corpus": make_separable_corpus("text", range(5))}, "too few references"),
        ({"corpus": make_separable_corpus("text", range(30), ["alpha"])}, "two sources or more"),
        (
            {"corpus": make_separable_corpus("image", range(5)), "method": "vit"},
            "not a model for images",
        ),
        ({"region": "tiles"}, "for images"),
        ({"device": "tpu"}, "device must be one of .+, got 'tpu'"),
    ],
)
def test_fit_rejects_invalid_options(bert_directory, options, expected_message):
    valid_options = {
        "corpus": make_separable_corpus("text", range(20)),
        "method": "bert",
        "encoder": bert_directory,
    }
    with pytest.raises(ModeltellError, match=expected_message):
        modeltell.fit(**valid_options | options)


def test_explain_rejects_gradient_trained_method(bert_directory):
    corpus = make_separable_corpus("text", range(20))
    with pytest.raises(ModeltellError, match="trains no network"):
        modeltell.explain(corpus, method="bert", encoder=bert_directory)
