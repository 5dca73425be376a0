"""The options of `fit_table` that describe the log and the targets. They are validated here."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from valuecast.diagnostics import format_option
from valuecast.errors import SettingError
from valuecast.tables.arguments import Name, Names, convert_to_strings, parse_names
from valuecast.tables.columns.sentinels import CONVENTIONAL_SENTINELS
from valuecast.tables.episodes.direction import DirectionDetector
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.segments import create_segment
from valuecast.tables.episodes.time_base import Spacing
from valuecast.tables.io import RawTable, ReadOptions, Source
from valuecast.tables.io.readers.minari import is_minari, list_discrete_observations
from valuecast.tables.reshaping.options import Reshaping
from valuecast.tables.sampling.profile import MAX_LABELS
from valuecast.tables.schema.input_selection import InputOptions, resolve_names
from valuecast.tables.targets.horizons import Horizon, format_timedelta
from valuecast.tables.targets.spec import TargetSpec


@dataclass(frozen=True)
class FitOptions:
    targets: TargetSpec
    episodes: EpisodeOptions
    inputs: InputOptions
    reading: ReadOptions
    reshaping: Reshaping | None
    signal_text: str | None
    """`signal`, if it was text: either a list of names, or one name that contains commas."""


def parse_options(source: Source, **keywords: Any) -> FitOptions:
    sources = source if isinstance(source, list | tuple) else [source]
    _reject_repeated_paths(sources)
    is_dataset = any(map(is_minari, sources[:1]))
    return _parse_keywords(**(_add_minari_defaults(keywords) if is_dataset else keywords))


def list_declared_categories(source: Source) -> list[str] | None:
    """The columns that `source` itself declares discrete, as a Minari dataset does, or None."""
    datasets = filter(is_minari, source[:1] if isinstance(source, list | tuple) else [source])
    return next((list_discrete_observations(dataset, MAX_LABELS) for dataset in datasets), None)


def resolve_options(options: FitOptions, head: RawTable) -> FitOptions:
    """Complete the options that depend on the log, from its first rows."""
    targets, episodes = options.targets, options.episodes
    if options.signal_text and head.find_column(options.signal_text):
        targets = replace(targets, column_names=(options.signal_text,))
    resolve_names(head, targets.column_names)  # Its message may explain an error in the order.
    if not episodes.time and head.index_column:
        episodes = replace(episodes, time=(head.index_column,))
    if not episodes.time:
        for name in (name for name in ("spacing", "max_gap", "stop") if getattr(episodes, name)):
            raise SettingError(
                t"{format_option(name)} needs the column of each row's time. Name it with "
                t"{format_option('time')}.",
                code="time.required",
            )
        ignored = resolve_names(head, [*options.inputs.ignore, *targets.column_names])
        counters = _find_counters(head, episodes, ignored, options.inputs.state)
        episodes = replace(episodes, counters=counters)
    return replace(options, targets=targets, episodes=episodes)


def _parse_keywords(
    *,
    reward: Name | None = None,
    signal: Names = None,
    time_to_end: bool = False,
    gamma: float | str | Iterable[float] | None = None,
    horizon: Horizon | Sequence[Horizon] | None = None,
    episode: Names = None,
    time: Names = None,
    terminated: Name | None = None,
    truncated: Name | None = None,
    ends: str | None = None,
    spacing: Spacing | None = None,
    max_gap: Horizon | None = None,
    age: Name | None = None,
    stop: Name | None = None,
    pivot: Names = None,
    every: Horizon | None = None,
    state: Names = None,
    ignore: Names = None,
    known_ahead: Names = None,
    categorical: Names = None,
    missing: float | str | Iterable[float | str] | None = None,
    real: float | Iterable[float] | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    header_line: int | None = None,
) -> FitOptions:
    terminated, truncated, age, stop, max_gap = (
        None if name is None else str(name)
        for name in (terminated, truncated, age, stop, format_timedelta(max_gap))
    )
    episodes = EpisodeOptions(
        parse_names(episode),
        parse_names(time),
        terminated,
        truncated,
        ends,
        spacing=spacing,
        max_gap=max_gap,
        age=age,
        stop=stop,
        reward=None if reward is None else str(reward),
    )
    return FitOptions(
        TargetSpec.parse(reward, parse_names(signal), time_to_end, gamma, horizon, episodes),
        episodes,
        InputOptions(
            parse_names(state),
            parse_names(ignore),
            parse_names(categorical),
            _parse_real(real),
            parse_names(known_ahead),
        ),
        ReadOptions(convert_to_strings(missing), decimal, dates, encoding, sheet, header_line),
        Reshaping.parse(pivot, format_timedelta(every), reward),
        signal if isinstance(signal, str) else None,
    )


def _add_minari_defaults(keywords: dict[str, Any]) -> dict[str, Any]:
    """The roles of a Minari dataset's columns. Every observation is a reading, and an input."""
    given = {name: value for name, value in keywords.items() if value is not None}
    defaults: dict[str, Any] = {name: name for name in ("episode", "terminated", "truncated")}
    if not (given.get("signal") or given.get("time_to_end")):
        defaults["reward"] = "reward"
    if "ignore" in given:
        given["ignore"] = [*parse_names(given["ignore"]), "reward"]
    else:
        defaults["state"] = "observation"
    return defaults | given | {"real": CONVENTIONAL_SENTINELS}


def _reject_repeated_paths(sources: Iterable[Source]) -> None:
    """A log that is given twice would be held out of a fit on its own copy."""
    paths = Counter(Path(source).resolve() for source in sources if isinstance(source, str | Path))
    for name in (path.name for path, count in paths.items() if count > 1):
        raise SettingError(
            t"{name} is given more than once. Name each log once.", code="source.repeated"
        )


def _parse_real(real: float | Iterable[float] | None) -> tuple[float, ...]:
    try:
        return tuple(map(float, convert_to_strings(real)))
    except ValueError:
        raise SettingError(
            t"{format_option('real')} takes numbers, not {real!r}.", code="real.not_number"
        ) from None


def _find_counters(
    head: RawTable, options: EpisodeOptions, ignored: Sequence[str], state: Sequence[str]
) -> tuple[str, ...]:
    """The columns that show the direction of a log without a time column."""
    segment = create_segment(head, options)
    detector = DirectionDetector(segment.raw_tables[0], segment.order, segment.is_last)
    # With the newest row first, flags fall on the first row of the log, or of most episodes.
    is_flagged, is_first = segment.is_last & ~segment.has_implicit_end, np.roll(segment.is_last, 1)
    seems_reversed = is_flagged[0] or 2 * (is_flagged & is_first).sum() > is_flagged.sum()
    has_end_flags = bool(options.flags) and not seems_reversed
    return detector.find_counters(ignored, resolve_names(head, state), has_end_flags)
