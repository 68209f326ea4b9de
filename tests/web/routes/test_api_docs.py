"""Runs the examples of the API page with curl."""

import html
import re
import shlex
import subprocess
from dataclasses import replace

import modeltell
from modeltell.web.workspace import ActiveAttributor
from tests.helpers.synthetic_corpora import (
    encode_png,
    make_image,
    make_text,
    make_text_corpus,
    write_corpus_csv,
)
from tests.helpers.web_server import TIMEOUT_SECONDS, run_test_server, wait_for_build


def write_example_files(directory):
    """Write the files that the examples name, and return the corpus of `references.csv`."""
    corpus = make_text_corpus(("alpha", "beta"), range(10))
    corpus = corpus.with_samples(
        replace(sample, source=f"model-{sample.source[0]}") for sample in corpus
    )
    write_corpus_csv(corpus, directory / "references.csv")
    for name, source in [("answers", "alpha"), ("a", "alpha"), ("b", "beta")]:
        rows = [f'"{make_text(source, prompt)}"' for prompt in range(100, 110)]
        (directory / f"{name}.csv").write_text("\n".join(["text", *rows]))
    (directory / "essay.txt").write_text(make_text("alpha", 200))
    (directory / "photo.png").write_bytes(encode_png(make_image("alpha", 0)))
    return corpus


def test_every_route_has_a_working_example(tmp_path):
    active = ActiveAttributor(modeltell.fit(write_example_files(tmp_path)), "models")
    with run_test_server(tmp_path / "data", active) as client:
        page = html.unescape(client.get("/docs").text)
        commands = [shlex.split(command) for command in re.findall(r"curl http[^<\n]*", page)]
        example_paths = {command[1].removeprefix(str(client.base_url)) for command in commands}
        assert example_paths == client.get("/openapi.json").json()["paths"].keys()
        # The routes that report on a build need one to have been started.
        for command in sorted(commands, key=lambda command: "-F" not in command):
            process = subprocess.run(
                [*command, "--fail-with-body", "--noproxy", "*"],
                capture_output=True,
                cwd=tmp_path,
                timeout=TIMEOUT_SECONDS,
            )
            assert process.returncode == 0, (command, process.stdout)
            assert b'"verdict":"error"' not in process.stdout
            if command[1].endswith("/api/fit"):
                assert wait_for_build(client)["error"] is None
    assert modeltell.load(tmp_path / "models.tell").sources == ("model-a", "model-b")
