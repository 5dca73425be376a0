"""The discounted sum of a measurement's future values."""

from dataclasses import dataclass
from typing import Any, ClassVar

from valuecast.diagnostics import format_option
from valuecast.errors import SettingError
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns.imputation import ImputedColumn
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.formatting import format_quoted
from valuecast.tables.targets.protocols import Target
from valuecast.validation import Floats


@dataclass(frozen=True)
class SignalTarget(Target):
    """C[t+1] + γ C[t+2] + ... A signal never terminates, so every end is a truncation.

    Under discounting by elapsed time, it is the integral of the reading, which holds between rows.
    """

    kind: ClassVar[str] = "signal"
    has_signal: ClassVar[bool] = True

    column: str

    @classmethod
    def validate_options(cls, options: EpisodeOptions) -> None:
        if options.ends == "terminal":
            raise SettingError(
                t"Under {format_option('signal')} every end is a cut-off. Leave out "
                t"{format_option('ends', 'terminal')}.",
                code="ends.terminal_signal",
            )

    @classmethod
    def validate_gamma(cls, gamma: float) -> None:
        super().validate_gamma(gamma)
        if gamma == 1:
            raise SettingError(
                t"A signal never ends, so it needs a {format_option('gamma')} below 1.",
                code="gamma.undiscounted_signal",
            )

    @property
    def scale(self) -> float:
        return self.discounting.rate

    def describe_sum(self, time_base: TimeBase | None) -> str:
        if time_base and self.discount_unit == "time":
            step = time_base.format_steps(1)
            return f"The sum of {format_quoted(self.column)} over the coming steps of {step}"
        return f"The sum of {format_quoted(self.column)} from the next row on"

    def read_amounts(
        self, table: EpisodeTable, signal: ImputedColumn | None, diagnostics: DiagnosticCollector
    ) -> Floats:
        assert signal
        return signal.values

    def compute_rewards(self, amounts: Any, next_amounts: Any, durations: Any) -> Any:
        if self.discount_unit == "time":
            return amounts * self.discounting.discount_durations(durations)
        factors = self.discounting.compute_factors(durations)
        return amounts * self.compute_gap_weights(durations) + factors * next_amounts

    def compute_gap_weights(self, durations: Any) -> Any:
        if self.discount_unit != "step":
            return 0 * durations
        return self.discounting.discount_durations(durations - 1)

    def compute_baselines(self, signal: ImputedColumn | None) -> dict[str, Floats]:
        assert signal
        return {"persistence": signal.values / self.scale}
