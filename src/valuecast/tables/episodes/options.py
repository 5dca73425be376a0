"""The options that arrange a log's rows into episodes."""

from dataclasses import dataclass, replace
from typing import Self, get_args

from valuecast.diagnostics import format_option
from valuecast.errors import SettingError
from valuecast.tables.episodes.time_base import Spacing
from valuecast.tables.formatting import parse_duration
from valuecast.tables.io import RawTable
from valuecast.tables.io.options import require_choice


@dataclass(frozen=True)
class EpisodeOptions:
    """The fields are stored in model files under these names."""

    episode: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    terminated: str | None = None
    truncated: str | None = None
    ends: str | None = None
    """How an episode ends if its last row has no flag: "terminal" or "cut"."""
    needs_flags: bool = True
    """False for predictions, which need no flag columns, but split episodes at any they find."""
    counters: tuple[str, ...] = ()
    """With no `time`, the columns that show the direction of the rows. They must not decrease."""
    merges_files: bool = True
    """If False, files only continue a named episode, and only with no overlap and no gap."""
    spacing: Spacing | None = None
    max_gap: str | None = None
    age: str | None = None
    stop: str | None = None
    reward: str | None = None
    """In an irregular log, the rewards of an episode's earlier rows are an input."""

    def __post_init__(self) -> None:
        require_choice("ends", self.ends, ("terminal", "cut"))
        require_choice("spacing", self.spacing, get_args(Spacing.__value__))
        if self.max_gap is not None and not (parse_duration(self.max_gap) or (0,))[0]:
            raise SettingError(
                t"{format_option('max_gap')} must be a duration above 0, such as 36h or a number "
                t"of steps, not {self.max_gap:q}.",
                code="max_gap.invalid",
            )
        if self.stop and not self.episode:
            raise SettingError(
                t"{format_option('stop')} needs the column that identifies each subject. Name it "
                t"with {format_option('episode')}.",
                code="stop.needs_episode",
            )
        if self.stop and self.spacing not in (None, "irregular"):
            raise SettingError(
                t"With {format_option('stop')}, an episode can end at any time. Leave out "
                t"{format_option('spacing', self.spacing)}.",
                code="stop.needs_irregular",
            )

    @property
    def keys(self) -> tuple[str, ...]:
        return self.episode + self.time

    @property
    def flags(self) -> tuple[str, ...]:
        return tuple(name for name in (self.terminated, self.truncated) if name)

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The columns that describe how or when an episode ends, which is not known in advance."""
        return (*self.flags, self.stop) if self.stop else self.flags

    @property
    def is_observed_to_end(self) -> bool:
        """Whether an irregular log would have had any later row of an episode that it truncates."""
        return self.ends == "cut" and not self.stop

    def drop_absent_flags(self, raw_table: RawTable) -> Self:
        """Without the flag columns that `raw_table` lacks, unless `needs_flags`."""
        terminated, truncated = (
            name if name and (self.needs_flags or raw_table.find_column(name)) else None
            for name in (self.terminated, self.truncated)
        )
        return replace(self, terminated=terminated, truncated=truncated)
