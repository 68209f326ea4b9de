"""Tests of the `hf:` provider with small pretrained models, and against a real server."""

import os
import socket
import subprocess
import sys
import time
from copy import deepcopy
from dataclasses import replace

import pytest
from PIL import Image, ImageDraw

import modeltell
from modeltell.generation.generate import generate
from modeltell.providers.base import CallError
from modeltell.providers.factory import connect
from modeltell.providers.model_spec import parse_model_spec
from tests.helpers.files import read_jsonl_rows, write_prompts

pytestmark = [pytest.mark.usefixtures("endpoint", "single_torch_thread"), pytest.mark.torch]

CHAT_MODEL_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"
VISION_MODEL_ID = "HuggingFaceTB/SmolVLM-256M-Instruct"
CAPITAL_PROMPT = "What is the capital of France?"
ESSAY_PROMPT = "Write a long essay on rivers."
GREEDY_SETTINGS = {"temperature": 0, "max_tokens": 12}


@pytest.fixture(scope="module")
def chat_provider():
    return connect(f"hf:{CHAT_MODEL_ID}")


@pytest.fixture
def server_url(tmp_path):
    """Run `transformers serve` on a free loopback port, and yield its base URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", CHAT_MODEL_ID]
    command += ["--host", "127.0.0.1", "--port", str(port), "--dtype", "float32"]
    log_path = tmp_path / "server.log"
    environment = os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with log_path.open("w") as file:
        server = subprocess.Popen(command, stdout=file, stderr=file, env=environment)
    try:
        for _ in range(3000):
            assert server.poll() is None, log_path.read_text()
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.terminate()
        server.wait()


def test_language_model_replies_and_reports_cut_off(chat_provider):
    reply = chat_provider.ask(CAPITAL_PROMPT, settings=GREEDY_SETTINGS)
    assert reply.status == "ok" and "Paris" in reply.text
    assert (
        chat_provider.ask(ESSAY_PROMPT, settings={"max_tokens": 2, "temperature": 0}).status
        == "cut-off"
    )


def test_seed_reproduces_sampled_text(chat_provider):
    settings = {"max_tokens": 4, "temperature": 2}
    texts = [
        chat_provider.ask(ESSAY_PROMPT, seed=seed, settings=settings).text for seed in (1, 1, 2)
    ]
    assert texts[0] == texts[1] != texts[2]


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ("word " * 9000, {}, "context length is 8192"),
        ("<|im_end|>" * 2000, {}, "context length is 8192"),  # They would fit as tokens.
        ("a", {"settings": {"trust_remote_code": True}}, "no setting 'trust_remote_code'"),
        ("a", {"images": [Image.new("RGB", (8, 8))]}, "does not accept images"),
    ],
    ids=["long", "special_tokens", "setting", "image"],
)
def test_language_model_rejects_unsupported_request(chat_provider, prompt, options, message):
    with pytest.raises(CallError, match=message):
        chat_provider.ask(prompt, **options)


@pytest.mark.slow
def test_vision_model_captions_image(tmp_path):
    image = Image.new("RGB", (128, 128), "white")
    ImageDraw.Draw(image).ellipse((16, 16, 112, 112), "red")
    image.save(tmp_path / "disc.png")
    model = replace(
        parse_model_spec(f"hf:{VISION_MODEL_ID}"), processor={"do_image_splitting": False}
    )
    options = {
        "instruction": "What color is the circle? Answer in one word.",
        "settings": GREEDY_SETTINGS,
    }
    generate(tmp_path / "disc.png", [model], tmp_path / "out", job="caption", **options)
    (row,) = read_jsonl_rows(tmp_path / "out")
    assert "red" in row["text"].lower() and row["parent"] == "disc.png"


@pytest.mark.slow
def test_transformers_server_matches_local_model(
    server_url, chat_provider, run_cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_BASE_URL", server_url)
    prompts, output_directory = (
        write_prompts(tmp_path, [CAPITAL_PROMPT, ESSAY_PROMPT]),
        tmp_path / "out",
    )
    options = ("--temperature", 0, "--max-tokens", 12, "--seed", 1)
    result = run_cli(
        "generate",
        prompts,
        "--model",
        f"smol=openai:{CHAT_MODEL_ID}",
        *options,
        "-o",
        output_directory,
    )
    assert result.stdout == "smol: 2 calls; 1 usable, 1 cut-off\n", result.stderr
    (sample,) = modeltell.read_corpus(output_directory)
    assert sample.text == chat_provider.ask(CAPITAL_PROMPT, settings=GREEDY_SETTINGS).text


def test_safetensors_conversion_is_disabled_before_loading(monkeypatch):
    values = []
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    monkeypatch.setattr(
        "transformers.AutoConfig.from_pretrained",
        lambda *_, **__: values.append(os.environ["DISABLE_SAFETENSORS_CONVERSION"]) or 1 / 0,
    )
    with pytest.raises(CallError, match="cannot load"):
        connect("hf:someone/private-model").ask("a")
    assert values == ["1"]


def test_reasoning_between_special_tokens_is_removed(chat_provider, monkeypatch):
    chat_provider.ask(CAPITAL_PROMPT, settings={"max_tokens": 1})
    tokenizer = deepcopy(chat_provider.tokenizer)
    tags = ["[THINK]", "[/THINK]"]
    tokenizer.add_tokens(tags, special_tokens=True)
    token_ids = tokenizer("[THINK]Hm.[/THINK]Paris.<|im_end|>", return_tensors="pt").input_ids
    monkeypatch.setattr(chat_provider, "tokenizer", tokenizer)
    monkeypatch.setattr(chat_provider, "special_tokens", [*chat_provider.special_tokens, *tags])
    monkeypatch.setattr(
        chat_provider.language_model,
        "generate",
        lambda input_ids, **_: input_ids.new_tensor(
            [input_ids[0].tolist() + token_ids[0].tolist()]
        ),
    )
    reply = chat_provider.ask(CAPITAL_PROMPT)
    assert (reply.text, reply.has_inline_reasoning) == ("Paris.", True)
