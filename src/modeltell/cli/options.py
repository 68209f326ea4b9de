"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from modeltell.cli.output_paths import check_writable_path
from modeltell.errors import ModeltellError

CorpusArgument = Annotated[
    Path,
    Argument(
        metavar="CORPUS", help="A directory with a subdirectory per source, a table or a glob."
    ),
]
# A `Path` would not tell the name "builtin" from the file "./builtin".
TellFileArgument = Annotated[
    str, Argument(metavar="FILE.tell", help="An attributor made by fit, or builtin.")
]
PromptOption = Annotated[
    str | None, Option(metavar="TEXT", help="The prompt that all the samples answer.")
]
TestCorpusOption = Annotated[
    Path | None, Option(metavar="CORPUS", help="Test on this corpus instead of held-out prompts.")
]
SourcesOption = Annotated[
    list[str] | None, Option("--source", metavar="NAME", help="Use only this source. Repeatable.")
]
ErrorRateOption = Annotated[
    float, Option(metavar="FRACTION", help="The target error rate among matches.")
]
HumanSourcesOption = Annotated[
    list[str] | None,
    Option(
        metavar="SOURCE",
        help="Protect this source as human work, like 'human' and 'real'. Repeatable.",
    ),
]
EncoderOption = Annotated[
    str | None,
    Option("--encoder", metavar="NAME", help="A directory or hub name for the pretrained weights."),
]
DeviceOption = Annotated[
    Literal["auto", "cpu", "cuda"],
    Option(help="Where networks run; auto uses a GPU if one is usable."),
]
RayAddressOption = Annotated[
    str | None,
    Option("--ray", metavar="ADDRESS", help="Run on this Ray cluster; 'local' starts one."),
]
RegionOption = Annotated[
    Literal["faces", "tiles"] | None,
    Option(help="Attribute these regions of partially edited images."),
]
TrainingSettingsOption = Annotated[
    list[str] | None,
    Option(
        metavar="KEY=VALUE",
        help="A training setting: epochs, batch (size), rate (learning rate), tokens (maximum "
        "length) or side (image size). Repeatable.",
    ),
]
ColumnsOption = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="ROLE=NAME",
        help="A table's column for text, path, source, prompt, id or parent. Repeatable.",
    ),
]
JsonOutputOption = Annotated[
    Path | None,
    Option("--json", metavar="FILE", callback=check_writable_path, help="Also write JSON."),
]
HtmlOutputOption = Annotated[
    Path | None,
    Option(
        "--html", metavar="FILE", callback=check_writable_path, help="Also write an HTML report."
    ),
]


def parse_column_options(assignments: list[str] | None) -> dict[str, str]:
    """Convert the values of --column to the library's `columns` mapping."""
    return _parse_assignments(assignments, "--column {0}: give ROLE=NAME, such as text={0}")


def parse_training_options(assignments: list[str] | None) -> dict[str, str]:
    """Convert the values of --train to the library's `train` mapping."""
    return _parse_assignments(assignments, "--train {0}: give KEY=VALUE, such as epochs=3")


def _parse_assignments(assignments: list[str] | None, error_template: str) -> dict[str, str]:
    """Parse KEY=VALUE strings. `error_template` is formatted with one that has no equals sign."""
    values_by_key = {}
    for assignment in assignments or ():
        key, separator, value = assignment.partition("=")
        if not separator:
            raise ModeltellError(error_template.format(assignment))
        values_by_key[key] = value
    return values_by_key
