"""The result of a sweep."""

import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from valuecast.errors import DivergenceError, SettingError
from valuecast.sweeps.grid import SettingGrid
from valuecast.sweeps.study import Study
from valuecast.validation import Floats

if TYPE_CHECKING:
    import polars as pl

type Row = dict[str, Any]


class SweepResult:
    """The error of each run under each setting. `valuecast.plots.sweep_study` draws it.

    Each γ defines a different target, and a shorter horizon has smaller errors however poorly it is
    learned. So unless a `score` was given, settings are ranked only among those with the same γ.

    Attributes:
        grid: the values that were tried for each name.
        errors: (runs, settings).
        measure: the name of the error metric.
    """

    def __init__(self, study: Study, errors: Floats) -> None:
        self._study = study
        self.grid, self.errors = study.grid, errors
        self.measure = "Score" if study.score else study.trial.measure

    @cached_property
    def settings(self) -> list[Row]:
        """Every combination of the grid's values, with the last name changing fastest."""
        return self._study.list_settings()

    @cached_property
    def rows(self) -> list[Row]:
        """For each setting and run: the settings, "run" and "error"."""
        return [
            setting | {"run": run, "error": error}
            for setting, errors in zip(self.settings, self.errors.T.tolist(), strict=True)
            for run, error in enumerate(errors)
        ]

    @cached_property
    def summary(self) -> list[Row]:
        """For each setting, best first: the mean "error", its "standard_error", and how many runs
        "diverged". One such run makes the mean infinite. The rows are grouped by γ.
        """
        rows = map(_summarize_errors, self.settings, self.errors.T, strict=True)
        return sorted(rows, key=lambda row: (self._get_comparison_key(row), row["error"]))

    @property
    def best_settings(self) -> Row:
        """The setting with the lowest mean error. With several γ, only the model's own counts."""
        rows, model_key = self.summary, self._get_comparison_key({})
        if self._get_comparison_key(rows[0]) != self._get_comparison_key(rows[-1]):
            rows = [row for row in rows if self._get_comparison_key(row) == model_key]
        if not rows:
            raise SettingError(
                t"Errors under different gamma cannot be compared, and the model's own gamma is "
                t"not in the grid. Read each one's best from summary, or give a common score=.",
                code="sweep.incomparable_gammas",
            )
        if rows[0]["error"] == math.inf:
            raise DivergenceError(
                t'Every setting diverged in some run. Try smaller step sizes, or "auto".',
                code="sweep.all_diverged",
            )
        return {name: rows[0][name] for name in self.grid}

    @cached_property
    def best_model(self) -> Any:
        """Fitted under `best_settings`, to run 0's episodes or to all the `Trajectories`."""
        study = self._study
        return study.model.replace(**self.best_settings).fit(
            study.trial.get_final_data(), study.passes
        )

    def relabel_grid(self, grid: SettingGrid) -> "SweepResult":
        """The same errors, labelled by a `grid` with the same combinations in the same order.

        For tables and plots only: its `best_model` would look for settings with the new names.
        """
        return SweepResult(replace(self._study, grid=grid), self.errors)

    def table(self, summary: bool = False) -> "pl.DataFrame":
        """`rows`, or `summary`, in Polars. Settings other than plain numbers are shown as text."""
        import polars as pl

        rows = self.summary if summary else self.rows
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        for name, values in self.grid.items():
            if not all(isinstance(value, int | float | None) for value in values):
                columns[name] = list(map(str, columns[name]))
        return pl.DataFrame(columns, strict=False)

    def _get_comparison_key(self, setting: Row) -> list[float]:
        """Errors are comparable only between settings with equal keys."""
        gamma = setting.get("gamma", self._study.model.gamma)
        return [] if self._study.score else np.ravel(gamma).tolist()

    def __repr__(self) -> str:
        run_count, setting_count = self.errors.shape
        shape = f"{setting_count:,} settings × {run_count:,} runs"
        return f"<SweepResult: {shape}, {np.isposinf(self.errors).sum():,} diverged>"


def _summarize_errors(setting: Row, errors: Floats) -> Row:
    diverged_count = int(np.isposinf(errors).sum())
    has_standard_error = len(errors) > 1 and np.isfinite(errors).all()
    return setting | {
        "error": math.inf if diverged_count else float(errors.mean()),
        "standard_error": float(errors.std(ddof=1) / len(errors) ** 0.5)
        if has_standard_error
        else None,
        "diverged": diverged_count,
    }
