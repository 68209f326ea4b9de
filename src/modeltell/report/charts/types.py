"""The figure types of HTML reports."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, TypeAlias
from xml.etree import ElementTree

from modeltell.utils.files import atomic_write

# A wider chart takes a full row of the page, not half of one.
MAX_HALF_ROW_WIDTH_PIXELS = 620


@dataclass(frozen=True)
class Chart:
    """A rendered chart, which a notebook displays as an image.

    Attributes:
        title: The heading.
        note: How to interpret the chart.
        svg: The SVG document.
    """

    title: str
    note: str
    svg: str = field(repr=False)

    @property
    def width(self) -> int:
        """The width in pixels."""
        return round(float(ElementTree.fromstring(self.svg).attrib["width"]))

    @property
    def is_wide(self) -> bool:
        """Whether the chart takes a full row of the page."""
        return self.width > MAX_HALF_ROW_WIDTH_PIXELS

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the chart as an SVG file.

        Args:
            path: The output file, which is replaced atomically.
        """
        with atomic_write(Path(path)) as file:
            file.write(self.svg.encode())

    def _repr_svg_(self) -> str:
        return self.svg


@dataclass(frozen=True)
class GalleryItem:
    """An image, a text or both, with an optional label. `image_url` is a data URL."""

    image_url: str = field(default="", repr=False)
    text: str = ""
    label: str = ""


@dataclass(frozen=True)
class GalleryFigure:
    """Example samples, in rows of (label, items)."""

    title: str
    note: str
    rows: Sequence[tuple[str, Sequence[GalleryItem]]]

    @property
    def is_wide(self) -> bool:
        """Whether the gallery takes a full row of the page, as it does if it has any text."""
        return any(item.text or item.label for _, items in self.rows for item in items)


@dataclass(frozen=True)
class ChartGrid:
    """Small multiples: charts of one kind, side by side."""

    title: str
    note: str
    charts: Sequence[Chart]

    is_wide: ClassVar[bool] = True


Figure: TypeAlias = Chart | GalleryFigure | ChartGrid


@dataclass(frozen=True)
class ReportFigures:
    """The content that an HTML page shows in addition to its `ReportDocument`.

    Attributes:
        study_name: The kind of report, such as `Evaluation`.
        key_metrics: (value, label) pairs for the page's header.
        figures: The charts and galleries, in order.
        metadata: (label, text) pairs that describe the method and the data.
    """

    study_name: str
    key_metrics: Sequence[tuple[str, str]] = ()
    figures: Sequence[Figure] = ()
    metadata: Sequence[tuple[str, str]] = ()
