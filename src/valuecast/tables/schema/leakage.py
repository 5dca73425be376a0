"""Detection of target leakage: input columns that depend on later rows."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from valuecast.diagnostics import Diagnostic, format_option
from valuecast.tables import name_patterns
from valuecast.tables.columns.types import CategoricalColumn, Column, NumericColumn, fold_case
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.formatting import format_count, format_quoted
from valuecast.tables.schema.window_leakage import find_window_leaks
from valuecast.trajectories import End
from valuecast.trajectories.numbering import compute_ages, compute_episode_indices
from valuecast.validation import Flags, Floats, Ints

_MAX_EXACT_LEAD, _MAX_RESCALED_LEAD = 200, 3
_MAX_RESIDUAL_RATIO = 1e-3
"""A rescaled copy leaves less than this fraction of the variance that the current value leaves."""
_SAMPLE_SIZE = 2000

type _Leaks = Iterator[tuple[str, Diagnostic]]


def find_leaks(
    table: EpisodeTable,
    values: Mapping[str, Floats],
    columns: Mapping[str, Column],
    signals: Sequence[str],
    rewards: Floats | None,
) -> dict[str, str]:
    """The reason for each column whose `values` depend on later rows. Missing values are NaN."""
    episodes = _EpisodeLeakDetector(table)
    remaining_rows = episodes.remaining_rows
    copies = _CopyDetector(remaining_rows, _unify_label_indices(values, columns))
    if rewards is None:
        targets = {format_quoted(name): values[name] for name in signals}
    else:
        targets = {"the reward": rewards}
    numeric = {name: values[name] for name, c in columns.items() if isinstance(c, NumericColumn)}
    sources = {format_quoted(n): numeric[n] for n in numeric if not name_patterns.PAST.fullmatch(n)}
    leaks = [  # Of a column's reasons, the last is kept.
        *find_window_leaks(numeric, targets | sources, compute_ages(table.is_last), remaining_rows),
        *copies.find_future_changes(),
        *copies.find_rescaled_copies(),
        *copies.find_exact_copies(targets),
        *episodes.find_leaks(values, rewards),
    ]
    return {name: reason for name, reason in leaks if name not in signals}


def _unify_label_indices(
    values: Mapping[str, Floats], columns: Mapping[str, Column]
) -> dict[str, Floats]:
    """`values`, with the same index for a label in every column."""
    categorical = (column for column in columns.values() if isinstance(column, CategoricalColumn))
    keys_by_name = {c.name: fold_case(pl.Series(c.labels)).to_list() for c in categorical}
    all_keys = np.unique([key for keys in keys_by_name.values() for key in keys])
    return dict(values) | {
        name: np.interp(values[name], range(len(keys)), np.searchsorted(all_keys, keys))
        for name, keys in keys_by_name.items()
    }


class _EpisodeLeakDetector:
    """Finds columns that reveal the next row by their name, or the episode's end or return."""

    def __init__(self, table: EpisodeTable) -> None:
        self._is_last, last_rows = table.is_last, np.flatnonzero(table.is_last)
        self._episodes, rows = compute_episode_indices(table.is_last), np.arange(len(table))
        self.remaining_rows: Ints = last_rows[self._episodes] - rows
        # A countdown runs to the termination, which a truncated episode does not show.
        is_terminated = table.ends[last_rows] == End.TERMINATED
        rows = rows[is_terminated[self._episodes]] if is_terminated.any() else rows
        self._countdown_rows = rows = rows[: 50 * _SAMPLE_SIZE]
        self._ages, remaining = compute_ages(table.is_last)[rows], self.remaining_rows[rows]
        lengths = (self._ages + remaining + 1).astype(float)
        self._end_statistics: list[Floats] = []
        """What depends on an episode's end, if the lengths vary enough to distinguish it."""
        if len(np.unique(lengths)) > 3:
            self._end_statistics = [remaining.astype(float), lengths, (self._ages + 1) / lengths]
            if table.times is not None:
                remaining_times = table.times[last_rows][self._episodes] - table.times
                self._end_statistics.append(remaining_times[rows])
        self._outcomes = is_terminated if table.options.stop else is_terminated[:0]
        """Survival data repeats each episode's outcome on all its rows, in words or in codes."""

    def find_leaks(self, columns: Mapping[str, Floats], rewards: Floats | None) -> _Leaks:
        for name, values in columns.items():
            has_ending_name = name_patterns.ENDING.fullmatch(name)
            if name_patterns.NEXT.fullmatch(name):
                yield name, Diagnostic(t"it describes the next row", "leakage.next_row")
            elif (has_ending_name and _is_boolean(values)) or self._is_end_marker(values):
                options = t"{format_option('terminated')} or {format_option('truncated')}"
                yield name, Diagnostic(t"it marks an end ({options} would use it)", "leakage.end")
            elif self._is_outcome(values):
                yield name, Diagnostic(t"it tells how the episode ends", "leakage.outcome")
            elif name_patterns.COUNTDOWN.fullmatch(name) or self._is_countdown(values):
                yield name, Diagnostic(t"it tells how near the end is", "leakage.countdown")
            elif rewards is not None and self._is_return(values, rewards):
                yield name, Diagnostic(t"it sums the rewards to come", "leakage.return")
            elif rewards is not None and self._is_episode_total(values, rewards):
                yield name, Diagnostic(t"it holds the whole episode's rewards", "leakage.total")

    def _is_end_marker(self, values: Floats) -> bool:
        inner_values = values[~self._is_last]
        return len(inner_values) > int(self._is_last.sum()) and len(np.unique(inner_values)) == 1

    def _is_outcome(self, values: Floats) -> bool:
        """Whether a few values, constant in each episode, determine which episodes terminate."""
        outcomes = self._outcomes.astype(float)
        distinct, indices = np.unique(values[self._is_last][: len(outcomes)], return_inverse=True)
        if min(outcomes.sum(), len(outcomes) - outcomes.sum()) < max(5, len(distinct)):
            return False
        return _is_function_of(outcomes, indices) and _is_function_of(values, self._episodes)

    def _is_countdown(self, values: Floats) -> bool:
        values, remaining = values[self._countdown_rows], self.remaining_rows[self._countdown_rows]
        if (values == remaining).all() or (values == remaining + 1).all():
            return True
        if _is_function_of(values, self._ages):
            return False
        is_known = ~np.isnan(values)
        if any(_is_collinear(values[is_known], other[is_known]) for other in self._end_statistics):
            return True
        comparable = values[np.bincount(remaining)[remaining] > 1]
        # Two or three episodes may be overlapping copies of one log.
        has_evidence = np.count_nonzero(remaining == 0) > 3 and len(np.unique(comparable)) > 1
        return bool(has_evidence and _is_function_of(values, remaining))

    def _is_episode_total(self, values: Floats, rewards: Floats) -> bool:
        totals = np.bincount(self._episodes, np.nan_to_num(rewards))
        if len(np.unique(totals)) <= 3:
            return False
        return np.allclose(values, totals[self._episodes], rtol=1e-3, atol=0)

    def _is_return(self, values: Floats, rewards: Floats) -> bool:
        """Whether values[t] = rewards[t] + γ values[t + 1], for any γ."""
        rows = np.flatnonzero(~self._is_last)[:_SAMPLE_SIZE]
        ends_with_reward = np.allclose(values[self._is_last], rewards[self._is_last], rtol=1e-3)
        return ends_with_reward and _is_collinear(values[rows] - rewards[rows], values[rows + 1])


