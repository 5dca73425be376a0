"""When the rows of a log happened, if they are not simply consecutive steps."""

from typing import NamedTuple, Self

from valuecast.validation import Flags, Floats


class Timing(NamedTuple):
    """Each array has an entry per row. Times are in steps, and each reading holds between rows."""

    elapsed: Floats
    """The time since the episode's previous row."""
    ages: Floats | None = None
    """The age where it is known, and NaN where it follows from the previous row's, or is 0."""
    is_missing: Flags | None = None
    """(rows, columns): the readings that are imputed."""
    is_silent: Flags | None = None
    """Only for an irregular log: the rows that mark a time at which nothing happened."""
    amounts: Floats | None = None
    """Only for an irregular log: each row's reward, or NaN. Only later rows' values read it."""

    def select_rows(self, rows: Flags | slice) -> Self:
        return type(self)(*(None if array is None else array[rows] for array in self))  # type: ignore[arg-type]


class RewardWeights(NamedTuple):
    """For each transition, the discounted number of steps whose rewards it sums."""

    total: Floats
    missing: Floats
    """The part of `total` that lies in a gap, where the rewards are imputed."""

    def select_rows(self, rows: Flags | slice) -> Self:
        return type(self)(self.total[rows], self.missing[rows])
