"""Small logs whose true values are known."""

import numpy as np
from scipy.signal import lfilter

from valuecast.automatic import Log
from valuecast.trajectories import End, Trajectories


def create_signal_log(states, last_rows=(), **options):
    """Column 0 is the signal. Episodes are truncated at `last_rows` and at the final row."""
    states = np.reshape(states, (len(states), -1))
    ends = np.zeros(len(states))
    ends[[*last_rows, -1]] = End.CUT_OFF
    return Log(Trajectories(states, np.roll(states[:, 0], -1), ends), signal=0, **options)


def create_examples_log(states, targets, **options):
    return Log(Trajectories.from_examples(states, targets), **options)


def sample_ar1(rng, size, autocorrelation=0.9):
    return lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], rng.normal(size=size))


def create_shop_log(size=3000, last_rows=()):
    """Hourly sales, which depend on the time of day and on the weather three hours earlier."""
    rng = np.random.default_rng(0)
    hours, weather = np.arange(size), sample_ar1(rng, size)
    sales = 50 + 9 * (hours % 24 > 15) + 4 * np.roll(weather, 3) + rng.normal(size=size)
    states = np.column_stack([sales, weather, rng.integers(3, size=size), np.ones(size)])
    return create_signal_log(states, last_rows, categorical=[2], clock=3600.0 * hours)


def create_fleet_log(machine_count, seed, max_length=np.inf):
    """Machines that wear out, censored after `max_length` rows. Each reward is 1."""
    rng, states, ends = np.random.default_rng(seed), [], []
    for _ in range(machine_count):
        wear = rng.uniform(0, 0.7) + np.cumsum(rng.exponential(0.02, 200))
        wear = wear[wear < 1]
        length = min(len(wear), max_length)
        readings = wear[:length] + 0.03 * rng.normal(size=length)
        states.append(np.column_stack([readings, np.arange(length)]))
        ends += [End.NONE] * (length - 1) + [End.TERMINATED if length == len(wear) else End.CUT_OFF]
    return Log(Trajectories(np.vstack(states), np.ones(len(ends)), ends))


def push_log(stream, log):
    """Push every row of `log` to `stream`, and return the values."""
    clock = [None] * len(log.filled) if log.clock is None else log.clock
    data, values = log.data, []
    for t, state in enumerate(data.states):
        values.append(stream.push(state, clock[t], reward=data.rewards[t - 1]))
        if data.ends[t]:
            stream.end(reward=data.rewards[t] if data.ends[t] == End.TERMINATED else None)
    return np.array(values)
