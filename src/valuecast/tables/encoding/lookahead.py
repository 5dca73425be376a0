"""The lookahead columns of consecutive chunks, whose means may reach into later chunks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from valuecast.returns import Returns
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns.imputation import ImputedColumn
from valuecast.tables.columns.lookahead import (
    NEGLIGIBLE_WEIGHT,
    PlanTiming,
    complete_means,
    select_plan_values,
    sum_later_values,
)
from valuecast.tables.columns.types import LookaheadColumn
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.episodes.timeline import Timeline
from valuecast.trajectories import End
from valuecast.trajectories.numbering import compute_ages
from valuecast.validation import Flags, Floats, Ints

_CANDIDATES_PER_KEY = 24
_LAGS = np.array([0, 1, 2, 3, 4, 6, 9, 13, 19, 29, 43, 64, 97])
_SPLICE_COUNT = 40
"""A donor's plan ends too, and is then continued by its own donor's, up to this many times."""


class ParsedChunk(NamedTuple):
    table: EpisodeTable
    timeline: Timeline
    values: Mapping[str, ImputedColumn]
    diagnostics: DiagnosticCollector
    is_planned: Flags
    """Whether a row has no input but those that are known ahead."""


class _PartialMeans(NamedTuple):
    """(rows of the timeline, columns). A mean is `sums + weights * ` that of the last row read."""

    chunk: ParsedChunk
    sums: Floats
    weights: Floats


def attach_lookahead(
    chunks: Iterable[ParsedChunk], columns: Sequence[LookaheadColumn], samples_plans: bool
) -> Iterator[tuple[ParsedChunk, Floats | None]]:
    """Each chunk with the values of any `columns`. It is buffered until they are complete.

    Args:
        chunks: those of one partition, in order.
        columns: the means to compute.
        samples_plans: whether the plan after an end is sampled, instead of its expectation used.
    """
    if not columns:
        yield from ((chunk, None) for chunk in chunks)
        return
    pending: list[_PartialMeans] = []
    for chunk in chunks:
        latest = _compute_partial_means(chunk, columns, samples_plans)
        for _, sums, weights in pending:  # The chunk begins with the last row of the one before.
            sums += weights * latest.sums[0]
            weights *= latest.weights[0]
        pending.append(latest)
        while pending and pending[0].weights[-1].max() < NEGLIGIBLE_WEIGHT:
            yield pending.pop(0)[:2]
    yield from (partial[:2] for partial in pending)


def _compute_partial_means(
    chunk: ParsedChunk, columns: Sequence[LookaheadColumn], samples_plans: bool
) -> _PartialMeans:
    timeline = chunk.timeline
    timing = PlanTiming(timeline.ends, timeline.durations, np.roll(timeline.is_silent, -1))
    plans = {
        (source, label): timeline.expand_rows(select_plan_values(chunk.values[source], label))
        for source, label in dict.fromkeys((c.source, c.label) for c in columns)
    }
    sums = [sum_later_values(c, plans[c.source, c.label], timing) for c in columns]
    expected = np.array([c.estimate_means(plans[c.source, c.label]) for c in columns])
    weights, final_means = np.column_stack([s.bootstrap_discount for s in sums]), expected.copy()
    if samples_plans and len(rows := np.flatnonzero(timing.ends)):
        # An expectation is smoother than a real plan, from which a model would infer the end.
        donors = _draw_donors(np.column_stack([*plans.values()]), timeline, weights.max(axis=1))
        donor_sums = [Returns(*(array[donors] for array in part)) for part in sums]
        shifts = expected[:, rows] - expected[:, donors]
        for _ in range(_SPLICE_COUNT):
            means = np.array([*map(complete_means, donor_sums, final_means, strict=True)])
            final_means[:, rows] = means + shifts
    is_open = timing.ends[sums[0].bootstrap_index] == End.NONE
    final_means[:, is_open] = 0
    means = np.column_stack([*map(complete_means, sums, final_means, strict=True)])
    return _PartialMeans(chunk, means, weights * is_open[:, None])


def _draw_donors(plans: Floats, timeline: Timeline, unknown_weights: Floats) -> Ints:
    """For each row with an end, a row whose plan continues its own, and is mostly known.

    Random candidates have the same time, the same age, or any. The closest recent history wins.
    """
    rng, scales = np.random.default_rng(crc32(plans.tobytes())), plans.std(axis=0)
    plans, ages = plans / np.where(scales > 0, scales, 1), compute_ages(timeline.ends)
    rows = np.flatnonzero(timeline.ends)
    eligible = np.flatnonzero(unknown_weights <= max(np.median(unknown_weights), 0.5))
    candidates = []
    for keys in (keys for keys in (timeline.clock, ages, 0 * ages) if keys is not None):
        ordered = eligible[np.argsort(keys[eligible], kind="stable")]
        start = keys[ordered].searchsorted(keys[rows]).clip(max=len(ordered) - 1)
        stop = keys[ordered].searchsorted(keys[rows], "right").clip(start + 1)
        candidates += [*ordered[rng.integers(start, stop, (_CANDIDATES_PER_KEY, len(rows)))]]

    def get_history(indices: Ints) -> Floats:
        return np.asarray(plans[indices - np.minimum(_LAGS[:, None], ages[indices])])

    history = get_history(rows)
    distances = [(1 / (1 + _LAGS)) @ abs(get_history(c) - history).sum(axis=2) for c in candidates]
    return np.asarray(np.array(candidates)[np.argmin(distances, axis=0), np.arange(len(rows))])
