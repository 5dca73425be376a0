"""The columns of a table of predictions."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.formatting import SECONDS_PER_UNIT
from valuecast.tables.targets.protocols import Target
from valuecast.validation import Floats

_DAY = SECONDS_PER_UNIT["d"]
_MAX_SECONDS = 253_402_128_000
"""The end of the year 9999, the last with an ISO date."""


def create_output(
    table: EpisodeTable, targets: Sequence[Target], values: Sequence[Floats]
) -> pl.DataFrame:
    """The key columns and the results for each target's `values`, in the order of the input."""
    values = [table.restore_input_order(part) for part in values]
    has_end_time = any(target.has_end_time for target in targets) and table.time_base
    times = table.local_times if has_end_time and table.is_dated else table.times
    times = table.restore_input_order(times) if has_end_time and times is not None else None
    keys = {name: get_raw_column(table, name) for name in table.options.keys}
    return join_columns(keys, compute_results(targets, values, times, table.time_base))


def compute_results(
    targets: Sequence[Target],
    values: Sequence[Floats],
    times: Floats | None,
    time_base: TimeBase | None,
) -> dict[str, Floats | pl.Series]:
    """Each `value`, with its `average` or `end_time`. Dated `times` are local."""
    results: dict[str, Floats | pl.Series] = {}
    for target, part in zip(targets, values, strict=True):
        results[f"value{target.suffix}"] = part
        if target.has_signal:
            results[f"average{target.suffix}"] = target.scale * part
        if target.has_end_time and times is not None and time_base and time_base.mean_step:
            end_times = times + part * time_base.mean_step
            results[f"end_time{target.suffix}"] = _convert_times(end_times, time_base)
    return results


def join_columns(
    keys: Mapping[str, pl.Series], results: Mapping[str, Floats | pl.Series]
) -> pl.DataFrame:
    renamed = {f"{name} (input)" if name in results else name: key for name, key in keys.items()}
    return pl.DataFrame(renamed | dict(results))


def get_raw_column(table: EpisodeTable, name: str) -> pl.Series:
    """As given, in the order of the input."""
    parts = [raw_table[name] for raw_table in table.raw_tables]
    has_one_type = len({part.dtype for part in parts}) == 1
    return pl.concat(parts if has_one_type else [part.cast(pl.String) for part in parts])


def _convert_times(times: Floats, time_base: TimeBase) -> pl.Series:
    """Numbers, or else the nearest date if a step is at least a day, or else dates with times."""
    if not time_base.dated:
        return pl.Series(times)
    seconds = np.minimum(times, _MAX_SECONDS)
    if time_base.step >= _DAY:
        return pl.Series(np.rint(seconds / _DAY).astype("M8[D]"))
    return pl.Series(np.rint(seconds * 1e3).astype("M8[ms]"))
