"""The `--encoding` option, which is declared once and added to each command that reads files."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_command

from modeltell.corpus.text_encoding import use_encoding

COMMANDS_WITHOUT_TEXT_INPUT = {"cache", "demo", "info"}


class GroupWithEncodingOption(TyperGroup):
    """A command group whose commands, including nested ones, accept `--encoding`."""

    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        template_app = typer.Typer(add_completion=False)
        template_app.command()(_declare_encoding_option)
        (option,) = get_command(template_app).params
        for command in _iter_leaf_commands(self):
            if command.name not in COMMANDS_WITHOUT_TEXT_INPUT:
                command.params.append(option)


def _iter_leaf_commands(group: TyperGroup) -> Iterator[Any]:
    for command in group.commands.values():
        if isinstance(command, TyperGroup):
            yield from _iter_leaf_commands(command)
        else:
            yield command


def _apply_encoding(context: typer.Context, encoding: str | None) -> None:
    context.with_resource(use_encoding(encoding))


def _declare_encoding_option(
    encoding: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            callback=_apply_encoding,
            expose_value=False,
            help="The encoding of the text files and tables that are read, such as cp1252 or "
            "utf-16. The default is UTF-8.",
        ),
    ] = None,
) -> None:
    """Carry the option's declaration, which Typer reads only from a function's signature."""
