"""The command line. Command modules import the library on use, so that --help is instant."""

import os
import sys
from typing import Annotated

import typer

from modeltell.cli import cache, demo, evaluate, fit, identify, verify
from modeltell.cli.shared import tell
from modeltell.errors import ModeltellError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(fit.fit)
app.command()(identify.identify)
app.command()(verify.verify)
app.command()(evaluate.evaluate)
app.command()(cache.cache)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("modeltell"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Tell which generative model made an image or a text, and how sure that is."""


def main() -> None:
    try:
        try:
            app()
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except ModeltellError as error:
        tell(f"error: {error}")
        sys.exit(2)
    except OSError as error:
        tell(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        sys.exit(2)