class _CopyDetector:
    """Finds columns that copy a later value of another, in a sample of the rows."""

    def __init__(self, remaining_rows: Ints, columns: Mapping[str, Floats]) -> None:
        self._columns, self._names = columns, [*columns]
        rows = np.flatnonzero(remaining_rows > 0)
        sample_size = min(len(rows), _SAMPLE_SIZE, 200_000 // len(columns))
        self._rows = np.random.default_rng(0).choice(rows, sample_size, replace=False)
        self._remaining_rows = remaining_rows[self._rows]
        self._sample = self._gather_rows(self._rows)
        # Binary columns lead one another by chance, as the indicators of the hour do.
        self._candidates = np.flatnonzero([len(np.unique(values)) > 2 for values in self._sample])
        self._sources = [j for j, n in enumerate(columns) if not name_patterns.PAST.fullmatch(n)]

    def find_exact_copies(self, targets: Mapping[str, Floats]) -> _Leaks:
        """Of another column's next value, or of any later value of `targets`."""
        names = (self._names[j] for j in self._sources)
        sources = [(format_quoted(name), self._columns[name], 1) for name in names]
        for source, values in targets.items():
            sources += [(source, values, lead) for lead in range(1, _MAX_EXACT_LEAD + 1)]
        for source, values, lead in sources:
            indices = np.flatnonzero(self._remaining_rows >= lead)
            current, later = values[self._rows[indices]], values[self._rows[indices] + lead]
            # A nearly constant source would match any column that stays at its median.
            median = np.sort(later)[len(later) // 2] if len(later) else 0.0
            change_count = min(np.count_nonzero(~_is_equal(later, v)) for v in (current, median))
            if change_count < 10:
                continue
            matches, max_mismatches = self._candidates, change_count // 10
            for count in (max_mismatches + 1, len(indices)):  # A few rows exclude most columns.
                is_equal = _is_equal(self._sample[np.ix_(matches, indices[:count])], later[:count])
                matches = matches[np.count_nonzero(~is_equal, axis=1) <= max_mismatches]
            for j in matches:
                message = t"it holds {source} from {format_count(lead, 'row')} later"
                yield self._names[j], Diagnostic(message, "leakage.copy")

    def find_rescaled_copies(self) -> _Leaks:
        """Of another column's later value, rounded or in other units."""
        sources = np.intersect1d(self._sources, self._candidates).astype(int)
        for lead in range(1, _MAX_RESCALED_LEAD + 1):
            has_lead = self._remaining_rows >= lead
            if np.count_nonzero(has_lead) < 30:
                break
            current = _standardize_rows(self._sample[:, has_lead])
            later = _standardize_rows(self._gather_rows(self._rows[has_lead] + lead)[sources])
            residuals = 1 - (later @ current.T) ** 2
            baselines = residuals[np.arange(len(sources)), sources, None]
            is_copy = (residuals < _MAX_RESIDUAL_RATIO * baselines) & (baselines > 1e-9)
            for i, j in np.argwhere(is_copy):
                source = self._names[sources[i]]
                message = t"it follows {source:q} from {format_count(lead, 'row')} later"
                yield self._names[j], Diagnostic(message, "leakage.rescaled_copy")

    def find_future_changes(self) -> _Leaks:
        """Of another column. A velocity may equal one too, so the name must indicate a change."""
        candidates = [j for j in self._candidates if name_patterns.CHANGE.fullmatch(self._names[j])]
        if not candidates:
            return
        changes = self._gather_rows(self._rows + 1) - self._sample
        for j in candidates:
            is_different = abs(changes - self._sample[j]) > 0.01 * np.nanmean(abs(self._sample[j]))
            for i in np.flatnonzero((is_different | np.isnan(changes)).mean(axis=1) < 0.1):
                source = self._names[i]
                message = t"it holds the coming change in {source:q}"
                yield self._names[j], Diagnostic(message, "leakage.future_change")

    def _gather_rows(self, rows: Ints) -> Floats:
        """(columns, rows)."""
        return np.array([values[rows] for values in self._columns.values()])


def _standardize_rows(matrix: Floats) -> Floats:
    """Mean 0 and norm 1, so that products are correlations. A constant row becomes NaN."""
    with np.errstate(invalid="ignore"):
        matrix = matrix / abs(matrix).max(axis=1, keepdims=True)
        matrix -= matrix.mean(axis=1, keepdims=True)
        return np.asarray(matrix / np.linalg.norm(matrix, axis=1, keepdims=True))


def _is_equal(a: Floats, b: Floats | float) -> Flags:
    """Up to float32 rounding. NaN equals NaN."""
    return np.asarray((abs(a - b) <= 1e-7 * abs(a)) | (np.isnan(a) & np.isnan(b)))


def _is_boolean(values: Floats) -> bool:
    return bool((np.isin(values, (0, 1)) | np.isnan(values)).all())


def _is_function_of(values: Floats, keys: Ints) -> bool:
    value_by_key = np.empty(keys.max() + 1)
    value_by_key[keys] = values
    return bool(_is_equal(values, value_by_key[keys]).all())


def _is_collinear(a: Floats, b: Floats) -> bool:
    if len(a) < 10 or not np.ptp(a) > 0 < np.ptp(b):
        return False
    return bool(abs(np.corrcoef(a / abs(a).max(), b / abs(b).max())[0, 1]) > 0.9999)
