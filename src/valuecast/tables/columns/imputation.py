"""Imputation by forward fill, so that no value depends on a later row."""

from typing import NamedTuple

import numpy as np

from valuecast.trajectories import End, Ends
from valuecast.validation import Flags, Floats


class ImputedColumn(NamedTuple):
    values: Floats
    is_imputed: Flags


def impute_values(
    values: Floats, ends: Ends, fill: float, carried_value: float | None = None
) -> ImputedColumn:
    """Replace each NaN with the latest value since the last end, or else with `fill`.

    `carried_value` is the previous chunk's last value, if the rows resume its episode.
    """
    is_missing = np.isnan(values)
    if len(rows := np.flatnonzero(is_missing)):
        starts_episode = ends[rows - 1] != End.NONE
        previous = np.where(starts_episode, fill, values[rows - 1])
        if rows[0] == 0:
            previous[0] = fill if carried_value is None else carried_value
        starts_run = starts_episode | (np.diff(rows, prepend=-2) > 1)
        values = values.copy()
        values[rows] = previous[starts_run][np.cumsum(starts_run) - 1]
    return ImputedColumn(values, is_missing)
