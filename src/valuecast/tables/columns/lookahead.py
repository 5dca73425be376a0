"""Discounted means of the later values of a column that is known ahead."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from valuecast.returns import Returns, compute_realised_returns
from valuecast.tables.columns.imputation import ImputedColumn
from valuecast.tables.columns.types import EMPTY, Column, LookaheadColumn
from valuecast.trajectories import End, Ends, Trajectories
from valuecast.validation import Flags, Floats

NEGLIGIBLE_WEIGHT = 1e-12
"""Later rows are not read once their total weight in a mean is below this."""


class PlanTiming(NamedTuple):
    """Each array has an entry for each row. Nothing is known after a row with an end."""

    ends: Ends
    durations: Floats
    """The steps to the next row."""
    precedes_silent: Flags | bool = False


def split_columns(columns: Sequence[Column]) -> tuple[list[Column], list[LookaheadColumn]]:
    """The columns that a log has, and those derived from them, which follow them in a state."""
    derived = [column for column in columns if isinstance(column, LookaheadColumn)]
    return [*columns[: len(columns) - len(derived)]], derived


def select_plan_values(source: ImputedColumn, label: float | None) -> Floats:
    """The readings, or the indicator of `label`. An empty cell does not repeat a holiday's name."""
    if label is None:
        return source.values
    return np.asarray(np.where(source.is_imputed, EMPTY, source.values) == label, float)


def sum_later_values(column: LookaheadColumn, values: Floats, timing: PlanTiming) -> Returns:
    """Each row's mean, as `reward_sum + bootstrap_discount * mean[bootstrap_index]`.

    That index is of the last row before an end. A value holds until the next row. The mean starts
    one step after the row, or under discounting by time at the row.
    """
    durations, delay = timing.durations.clip(0), float(column.discount_unit != "time")
    if column.discount_unit == "row":
        durations = np.ones(len(values)) - timing.precedes_silent
    after_hold = column.gamma ** np.maximum(durations - delay, 0)
    discounts = after_hold * column.gamma ** np.minimum(durations, delay)
    terms = (1 - after_hold) * values + (after_hold - discounts) * np.roll(values, -1)
    ends = np.where(timing.ends, np.uint8(End.CUT_OFF), timing.ends)
    data = Trajectories.from_validated(np.empty((len(values), 0)), terms, ends, discounts)
    return compute_realised_returns(data, 1.0)


def complete_means(sums: Returns, final_means: Floats) -> Floats:
    """`final_means` has the mean that each row would have if it were the last."""
    return np.asarray(sums.reward_sum + sums.bootstrap_discount * final_means[sums.bootstrap_index])
