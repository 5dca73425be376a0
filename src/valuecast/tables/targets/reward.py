"""The discounted sum of a reward column."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns.imputation import ImputedColumn
from valuecast.tables.columns.sentinels import CONVENTIONAL_SENTINELS, is_among
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.episodes.timeline import Timeline
from valuecast.tables.formatting import format_quoted
from valuecast.tables.targets.protocols import Target
from valuecast.trajectories import End
from valuecast.trajectories.numbering import compute_ages
from valuecast.validation import Floats


@dataclass(frozen=True)
class RewardTarget(Target):
    """R[t] + γ R[t+1] + ... The reward of an episode's last row may be empty."""

    kind: ClassVar[str] = "reward"

    column: str

    def describe_sum(self, time_base: TimeBase | None) -> str:
        return f"The sum of {format_quoted(self.column)} from this row on"

    def read_amounts(
        self, table: EpisodeTable, signal: ImputedColumn | None, diagnostics: DiagnosticCollector
    ) -> Floats:
        rewards = table.parse_numbers(self.column)
        is_missing = np.isnan(rewards)
        if (is_invalid := is_missing & (table.ends == End.NONE)).any():
            table.raise_cell_error(
                self.column,
                is_invalid,
                lambda _: t"the reward is missing. Fill it in, with 0 if there was none.",
                code="reward.missing",
            )
        if (is_missing & (table.ends == End.TERMINATED)).any():
            message = t"Took an empty reward on a terminal row as 0"
            diagnostics.add_note(message, self.column, code="reward.empty_at_termination")
        # A large penalty is a valid reward, so it is reported but not imputed.
        penalties = rewards[rewards <= -999]
        for value in np.unique(penalties[is_among(penalties, CONVENTIONAL_SENTINELS)]):
            message = t"Kept {value:g} as a reward, though it may mark a missing value"
            diagnostics.add_note(message, self.column, code="reward.possible_sentinel")
        return np.where(is_missing, 0.0, rewards)

    def compute_rewards(self, amounts: Any, next_amounts: Any, durations: Any) -> Any:
        return amounts

    def impute_gap_rewards(self, amounts: Floats, timeline: Timeline) -> Floats | float:
        """The mean over as many rows before the gap as it lacks, so no spike is multiplied."""
        stops, totals = np.arange(1, len(amounts) + 1), np.append(0, np.cumsum(amounts))
        counts = np.clip(timeline.durations - 1, 1, compute_ages(timeline.ends) + 1).astype(int)
        means = (totals[stops] - totals[stops - counts]) / counts
        return np.asarray(means * self.compute_gap_weights(timeline.durations))

    def compute_gap_weights(self, durations: Any) -> Any:
        if self.discount_unit != "step":
            return 0 * durations
        return self.gamma * self.discounting.discount_durations(durations - 1)
