"""Selecting the segments of a sample: evenly spaced ones, and then those with rare values."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from valuecast.tables.sampling.profile import MAX_DISCRETE_NUMBERS, MAX_LABELS, ColumnProfile

_MIN_REPRESENTATION = 1 / 4
"""A value is missed if the sample has less than this fraction of its proportional row count."""
_RANGE_MARGIN = 1 / 4
"""A number is missed if it is outside the sample's range by more than this fraction of it."""

type SegmentIndex = tuple[int, int]
"""The index of a partition, and that of a segment in it."""


@dataclass(frozen=True)
class SegmentSummary:
    index: SegmentIndex
    row_count: int
    has_termination: bool
    profiles: dict[str, ColumnProfile]


def compute_priority(index: SegmentIndex) -> float:
    """A low-discrepancy sequence: its least values are evenly spaced, but never periodic."""
    partition_index, segment_index = index
    return float((partition_index * 2**0.5 + segment_index * (5**0.5 - 1) / 2) % 1)


def select_uniform(row_counts: dict[SegmentIndex, int], sample_size: int) -> list[SegmentIndex]:
    """The segments of least priority value that have `sample_size` rows together."""
    selected, row_count = [], 0
    for index in sorted(row_counts, key=compute_priority):
        if row_count < sample_size:
            selected.append(index)
            row_count += row_counts[index]
    return selected


def select_rare(
    summaries: Sequence[SegmentSummary], sampled: Collection[SegmentIndex], max_row_count: int
) -> list[SegmentIndex]:
    """Further segments, of up to `max_row_count` rows, with what the `sampled` ones have missed.

    This is a greedy set cover. Each missed value gets only the segment that has most of it, since
    more would make it seem common.
    """
    candidates = {summary.index: summary for summary in summaries if summary.index not in sampled}
    missed = [*_find_missed_values(summaries, sampled)]
    selected: list[SegmentIndex] = []
    while missed and max_row_count > 0:
        gains = defaultdict[SegmentIndex, float](float)
        for weight, amounts in missed:
            largest = max(amounts.values())
            for index, amount in amounts.items():
                gains[index] += weight * amount / largest
        best = max(gains, key=lambda index: (gains[index], -compute_priority(index)))
        selected.append(best)
        max_row_count -= candidates[best].row_count
        missed = [
            (weight, amounts)
            for weight, amounts in missed
            if amounts.get(best, 0) < max(amounts.values()) / 2
        ]
    return selected


def _find_missed_values(
    summaries: Sequence[SegmentSummary], sampled: Collection[SegmentIndex]
) -> Iterator[tuple[float, dict[SegmentIndex, float]]]:
    """For each, its weight, and how much of it each unsampled segment has."""
    terminating = {summary.index: 1.0 for summary in summaries if summary.has_termination}
    if terminating and terminating.keys().isdisjoint(sampled):
        yield float(len(summaries[0].profiles) + 1), terminating  # No fit can do without one.
    sampled_count = sum(summary.row_count for summary in summaries if summary.index in sampled)
    fraction = sampled_count / sum(summary.row_count for summary in summaries)
    for name in dict.fromkeys(name for summary in summaries for name in summary.profiles):
        profiles = {s.index: s.profiles[name] for s in summaries if name in s.profiles}
        missed = [
            *_find_missed_counts(profiles, sampled, fraction),
            *_find_missed_extremes(profiles, sampled),
        ]
        yield from ((1 / len(missed), amounts) for amounts in missed)  # Columns weigh equally.


def _find_missed_counts(
    profiles: dict[SegmentIndex, ColumnProfile], sampled: Collection[SegmentIndex], fraction: float
) -> Iterator[dict[SegmentIndex, float]]:
    sampled_counts = Counter[Hashable]()
    unsampled = defaultdict[Hashable, dict[SegmentIndex, float]](dict)
    for index, profile in profiles.items():
        if index in sampled:
            sampled_counts.update(profile.counts)
        else:
            for value, count in profile.counts.items():
                unsampled[value][index] = count
    if len(unsampled) > MAX_LABELS:  # Free text, or a number that changes slowly.
        return
    # A numeric column with many levels needs only its extremes and its sentinels covered.
    has_few_levels = len(sampled_counts.keys() | unsampled.keys()) <= MAX_DISCRETE_NUMBERS
    low, high = math.inf, -math.inf
    if not (has_few_levels and all(profile.is_discrete for profile in profiles.values())):
        low = min(profile.low for profile in profiles.values())
        high = max(profile.high for profile in profiles.values())
    for value, counts in unsampled.items():
        expected_count = fraction * (sampled_counts[value] + sum(counts.values()))
        is_in_range = isinstance(value, float) and low <= value <= high
        if sampled_counts[value] < _MIN_REPRESENTATION * expected_count and not is_in_range:
            yield counts


def _find_missed_extremes(
    profiles: dict[SegmentIndex, ColumnProfile], sampled: Collection[SegmentIndex]
) -> Iterable[dict[SegmentIndex, float]]:
    ranges = {i: (p.low, p.high) for i, p in profiles.items() if p.low <= p.high}
    covered = [bound for index in sampled for bound in ranges.get(index, ())]
    if not covered:  # The column has no numbers in the sample.
        return filter(None, [dict.fromkeys(ranges, 1.0)])
    low, high = min(covered), max(covered)
    margin = _RANGE_MARGIN * (high - low)
    below = {index: low - least for index, (least, _) in ranges.items() if least < low - margin}
    above = {index: most - high for index, (_, most) in ranges.items() if most > high + margin}
    return filter(None, [below, above])
