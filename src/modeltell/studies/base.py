"""The base class of study results, with its export methods.

The renderers are in a higher layer, `modeltell.report`, which imports the studies. Each method
therefore imports `modeltell.report.facade` when it is called. The import-linter contract lists
that import as its only exception.
"""

from __future__ import annotations

import os
from dataclasses import Field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from polars import DataFrame

    from modeltell.report.facade import Chart

# Dataclass field metadata for values that only the HTML page uses, such as example samples.
EXCLUDE_FROM_JSON = {"json": False}


class Report:
    """The result of a study. Subclasses are dataclasses, and a notebook displays them as HTML.

    Attributes:
        notes: Caveats that may qualify the result.

    Example:
        >>> report = modeltell.evaluate("answers.csv")
        >>> report.tables()["Sources"]
        >>> report.save_html("evaluation.html")
    """

    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
        notes: tuple[str, ...]

    def tables(self) -> dict[str, DataFrame]:
        """Return the report's tables as Polars data frames.

        Numbers are rounded as on the HTML page, and percentages become fractions. A column `NAME`
        with intervals is followed by the columns `NAME low` and `NAME high`.

        Returns:
            The data frames by table title.

        Example:
            >>> report.tables()["Sources"].write_csv("sources.csv")
        """
        from modeltell.report.facade import build_dataframes

        return build_dataframes(self)

    def charts(self) -> dict[str, Chart]:
        """Render the report's charts.

        Returns:
            The charts by title. Each has an `svg` attribute and a `save(path)` method, and a
            notebook displays it as an image. A repeated title gets the suffix ` (2)`, ` (3)`, etc.

        Example:
            >>> report.charts()["Confusion"].save("confusion.svg")
        """
        from modeltell.report.facade import build_charts

        return build_charts(self)

    def save_charts(self, directory: str | os.PathLike[str]) -> list[Path]:
        """Write each chart to an SVG file named after its position and title.

        Args:
            directory: The output directory, which is created if it does not exist.

        Returns:
            The paths of the files, such as `directory/01-confusion.svg`.

        Raises:
            OSError: If the directory cannot be created.

        Example:
            >>> paths = report.save_charts("figures/")
        """
        from modeltell.report.facade import write_charts

        return write_charts(self, Path(directory))

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one self-contained HTML page.

        Args:
            path: The output file, which is replaced atomically.

        Example:
            >>> report.save_html("evaluation.html")
        """
        from modeltell.report.facade import write_html

        write_html(self, Path(path))

    def save_json(self, path: str | os.PathLike[str]) -> None:
        """Write the report's fields as JSON, at full precision.

        Args:
            path: The output file, which is replaced atomically.

        Example:
            >>> report.save_json("evaluation.json")
        """
        from modeltell.report.facade import write_json

        write_json(self, Path(path))

    def _repr_html_(self) -> str:
        from modeltell.report.facade import render_iframe

        return render_iframe(self)
