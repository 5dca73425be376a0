"""UTC offsets. Rows are ordered in UTC, but daily and weekly cycles follow local time."""

import numpy as np
import polars as pl

from valuecast.tables.io import RawTable
from valuecast.validation import Floats

_OFFSET = r"\d:\d\d[\d:.,]* ?(?:([-+])(\d\d):?(\d\d)?|Z|UTC|GMT)\s*$"


def parse_utc_offsets(raw_table: RawTable, name: str) -> Floats | None:
    """The UTC offset of each time in the column, in seconds, if the column names a zone."""
    column = raw_table[name]
    if getattr(column.dtype, "time_zone", None):
        offsets = column.dt.base_utc_offset() + column.dt.dst_offset()
        return offsets.dt.total_seconds().to_numpy().astype(float)
    if column.dtype != pl.String or not column.head(1).str.contains(_OFFSET).all():
        return None
    sign, hours, minutes = column.str.extract_groups(_OFFSET).struct.unnest().fill_null("0")
    seconds = 3600 * hours.cast(pl.Float64) + 60 * minutes.cast(pl.Float64)
    return np.where((sign == "-").to_numpy(), -seconds.to_numpy(), seconds.to_numpy())
