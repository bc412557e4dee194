"""The cells of a table's readings, as numbers or as ready-made states."""

import re
from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.files.cells import MOST_NUMBERED_STATES, distinct, hold_numbers, is_number, numbers
from lagrules.files.request import STATE
from lagrules.files.series import QUALITY, Plan, Series
from lagrules.models.errors import InputError
from lagrules.models.events import MAX_STATES
from lagrules.models.layout import FileOptions
from lagrules.models.wording import listed

_COLUMNS_SAMPLED = 50


class Values:
    """Reads cells as numbers or as states, which are numbered across all tables."""

    def __init__(self) -> None:
        self.states: dict[str, int] = {}
        self._source: dict[bool, str] = {}
        """A table that holds states, and one that holds numbers."""

    def read(
        self,
        plan: Plan,
        series: list[Series],
        rows: NDArray[np.intp] | None,
        decimal: Callable[[], str],
        kinds_so_far: dict[str, bool],
    ) -> NDArray[np.float64]:
        """The values of columns of one measure, one column after the other.

        `kinds_so_far` says of each measure whether the table's first values of it were states.
        """
        table, options, measure = plan.table, plan.options, series[0].measure
        # Polars would take a name such as ^a$ for a pattern.
        columns = [table.frame.get_column(one.column).alias("") for one in series]
        if rows is not None:
            columns = [column.gather(rows) for column in columns]
        height = len(columns[0])

        def where(index: int) -> str:
            row = index % height
            return f"{table.where(row if rows is None else int(rows[row]))}, column {series[index // height].column}"

        kinds = {column.dtype: one.column for one, column in zip(series, columns, strict=True)}
        if odd := [name for kind, name in kinds.items() if kind.is_nested() or kind == pl.Object]:
            raise InputError(f"{table.name}: the column {odd[0]} holds neither numbers nor text")
        if len(kinds) > 1:
            columns = [column.cast(pl.String) for column in columns]
        cells = pl.concat(columns)
        as_states = kinds_so_far.get(measure)
        if as_states is None:
            as_states = measure != QUALITY and _are_states(columns, measure, options)
        values = self._codes(cells, plan) if as_states else numbers(cells, options, decimal(), where)
        if measure != QUALITY and not np.isnan(values).all():
            self._source.setdefault(as_states, table.name)
            kinds_so_far[measure] = as_states
        if len(self._source) > 1:
            raise InputError(
                f"{self._source[True]}: text such as {next(iter(self.states))!r} cannot be combined with the numbers "
                f"in {self._source[False]}; give --as-states if those are states too, or --missing if it is no reading"
            )
        return values

    def _codes(self, cells: pl.Series, plan: Plan) -> NDArray[np.float64]:
        (texts, codes), options, source = distinct(cells), plan.options, plan.table.name
        code_of_text = [
            np.nan if state is None else self.states.setdefault(state, len(self.states))
            for state in map(options.state_of, texts.to_list())
        ]
        states = sorted(self.states, key=is_number)
        if states and options.cuts:
            raise InputError(f"{source}: --cuts needs numbers, and the values are text such as {states[0]!r}")
        if not options.as_states and sum(map(is_number, states)) > MOST_NUMBERED_STATES:
            raise InputError(
                f"{source} has both text such as {states[0]!r} and numbers such as {states[-1]}; choose the sensors of "
                "one kind with --sensors, or give --as-states if the numbers are states too"
            )
        if len(states) > MAX_STATES:
            raise InputError(
                f"{source}: {len(states):,} different texts ({listed(states, 3)}) are more than the limit of "
                f"{MAX_STATES:,} states; choose columns with --measure or --sensors"
            )
        return np.array(code_of_text, np.float64)[codes]


def _are_states(columns: list[pl.Series], measure: str, options: FileOptions) -> bool:
    """Text is, and so are single digits in a column that is named for states."""
    if options.as_states or options.states:
        return options.as_states
    if False in (kinds := hold_numbers(columns[:_COLUMNS_SAMPLED], options.missing)):
        return True
    texts = (text for column in columns for text in distinct(column).names if options.state_of(text))
    return (
        measure == STATE
        and not options.cuts
        and not (any(kinds) and any(re.search(r"\d\d|\.0*[1-9]|,", text) for text in texts))
    )
