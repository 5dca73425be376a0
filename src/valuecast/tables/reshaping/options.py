"""The options `pivot` and `every`, and what training infers for them."""

from dataclasses import dataclass, field, replace
from typing import Self

from valuecast.diagnostics import format_option
from valuecast.errors import SettingError
from valuecast.tables.arguments import Name, Names, parse_names
from valuecast.tables.formatting import parse_duration
from valuecast.tables.schema.input_selection import InputOptions


@dataclass(frozen=True)
class Reshaping:
    """The fields are stored in model files under these names."""

    pivot: tuple[str, ...] = ()
    """The columns of a long log that hold each row's tag and value."""
    every: str | None = None
    reward: str | None = None
    time: tuple[str, ...] = ()
    """The time columns of the source. A resampled log has one, whose name joins theirs."""
    step: float = 0.0
    """That of the grid: in seconds, or else in the unit of a numeric time."""
    in_seconds: bool = True
    tags: tuple[str, ...] = ()
    """Those of training, in the order of their columns. Rows with any other are dropped."""
    kept_columns: tuple[str, ...] = ()
    """The further columns of a long log that describe a time, and not one tag's reading."""
    averaged: dict[str, list[float]] = field(default_factory=dict)
    """The columns that resampling averages, each with the sentinels that it skips."""
    time_weighted: tuple[str, ...] = ()
    """Those of `averaged` that are logged on change, so that a mean over rows would be biased."""
    extends_episodes: bool = False
    """Whether the grid of a truncated episode continues to the last time of the log."""

    def __post_init__(self) -> None:
        if self.pivot and not len(self.pivot) == len({*self.pivot}) == 2:
            raise SettingError(
                t"{format_option('pivot', ','.join(self.pivot))} must name two columns: that of "
                t"the tags, and that of their values, as in {format_option('pivot', 'tag,value')}.",
                code="pivot.invalid",
            )
        if self.every is not None and not 1e-6 <= (parse_duration(self.every) or (0,))[0] < 1e15:
            raise SettingError(
                t"{format_option('every')} must be a duration above 0, such as 15m or a number of "
                t"steps, not {self.every:q}.",
                code="every.invalid",
            )

    @classmethod
    def parse(cls, pivot: Names, every: object, reward: Name | None) -> Self | None:
        reshaping = cls(parse_names(pivot), None if every is None else str(every))
        if reshaping == cls():
            return None
        return replace(reshaping, reward=None if reward is None else str(reward))


@dataclass(frozen=True)
class ColumnRoles:
    """What the options of a fit say about columns."""

    targets: tuple[str, ...]
    inputs: InputOptions
