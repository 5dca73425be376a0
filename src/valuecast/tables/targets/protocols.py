"""The interface between a kind of target and the pipeline."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from valuecast.diagnostics import format_option
from valuecast.errors import SettingError
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns.imputation import ImputedColumn
from valuecast.tables.columns.types import NumericColumn
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.episodes.timeline import Timeline
from valuecast.tables.targets.discounting import DISCOUNTING_TYPES, Discounting, DiscountUnit
from valuecast.validation import Floats


@dataclass(frozen=True)
class Target(Protocol):
    """A discounted sum to predict at each row. The defaults suit one that ends with its episode."""

    kind: ClassVar[str]
    """Its tag in a model file."""
    has_signal: ClassVar[bool] = False
    """Whether `column` is a measurement, which is known at its row and may be an input."""
    is_time_to_event: ClassVar[bool] = False
    default_gamma: ClassVar[str | None] = None
    lower_bound: ClassVar[float] = -math.inf

    column: str | None
    gamma: float
    signal: NumericColumn | None = None
    """How to read `column`, if `has_signal`."""
    suffix: str = ""
    """Distinguishes its output columns from those of a model's other targets."""
    discount_unit: DiscountUnit = "step"

    @classmethod
    def validate_options(cls, options: EpisodeOptions) -> None:
        if not (options.terminated or options.ends):
            raise SettingError(
                t"Say what the end of an episode's rows means: {format_option('ends', 'terminal')} "
                t"if it was really over (a failure, a goal), or {format_option('ends', 'cut')} if "
                t"only the recording stopped. If a column tells, name it with "
                t"{format_option('terminated')}.",
                code="ends.missing",
            )

    @classmethod
    def validate_gamma(cls, gamma: float) -> None:
        if not 0 <= gamma <= 1:
            raise SettingError(
                t"{format_option('gamma')} must be from 0 to 1, not {gamma:g}.",
                code="gamma.invalid",
            )

    @property
    def discounting(self) -> Discounting:
        return DISCOUNTING_TYPES[self.discount_unit](self.gamma)

    @property
    def learner_gamma(self) -> float:
        return self.discounting.learner_gamma

    @property
    def has_end_time(self) -> bool:
        return self.is_time_to_event and self.gamma == 1

    @property
    def scale(self) -> float:
        """The factor that turns a value into the units of `column`."""
        return 1.0

    @abstractmethod
    def describe_sum(self, time_base: TimeBase | None) -> str:
        """What is summed, as the subject of a sentence."""

    def read_amounts(
        self, table: EpisodeTable, signal: ImputedColumn | None, diagnostics: DiagnosticCollector
    ) -> Floats:
        """Each row's value of `column`. `signal` has the table's values of `self.signal`."""
        return np.zeros(len(table))

    @abstractmethod
    def compute_rewards(self, amounts: Any, next_amounts: Any, durations: Any) -> Any:
        """The rewards of transitions that do not terminate, for one or for arrays of them."""

    def compute_final_rewards(self, amounts: Any, durations: Any) -> Any:
        """The rewards of transitions that terminate."""
        return self.compute_rewards(amounts, amounts, durations)

    def impute_gap_rewards(self, amounts: Floats, timeline: Timeline) -> Floats | float:
        """For the steps without rows in a regular log, what `compute_rewards` leaves out."""
        return 0.0

    def compute_gap_weights(self, durations: Any) -> Any:
        """The discounted number of steps in each transition whose reward no row records."""
        return 0 * durations

    def compute_baselines(self, signal: ImputedColumn | None) -> dict[str, Floats]:
        """The predictions of the baselines that need no fit, by name."""
        return {}
