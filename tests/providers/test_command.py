"""Tests of the `command:` provider, and of errors in model specs."""

import json
import ntpath
import os
import shlex
import sys
from dataclasses import replace

import pytest

from modeltell import ModeltellError
from modeltell.providers.base import CallError
from modeltell.providers.command_template import split_command
from modeltell.providers.factory import connect
from modeltell.providers.model_spec import parse_model_spec

pytestmark = pytest.mark.usefixtures("endpoint")


def make_command_spec(code, *arguments):
    return "command:" + shlex.join([sys.executable, "-c", code, *arguments])


def test_command_receives_prompt_without_shell_expansion(tmp_path):
    code = "import sys, os, json; print(json.dumps([*sys.argv[1:], sys.stdin.read(), "
    code += "os.environ['MODELTELL_SETTINGS']]))"
    prompt = f"a'; touch {tmp_path}/x; $(touch {tmp_path}/x) {{seed}} {{output}}"
    reply = connect(make_command_spec(code, "{prompt}", "--seed={seed}")).ask(
        prompt, seed=7, settings={"steps": 2}
    )
    assert json.loads(reply.text) == [prompt, "--seed=7", prompt, '{"steps": 2}']
    assert reply.is_seeded and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("spec", "prompt", "message"),
    [
        (make_command_spec("print('{prompt}')"), "a", "argument of its own"),
        (make_command_spec("", "{prompt}"), "--delete", "read as an option"),
        (make_command_spec("", "{image}"), "a", "takes no {image}"),
        (
            make_command_spec("import os; exit(os.environ['OPENAI_API_KEY'])"),
            "a",
            r"status 1: \[key\]",
        ),
        ("command:no-such-program", "a", "no program"),
        pytest.param("hf:./no/such/directory", "a", "no such directory", marks=pytest.mark.torch),
        ("gpt-4o", "a", "write KIND:NAME"),
    ],
)
def test_invalid_spec_or_failed_command_raises_descriptive_error(spec, prompt, message):
    with pytest.raises(ModeltellError, match=message):
        connect(spec).ask(prompt)


def test_command_is_terminated_after_timeout():
    model = replace(
        parse_model_spec(make_command_spec("import time; time.sleep(600)")), timeout=0.2
    )
    with pytest.raises(CallError, match="no reply"):
        connect(model).ask("a")


def test_split_command_retains_backslashes_of_windows_paths(monkeypatch):
    arguments = [r"C:\Python\python.exe", r"D:\My Models\draw.py", r"\\host\it's", "#1"]
    with monkeypatch.context() as context:
        context.setattr(os, "path", ntpath)
        typed = split_command(r"""C:\Python\python.exe "D:\My Models\draw.py" "\\host\it's" #1""")
        from_models_file = split_command(shlex.join(arguments))
    assert typed == from_models_file == arguments


def test_windows_line_endings_are_normalized():
    spec = make_command_spec(r"import sys; sys.stdout.buffer.write(b'a\r\nb\r\n')")
    assert connect(spec).ask("a").text == "a\nb"


def test_batch_file_cannot_take_prompt_argument(tmp_path):
    path = tmp_path / "answer.CMD"
    path.touch(mode=0o700)
    with pytest.raises(ModeltellError, match="is a batch file"):
        connect(f"command:{path} {{prompt}}")
