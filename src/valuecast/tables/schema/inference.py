"""Inferring from a sample all that is needed to encode any row of the log."""

from dataclasses import dataclass, replace

import numpy as np

from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns.types import CategoricalColumn, Column, NumericColumn
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.io.raw_table import normalize_name
from valuecast.tables.sampling.profile import MAX_LABELS
from valuecast.tables.sampling.sample import Sample
from valuecast.tables.schema.input_selection import (
    InputOptions,
    Inputs,
    create_label_count_error,
    resolve_names,
    select_inputs,
)
from valuecast.tables.schema.lookahead import derive_lookahead_columns
from valuecast.tables.targets.protocols import Target
from valuecast.tables.targets.spec import TargetSpec


@dataclass(frozen=True)
class Schema:
    time_base: TimeBase | None
    inputs: Inputs
    targets: list[Target]


def infer_schema(
    sample: Sample, spec: TargetSpec, options: InputOptions, diagnostics: DiagnosticCollector
) -> Schema:
    """Ranges, sentinels and labels also take in those of the rows outside the sample."""
    time_base = sample.table.time_base
    inputs, signals = select_inputs(sample.table, spec, options, diagnostics)
    columns = [_extend_column(column, sample) for column in inputs.columns]
    signals = {name: _extend_numeric(column, sample) for name, column in signals.items()}
    targets = spec.create_targets(time_base, signals)
    known_ahead = resolve_names(sample.table.raw_tables[0], options.known_ahead)
    sources = [column for column in columns if column.name in known_ahead]
    columns += derive_lookahead_columns(sample.table, sources, targets)
    return Schema(time_base, replace(inputs, columns=columns), targets)


def _extend_column(column: Column, sample: Sample) -> Column:
    if isinstance(column, NumericColumn):
        return _extend_numeric(column, sample)
    return _extend_categorical(column, sample)


def _extend_numeric(column: NumericColumn, sample: Sample) -> NumericColumn:
    numbers = [value for value in _get_values(column, sample) if isinstance(value, float)]
    return column.include_values(np.array(numbers))


def _extend_categorical(column: CategoricalColumn, sample: Sample) -> CategoricalColumn:
    labels = [value for value in _get_values(column, sample) if isinstance(value, str)]
    column = column.include_labels(labels) if labels else column
    if len(column.labels) > MAX_LABELS:
        raise create_label_count_error(column.name, len(column.labels), column.labels[0])
    return column


def _get_values(column: Column, sample: Sample) -> list[object]:
    key, items = normalize_name(column.name), sample.column_values.items()
    return [value for name, values in items if normalize_name(name) == key for value in values]
