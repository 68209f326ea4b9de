"""Arguments and options that the commands on vote logs share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

VotesArgument = Annotated[
    Path, Argument(metavar="VOTES", help="A table of battles, or of counts per pair of models.")
]
VoteColumnsOption = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="ROLE=NAME",
        help="A table's column for model_a, model_b, winner, count, voter, prompt or blind. "
        "Repeatable.",
    ),
]
