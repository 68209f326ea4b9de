"""The command-line entry point. Commands import the library on use, so that --help is fast."""

import io
import logging
import os
import signal
import sys
import warnings
from typing import Annotated, NoReturn

import typer

from modeltell.cli.commands import (
    cache,
    demo,
    evaluate,
    explain,
    fit,
    generate,
    identify,
    info,
    mixture,
    scan,
    serve,
    transfer,
    verify,
)
from modeltell.cli.commands.arena import group as arena_group
from modeltell.cli.console import print_stderr
from modeltell.cli.encoding_option import GroupWithEncodingOption
from modeltell.cli.exit_status import ExitStatus
from modeltell.errors import ModeltellError
from modeltell.messages import format_with_flags

app = typer.Typer(
    cls=GroupWithEncodingOption,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("demo")(demo.run_demo_command)
app.command("scan")(scan.run_scan)
app.command("fit")(fit.run_fit)
app.command("info")(info.run_info)
app.command("identify")(identify.run_identify)
app.command("verify")(verify.run_verify)
app.command("mixture")(mixture.run_mixture)
app.command("evaluate")(evaluate.run_evaluate)
app.command("explain")(explain.run_explain)
app.command("transfer")(transfer.run_transfer)
app.add_typer(arena_group.app, name="arena")
app.command("generate")(generate.run_generate)
app.command("serve")(serve.run_serve)
app.command("cache")(cache.run_cache)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(version("modeltell"))
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Tell which generative model made an image or a text, and how sure that is."""


def main() -> None:
    """Run the command in `sys.argv`, and report an expected error as one line on stderr."""
    # Exiting through SystemExit runs the `finally` blocks that delete partially written files.
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    warnings.filterwarnings("ignore", module="PIL")
    _configure_stdout()
    _configure_logging()
    try:
        try:
            app()
        finally:
            _flush_stdout()
    except BrokenPipeError:
        sys.exit(ExitStatus.CLOSED_PIPE)
    except SystemExit as exit_request:
        # Typer turns a closed pipe into status 1, which here means that some samples failed.
        is_pipe_closed = isinstance(exit_request.__context__, BrokenPipeError)
        sys.exit(ExitStatus.CLOSED_PIPE if is_pipe_closed else exit_request.code)
    except ModeltellError as error:
        _exit_with_error(error.message)
    except MemoryError:
        _exit_with_error("out of memory; pass fewer samples at a time")
    except OSError as error:
        _exit_with_error(f"{error.filename or 'cannot continue'}: {error.strerror or error}")


def _configure_logging() -> None:
    """Print the library's warnings on stderr."""
    handler = logging.StreamHandler()
    handler.addFilter(_spell_logged_parameters_as_flags)
    logger = logging.getLogger("modeltell")
    logger.addHandler(handler)
    logger.propagate = False


def _spell_logged_parameters_as_flags(record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple):
        record.args = tuple(
            format_with_flags(value) if isinstance(value, str) else value for value in record.args
        )
    return True


def _configure_stdout() -> None:
    """Make stdout buffered, and UTF-8 unless it is a terminal.

    An unbuffered stream (`python -u`) ignores a short write, so a full disk would go unreported.
    """
    stdout = sys.stdout
    if isinstance(stdout, io.TextIOWrapper):
        encoding = stdout.encoding if stdout.isatty() else "utf-8"
        if isinstance(stdout.buffer, io.RawIOBase):
            stdout = open(stdout.fileno(), "w", buffering=1, closefd=False)  # noqa: SIM115
            sys.stdout = stdout
        stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def _flush_stdout() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Discard the rest: the interpreter would flush again at exit, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _exit_with_error(message: str) -> NoReturn:
    print_stderr(message, prefix="error: ")
    sys.exit(ExitStatus.UNUSABLE_INPUT)
