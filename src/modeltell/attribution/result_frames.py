"""`Attributions`, the list of results that converts itself to a data frame."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from modeltell.attribution.results import Attribution
from modeltell.corpus.input_types import SampleInputs
from modeltell.corpus.tables.arrow_reader import convert_dataframe_to_table, is_dataframe
from modeltell.errors import ModeltellError

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

STRING_COLUMNS = ("id", "verdict", "source", "family", "authorship", "reason", "reason_code")
FLOAT_COLUMNS = ("any_model", "false_positive_rate")
# These are included only if a result has a value.
OPTIONAL_COLUMNS = ("samples", "disagreement", "segments", "declared", "region")


class Attributions(list[Attribution]):
    """A list of `Attribution` objects that converts to a pandas or Polars data frame.

    A frame has one row per result, and the columns `id`, `verdict`, `source`, `family`,
    `authorship`, `reason`, `reason_code`, `candidates`, `any_model` and `false_positive_rate`. They
    are followed by one probability column `p(NAME)` per source. The columns `samples`,
    `disagreement`, `segments`, `declared` and `region` come last, if any result has such a value.

    Args:
        results: The results, such as those that `Attributor.stream` yields.
        sources: The sources that get a column. By default, those of `results` do.
        inputs: What was attributed, if it is a pandas data frame or series.

    Attributes:
        sources: The attributor's sources, in the order of the probability columns.
        input_index: The index of the pandas data frame or series that was attributed, with one
            label per result. It is None for other inputs. If a row held several samples, as in a
            battle log, it consists of the results' IDs.

    Example:
        >>> results = attributor.identify(frame)
        >>> frame["verdict"] = results.to_pandas()["verdict"]
    """

    def __init__(
        self,
        results: Iterable[Attribution],
        sources: Sequence[str] = (),
        inputs: SampleInputs | None = None,
    ) -> None:
        super().__init__(results)
        self.sources = tuple(sources) or _collect_sources(self)
        self.input_index = _get_input_index(inputs, self)
        self._original_results = tuple(self)

    def to_pandas(self) -> pd.DataFrame:
        """Convert the results to a pandas data frame. This needs pandas to be installed.

        Returns:
            A frame whose index is `input_index`, if there is one.

        Raises:
            ModeltellError: If there is an `input_index`, and a result was added to the list.

        Example:
            >>> joined = frame.join(attributor.identify(frame["text"]).to_pandas(), rsuffix="_p")
        """
        import pandas as pd

        frame = pd.DataFrame(self._build_columns(), index=self._select_index_labels())
        return frame.astype(dict.fromkeys(self._list_float_columns(), float))

    def to_polars(self) -> pl.DataFrame:
        """Convert the results to a Polars data frame.

        Returns:
            A frame in the order of the list. If there is an `input_index`, its levels are the first
            columns, named as by pandas' `reset_index`.

        Raises:
            ModeltellError: If there is an `input_index`, and a result was added to the list.

        Example:
            >>> attributor.identify(Path("inbox/")).to_polars().filter(verdict="match")
        """
        import polars as pl

        columns = self._build_columns()
        if (index := self._select_index_labels()) is not None:
            levels = index.to_frame()[[]].reset_index()
            columns = {str(name): level.tolist() for name, level in levels.items()} | columns
        dtypes: dict[str, Any] = dict.fromkeys(STRING_COLUMNS, pl.String)
        dtypes |= dict.fromkeys(self._list_float_columns(), pl.Float64)
        dtypes["candidates"] = pl.List(pl.String)
        return pl.DataFrame(
            pl.Series(name, values, dtypes.get(name), strict=False)
            for name, values in columns.items()
        )

    def _list_float_columns(self) -> list[str]:
        return [*FLOAT_COLUMNS, *(f"p({source})" for source in self.sources)]

    def _build_columns(self) -> dict[str, list[Any]]:
        records = [result.to_dict() for result in self]
        columns = {
            name: [record.get(name) for record in records]
            for name in (*STRING_COLUMNS, "candidates", *FLOAT_COLUMNS)
        }
        for source in self.sources:
            columns[f"p({source})"] = [(result.probabilities or {}).get(source) for result in self]
        for name in OPTIONAL_COLUMNS:
            if any(name in record for record in records):
                columns[name] = [record.get(name) for record in records]
        return columns

    def _select_index_labels(self) -> Any:
        """Return each result's label in `input_index`, even after the list was sorted in place."""
        if self.input_index is None:
            return None
        rows_by_identity = {id(result): row for row, result in enumerate(self._original_results)}
        if any(id(result) not in rows_by_identity for result in self):
            raise ModeltellError(
                "the list has a result that is not in input_index",
                hint="convert each list of results separately, and concatenate the frames",
            )
        return self.input_index.take([rows_by_identity[id(result)] for result in self])


def _collect_sources(results: Iterable[Attribution]) -> tuple[str, ...]:
    return tuple(sorted({source for result in results for source in result.probabilities or ()}))


def _get_input_index(inputs: Any, results: Sequence[Attribution]) -> Any:
    """Return a label per result if `inputs` is a pandas data frame or series, and else None."""
    if not hasattr(inputs, "iloc"):
        return None
    import pandas as pd

    index = inputs.index
    if is_dataframe(inputs) and len(index) != len(results):  # The reader skips blank rows.
        row_numbers = convert_dataframe_to_table(inputs).row_numbers
        index = index.take([row_number - 1 for row_number in row_numbers])
    return index if len(index) == len(results) else pd.Index([result.id for result in results])
