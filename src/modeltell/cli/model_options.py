"""Options of the commands that call generative models."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from modeltell.errors import ModeltellError
from modeltell.generation.jobs import JOBS

ModelsFileOption = Annotated[
    Path | None, Option("--models", metavar="FILE.toml", help="Models and their settings.")
]
JobOption = Annotated[str | None, Option("--job", metavar="JOB", help=f"One of {', '.join(JOBS)}.")]
InstructionOption = Annotated[
    str | None, Option(metavar="TEXT", help="The instruction to send with each input.")
]
SystemPromptOption = Annotated[str | None, Option(metavar="TEXT", help="The system prompt.")]
TemperatureOption = Annotated[float | None, Option(metavar="T", help="The sampling temperature.")]
MaxTokensOption = Annotated[
    int | None, Option(metavar="N", help="The maximum number of tokens in a reply.")
]
ModelSettingsOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Another setting, such as size=512x512. Repeatable."),
]
ConcurrencyOption = Annotated[
    int, Option(min=1, metavar="N", help="The maximum number of concurrent calls.")
]


def parse_model_settings(
    assignments: list[str] | None,
    system: str | None,
    temperature: float | None,
    max_tokens: int | None,
) -> dict[str, Any]:
    """Merge the dedicated options and the KEY=VALUE `assignments` of --set, which take precedence.

    A VALUE is parsed as JSON if it is valid JSON, and is a string otherwise.
    """
    dedicated_options = {"system": system, "temperature": temperature, "max_tokens": max_tokens}
    settings = {key: value for key, value in dedicated_options.items() if value is not None}
    for assignment in assignments or ():
        key, separator, value = assignment.partition("=")
        if not (key and separator):
            raise ModeltellError("write --set as KEY=VALUE, such as --set top_p=0.9")
        try:
            settings[key] = json.loads(value)
        except ValueError:
            settings[key] = value
    return settings


def format_outcome_counts(status_counts: Mapping[str, int]) -> str:
    """Format the number of calls per status, as in "98 usable, 2 refused"."""
    unusable_counts = [
        f"{count:,} {status}" for status, count in sorted(status_counts.items()) if status != "ok"
    ]
    return ", ".join([f"{status_counts.get('ok', 0):,} usable", *unusable_counts])
