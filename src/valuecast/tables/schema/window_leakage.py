"""Columns that are a moving average of another over a window that includes later rows."""

from collections.abc import Iterator, Mapping

import numpy as np

from valuecast.diagnostics import Diagnostic
from valuecast.tables.formatting import format_count
from valuecast.validation import Floats, Ints

_MAX_LEAD, _SAMPLE_SIZE, _MIN_ROW_COUNT, _MAX_PAIR_COUNT = 50, 150, 30, 500
_WINDOW_STARTS, _WINDOW_ENDS = np.transpose(
    [
        (start, end)
        for end in range(1, _MAX_LEAD + 1)
        for start in (-end, -end - 1, 0, 1)
        if start < end
    ]
)
"""Each window's offsets from its row: centred, with an odd or an even length, or forward."""
_TOLERANCE = 0.03
"""For rounding, relative to how much the average differs from the current value."""


def find_window_leaks(
    columns: Mapping[str, Floats], sources: Mapping[str, Floats], ages: Ints, remaining_rows: Ints
) -> Iterator[tuple[str, Diagnostic]]:
    """(name, reason) for each of `columns` that averages one of `sources`.

    Args:
        columns, sources: values for each row, with NaN for a missing one. A source's key is
            its name in messages. If there are too many pairs to check, the first have priority.
        ages, remaining_rows: how many rows precede and follow each row in its episode.
    """
    if not columns:
        return
    sample_size = min(len(ages), _SAMPLE_SIZE)
    rows = np.random.default_rng(0).choice(len(ages), sample_size, replace=False)
    names, sample = [*columns], np.array([values[rows] for values in columns.values()])
    is_inside = (ages[rows] >= -_WINDOW_STARTS[:, None]) & (
        remaining_rows[rows] >= _WINDOW_ENDS[:, None]
    )
    # A rare flag would match any average that is constant, such as that of a full period.
    is_atypical = (sample != np.sort(sample)[:, sample_size // 2, None]) & ~np.isnan(sample)
    is_variable = is_atypical.sum(axis=1) >= _MIN_ROW_COUNT
    pair_count = 0
    for source, values in sources.items():
        # An average stays within its source's range, which excludes most pairs.
        is_outside = (sample < np.nanmin(values)) | (sample > np.nanmax(values))
        is_candidate = is_variable & ~is_outside.any(axis=1)
        candidates = [j for j in np.flatnonzero(is_candidate) if columns[names[j]] is not values]
        if not candidates or pair_count > _MAX_PAIR_COUNT:
            continue
        pair_count += len(candidates)
        averages = np.where(is_inside, _average_windows(values, rows), np.nan)
        changes = averages - values[rows]
        tolerances = _TOLERANCE * _measure_deviations(changes)
        is_informative = (abs(changes) > 3 * tolerances) & (tolerances > 1e-9 * abs(averages))
        for j in candidates:
            row_counts = (is_informative & ~np.isnan(sample[j])).sum(axis=1)
            match_counts = (is_informative & (abs(averages - sample[j]) < tolerances)).sum(axis=1)
            is_match = match_counts >= np.maximum(0.9 * row_counts, _MIN_ROW_COUNT)
            for lead in _WINDOW_ENDS[is_match][:1]:
                message = t"it averages {source} up to {format_count(lead, 'row')} later"
                yield names[j], Diagnostic(message, "leakage.moving_average")


def _average_windows(values: Floats, rows: Ints) -> Floats:
    """(windows, rows). Missing values are skipped."""
    offsets = np.arange(_WINDOW_STARTS.min() - 1, _MAX_LEAD + 1)
    neighbours = values.take(rows + offsets[:, None], mode="clip")
    totals = np.cumsum([np.nan_to_num(neighbours), ~np.isnan(neighbours)], axis=1)
    sums, counts = totals[:, _WINDOW_ENDS - offsets[0]] - totals[:, _WINDOW_STARTS - 1 - offsets[0]]
    return np.asarray(sums / np.where(counts, counts, np.nan))


def _measure_deviations(matrix: Floats) -> Floats:
    """Each row's mean absolute deviation, as a column. NaN is skipped."""
    counts = np.maximum(np.count_nonzero(~np.isnan(matrix), axis=1, keepdims=True), 1)
    means = np.nansum(matrix, axis=1, keepdims=True) / counts
    return np.asarray(np.nansum(abs(matrix - means), axis=1, keepdims=True) / counts)
