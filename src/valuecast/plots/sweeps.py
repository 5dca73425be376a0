"""The errors of a sweep, against one of its settings."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
from matplotlib.axes import Axes

from valuecast.errors import SettingError
from valuecast.plots.lines import parameter_study
from valuecast.sweeps import SweepResult


def sweep_study(result: SweepResult, x: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A sweep's mean error against one setting, with a curve for each combination of the others.

    Non-numeric values, such as "auto", are horizontal lines. A run that diverged leaves a gap.

    Args:
        result: what `sweep` returned.
        x: the setting. By default the step size, or else the first that has numbers.
        ax: the axes to draw on. By default, those of a new figure.

    Returns:
        The axes.
    """
    names = [name for name, values in result.grid.items() if any(map(_is_number, values))]
    x = x or min(names, key=lambda name: not name.endswith("step_size"), default=None)
    if x not in names:
        choices = ", ".join(names) or "none"
        raise SettingError(
            t"x must be a setting that was swept over numbers, not {x!r}. This sweep has: "
            t"{choices}.",
            code="plot.setting_not_numeric",
        )
    values, other_names = result.grid[x], [name for name in result.grid if name != x]
    numeric = sorted((i for i, v in enumerate(values) if _is_number(v)), key=values.__getitem__)
    indices = np.arange(len(result.settings)).reshape([len(v) for v in result.grid.values()])
    curves = {
        _format_label(result.settings[row[0]], other_names): row
        for row in np.moveaxis(indices, list(result.grid).index(x), -1).reshape(-1, len(values))
    }
    # Nearly divergent runs would compress all the others into one line.
    means = result.errors.mean(axis=0)
    finite = means[np.isfinite(means)]
    y_limit = 2 * np.median(finite) if finite.size and finite.min() > 0 else np.inf
    errors = np.where(means < 10 * y_limit, result.errors, np.inf)

    xs = [values[i] for i in numeric]
    curve_errors = {label: errors[:, row[numeric]] for label, row in curves.items()}
    x_label = "Step size α" if x.endswith("step_size") else _strip_prefix(x)
    ax = parameter_study(xs, curve_errors, x_label, ax=ax)
    for line, (label, row) in zip(ax.lines[-len(curves) :], curves.items(), strict=True):
        for i in sorted(set(range(len(values))) - set(numeric)):
            if means[row[i]] < y_limit:
                name = f"{label}, {values[i]}".removeprefix(", ")
                ax.axhline(means[row[i]], color=line.get_color(), linestyle=":", label=name)
                ax.legend()
    if 0 < 30 * xs[0] <= xs[-1]:
        ax.set_xscale("log")
    if ax.get_ylim()[1] > y_limit:
        ax.set_ylim(0.9 * finite.min(), y_limit)
    ax.set_ylabel(result.measure)
    return ax


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _format_label(setting: Mapping[str, object], names: list[str]) -> str:
    return ", ".join(f"{_strip_prefix(name)} = {setting[name]}" for name in names)


def _strip_prefix(name: str) -> str:
    return name.rpartition("__")[2]
