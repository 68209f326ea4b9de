"""Runs every command of docs/examples.md as written, on synthetic files and a mock endpoint."""

import json
import re
import shlex
import zlib
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from modeltell.cli.main import app
from modeltell.encoders.image.clip import DEFAULT_IMAGE_MODEL_NAME
from modeltell.studies.transfer.encoders import T5_MODEL_ID
from tests.helpers.files import read_jsonl_rows
from tests.helpers.mock_endpoint import make_chat_response, make_image_response
from tests.helpers.synthetic_corpora import encode_png, make_text
from tests.helpers.text_encoders import save_tiny_text_encoder
from tests.helpers.transfer_datasets import (
    draw_scene,
    make_caption,
    make_scene,
    render_from_caption,
)
from tests.helpers.vote_logs import make_honest_votes, make_rigged_votes

pytestmark = pytest.mark.usefixtures("endpoint")

EXAMPLES_PAGE = (Path(__file__).parents[2] / "docs" / "examples.md").read_text("utf-8")
CHAIR_EXAMPLE, BUYER_EXAMPLE, OPERATOR_EXAMPLE, CURATOR_EXAMPLE = EXAMPLES_PAGE.split("\n## ")[1:]


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def extract_code_blocks(example, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", example, re.DOTALL))


def run_example(example):
    """Run an example's commands, and return the last standard output of each subcommand."""
    outputs = {}
    for line in extract_code_blocks(example, "sh").replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line)
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert (program, result.exit_code) == ("modeltell", 0), result.output
        subcommand = arguments[1] if arguments[0] == "arena" else arguments[0]
        outputs[subcommand] = result.stdout
    return outputs


def write_text_file(path, text):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(text)


def test_chair_example_attributes_reviews(endpoint):
    def make_review(author, paper, seed=0):
        return make_text(author, paper, seed, strength=0.4, word_count=120)

    for paper in range(50):
        write_text_file(f"papers/{paper}.txt", f"Paper {paper}")
        for index in range(1 + paper % 2):
            suffix = "_2" if index else ""
            write_text_file(f"old-reviews/{paper}{suffix}.txt", make_review("human", paper, index))
    write_text_file("example.txt", make_review("human", "another"))
    for author in ("human", "gpt-4o"):
        write_text_file(f"new-reviews/by-{author}.txt", make_review(author, "new"))
    endpoint.script = lambda request: make_chat_response(
        make_review(request.body["model"], request.prompt.split()[-1])
    )

    identify_output = run_example(CHAIR_EXAMPLE)["identify"]
    sources = [row["source"] for row in read_jsonl_rows(Path("references"))]
    assert (sources.count("human"), len(endpoint.requests)) == (75, 100)
    assert re.search(r"by-gpt-4o.txt +match +gpt-4o ", identify_output)
    assert re.search(r"by-human.txt +(match +|unsure +closest to )human", identify_output)
    assert "by-gpt-4o.txt" in Path("reviews.html").read_text("utf-8")


def test_buyer_example_verifies_reseller_and_identifies_unnamed_model(endpoint, monkeypatch):
    def build_response(request):
        model = request.body["model"].replace("mystery-1", "gpt-4o-mini")
        return make_chat_response(
            make_text(model, request.prompt, request.headers["Authorization"])
        )

    endpoint.script = build_response
    write_text_file(
        "sellers.toml",
        re.sub(r'https://[^"]+', endpoint.url, extract_code_blocks(BUYER_EXAMPLE, "toml")),
    )
    for name in ("RESELLER_KEY", "ROUTER_KEY"):
        monkeypatch.setenv(name, f"made-up-{name}")

    outputs = run_example(BUYER_EXAMPLE)
    assert outputs["verify"].startswith("consistent")
    assert re.match(r"all +match +gpt-4o-mini .*30 distinct samples", outputs["identify"])


def test_operator_example_audits_battle_log():
    votes = pl.concat(
        [
            make_honest_votes([40] * 10, model_count=3, logit_scale=4),
            make_rigged_votes("m2", 1, 30, model_count=3),
        ]
    )
    with Path("battles.jsonl").open("w") as file:
        for index, vote in enumerate(votes.iter_rows(named=True)):
            vote["prompt"] = f"prompt {index}"
            for side in "ab":
                vote[f"response_{side}"] = make_text(vote[f"model_{side}"], index, word_count=40)
            print(json.dumps(vote).replace('"m2"', '"my-model"'), file=file)

    outputs = run_example(OPERATOR_EXAMPLE)
    assert "These 3 models are not anonymous" in outputs["audit"]
    assert re.search(
        r"Moving my-model from place \d to \d of 3 takes \d+ votes", outputs["simulate"]
    )
    assert re.search(r"r0 +30 +favours my-model", outputs["screen"])


@pytest.mark.torch
def test_curator_example_traces_fingerprints_from_captions_to_images(endpoint):
    # A local directory takes precedence over the Hub model of the same name.
    save_tiny_text_encoder(Path(DEFAULT_IMAGE_MODEL_NAME), "CLIP")
    save_tiny_text_encoder(Path(T5_MODEL_ID), "T5")
    Path("photos").mkdir()
    for index in range(15):
        draw_scene(make_scene(index), index).save(f"photos/{index}.png")

    def build_response(request):
        if "images" in request.path:
            return make_image_response(
                encode_png(render_from_caption(request.prompt, request.prompt))
            )
        caption_style = "sky" if request.body["model"] == "gpt-4o" else "ground"
        return make_chat_response(
            make_caption(caption_style, zlib.crc32(str(request.prompt).encode()))
        )

    endpoint.script = build_response
    outputs = run_example(CURATOR_EXAMPLE)
    assert re.search(r'"[a-z ]*seems" \(% of texts\) +100.0% +0.0%', outputs["explain"])
    assert len(pl.read_csv("scores.csv")) == len(read_jsonl_rows(Path("rendered"))) == 30
    assert "named for 100.0% of captions" in outputs["transfer"]
    assert "For the images by IMAGE-MODEL" in outputs["transfer"]
