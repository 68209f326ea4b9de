"""The names, keywords, output keys and CLI options of the released version must keep working.

The attributes of study results are checked in test_study_results.py, which computes them.
"""

import ast
import dataclasses
import inspect
import json
import os
import re
import runpy
import shlex
import signal
import subprocess
import sys
import typing
from operator import attrgetter
from pathlib import Path

import httpx2
import polars as pl
import pytest
from PIL import Image, PngImagePlugin

import modeltell

INPUT_DIRECTORY = Path(__file__).parent / "data" / "studies" / "inputs"
ECHO_MODEL = "command:" + shlex.join([sys.executable, "-S", "-c", "print(input())"])

SIGNATURES = {
    "audit": "corpus, *, test=None, methods=(), sources=(), columns=None, "
    "vectors=None, encoder=None, tau=0.5, maps=(), defences=(), retire=0.25, "
    "shown=1, cap=20, votes=None, device='auto'",
    "connect": "model",
    "evaluate": "corpus, *, test=None, unseen=None, methods=('default',), split='prompt', "
    "folds=None, sources=(), by=None, under=(), refit=False, "
    "leave_out=False, together=None, error_rate=0.05, human=(), encoder=None, "
    "region=None, train=None, device='auto'",
    "explain": "corpus, *, method='default', sources=(), columns=None, encoder=None, "
    "device='auto', judge=None, explainer=None, models_file=None, samples=20, "
    "batches=5, family=(), text_encoder=None, max_calls=500, concurrency=8, "
    "announce=None",
    "explain_sample": "attributor, sample, references=None",
    "fit": "corpus, *, method='default', sources=(), error_rate=0.05, human=(), "
    "encoder=None, region=None, train=None, device='auto'",
    "generate": "prompts, models, output, *, columns=None, job=None, recipe=None, "
    "models_file=None, instruction=None, example=None, settings=None, n=1, "
    "seed=None, concurrency=8, max_calls=None, retry_rejected=False, "
    "dry_run=False",
    "identify_on_cluster": "file, inputs, output, address='local', *, prompt=None, columns=None, "
    "encoder=None, device='auto'",
    "load": "path, *, encoder=None, device='auto'",
    "on_cluster": "address, device='auto'",
    "probe": "attributor, claim, model, *, models_file=None, prompts=None, job=None, "
    "instruction=None, settings=None, max_calls=100, concurrency=8, "
    "output=None",
    "rank": "votes, *, columns=None",
    "read_corpus": "data, kind=None, labelled=True, columns=None",
    "screen": "votes, *, columns=None, fdr=0.05",
    "simulate": "votes, target=None, *, places=1, down=False, audit=None, accuracy=None, "
    "abstain=0, otherwise='abstain', honest=0, pairs='uniform', "
    "strategy=None, budget=None, runs=10, seed=0, columns=None",
    "transfer": "corpus, *, test=None, keywords=None, control=None, method='probe', "
    "text_method='default', under=(), text_encoders=(), clip=None, "
    "encoder=None, train=None, device='auto', quick=False, folds=None, "
    "sources=(), columns=None",
    "transform": "corpus, chain",
    "Attributor.identify": "inputs, prompts=None",
    "Attributor.stream": "inputs, prompts=None",
    "Attributor.identify_together": "inputs, prompts=None, by=None",
    "Attributor.verify": "inputs, claim, prompts=None",
    "Attributor.save": "path",
}
CLI_OPTIONS = {
    "": "--version",
    "demo": "",
    "fit": "--output -o --method --source --column --error-rate --human --encoder "
    "--region --train --device --ray",
    "identify": "--prompt --together --together-by --format --explain --references --html "
    "--column --encoder --device --ray --output -o",
    "verify": "--claim --prompt --column --format --encoder --device --model --models "
    "--prompts --job --instruction --system --temperature --max-tokens --set "
    "--max-calls --concurrency --output -o",
    "evaluate": "--test --unseen --method --split --folds --source --by --under --refit "
    "--leave-out --together --column --error-rate --human --encoder --region "
    "--train --device --ray --json --html",
    "explain": "--method --source --scores --judge --explainer --models --samples "
    "--batches --family --max-calls --concurrency --text-encoder --column "
    "--encoder --device --json --html",
    "transfer": "--test --method --text-method --keywords --control --under "
    "--text-encoder --clip --quick --folds --source --column --encoder "
    "--train --device --json --html",
    "generate": "--output -o --model --models --probes --column --job --recipe "
    "--instruction --example -n --seed --system --temperature --max-tokens "
    "--set --concurrency --max-calls --retry-rejected --dry-run",
    "serve": "--references --port --host --allow-host --keep --max-upload --quiz-only "
    "--browser --no-browser --column --encoder --device",
    "cache": "--clear",
    "arena": "",
    "arena audit": "--test --method --source --column --vectors --encoder --tau --map "
    "--defence --retire --retired --shown --cap --votes --device --json "
    "--html",
    "arena rank": "--column --json --html",
    "arena simulate": "--target --places --down --audit --accuracy --abstain --otherwise "
    "--honest --pairs --strategy --budget --runs --seed --column --json "
    "--html",
    "arena screen": "--fdr --column --json --html",
}
HTTP_ROUTES = {
    ("post", "/api/identify"),
    ("get", "/api/attributor"),
    ("get", "/api/attributor.tell"),
    ("post", "/api/fit"),
    ("get", "/api/fit"),
    ("delete", "/api/fit"),
}
MODELS_FILE = """
[endpoint]
model = "openai:made-up"
base_url = "BASE_URL"
key_env = "MADE_UP_KEY"
system = "Be brief."
temperature = 0.7
top_p = 0.9
max_tokens = 10
extra.top_k = 40
concurrency = 2
timeout = 60
retries = 1
send_seed = true

[pipeline]
model = "diffusers:made-up/pipeline"
size = "64x64"
steps = 2
guidance = 1.5
device = "cpu"
dtype = "float32"
processor.do_image_splitting = false
components.tokenizer = "made-up/tokenizer"

[program]
command = ["python", "answer.py", "{seed}"]
"""


