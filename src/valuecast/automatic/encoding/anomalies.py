"""How far a signal is from its seasonal profile, now and lately."""

from valuecast.jit import kernel
from valuecast.validation import Flags, Floats

ANOMALY_MEMORY_SIZE = 4
"""For each span: the averages of the anomaly and of the signal, their weight, and its time."""


@kernel
def fill_anomalies(
    table: Floats,
    output_start: int,
    is_last: Flags,
    is_missing: Flags,
    times: Floats,
    baselines: Floats,
    origin: float,
    decays: Floats,
    memory: Floats,
) -> None:
    """Replace the two columns of `Seasons` by differences, and append two for each of `decays`.

    The profile becomes the anomaly: the signal, in column 0, minus the profile. The upcoming
    profile loses `baselines`, a moving average of the signal. So neither follows a drift. Each
    decay gives the anomaly's moving average, and its effect if the season is multiplicative: the
    upcoming profile times the relative anomaly. `origin` is the level of a signal of 0.
    """
    for t in range(len(table)):
        row, signal = table[t, output_start:], table[t, 0]
        anomaly, upcoming = signal - row[0], row[1]
        is_observed = not (len(is_missing) and is_missing[t])
        for k in range(len(decays)):
            sums = memory[k]
            if is_observed:
                elapsed = max(times[t] - sums[3], 0.0)
                factor = decays[k] if elapsed == 1 else decays[k] ** elapsed
                sums[2], sums[3] = factor * sums[2] + 1, times[t]
                sums[0] += (anomaly - sums[0]) / sums[2]
                sums[1] += (signal - sums[1]) / sums[2]
            # The mean magnitudes of the signal and of its profile, so the ratio is within ±1.
            magnitude = abs(sums[1] - origin) + abs(sums[1] - sums[0] - origin) + 1e-6
            row[2 + 2 * k], row[3 + 2 * k] = sums[0], (upcoming - origin) * sums[0] / magnitude
            if is_last[t]:
                sums[0] = sums[1] = sums[2] = sums[3] = 0.0
        row[0], row[1] = anomaly if is_observed else row[2], upcoming - baselines[t]
