"""The lookahead columns of one pushed row, from the plan that comes with it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from valuecast.tables.columns.imputation import impute_values
from valuecast.tables.columns.lookahead import (
    NEGLIGIBLE_WEIGHT,
    PlanTiming,
    complete_means,
    select_plan_values,
    split_columns,
    sum_later_values,
)
from valuecast.tables.columns.types import Column
from valuecast.tables.io import ReadOptions
from valuecast.tables.io.readers.frames import read_frame
from valuecast.tables.streaming.record_parser import CellParser, RecordCells
from valuecast.trajectories import End
from valuecast.validation import Floats


def iterate_plan(plan: Any, read_options: ReadOptions) -> Iterator[RecordCells]:
    """The rows of a list of mappings, or of a table."""
    if not isinstance(plan, list | tuple | Iterator):
        plan = read_frame("The plan", plan, read_options).cells.iter_rows(named=True)
    return map(RecordCells, plan)


class PlanEncoder:
    def __init__(self, columns: Sequence[Column], parser: CellParser) -> None:
        logged, self._columns = split_columns(columns)
        self._parser, names = parser, {column.source for column in self._columns}
        self.source_indices = {c.name: j for j, c in enumerate(logged) if c.name in names}

    def parse_rows(self, rows: Iterable[tuple[RecordCells, float]]) -> list[list[float]]:
        """For each row with any weight: the steps to it, and the value of each source."""
        parsed, weight = [], 1.0
        for cells, duration in rows if self._columns else ():
            sources = self.source_indices.items()
            parsed.append([duration, *(self._parser.encode_cell(j, cells[n]) for n, j in sources)])
            weight *= max(
                c.gamma ** (1 if c.discount_unit == "row" else duration) for c in self._columns
            )
            if weight < NEGLIGIBLE_WEIGHT:
                break
        return parsed

    def compute_means(
        self, readings: Floats, state: Floats, later_rows: list[list[float]]
    ) -> list[float]:
        """`state` is the pushed row's `readings` after imputation."""
        if not self._columns:
            return []
        steps, *sources = np.array([[0, *readings[[*self.source_indices.values()]]], *later_rows]).T
        ends = np.append(np.zeros(len(later_rows), np.uint8), np.uint8(End.CUT_OFF))
        timing = PlanTiming(ends, np.roll(steps, -1))
        imputed = {
            name: impute_values(cells, ends, state[j])
            for (name, j), cells in zip(self.source_indices.items(), sources, strict=True)
        }
        means = []
        for column in self._columns:
            values = select_plan_values(imputed[column.source], column.label)
            sums = sum_later_values(column, values, timing)
            means.append(float(complete_means(sums, column.estimate_means(values))[0]))
        return means
