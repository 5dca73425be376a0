"""Encoding a table with only what some of its rows show, so that a holdout does not leak."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns.imputation import impute_values
from valuecast.tables.columns.sentinels import find_sentinels, is_among
from valuecast.tables.columns.types import UNSEEN, CategoricalColumn, Column, NumericColumn
from valuecast.tables.encoding.encode import stack_states
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.validation import Flags, Floats


def refit_states(table: EpisodeTable, columns: Sequence[Column], training_mask: Flags) -> Floats:
    """The states of all rows, with the sentinels, labels and fills of the training rows."""
    numeric = [column for column in columns if isinstance(column, NumericColumn)]
    seen = {column.name: table.parse_numbers(column.name)[training_mask] for column in numeric}
    sentinels = find_sentinels(seen, numeric[0].real if numeric else ())
    imputed = []
    for column in columns:
        if isinstance(column, NumericColumn):
            column = _refit_numeric(column, seen[column.name], sentinels[column.name])
        values = column.read_values(table, DiagnosticCollector())
        if isinstance(column, CategoricalColumn):
            column, values = _refit_categorical(column, values, training_mask)
        imputed.append(impute_values(values, table.ends, column.fill).values)
    return stack_states(imputed, len(table))


def _refit_numeric(column: NumericColumn, seen: Floats, sentinels: list[float]) -> NumericColumn:
    readings = seen[~(is_among(seen, sentinels) | np.isnan(seen))]
    readings = readings if len(readings) else np.zeros(1)
    refitted = NumericColumn.from_values(column.name, readings, sentinels, column.real)
    # The saved model imputes a sentinel that first occurs in the holdout, so the score must too.
    return refitted.add_sentinels(column.codes)


def _refit_categorical(
    column: CategoricalColumn, values: Floats, training_mask: Flags
) -> tuple[CategoricalColumn, Floats]:
    """The labels keep their indices, on which a user's own feature map may rely."""
    seen = values[training_mask & ~np.isnan(values)].astype(int)
    fill = float(np.bincount(seen, minlength=1).argmax())
    is_unseen = ~np.isin(values, np.unique(seen)) & ~np.isnan(values)
    return replace(column, fill=fill), np.where(is_unseen, UNSEEN, values)
