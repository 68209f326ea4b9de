"""Every parameter that a library message names is spelled as a flag that exists."""

import ast
from pathlib import Path

from typer.main import get_command

import modeltell
from modeltell.cli.main import app
from modeltell.messages import Parameter

# The first argument of these callables is a parameter's keyword.
PARAMETER_CALLABLES = {"Parameter", "check_choice", "check_open_unit_interval", "check_range"}


def iter_flags(command):
    for parameter in command.params:
        yield from parameter.opts
    for subcommand in getattr(command, "commands", {}).values():
        yield from iter_flags(subcommand)


def iter_parameter_keywords():
    for path in Path(modeltell.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.Call(func=ast.Name(id=name), args=[ast.Constant(value=keyword), *_]):
                    if name in PARAMETER_CALLABLES:
                        yield keyword


def test_message_parameters_map_to_existing_flags():
    message_flags = {Parameter(keyword).to_flag() for keyword in iter_parameter_keywords()}
    assert {"--error-rate", "--column"} <= message_flags
    assert message_flags - set(iter_flags(get_command(app))) == set()
