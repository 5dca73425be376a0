"""Summaries of a segment's columns, which show what a uniform sample has missed."""

import math
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from valuecast.errors import DataError
from valuecast.tables.columns.sentinels import CONVENTIONAL_SENTINELS, OVERFLOW
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.io import cells
from valuecast.validation import Floats

MAX_LABELS = 1_000
"""The most distinct labels that an input may have."""
MAX_DISCRETE_NUMBERS = 20
_MAX_SENTINELS_PER_SIDE = 4
_SENTINELS = {*CONVENTIONAL_SENTINELS, *np.array(CONVENTIONAL_SENTINELS, np.float32).tolist()}


@dataclass(frozen=True)
class ColumnProfile:
    counts: dict[Hashable, int]
    """The rows with each label or number, if there are few; otherwise with each sentinel."""
    low: float = math.inf
    high: float = -math.inf
    """The range of the numbers, without conventional sentinels at its ends."""
    is_discrete: bool = True
    """Whether `counts` has every value."""


def profile_segment(segment: EpisodeTable, columns: Mapping[str, bool]) -> dict[str, ColumnProfile]:
    """Profile the `columns`, each of which maps to whether the user declared it categorical.

    An absent or invalid column gets no profile. If it is used, a later stage reports it.
    """
    profiles = {}
    for name, is_categorical in columns.items():
        with suppress(DataError):
            is_numeric = not is_categorical and cells.is_jointly_numeric(segment.raw_tables, name)
            profiles[name] = (_profile_numbers if is_numeric else _profile_labels)(segment, name)
    return profiles


def _profile_labels(segment: EpisodeTable, name: str) -> ColumnProfile:
    if segment.raw_tables[0][name].dtype.is_temporal():
        return ColumnProfile({}, is_discrete=False)
    labels, indices = segment.factorize_labels(name)
    if labels.n_unique() > MAX_LABELS:
        return ColumnProfile({}, is_discrete=False)
    counts: dict[Hashable, int] = {}
    for label, count in zip(labels, np.bincount(indices, minlength=len(labels)), strict=True):
        if label is not None and count:
            counts[label] = counts.get(label, 0) + int(count)
    return ColumnProfile(counts)


def _profile_numbers(segment: EpisodeTable, name: str) -> ColumnProfile:
    values = segment.parse_numbers(name)
    values, counts = values[~np.isnan(values)], None
    # A few rows rule out most columns, which spares a sort.
    if len(np.unique(values[:: 1 + len(values) // 100])) <= MAX_DISCRETE_NUMBERS:
        distinct, frequencies = np.unique(values, return_counts=True)
        if len(distinct) <= MAX_DISCRETE_NUMBERS:
            counts = dict(zip(distinct.tolist(), frequencies.tolist(), strict=True))
    sentinel_counts, low, high = _strip_sentinels(values)
    return ColumnProfile(counts or sentinel_counts, low, high, is_discrete=counts is not None)


def _strip_sentinels(values: Floats) -> tuple[dict[Hashable, int], float, float]:
    """The counts of the conventional sentinels at both ends of `values`, and the other range."""
    counts: dict[Hashable, int] = {}
    for _ in range(_MAX_SENTINELS_PER_SIDE):
        low, high = float(values.min(initial=math.inf)), float(values.max(initial=-math.inf))
        if not (sentinels := [*filter(_is_conventional, {low, high})] if len(values) else []):
            break
        counts |= {value: int(np.count_nonzero(values == value)) for value in sentinels}
        values = values[~np.isin(values, sentinels)]
    return counts, low, high


def _is_conventional(value: float) -> bool:
    """`is_sentinel_candidate` for one value, without the overhead of arrays."""
    return value in _SENTINELS or abs(value) >= OVERFLOW
