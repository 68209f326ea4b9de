"""Parsing and validation of the command line of a `command:` model."""

import os
import re
import shlex
from pathlib import Path

from modeltell.errors import ModeltellError

COMMAND_PLACEHOLDER_PATTERN = re.compile(r"\{(prompt|seed|image|image2|output)\}")
PROMPT_ARGUMENT_PATTERN = re.compile(r"(-[\w-]+=)?\{prompt\}")
SCRIPT_ARGUMENT_PATTERN = re.compile(r"[^-{].*\.\w{1,4}")
IMAGE_PLACEHOLDERS = ("image", "image2")
PLACEHOLDER_RULE_BY_IMAGE_COUNT = {
    0: "no {image}",
    1: "{image} and no {image2}",
    2: "{image} and {image2}",
}


def split_command(command: str) -> list[str]:
    """Split `command` into arguments by the quoting rules of a POSIX shell.

    Where the backslash is the path separator, it is not an escape character.
    """
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    if os.path.sep == "\\":
        lexer.escape = ""
    try:
        return list(lexer)
    except ValueError as error:
        raise ModeltellError(f"command: {str(error).lower()}", hint="check its quotes") from error


def get_program_name(command: str) -> str:
    """Return the program's file name, with its script's if it has one: "python draw.py"."""
    program, *arguments = split_command(command)
    if arguments and SCRIPT_ARGUMENT_PATTERN.fullmatch(arguments[0]):
        return f"{Path(program).name} {Path(arguments[0]).name}"
    return Path(program).name


def validate_command_template(command: str, image_count: int) -> None:
    """Check that `{prompt}` cannot be run as code, and that each image has its placeholder."""
    placeholders: set[str] = set()
    for argument in split_command(command):
        if "{prompt}" in argument and not PROMPT_ARGUMENT_PATTERN.fullmatch(argument):
            raise ModeltellError(
                "inside a longer argument, a prompt could be run as code",
                hint="give {prompt} an argument of its own, or read standard input",
            )
        placeholders.update(COMMAND_PLACEHOLDER_PATTERN.findall(argument))
    if image_count > len(IMAGE_PLACEHOLDERS):
        raise ModeltellError(
            f"a command takes at most {len(IMAGE_PLACEHOLDERS)} input images, got {image_count}"
        )
    if placeholders.intersection(IMAGE_PLACEHOLDERS) != set(IMAGE_PLACEHOLDERS[:image_count]):
        rule = PLACEHOLDER_RULE_BY_IMAGE_COUNT[image_count]
        raise ModeltellError(f"for {image_count} input images, the command takes {rule}")
