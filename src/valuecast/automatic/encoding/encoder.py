"""Encode the rows of a log as states that summarize their episode's history."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from valuecast.automatic.encoding.anomalies import ANOMALY_MEMORY_SIZE, fill_anomalies
from valuecast.automatic.encoding.arrivals import (
    compute_mean_amount,
    count_arrival_columns,
    fill_ages,
    fill_arrivals,
    fill_past_amounts,
)
from valuecast.automatic.encoding.history import (
    NO_DEFAULTS,
    NO_HOLDS,
    NO_ROWS,
    Holds,
    Seasons,
    Trends,
)
from valuecast.automatic.encoding.regimes import Regimes
from valuecast.automatic.encoding.scaling import MAX_TREND_LEVEL_COUNT, InputScaler
from valuecast.automatic.encoding.seasonality import (
    CALENDAR_COLUMN_COUNT,
    WEEK,
    YEAR_COLUMN_COUNT,
    compute_year_harmonics,
    create_calendar_tilings,
    detect_calendar_seasons,
    detect_signal_seasons,
    fill_calendar,
    has_calendar,
    has_years,
)
from valuecast.automatic.log import MAX_FLOAT, Log
from valuecast.automatic.timing import Timing
from valuecast.errors import DataError, SettingError
from valuecast.features import Concat, FeatureMap, Identity
from valuecast.settings import Settings
from valuecast.trajectories import Trajectories
from valuecast.validation import Flags, Floats, check_boolean, check_integer, check_number

_CHUNK_SIZE = 2**19
"""The number of encoded values that are processed at a time."""
_MAX_COMPONENT_COUNT = 16
_VOLATILITY_SPANS = 4, 32
_MEAN_SPAN = 1e6
"""A moving average of this span is the mean of an episode so far."""
_MAX_INITIAL_STEPS = 25
_MAX_AGE_FACTOR = 3
"""Ages are clipped at this multiple of the oldest in training, which bounds the extrapolation."""
_NO_TIMES = np.zeros(0)


class ColumnGroup(IntEnum):
    """The kinds of encoded column."""

    SIGNAL = 0
    SEASON = 1
    CALENDAR = 2
    LEVEL = 3
    HISTORY = 4


@dataclass
class EpisodeMemory:
    """The state that an encoder carries from one row of an episode to the next."""

    shape: tuple[int, ...]
    """The sizes that determine the array shapes. A mismatch would index out of bounds."""
    ages: Floats
    arrivals: Floats
    levels: Floats
    """The last row's, followed by its input to `volatility`."""
    trends: Floats
    signal: Floats
    volatility: Floats
    seasons: list[Floats]
    anomalies: Floats
    means: Floats


