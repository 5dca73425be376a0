"""Feature engineering for the baselines. No feature depends on a later row, or on a test row."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.cluster import KMeans

from benchmarks.accuracy.cases import Case

ROLES = ["episode", "time", "reward", "terminated"]
DAY, WEEK, YEAR = pd.Timedelta(days=1), pd.Timedelta(days=7), pd.Timedelta(days=365.25)
MAX_REGIMES, MAX_VARIANCE_IN_REGIME = 8, 0.05
INDICATOR_SCALE = 3
"""Indicators are rarely 1, so at unit scale the ridge penalty would shrink them too much."""

type Features = Iterator[pd.Series | pd.DataFrame]


class Design(NamedTuple):
    tree_inputs: np.ndarray
    linear_inputs: np.ndarray
    offsets: dict[str, np.ndarray]
    """Naive forecasts of the return. A model learns the difference from one of them."""


def build_design(case: Case) -> Design:
    columns = pd.get_dummies(case.log.drop(columns=ROLES, errors="ignore")).astype(float)
    columns = columns.groupby(case.episodes).ffill().fillna(columns[case.training_mask].median())
    columns = columns.loc[:, columns[case.training_mask].nunique() > 1]
    offsets, parts = {"zero": np.zeros(len(columns))}, []
    if name := case.options.get("signal"):
        forecaster = NaiveForecaster(case, columns[name])
        offsets |= forecaster.compute_offsets()
        parts += forecaster.generate_features()
    else:
        columns = normalize_within_regimes(columns, case.training_mask)
    readings = columns.loc[:, columns.columns.isin(case.log.columns)]
    parts += [columns, *generate_history_features(case, readings)]
    indicators = np.zeros((len(columns), 0))
    if "time" in case.log:
        parts += generate_calendar_features(case)
        indicators = encode_hours(case)

    inputs = np.nan_to_num(np.column_stack(parts))
    inputs = inputs[:, inputs[case.training_mask].std(axis=0) > 1e-9]
    training = inputs[case.training_mask]
    standardized = np.clip((inputs - training.mean(axis=0)) / training.std(axis=0), -10, 10)
    linear_inputs = np.column_stack([standardized, INDICATOR_SCALE * indicators])
    return Design(inputs.astype(np.float32), linear_inputs, offsets)


def compute_moving_average[T: (pd.Series, pd.DataFrame)](
    values: T, groups: np.ndarray, span: float
) -> T:
    return values.groupby(groups).ewm(alpha=1 / max(span, 1)).mean().droplevel(0).sort_index()


def normalize_within_regimes(columns: pd.DataFrame, training_mask: np.ndarray) -> pd.DataFrame:
    """If clusters of rows determine most columns, standardize those columns in each cluster."""
    training = columns[training_mask]
    scaled = ((columns - training.mean()) / training.std()).to_numpy()
    sample = scaled[training_mask][:: 1 + len(training) // 2000]
    fits = [KMeans(k, n_init=3, random_state=0).fit(sample) for k in range(1, MAX_REGIMES + 1)]
    # The median column ignores those that follow no regime, such as the age.
    variances = [np.median((sample - f.cluster_centers_[f.labels_]).var(axis=0)) for f in fits]
    index = 1 + np.argmin(np.diff(np.log(np.add(variances, 1e-12))))
    if variances[index] > MAX_VARIANCE_IN_REGIME or np.median(training.nunique()) <= 2:
        return columns
    regimes = fits[index].predict(scaled)
    groups = training.groupby(regimes[training_mask])
    follows = groups.var().mean() < MAX_VARIANCE_IN_REGIME * training.var()
    means, deviations = groups.mean().iloc[regimes], groups.std().iloc[regimes]
    scores = (columns - means.to_numpy()) / np.where(deviations > 1e-9, deviations, np.inf)
    return columns.assign(**scores.loc[:, follows], regime=regimes)


def generate_history_features(case: Case, readings: pd.DataFrame) -> Features:
    """Levels and trends of the columns that vary in an episode, and changes since its start."""
    episodes, mask = case.episodes, case.training_mask
    readings = readings.loc[:, readings[mask].groupby(episodes[mask]).nunique().max() > 1]
    groups = readings.groupby(episodes)
    fast, medium, slow = (compute_moving_average(readings, episodes, n) for n in (4, 16, 64))
    yield from (groups.diff(), fast, medium, fast - medium, medium - slow)
    if episodes.max() == 0:
        return
    counts = groups.cumcount() + 1
    initial_count = np.clip(counts[mask].mean() // 4, 1, 25)
    initial = groups.cumsum().div(counts, axis=0).where(counts <= initial_count, axis=0)
    initial = initial.groupby(episodes).ffill()
    yield from (initial, fast - initial)
    if "signal" not in case.options:
        yield from (counts, groups.cumsum())


def measure_training_span(case: Case) -> pd.Timedelta:
    times = case.log["time"][case.training_mask]
    return times.max() - times.min()


def generate_calendar_features(case: Case) -> Features:
    """The phase of each cycle that the training rows cover, with two harmonics."""
    elapsed, span = case.log["time"] - pd.Timestamp("2001-01-01"), measure_training_span(case)
    for cycle in (cycle for cycle in (DAY, WEEK, YEAR) if cycle <= span):
        phase = elapsed % cycle / cycle
        if cycle != YEAR:
            yield phase
        for harmonic in 1, 2:
            yield from (np.sin(2 * np.pi * harmonic * phase), np.cos(2 * np.pi * harmonic * phase))
    yield case.log["time"].dt.weekday


def encode_hours(case: Case) -> np.ndarray:
    """An indicator for each hour of the week, or in a short log of weekdays and weekends."""
    times = case.log["time"].dt
    days = times.weekday if measure_training_span(case) >= 4 * WEEK else times.weekday // 5
    return pd.get_dummies(24 * days + times.hour).to_numpy(float)


class NaiveForecaster:
    """Forecasts of a signal's discounted mean that need no fit, and features made from them."""

    def __init__(self, case: Case, signal: pd.Series) -> None:
        self.signal, self.episodes, self.gamma = signal, case.episodes, case.options["gamma"]
        self.horizon, self.groups = 1 / (1 - self.gamma), signal.groupby(case.episodes)
        self.level = compute_moving_average(signal, self.episodes, 2 * self.horizon)
        self.periods: list[int] = []
        """The seasons in rows, of those that the training rows cover twice."""
        if "time" in case.log:
            step, span = case.log["time"].diff().median(), measure_training_span(case)
            self.periods = [round(c / step) for c in (DAY, WEEK, YEAR) if 3 * step <= c <= span / 2]

    def compute_offsets(self) -> dict[str, np.ndarray]:
        means = {"persistence": self.signal, "level": self.level}
        for period in self.periods[-1:]:
            means["seasonal"] = self.repeat_profile(self.compute_profile(period, 3), period)
        return {name: self.horizon * mean.to_numpy() for name, mean in means.items()}

    def compute_profile(self, period: int, cycle_count: int) -> pd.Series:
        """The mean of the signal at each row's phase, over about `cycle_count` cycles."""
        phases = self.episodes * period + self.groups.cumcount().to_numpy() % period
        return compute_moving_average(self.signal, phases, cycle_count)

    def repeat_profile(self, profile: pd.Series, period: int) -> pd.Series:
        """The discounted mean of a future that repeats the latest `period` rows of `profile`."""
        taps = self.gamma ** np.arange(period - 1, -1, -1)
        means = profile.groupby(self.episodes).transform(lambda x: lfilter(taps, taps.sum(), x))
        return means.where(self.groups.cumcount() >= period - 1, self.level)

    def generate_features(self) -> Features:
        signal, groups, level = self.signal, self.groups, self.level
        yield from (level, groups.cumsum() / (groups.cumcount() + 1))
        yield from (groups.diff(lag) for lag in (2, 3, 4, 6, 12, *self.periods))
        for multiple in 0.5, 1, 8, 32:
            yield compute_moving_average(signal, self.episodes, multiple * self.horizon) - level
        for length in 6, round(2 * self.horizon), *self.periods:
            window = groups.rolling(length, min_periods=1)
            yield window.std().droplevel(0)
            for statistic in window.min, window.mean, window.max:
                yield statistic().droplevel(0) - level
        for period in self.periods:
            yield groups.diff().groupby(self.episodes).shift(period - 1)
            for cycle_count in 1, 3, 8:
                profile = self.compute_profile(period, cycle_count)
                forecast = self.repeat_profile(profile, period)
                residual = (signal - profile.groupby(self.episodes).shift(period)).fillna(0)
                yield from (forecast, forecast - level, residual)
                yield compute_moving_average(residual, self.episodes, self.horizon)
