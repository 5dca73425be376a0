"""Detection of probable episode ID or termination columns that no option names.

Without them, returns would span episode boundaries.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np

from valuecast.diagnostics import Diagnostic, format_option
from valuecast.errors import DataError
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.name_patterns import ENDING, EPISODE

_BOOLEAN_LABEL = r"(?i)^([01]|on|off|true|false|yes|no)$"


def detect_boundary_columns(table: EpisodeTable, named: Collection[str]) -> Iterator[Diagnostic]:
    """A diagnostic for each such column that is not among those `named`."""
    if table.options.episode:
        return
    ignore = format_option("ignore")
    for column in (name for name in table.raw_tables[0].cells.columns if name not in named):
        with suppress(DataError):  # Another file lacks the column, or it is not numeric.
            if EPISODE.fullmatch(column) and _has_episode_ids(table, column):
                yield Diagnostic(
                    t"The column {column:q} seems to tell episodes apart. Name it with "
                    t"{format_option('episode')}; or, if it does not, with {ignore} or "
                    t"{format_option('state')}.",
                    "episode.column_unnamed",
                )
            if ENDING.fullmatch(column) and not table.options.flags and _has_flags(table, column):
                yield Diagnostic(
                    t"The column {column:q} seems to mark where episodes end. Name it with "
                    t"{format_option('terminated')} or {format_option('truncated')}; or, if the "
                    t"log is one episode, with {ignore}.",
                    "ending.column_unnamed",
                )


def _has_episode_ids(table: EpisodeTable, name: str) -> bool:
    """Whether the column changes within the current episodes, and is no measurement or switch."""
    labels, indices = table.factorize_labels(name)
    is_measurement = labels.str.contains(r"^-?\d*\.\d+$").any() or len(labels) > len(table) / 3
    ids = labels.rank("dense").fill_null(0).to_numpy()[indices]
    change_count = np.count_nonzero((ids[1:] != ids[:-1]) & ~table.is_last[:-1])
    # The ID of two episodes would change once, or every few rows if they were interleaved.
    is_switch = labels.str.contains(_BOOLEAN_LABEL).all() and 1 < change_count < len(table) / 3
    return bool(change_count) and not (is_measurement or is_switch)


def _has_flags(table: EpisodeTable, name: str) -> bool:
    """Whether the column is boolean, and true on some but not all rows inside the episodes."""
    values = np.nan_to_num(table.parse_numbers(name))
    inner_values = values[~table.is_last]
    return bool(np.isin(values, (0, 1)).all() and 0 < inner_values.sum() < len(inner_values))
