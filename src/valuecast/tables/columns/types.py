"""The columns that make up a state, with what training learned about each.

The fields are stored in model files under these names.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import polars as pl

from valuecast.diagnostics import format_option
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns.sentinels import is_among, is_sentinel_candidate
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.formatting import format_names, format_quoted
from valuecast.validation import Flags, Floats

UNSEEN = -1.0
"""The value in a state for a label that training never saw."""
EMPTY = -2.0
"""The `label` of a `LookaheadColumn` that indicates an empty cell."""


@dataclass(frozen=True)
class NumericColumn:
    name: str
    fill: float
    """The median, which is imputed where an episode has no earlier reading."""
    low: float
    high: float
    codes: Sequence[float] = ()
    """The sentinels that training found. No other number is ever imputed."""
    real: Sequence[float] = ()
    """Numbers that the user declared to be readings."""

    @classmethod
    def from_values(
        cls, name: str, values: Floats, sentinels: list[float], real: Collection[float]
    ) -> Self:
        readings = values[~np.isnan(values)]
        low, high = float(readings.min()), float(readings.max())
        return cls(name, float(np.median(readings)), low, high, sentinels, [*real])

    def read_values(self, table: EpisodeTable, diagnostics: DiagnosticCollector) -> Floats:
        """The readings, with NaN for a missing value or a sentinel."""
        values, column = table.parse_numbers(self.name), self.name
        is_sentinel, is_far = is_among(values, self.codes), self._is_far(values)
        if is_far.any():
            diagnostics.add_count(
                t"{column:q} lies far outside its range in training, {self.low:.6g} to "
                t"{self.high:.6g}, in",
                np.count_nonzero((is_far & ~is_sentinel)[int(table.resumes) :]),
                "row",
                t". Check its units and its sensor, and pass any sentinel to "
                t"{format_option('missing')}.",
                code="column.out_of_range",
            )
        if not is_sentinel.any():
            return values
        sentinels = " and ".join(f"{value:.12g}" for value in np.unique(values[is_sentinel])[:3])
        message = t"Took {sentinels} to mark a missing value (see {format_option('real')})"
        diagnostics.add_note(message, column, code="sentinel.imputed")
        return np.where(is_sentinel, np.nan, values)

    def add_sentinels(self, sentinels: Collection[float] | Floats) -> Self:
        """A copy that also imputes those of `sentinels` that lie far outside the range."""
        values = np.array([*sentinels], float)
        return replace(self, codes=sorted({*self.codes, *values[self._is_far(values)].tolist()}))

    def include_values(self, values: Floats) -> Self:
        """A copy for which each of `values` is either a sentinel or inside the range."""
        column = self.add_sentinels(values[is_sentinel_candidate(values, self.real)])
        readings = np.append([self.low, self.high], values[~is_among(values, column.codes)])
        return replace(column, low=float(readings.min()), high=float(readings.max()))

    def _is_far(self, values: Floats) -> Flags:
        return (values < 2 * self.low - self.high) | (values > 2 * self.high - self.low)


@dataclass(frozen=True)
class CategoricalColumn:
    """Its value in a state is the label's index in `labels`."""

    name: str
    fill: float
    """The index of the most frequent label, imputed where an episode has no earlier label."""
    labels: Sequence[str]

    def __post_init__(self) -> None:
        if self.fill not in range(len(self.labels)) or len({*self.labels}) < len(self.labels):
            raise ValueError(f"{format_quoted(self.name)} has duplicate labels, or an invalid fill")

    @classmethod
    def from_labels(cls, name: str, labels: pl.Series) -> Self:
        counts = labels.drop_nulls().alias("label").value_counts()
        counts = counts.sort(fold_case(counts["label"]), "label")
        return cls(name, float(counts["count"].to_numpy().argmax()), counts["label"].to_list())

    def read_values(self, table: EpisodeTable, diagnostics: DiagnosticCollector) -> Floats:
        """The labels' indices, with NaN for a missing label and `UNSEEN` for a new one."""
        labels, row_labels = table.factorize_labels(self.name)
        values, column = self.encode_labels(labels), self.name
        if (is_unseen := values == UNSEEN).any():
            new_rows = row_labels[int(table.resumes) :]
            unseen = labels.gather(new_rows[is_unseen[new_rows]])
            diagnostics.add_count(
                t"{column:q} has labels that training never saw, in",
                len(unseen),
                "row",
                f": {format_names(unseen.unique(maintain_order=True), 3)}. They match no category.",
                code="label.unseen",
            )
        return values[row_labels]

    def encode_labels(self, labels: pl.Series) -> Floats:
        """The index of each label, NaN for null, or `UNSEEN`. Letter case only breaks ties."""
        exact = {label: float(index) for index, label in enumerate(self.labels)}
        keys = fold_case(pl.Series(self.labels)).to_list()
        folded = dict(zip(keys, exact.values(), strict=True)) | {keys[int(self.fill)]: self.fill}
        values = labels.replace_strict(exact, default=UNSEEN, return_dtype=pl.Float64)
        if len(inexact := ((values == UNSEEN) & labels.is_not_null()).arg_true()):
            values[inexact] = [folded.get(key, UNSEEN) for key in fold_case(labels[inexact])]
        return np.where(labels.is_null().to_numpy(), np.nan, values.to_numpy())

    def include_labels(self, labels: Collection[str]) -> Self:
        """A copy that also has those of `labels` that match no label in any letter case."""
        offered = pl.Series(sorted(labels), dtype=pl.String)
        new = offered.filter((self.encode_labels(offered) == UNSEEN) & ~_is_respelling(offered))
        most_frequent = self.labels[int(self.fill)]
        return self.from_labels(self.name, pl.Series([*self.labels, most_frequent, *new]))


@dataclass(frozen=True, kw_only=True)
class LookaheadColumn(NumericColumn):
    """The discounted mean of the later values of the column `source`, which is known ahead."""

    source: str
    label: float | None
    """For a categorical `source`: the index of the label whose indicator is averaged."""
    gamma: float
    discount_unit: Literal["step", "time", "row"]
    intercept: float = 0.0
    slope: float = 1.0

    def __post_init__(self) -> None:
        if not (0 <= self.gamma < 1 and np.isfinite([self.intercept, self.slope]).all()):
            raise ValueError(f"{format_quoted(self.name)} has an invalid gamma or regression")

    def estimate_means(self, values: Floats) -> Floats:
        """The expected mean at rows with these `values`, if no later row is known."""
        return self.intercept + self.slope * values


type Column = NumericColumn | LookaheadColumn | CategoricalColumn


def fold_case(labels: pl.Series) -> pl.Series:
    """Keys that are equal for labels that differ only in letter case, as ß and SS do."""
    return labels.str.to_uppercase().str.to_lowercase()


def _is_respelling(labels: pl.Series) -> Flags:
    return np.asarray(~fold_case(labels).is_first_distinct().to_numpy())