def assert_accepts(function, parameter_list):
    """`function` has these parameters and defaults, and the positional ones in this order."""
    expected = ast.parse(f"lambda {parameter_list}: None", mode="eval").body.args
    parameters = dict(inspect.signature(function).parameters)
    parameters.pop("self", None)
    positional_names = [p.name for p in parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert positional_names[: len(expected.args)] == [argument.arg for argument in expected.args]
    defaults = [
        *zip(reversed(expected.args), reversed(expected.defaults), strict=False),
        *zip(expected.kwonlyargs, expected.kw_defaults, strict=True),
    ]
    for argument, default in defaults:
        assert parameters[argument.arg].default == ast.literal_eval(default), argument.arg


def get_field_names(class_or_instance):
    return {field.name for field in dataclasses.fields(class_or_instance)}


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """Run `python -m modeltell` in this process, and return its standard output."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # The CLI sets a SIGTERM handler.

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["modeltell", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            runpy.run_module("modeltell", run_name="__main__")
        output = capsys.readouterr()
        assert exit_info.value.code == 0, output.err
        return output.out

    return run_command


@pytest.fixture(scope="module")
def corpus():
    return modeltell.read_corpus(INPUT_DIRECTORY / "texts.csv")


@pytest.fixture(scope="module")
def attributor(corpus):
    return modeltell.fit(corpus, human="model-d")


@pytest.fixture(scope="module")
def attributor_path(attributor, tmp_path_factory):
    path = tmp_path_factory.mktemp("attributor") / "texts.tell"
    attributor.save(path)
    return path


@pytest.mark.parametrize("name", SIGNATURES)
def test_function_keeps_parameters_and_defaults(name):
    assert_accepts(attrgetter(name)(modeltell), SIGNATURES[name])


@pytest.mark.parametrize("command", CLI_OPTIONS)
def test_command_keeps_options(command, run_cli):
    help_text = run_cli(*command.split(), "--help")

    option_columns = re.findall(r"^  (-.*?)(?:  |$)", help_text, re.MULTILINE)
    options = re.findall(r"--?[a-z][a-z-]*", " ".join(option_columns))
    assert set(CLI_OPTIONS[command].split()) <= set(options)


def test_documented_classes_are_exported():
    class_names = "Attribution Attributor Corpus ModeltellError Sample Verification"

    assert set(class_names.split()) <= set(modeltell.__all__)
    assert issubclass(modeltell.ModeltellError, Exception)
    assert {"id", "content", "source", "prompt", "columns"} <= get_field_names(modeltell.Sample)
    assert {"kind", "samples", "name"} <= get_field_names(modeltell.Corpus)
    assert {"claim", "outcome", "reason", "attribution"} <= get_field_names(modeltell.Verification)


def test_image_attribution_has_documented_fields(tmp_path):
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("parameters", "a cat\nSteps: 20, Sampler: Euler, Model: made-up")
    with Image.open(INPUT_DIRECTORY / "images" / "model-a-0-0.png") as image:
        image.save(tmp_path / "declared.png", pnginfo=metadata)
    attributor = modeltell.fit(INPUT_DIRECTORY / "images.csv")

    (attribution,) = attributor.identify([tmp_path / "declared.png"])

    fields = "id verdict source candidates probabilities reason any_model samples disagreement"
    assert set(fields.split()) <= get_field_names(attribution)
    declaration_fields = {"where", "says", "generator", "tool", "signer", "validation"}
    (declaration,) = attribution.declared
    assert declaration_fields <= get_field_names(declaration)
    # Fitting with a region is slow, so its class comes from the annotation.
    type_hints = typing.get_type_hints(
        modeltell.Attribution, localns={type(declaration).__name__: type(declaration)}
    )
    region_class = typing.get_args(type_hints["region"])[0]
    assert {"kind", "box", "map", "closest", "faces"} <= get_field_names(region_class)


def test_attributor_has_documented_methods(attributor, attributor_path, corpus):
    samples = [sample for sample in corpus if sample.source == "model-a"][:12]
    texts, prompts = [s.content for s in samples], [s.prompt for s in samples]

    (attribution,) = modeltell.load(attributor_path).identify(texts[:1], prompts=prompts[:1])
    assert attribution.source == max(attribution.probabilities, key=attribution.probabilities.get)
    assert attribution.verdict in ("match", "unsure", "unknown")
    assert [result.id for result in attributor.stream(samples)] == [s.id for s in samples]
    assert len(attributor.identify_together(samples, by="topic")) == 2
    assert attributor.verify(samples, "model-b").outcome == "refuted"
    assert all(isinstance(note, str) for note in attributor.notes)
    shortcut = attributor.shortcuts[0]
    assert (shortcut.cue, shortcut.chance, shortcut.gives_away) == ("length", 0.25, ())
    assert 0 < shortcut.accuracy < 1


@pytest.mark.parametrize("setting", ["epochs", "batch", "rate", "tokens", "side"])
def test_fit_recognizes_training_setting(setting):
    """An invalid value fails before any weights load; an unknown setting has another message."""
    method, table = ("vit", "images.csv") if setting == "side" else ("bert", "texts.csv")

    with pytest.raises(modeltell.ModeltellError, match=rf"{setting}\b.*-7"):
        modeltell.fit(INPUT_DIRECTORY / table, method=method, train={setting: -7})


def test_read_corpus_maps_column_roles():
    corpus = modeltell.read_corpus(INPUT_DIRECTORY / "texts.csv", columns={"source": "topic"})

    assert {sample.source for sample in corpus} == {"topic 0", "topic 1"}


def test_on_cluster_yields_read_corpus(corpus):
    with modeltell.on_cluster(None) as read_corpus:
        assert len(read_corpus(INPUT_DIRECTORY / "texts.csv")) == len(corpus)


@pytest.mark.parametrize("study_name", ["rank", "screen"])
def test_vote_study_accepts_data_frame(study_name):
    study, path = getattr(modeltell, study_name), INPUT_DIRECTORY / "votes.csv"

    assert study(pl.read_csv(path)).ratings[0].model == study(path).ratings[0].model


def test_provider_returns_status_and_text():
    provider = modeltell.connect(ECHO_MODEL)

    reply = provider.ask("Hello.")

    assert (reply.status, reply.text.strip()) == ("ok", "Hello.")
    assert_accepts(provider.ask, "prompt, images=(), *, output='text', seed=None, settings=None")


def test_models_file_accepts_documented_keys(endpoint, tmp_path):
    (tmp_path / "models.toml").write_text(MODELS_FILE.replace("BASE_URL", endpoint.url))

    results = modeltell.generate(
        None,
        [],
        tmp_path / "output",
        job="image",
        models_file=tmp_path / "models.toml",
        dry_run=True,
    )

    assert [result.source for result in results] == ["endpoint", "pipeline", "program"]
    assert not endpoint.requests


def test_skipped_rows_are_logged_to_modeltell_logger(tmp_path, caplog):
    (tmp_path / "texts.csv").write_text("source,text\na,First text.\n,\nb,Second text.\n")

    modeltell.read_corpus(tmp_path / "texts.csv")

    assert {record.name.partition(".")[0] for record in caplog.records} == {"modeltell"}


def test_identify_prints_documented_keys(attributor_path, corpus, run_cli, tmp_path):
    (tmp_path / "sample.txt").write_text(next(iter(corpus)).content)
    arguments = ["identify", attributor_path, tmp_path / "sample.txt", "--format", "jsonl"]

    record = json.loads(run_cli(*arguments, "--references", INPUT_DIRECTORY / "texts.csv"))

    assert {"id", "verdict", "source", "candidates", "probabilities", "any_model"} <= set(record)
    assert {"source", "passages", "similar", "similar_sources"} <= set(record["evidence"])
    assert list(record["evidence"]["passages"][0]) == ["start", "end", "weight"]
    assert json.loads(run_cli(*arguments, "--together"))["samples"] == 1


def test_explain_writes_documented_score_columns(run_cli, tmp_path):
    run_cli("explain", INPUT_DIRECTORY / "unseen.csv", "--scores", tmp_path / "scores.csv")

    columns = pl.read_csv(tmp_path / "scores.csv").columns
    assert columns == ["id", "source", "likeliest", "fingerprint", "typicality", "weight"]


def test_server_has_documented_routes_and_reads_token_variable(attributor_path, tmp_path):
    token = "made-up-token-0123456789"
    command = [sys.executable, "-m", "modeltell", "serve", attributor_path, "--no-browser"]
    command += ["--port", "0", "--keep", tmp_path]
    environment = {**os.environ, "MODELTELL_TOKEN": token}

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            base_url = process.stdout.readline().partition("?")[0]
            assert base_url, "modeltell serve exited without printing its address"
            with httpx2.Client(base_url=base_url, trust_env=False, timeout=120) as client:
                assert client.get("/api/attributor").status_code == 401
                client.headers["Authorization"] = f"Bearer {token}"
                assert client.get("/docs").status_code == 200
                paths = client.get("/openapi.json").json()["paths"]
                body = {"texts": ["First text"], "prompts": ["prompt 1"], "together": False}
                (record,) = client.post("/api/identify", json=body).json()
        finally:
            process.terminate()

    assert {(method, path) for path in paths for method in paths[path]} >= HTTP_ROUTES
    assert record["id"] == "1"