@dataclass(eq=False, repr=False)
class Encoder(Settings):
    """Scales the columns of a log, and appends history and calendar columns.

    Args:
        n_inputs: the number of columns in the log.
        scaler: computes the levels from those columns. The signal, if any, is the first level.
        trends: for the other levels among the first `MAX_TREND_LEVEL_COUNT`.
        signal_trends: for the signal, or None if there is no signal.
        seasons: for the signal.
        seasons_by_clock: whether the periods of `seasons` are in seconds rather than in rows.
        calendar: whether to append the time of day and of the week.
        age_scale: the factor on the age, which is in steps.
        memoryless: whether each row is encoded as the first row of an episode.
        max_age: older rows are encoded as this old.
        is_irregular: whether rows come at any time, so that their times are features.
        has_known_ages: whether an episode's age may be known without its first rows. The column
            `deficit_column` then says how much of the slowest average's weight those rows had.
        regimes: standardizes levels, and appends its indicators to them.
        anomaly_trends: the spans over which the signal's difference from each of `seasons` is
            averaged. If None, the columns of `seasons` are used as they are.
        has_year: whether to append the time of year, and its products with the signal's averages.
        clock_origin: the time at which the phase of the year and of `seasons` is 0. It is a whole
            number of weeks from 1970, so shifting a log by whole weeks changes no value.
        mean_amount: the mean reward of an irregular log, or 0 if past rewards are no feature.
        has_totals: whether each level with trends also gets its drift since the episode's first
            rows, and its total: its mean so far times the age.

    Attributes:
        groups: the `ColumnGroup` of each encoded column.
        input_indices: the input column of each encoded column. `n_inputs` denotes the clock, and
            `n_inputs + 1` the age.
        age_column: the index of the encoded column that holds the age.
        cumulative_columns: the encoded columns that `has_totals` adds.
        memoryless_columns: the encoded columns that depend only on their row, except the signal.
    """

    n_inputs: int
    scaler: InputScaler
    trends: Trends
    signal_trends: Trends | None
    seasons: list[Seasons]
    seasons_by_clock: bool
    calendar: bool
    age_scale: float
    memoryless: bool
    max_age: float = MAX_FLOAT
    is_irregular: bool = False
    has_known_ages: bool = False
    regimes: Regimes | None = None
    anomaly_trends: Trends | None = None
    has_year: bool = False
    clock_origin: float = 0.0
    mean_amount: float = 0.0
    has_totals: bool = False

    def __post_init__(self) -> None:
        self._validate_settings()
        # Copies, so that mutating a component later cannot make it write past its columns.
        self._scaler, self._regimes = deepcopy((self.scaler, self.regimes))
        self._trends, self._signal_trends = deepcopy((self.trends, self.signal_trends))
        self._seasons, self._volatility = deepcopy(self.seasons), Trends(_VOLATILITY_SPANS)
        self._means = Trends([_MEAN_SPAN])
        self._anomaly_decays = np.array(self.anomaly_trends.decays if self.anomaly_trends else [])
        self.needs_clock = self.calendar or self.seasons_by_clock or self.has_year

        inputs, signal_count = self.scaler.columns.tolist(), int(self.signal_trends is not None)
        if self.regimes:
            inputs += [inputs[self.regimes.columns[0]]] * self.regimes.count
        signals, trend_inputs = inputs[:signal_count], inputs[signal_count:MAX_TREND_LEVEL_COUNT]
        self.signal: int | None = signals[0] if signals else None
        self._signal_count, self._trend_level_count = signal_count, len(trend_inputs)
        signal_span_count = self.signal_trends.span_count if self.signal_trends else 0
        self._arrival_count = count_arrival_columns(self.trends.span_count) * self.is_irregular
        self._season_width = 2 + 2 * len(self._anomaly_decays)
        clock_index, age_index = self.n_inputs, self.n_inputs + 1
        years = [clock_index] * YEAR_COLUMN_COUNT * self.has_year
        calendar = [clock_index] * CALENDAR_COLUMN_COUNT * self.calendar
        layout = {
            "signal": (ColumnGroup.SIGNAL, signals),
            "levels": (ColumnGroup.LEVEL, inputs[signal_count:]),
            "age": (ColumnGroup.HISTORY, [age_index]),
            "trends": (ColumnGroup.HISTORY, trend_inputs * self.trends.span_count),
            "totals": (ColumnGroup.HISTORY, trend_inputs * 2 * self.has_totals),
            "signal_trends": (ColumnGroup.SIGNAL, signals * signal_span_count),
            "volatility": (ColumnGroup.HISTORY, signals * len(_VOLATILITY_SPANS)),
            "seasons": (ColumnGroup.SEASON, signals * self._season_width * len(self.seasons)),
            "year_products": (ColumnGroup.SEASON, signals * 2 * len(years)),
            "arrivals": (ColumnGroup.LEVEL, [age_index] * self._arrival_count),
            "amounts": (ColumnGroup.LEVEL, [age_index] * bool(self.mean_amount)),
            "deficit": (ColumnGroup.HISTORY, [age_index] * self.has_known_ages),
            "year": (ColumnGroup.CALENDAR, years),
            "calendar": (ColumnGroup.CALENDAR, calendar),
        }
        offsets = accumulate((len(indices) for _, indices in layout.values()), initial=0)
        self._offsets = dict(zip(layout, offsets, strict=False))
        self.age_column, self.deficit_column = self._offsets["age"], self._offsets["deficit"]
        self.silence_column = self._offsets["arrivals"]
        self.cumulative_columns = np.arange(self._offsets["totals"], self._offsets["signal_trends"])
        slots = (seasons.slots for seasons in self.seasons)
        self._memory_shape = (len(inputs), self.trends.span_count, signal_span_count, *slots)
        self._memory_shape += (
            self._arrival_count,
            bool(self.mean_amount),
            self._season_width,
            self.has_totals,
        )
        self.groups = np.array([group for group, indices in layout.values() for _ in indices])
        is_memoryless = np.isin(self.groups, [ColumnGroup.LEVEL, ColumnGroup.CALENDAR])
        self.memoryless_columns = np.flatnonzero(is_memoryless)
        self.input_indices = np.array(
            [index for _, indices in layout.values() for index in indices]
        )

    def _validate_settings(self) -> None:
        for field in fields(self):
            if field.type is bool:
                check_boolean(getattr(self, field.name), field.name)
        check_number(self.age_scale, "age_scale", maximum=1)
        check_number(self.max_age, "max_age")
        for name in ("clock_origin", "mean_amount"):
            check_number(getattr(self, name), name, minimum=-np.inf)
        optional_trends = self.signal_trends, self.anomaly_trends
        trends = [self.trends, *(item for item in optional_trends if item is not None)]
        if not (
            isinstance(self.scaler, InputScaler)
            and isinstance(self.regimes, Regimes | None)
            and all(isinstance(item, Trends) for item in trends)
            and all(isinstance(item, Seasons) for item in self.seasons)
        ):
            raise SettingError(
                t"An encoder's components must be an InputScaler, Regimes, Trends and Seasons.",
                code="encoder.wrong_component",
            )
        check_integer(len(self.seasons), "The number of seasons", 0, _MAX_COMPONENT_COUNT)
        for component in trends:
            check_integer(component.span_count, "The number of spans", 1, _MAX_COMPONENT_COUNT)
        inputs = self.scaler.columns
        check_integer(self.n_inputs, "n_inputs", int(max(inputs, default=-1)) + 1, 2**31)
        if self.regimes:
            check_integer(int(self.regimes.columns.max()), "A level of regimes", 0, len(inputs) - 1)
        if self.signal_trends and not len(inputs):
            raise SettingError(
                t"signal_trends is set, but scaler has no level for the signal.",
                code="encoder.missing_signal",
            )

    @classmethod
    def from_log(cls, log: Log, gamma: float, size: tuple[int, int] | None = None) -> Self:
        """`size` is the row and episode count of the larger log that `log` samples, if any."""
        data, has_signal = log.data, log.signal is not None
        row_count, episode_count = size or (len(data.ends), data.n_episodes)
        has_ages = episode_count >= 4 and (size or not log.resumes)
        is_irregular, horizon = log.silent_mask is not None, log.compute_horizon(gamma)
        # An average that spans much of the log would only separate early rows from late rows.
        max_span = max(64, min(horizon / 2, row_count / 100))
        has_seasons = has_signal and not is_irregular
        calendar_seasons = detect_calendar_seasons(log, gamma) if has_seasons else []
        _, ages = _compute_ages(data.ends != 0, log.timing, np.zeros(2))
        scaler = InputScaler.from_log(log, gamma)
        anomaly_spans = [max(horizon / 3, 2), max(2 * horizon, 6)]
        has_known_ages = bool(not has_signal and log.timing and log.timing.ages is not None)
        # Totals grow with age, so they would extrapolate from mostly censored episodes.
        has_totals = bool(has_ages) and 2 * data.n_terminated >= data.n_episodes
        return cls(
            n_inputs=data.states.shape[1],
            scaler=scaler,
            trends=Trends(np.geomspace(2 if is_irregular else 4, max_span, 3)),
            signal_trends=Trends(np.geomspace(2, 2 * max_span, 4)) if has_signal else None,
            seasons=calendar_seasons or (detect_signal_seasons(log, gamma) if has_seasons else []),
            seasons_by_clock=bool(calendar_seasons),
            calendar=has_calendar(log),
            age_scale=episode_count / row_count if has_ages else 0.0,
            memoryless=log.forgetful,
            max_age=MAX_FLOAT if log.resumes else _MAX_AGE_FACTOR * float(abs(ages).max()),
            is_irregular=is_irregular,
            has_known_ages=has_known_ages,
            regimes=Regimes.from_log(log, scaler),
            anomaly_trends=Trends(anomaly_spans) if has_seasons else None,
            has_year=has_years(log),
            clock_origin=0.0 if log.clock is None else float(log.clock.min() // WEEK * WEEK),
            mean_amount=compute_mean_amount(log.timing),
            has_totals=has_totals and not (has_signal or is_irregular or has_known_ages),
        )

    @cached_property
    def linear_features(self) -> FeatureMap:
        """The encoded columns, an intercept, and tilings of the calendar."""
        width = len(self.groups)
        tilings = create_calendar_tilings(width - CALENDAR_COLUMN_COUNT) if self.calendar else []
        return Concat(Identity(width, intercept=True), *tilings)

    def compute_linear_values(self, weights: Floats, states: Floats) -> Floats:
        """The values of encoded `states`, for a vector or matrix of `linear_features` weights."""
        width = len(self.groups)
        values = states @ weights[:width] + weights[width]
        if self.calendar:
            values += weights[self.linear_features.create_block(states)[1]].sum(axis=1)
        return np.asarray(values)

    def create_memory(self) -> EpisodeMemory:
        """The memory for a new episode."""
        return EpisodeMemory(
            shape=self._memory_shape,
            ages=np.zeros(2),
            arrivals=np.zeros(self._arrival_count + 2 * bool(self.mean_amount)),
            levels=np.zeros(self.age_column + 1),
            trends=self._trends.blank(self._trend_level_count),
            means=np.stack([self._means.blank(self._trend_level_count * self.has_totals)] * 2),
            signal=(self._signal_trends or self._trends).blank(1),
            volatility=self._volatility.blank(1),
            seasons=[seasons.blank() for seasons in self._seasons],
            anomalies=np.zeros(
                (len(self._seasons), len(self._anomaly_decays), ANOMALY_MEMORY_SIZE)
            ),
        )

    def transform(
        self,
        states: Floats,
        is_last: Flags,
        clock: Floats | None,
        memory: EpisodeMemory,
        timing: Timing | None = None,
    ) -> Floats:
        """Encode finite `states` that follow the rows in `memory`, and update `memory`."""
        row_count = len(is_last)
        if states.shape != (row_count, self.n_inputs):
            width = states.shape[-1]
            raise DataError(
                t"The model reads {self.n_inputs} columns, not {width}.", code="log.wrong_width"
            )
        if self.needs_clock and (clock is None or len(clock) != row_count):
            raise DataError(
                t"This model reads the time of each row. Pass clock too.", code="clock.missing"
            )
        if memory.shape != self._memory_shape:
            raise DataError(
                t"memory belongs to another model. Create it with create_memory().",
                code="memory.mismatch",
            )
        table = np.empty((row_count, len(self.groups)))
        offsets, age, trends = self._offsets, self.age_column, self._offsets["trends"]
        is_last = np.ones(row_count, bool) if self.memoryless else is_last
        holds = NO_HOLDS
        if timing:
            durations = timing.elapsed - (not self.is_irregular)
            holds = Holds(durations, memory.levels, not self.is_irregular)

        self._scaler.fill_columns(states, table)
        if self._regimes:
            self._regimes.fill_columns(table, age - self._regimes.count)
        times, ages = _compute_ages(is_last, timing, memory.ages)
        table[:, age] = np.minimum(ages, self.max_age) * self.age_scale
        self._trends.fill_columns(table, self._signal_count, trends, is_last, memory.trends, holds)
        if self.has_totals:
            self._fill_totals(table, is_last, times, timing, memory, holds)
        if self.has_year and clock is not None:
            table[:, offsets["year"] : offsets["calendar"]] = compute_year_harmonics(
                clock - self.clock_origin
            )
        if self._signal_trends:
            is_missing = NO_ROWS
            if timing and timing.is_missing is not None:
                is_missing = timing.is_missing[:, self.signal] & (times > 0)
            phases = (
                clock - self.clock_origin if self.seasons_by_clock and clock is not None else times
            )
            self._fill_signal_history(table, is_last, is_missing, memory, holds)
            self._fill_seasons(table, is_last, is_missing, times, phases, memory)
        if self.is_irregular:
            if not timing or timing.is_silent is None:
                raise DataError(
                    t"This model of an irregular log needs the timing of each row.",
                    code="timing.missing",
                )
            history = (
                times,
                timing.elapsed,
                self._trends.decays,
                memory.arrivals[: self._arrival_count],
            )
            fill_arrivals(table, offsets["arrivals"], is_last, timing.is_silent, *history)
        if self.mean_amount:
            amounts = _NO_TIMES if timing is None or timing.amounts is None else timing.amounts
            output, sums = table[:, offsets["amounts"]], memory.arrivals[-2:]
            fill_past_amounts(output, is_last, amounts, self.mean_amount, sums)
        if self.has_known_ages:
            decay = self._trends.decays[-1]
            table[:, self.deficit_column] = 1 - (1 - decay ** (times + 1)) / (
                1 - decay ** (np.maximum(ages, times) + 1)
            )
        if self.calendar and clock is not None:
            fill_calendar(table, offsets["calendar"], clock)
        if row_count:
            memory.levels[:-1] = table[-1, :age]
        return table

    def _fill_totals(
        self,
        table: Floats,
        is_last: Flags,
        times: Floats,
        timing: Timing | None,
        memory: EpisodeMemory,
        holds: Holds,
    ) -> None:
        first, count, drifts = self._signal_count, self._trend_level_count, self._offsets["totals"]
        # For the mean of the first rows, time stops after a tenth of a typical episode.
        stop = 0.1 / max(self.age_scale, 0.1 / _MAX_INITIAL_STEPS)
        previous_times = times - (timing.elapsed if timing else 1)
        durations = np.minimum(times, stop) - np.minimum(previous_times, stop)
        initial_holds = Holds(durations, memory.levels, False)
        self._means.fill_columns(table, first, drifts, is_last, memory.means[0], initial_holds)
        self._means.fill_columns(table, first, drifts + count, is_last, memory.means[1], holds)
        totals = table[:, drifts + count : drifts + 2 * count]
        totals[:] = (table[:, first : first + count] - totals) * table[:, self.age_column, None]

    def _fill_signal_history(
        self,
        table: Floats,
        is_last: Flags,
        is_missing: Flags,
        memory: EpisodeMemory,
        holds: Holds,
    ) -> None:
        """A row whose signal `is_missing` has the same effect on later rows as no row at all."""
        assert self._signal_trends
        signal, volatility = self._offsets["signal_trends"], self._offsets["volatility"]
        self._signal_trends.fill_columns(table, 0, signal, is_last, memory.signal, holds)

        # The volatility is two moving averages of |trend|, which is its own trends subtracted.
        changes = np.empty((len(table) + 1, 3))
        changes[0, 0], changes[1:, 0] = memory.levels[-1], abs(table[:, signal])
        if len(is_missing):
            observed_rows = np.maximum.accumulate(np.arange(1, len(changes)) * ~is_missing)
            changes[1:, 0] = changes[observed_rows, 0]
        holds = Holds(holds.durations, changes[0], holds.has_row_weight)
        self._volatility.fill_columns(changes[1:], 0, 1, is_last, memory.volatility, holds)
        table[:, volatility] = changes[1:, 0] - changes[1:, 1]
        table[:, volatility + 1] = table[:, volatility] - changes[1:, 2]
        memory.levels[-1] = changes[-1, 0]

    def _fill_seasons(
        self,
        table: Floats,
        is_last: Flags,
        is_missing: Flags,
        times: Floats,
        phases: Floats,
        memory: EpisodeMemory,
    ) -> None:
        """The signal's trends and the time of year must be in `table` already."""
        if not (self._seasons or self.has_year):
            return
        offsets, decays, scaler = self._offsets, self._anomaly_decays, self._scaler
        trends = table[:, offsets["signal_trends"] : offsets["volatility"]]
        # The signal's moving averages, with the slowest in the last row.
        averages = np.array([*accumulate(trends.T, np.subtract, initial=table[:, 0])])
        defaults = averages[-1] if len(decays) else NO_DEFAULTS
        origin = -scaler.centers[0] / (scaler.scales[0] or 1)
        for k, seasons in enumerate(self._seasons):
            start = offsets["seasons"] + k * self._season_width
            seasons.fill_columns(
                table, start, phases, is_last, is_missing, defaults, memory.seasons[k]
            )
            if len(decays):
                history = times, averages[-2], origin, decays, memory.anomalies[k]
                fill_anomalies(table, start, is_last, is_missing, *history)
        if self.has_year:
            harmonics = table[:, offsets["year"] : offsets["calendar"]]
            products = [harmonics * averages[k, :, None] for k in (len(averages) // 2, -1)]
            table[:, offsets["year_products"] : offsets["arrivals"]] = np.hstack(products)

    def encode_log(self, log: Log, memory: EpisodeMemory | None = None) -> Trajectories:
        """`log.data`, with encoded states, and truncated at long gaps."""
        data = log.data
        states = np.empty((len(data.ends), len(self.groups)))
        for rows, chunk in self.encode_chunks(log, memory):
            states[rows] = chunk
        rewards, ends = data.rewards.copy(), log.compute_training_ends()
        return Trajectories.from_validated(states, rewards, ends, data.discounts.copy())

    def encode_chunks(
        self, log: Log, memory: EpisodeMemory | None = None
    ) -> Iterator[tuple[slice, Floats]]:
        """Yield a slice of the rows and their encoded states, some thousands of rows at a time.

        The last row of an open episode is not added to `memory`: the next log starts with it.
        """
        data, memory = log.data, memory or self.create_memory()
        memory_stop, size = len(data.ends) - data.is_open, max(_CHUNK_SIZE // len(self.groups), 1)
        for start, stop in pairwise([*range(0, memory_stop, size), memory_stop, len(data.ends)]):
            if start < stop:
                rows = slice(start, stop)
                chunk_memory = deepcopy(memory) if start == memory_stop else memory
                clock = None if log.clock is None else log.clock[rows]
                is_last, timing = data.ends[rows] != 0, log.timing and log.timing.select_rows(rows)
                yield rows, self.transform(data.states[rows], is_last, clock, chunk_memory, timing)


def _compute_ages(is_last: Flags, timing: Timing | None, memory: Floats) -> Floats:
    """(2, rows): the time since the episode's first row, and the age."""
    output = np.empty((2, len(is_last)))
    known_ages = _NO_TIMES if timing is None or timing.ages is None else timing.ages
    fill_ages(is_last, timing.elapsed if timing else _NO_TIMES, known_ages, memory, output)
    return output
