"""Checks on output paths, which run before a command starts its work.

An output option replaces only a file of its own type. Otherwise a forgotten value would destroy an
input: in `--html inbox/*.txt`, the shell makes the first sample the value of `--html`.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import typer

from modeltell.errors import ModeltellError

SIGNATURE_SEARCH_BYTES = 1_000
CLAIMED_PATHS_KEY = "modeltell.output_paths"


@dataclass(frozen=True)
class OutputType:
    """The type of file that an output option writes.

    Attributes:
        description: The type's name in error messages, with its article.
        signature: A regular expression that matches the start of such a file.
        suffixes: Suffixes that identify the type without the signature. Tables and JSON have none,
            because inputs have the same suffixes.
        columns: Column names that identify the type in a Parquet file, which has no header.
    """

    description: str
    signature: bytes
    suffixes: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()

    def matches_file(self, path: Path) -> bool:
        """Return whether the existing file at `path` has this type."""
        if path.suffix.lower() in self.suffixes:
            return True
        with path.open("rb") as file:
            leading_bytes = file.read(SIGNATURE_SEARCH_BYTES)
        if self.columns and leading_bytes.startswith(b"PAR1"):
            return set(self.columns) <= _read_parquet_column_names(path)
        return re.match(self.signature, leading_bytes, re.DOTALL) is not None


TELL_FILE = OutputType("a .tell file", rb'.{8}\{"__metadata__".*"modeltell":', (".tell",))
HTML_REPORT = OutputType("an HTML report", rb"\s*<!doctype html>", (".html", ".htm"))
JSON_REPORT = OutputType("a JSON report of modeltell", rb'\{\s*"modeltell":')
RESULTS_FILE = OutputType(
    "a file of results",
    rb'id,verdict,|\{"id": ?"[^\n]*"verdict":'
    rb"|[^\n]*  (mixed|match|family|model|human|declared|unsure|unknown|error)  ",
)
SCORES_FILE = OutputType(
    "a file of scores",
    rb'id,source,likeliest,|\{"id":[^\n]*"likeliest":',
    columns=("likeliest", "typicality"),
)
RETIRED_PROMPTS_FILE = OutputType("a list of retired prompts", rb"prompt,distinguishability")
OUTPUT_TYPES_BY_FLAG = {
    "--html": HTML_REPORT,
    "--json": JSON_REPORT,
    "--retired": RETIRED_PROMPTS_FILE,
    "--scores": SCORES_FILE,
}


def check_writable_path(
    context: typer.Context, parameter: typer.CallbackParam, path: Path | None
) -> Path | None:
    """Return `path` if the option can write there. This is the callback of every output option.

    An option that is not in `OUTPUT_TYPES_BY_FLAG` writes a .tell file if its metavar says so, and
    otherwise results.
    """
    if path is None:
        return None
    flag = parameter.opts[0]
    default_type = TELL_FILE if str(parameter.metavar).endswith(".tell") else RESULTS_FILE
    check_output_path(path, OUTPUT_TYPES_BY_FLAG.get(flag, default_type))
    if path.is_file() or not path.exists():  # Several options can share a pipe or a device.
        flags_by_path = context.meta.setdefault(CLAIMED_PATHS_KEY, {})
        if (other_flag := flags_by_path.setdefault(path.resolve(), flag)) != flag:
            raise ModeltellError(
                f"{path}: is the value of both {other_flag} and {flag}", hint="choose another name"
            )
    return path


def check_output_path(path: Path, output_type: OutputType) -> None:
    """Raise `ModeltellError` if `path` is not writable, or is a non-empty file of another type."""
    if path.is_dir() or not path.parent.is_dir():
        raise ModeltellError(
            f"{path}: cannot write there", hint="name a file in a directory that exists"
        )
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ModeltellError(f"{path}: no permission to write there")
    if path.is_file() and path.stat().st_size and not output_type.matches_file(path):
        raise ModeltellError(
            f"{path}: exists and is not {output_type.description}",
            hint="choose another name for the output",
        )


def check_outputs_distinct(input_paths: Iterable[Path | None], *output_paths: Path | None) -> None:
    """Raise `ModeltellError` if one of `output_paths` is the same file as one of `input_paths`."""
    existing_outputs = [path for path in output_paths if path and path.is_file()]
    if not existing_outputs:
        return
    for input_path in input_paths:
        for output_path in existing_outputs:
            if input_path and input_path.exists() and output_path.samefile(input_path):
                raise ModeltellError(
                    f"{output_path}: is an input of this command", hint="choose another name"
                )


def _read_parquet_column_names(path: Path) -> set[str]:
    import polars as pl

    try:
        return set(pl.read_parquet_schema(path))
    except pl.exceptions.PolarsError:
        return set()
