"""The inputs that contribute most to the prediction, and each one's contribution by reading."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from valuecast.evaluation import compute_root_mean_square
from valuecast.report.axes import create_number_axis
from valuecast.report.charts import Chart
from valuecast.report.findings import Input
from valuecast.report.groups import RowGroups, sample_evenly
from valuecast.validation import Floats, Ints

MAX_RANKED_INPUTS = 8
MAX_PROFILES = 6
MAX_LABELS = 7
_MAX_DOTS = 300
_MAX_BINS = 16
_MIN_RELATIVE_MAGNITUDE = 0.02
"""An effect below this fraction of the largest gets no chart, which would only magnify noise."""


@dataclass(frozen=True)
class Effect:
    input: Input
    readings: Floats
    contributions: Floats

    @property
    def magnitude(self) -> float:
        return compute_root_mean_square(self.contributions - self.contributions.mean())


@dataclass(frozen=True)
class EffectProfile:
    """A chart for a numeric input, or the mean contribution of each of the most frequent labels."""

    name: str
    chart: Chart | None = None
    label_means: Sequence[tuple[str, float]] = ()


@dataclass(frozen=True)
class EffectsSection:
    ranked: list[Effect]
    input_count: int
    profiles: list[EffectProfile]


def build_effects_section(
    inputs: Sequence[Input], sample: Ints | None, scale: float
) -> EffectsSection | None:
    """None if no contribution is known."""
    if sample is None or not len(sample):
        return None
    known = [
        Effect(column, column.readings[sample], scale * column.contributions)
        for column in inputs
        if column.contributions is not None
    ]
    nonzero = [effect for effect in known if effect.magnitude > 0]
    ranked = sorted(nonzero, key=lambda effect: -effect.magnitude)[:MAX_RANKED_INPUTS]
    profiles = [
        _build_label_profile(effect) if effect.input.labels else _build_numeric_profile(effect)
        for effect in ranked[:MAX_PROFILES]
        if effect.magnitude >= _MIN_RELATIVE_MAGNITUDE * ranked[0].magnitude
    ]
    return EffectsSection(ranked, len(known), profiles) if known else None


def _build_numeric_profile(effect: Effect) -> EffectProfile:
    order = np.argsort(effect.readings)
    readings, contributions = effect.readings[order], effect.contributions[order]
    x, y = create_number_axis(readings), create_number_axis(contributions)
    chart = Chart(x, y)
    low, high = np.clip([effect.input.low, effect.input.high], x.low, x.high)
    for is_exceeded, sides in [
        (readings[0] < low, (x.low, low)),
        (readings[-1] > high, (high, x.high)),
    ]:
        if is_exceeded:
            chart.add_boxes("outside", sides, (y.low, y.high), "Outside the training range")
    sampled = sample_evenly(len(readings), _MAX_DOTS)
    chart.add_dots("sample", readings[sampled], contributions[sampled], "One row")
    bins = RowGroups.from_intervals(readings, _MAX_BINS)
    mean_contributions = bins.compute_means(contributions)
    chart.add_line("model", bins.compute_means(readings), mean_contributions, "Average")
    return EffectProfile(effect.input.name, chart)


def _build_label_profile(effect: Effect) -> EffectProfile:
    labels = [*effect.input.labels, "(a new label)"]
    codes, inverse, counts = np.unique(effect.readings, return_inverse=True, return_counts=True)
    means = np.bincount(inverse, effect.contributions) / counts
    most_frequent = np.argsort(-counts, kind="stable")[:MAX_LABELS]
    label_means = [(labels[int(codes[i])], float(means[i])) for i in most_frequent]
    label_means.sort(key=lambda pair: -pair[1])
    return EffectProfile(effect.input.name, label_means=label_means)
