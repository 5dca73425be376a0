"""Choosing the inputs that summarize the later values of the columns that are known ahead."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns.imputation import ImputedColumn, impute_values
from valuecast.tables.columns.lookahead import (
    PlanTiming,
    complete_means,
    select_plan_values,
    sum_later_values,
)
from valuecast.tables.columns.types import EMPTY, CategoricalColumn, Column, LookaheadColumn
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.episodes.timeline import create_timeline
from valuecast.tables.targets.discounting import DiscountUnit
from valuecast.tables.targets.protocols import Target
from valuecast.validation import Floats

_MAX_INDICATORS = 12
_SHORT_HORIZON_RATIO = 4


def derive_lookahead_columns(
    table: EpisodeTable, sources: Sequence[Column], targets: Sequence[Target]
) -> Iterator[LookaheadColumn]:
    """One for each horizon and each numeric source, or each frequent label of a source."""
    for source in sources:
        timing = PlanTiming(table.ends, create_timeline(table).durations)
        cells = source.read_values(table, DiagnosticCollector())
        imputed = impute_values(cells, table.ends, source.fill)
        means = [_describe_mean(*horizon) for horizon in _select_horizons(table, targets)]
        if isinstance(source, CategoricalColumn) and imputed.is_imputed.any():
            means.insert(0, ("now", 0.0, "time"))  # The source itself repeats its last label.
        for prefix, label in _select_labels(source, imputed):
            values = select_plan_values(imputed, label)
            for suffix, gamma, unit in means:
                name = f"{prefix}.{suffix}"
                column = LookaheadColumn(
                    name, 0, 0, 0, source=source.name, label=label, gamma=gamma, discount_unit=unit
                )
                yield _fit_column(column, values, timing)


def _select_labels(source: Column, imputed: ImputedColumn) -> list[tuple[str, float | None]]:
    """The name and the label of each indicator. Of two labels, one determines the other."""
    if not isinstance(source, CategoricalColumn):
        return [(source.name, None)]
    cells = np.where(imputed.is_imputed, EMPTY, imputed.values)
    labels, counts = np.unique(cells, return_counts=True)
    by_count = labels[np.argsort(-counts, kind="stable")]
    selected = labels[:1] if len(labels) == 2 else by_count[:_MAX_INDICATORS]
    names = {float(index): text for index, text in enumerate(source.labels)} | {EMPTY: "empty"}
    return [(f"{source.name}.{names[label]}", label) for label in selected.tolist()]


def _select_horizons(
    table: EpisodeTable, targets: Sequence[Target]
) -> list[tuple[float, DiscountUnit]]:
    """In steps: 1, each target's horizon, and a fraction of it."""
    horizons: set[tuple[float, DiscountUnit]] = set()
    for target in targets:
        unit, rate = target.discount_unit, target.discounting.rate
        if unit == "time" and not target.has_signal:
            unit = "row"  # The times of later events are the outcome, so they must not leak.
        horizon = 1 / rate if rate else len(table) / np.count_nonzero(table.is_last) / 2
        lengths = 1, horizon / _SHORT_HORIZON_RATIO, horizon
        horizons |= {(float(f"{max(length, 1):.3g}"), unit) for length in lengths}
    return sorted(horizons)


def _describe_mean(horizon: float, unit: DiscountUnit) -> tuple[str, float, DiscountUnit]:
    """The suffix of its name, its γ and its `unit`."""
    gamma = math.exp(-1 / horizon) if unit == "time" else 1 - 1 / horizon
    return f"next_{horizon:g}" if gamma else "next", gamma, unit


def _fit_column(column: LookaheadColumn, values: Floats, timing: PlanTiming) -> LookaheadColumn:
    """Regress the mean on the row's own value by LSTD, since every mean bootstraps from that."""
    sums = sum_later_values(column, values, timing)
    center, scale = values.mean(), values.std() or 1.0
    features = np.column_stack([np.ones(len(values)), (values - center) / scale])
    differences = features - sums.bootstrap_discount[:, None] * features[sums.bootstrap_index]
    # The solution is for the mean minus the value, so without evidence the value holds.
    offsets = complete_means(sums, values) - values
    weights = np.linalg.lstsq(features.T @ differences, features.T @ offsets, rcond=1e-9)[0]
    slope = float(np.clip(1 + weights[1] / scale, -1, 1))
    column = replace(column, intercept=float(center + weights[0] - slope * center), slope=slope)
    means = complete_means(sums, column.estimate_means(values))
    low, fill, high = np.quantile(means, [0, 0.5, 1]).tolist()
    return replace(column, fill=fill, low=low, high=high)
