"""Typed table cells, which render as text and supply their numbers to data frames.

A numeric cell rounds its numbers to the precision of its text, so a data frame holds exactly the
values that the page shows.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from modeltell.studies.bootstrap import Estimate

MISSING = "-"

Component: TypeAlias = Literal["value", "low", "high", "deviation"]


class NumericCell(ABC):
    """A cell that holds a number, and possibly its uncertainty."""

    @abstractmethod
    def __str__(self) -> str:
        """Return the text that the terminal and the HTML page show."""

    @abstractmethod
    def get_components(self) -> dict[Component, float]:
        """Return the numbers, rounded as in the text. Percentages are returned as fractions."""

    @property
    def is_integer(self) -> bool:
        """Whether the cell shows a single integer."""
        return False


Cell: TypeAlias = str | NumericCell


@dataclass(frozen=True)
class Count(NumericCell):
    """An integer with thousands separators: `1,234`."""

    value: int

    def __str__(self) -> str:
        return f"{self.value:,}"

    def get_components(self) -> dict[Component, float]:
        return {"value": float(self.value)}

    @property
    def is_integer(self) -> bool:
        return True


class MatrixCount(Count):
    """An entry of a confusion matrix. Zero is shown as a dot, so that the others stand out."""

    def __str__(self) -> str:
        return str(self.value) if self.value else "·"


@dataclass(frozen=True)
class Number(NumericCell):
    """A number in fixed-point notation: `0.25`."""

    value: float
    decimals: int = 0
    group_thousands: bool = False

    def __str__(self) -> str:
        separator = "," if self.group_thousands else ""
        return f"{self.value:{separator}.{self.decimals}f}"

    def get_components(self) -> dict[Component, float]:
        # NumPy scalars round differently from the way that they are formatted.
        return {"value": round(float(self.value), self.decimals)}

    @property
    def is_integer(self) -> bool:
        return self.decimals == 0


@dataclass(frozen=True)
class QValue(NumericCell):
    """A q-value with one significant digit: `0.03` or `2e-07`."""

    value: float

    def __str__(self) -> str:
        return f"{self.value:.1g}"

    def get_components(self) -> dict[Component, float]:
        return {"value": float(f"{self.value:.1g}")}


@dataclass(frozen=True)
class Duration(NumericCell):
    """A duration in seconds: `1.5 s`."""

    seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s"

    def get_components(self) -> dict[Component, float]:
        return {"value": round(float(self.seconds), 1)}


@dataclass(frozen=True)
class Percent(NumericCell):
    """A fraction as a percentage: `52.5%`."""

    fraction: float

    def __str__(self) -> str:
        return f"{self.fraction:.1%}"

    def get_components(self) -> dict[Component, float]:
        return {"value": _round_fraction(self.fraction)}


@dataclass(frozen=True)
class PercentWithDeviation(NumericCell):
    """The mean and the standard deviation of a fraction: `52.5% ± 1.2`."""

    mean: float
    deviation: float

    def __str__(self) -> str:
        return f"{self.mean:.1%} ± {100 * self.deviation:.1f}"

    def get_components(self) -> dict[Component, float]:
        return {"value": _round_fraction(self.mean), "deviation": _round_fraction(self.deviation)}


@dataclass(frozen=True)
class Interval(NumericCell):
    """A value with a lower and an upper bound. Subclasses define the text and the unit."""

    value: float
    low: float
    high: float

    @classmethod
    def from_estimate(cls, estimate: Estimate | None) -> Cell:
        """Return the cell for `estimate`, or `MISSING` if it is None."""
        if estimate is None:
            return MISSING
        return cls(value=estimate.value, low=estimate.low, high=estimate.high)

    @abstractmethod
    def round_component(self, component: float) -> float:
        """Convert the value or a bound to the number that a data frame holds."""

    def get_components(self) -> dict[Component, float]:
        return {
            "value": self.round_component(self.value),
            "low": self.round_component(self.low),
            "high": self.round_component(self.high),
        }


class PercentInterval(Interval):
    """A fraction and its confidence interval, as percentages: `52.5% (50.1-55.0)`."""

    def __str__(self) -> str:
        return f"{self.value:.1%} ({100 * self.low:.1f}-{100 * self.high:.1f})"

    def round_component(self, component: float) -> float:
        return _round_fraction(component)


class PercentagePointInterval(Interval):
    """A signed fraction and its confidence interval, in percentage points: `2.5 (-1.0 to 6.0)`.

    A data frame holds percentage points too, not fractions.
    """

    def __str__(self) -> str:
        return f"{100 * self.value:.1f} ({100 * self.low:.1f} to {100 * self.high:.1f})"

    def round_component(self, component: float) -> float:
        return _round_percentage(component)


class CountInterval(Interval):
    """A count and its range: `12 (5 to 1,300)`."""

    def __str__(self) -> str:
        return f"{self.value:,} ({self.low:,} to {self.high:,})"

    def round_component(self, component: float) -> float:
        return float(component)


def make_count_cell(value: int | None, placeholder: str = MISSING) -> Cell:
    """Return a `Count`, or `placeholder` if `value` is None."""
    return placeholder if value is None else Count(value)


def make_percent_cell(fraction: float | None) -> Cell:
    """Return a `Percent`, or `MISSING` if `fraction` is None."""
    return MISSING if fraction is None else Percent(fraction)


def _round_percentage(fraction: float) -> float:
    """Convert `fraction` to a percentage with one decimal."""
    return round(float(100 * fraction), 1)


def _round_fraction(fraction: float) -> float:
    """Round `fraction` as its percentage is rounded. The outer rounding removes division error."""
    return round(_round_percentage(fraction) / 100, 6)
