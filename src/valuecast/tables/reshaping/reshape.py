"""Applying the options `pivot` and `every` to a log."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from valuecast.diagnostics import format_option
from valuecast.errors import SettingError
from valuecast.tables.episodes.dataset import RawDataset, load_sources
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.reshaping.options import ColumnRoles, Reshaping
from valuecast.tables.reshaping.pivot import pivot_dataset
from valuecast.tables.reshaping.resample import resample_dataset


class ReshapedLog(NamedTuple):
    raw: RawDataset
    options: EpisodeOptions
    """Those that order `raw`."""
    reshaping: Reshaping | None


def list_text_columns(
    options: EpisodeOptions, reshaping: Reshaping | None, categorical: Sequence[str]
) -> list[str]:
    """The columns of a source whose cells keep their spelling, so that 007 is not 7."""
    pivot = reshaping.pivot[: 2 if categorical else 1] if reshaping else ()
    return [*options.keys, *categorical, *pivot, *(reshaping.time if reshaping else ())]


def reshape_log(
    raw: RawDataset,
    options: EpisodeOptions,
    reshaping: Reshaping | None,
    roles: ColumnRoles | None = None,
) -> ReshapedLog:
    """With `roles`, this is training, which completes `reshaping`. A later log may be wide."""
    if reshaping is None:
        return ReshapedLog(raw, options, None)
    time = reshaping.time or options.time or tuple(filter(None, [raw.head.index_column]))
    if not time:
        option = format_option("pivot" if reshaping.pivot else "every")
        raise SettingError(
            t"{option} needs the time of each row. Name its column with {format_option('time')}.",
            code="time.required",
        )
    options, reshaping = replace(options, time=time), replace(reshaping, time=time)
    if reshaping.pivot and (roles or raw.head.find_column(reshaping.pivot[0])):
        source, reshaping = pivot_dataset(raw, options, reshaping, roles)
        raw = load_sources([source])
    if reshaping.every:
        source, reshaping = resample_dataset(raw, options, reshaping, roles)
        raw, options = load_sources([source]), replace(options, time=(",".join(time),))
    return ReshapedLog(raw, options, reshaping)
