"""Values along a line of states, and errors over time or over a setting."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from valuecast.diagnostics import format_option
from valuecast.errors import DataError, SettingError
from valuecast.exact import MRP
from valuecast.plots.common import FILL_COLOR, LINE_COLOR, get_or_create_axes
from valuecast.validation import Floats, as_numbers, as_vector, check_integer

type Errors = ArrayLike | Mapping[str, ArrayLike]


def values(
    models: Any,
    mrp: MRP,
    *,
    gamma: float | None = None,
    distribution: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Learned values against the true ones. Multidimensional states are plotted by row index.

    Args:
        models: what `MRP.value_error` takes, such as a model, or a dict of those by label.
        mrp: the task.
        gamma: the γ of the true values. By default, the models'.
        distribution: whether to shade the on-policy distribution behind, on a second y-axis.
        ax: the axes to draw on. By default, those of a new figure.

    Returns:
        The axes.
    """
    if not isinstance(mrp, MRP):
        raise SettingError(
            t"Give the models first and then an MRP, not {mrp!r:.200}.", code="mrp.wrong_type"
        )
    labelled = _as_labelled(models, "Learned")
    model_gammas = [model.gamma_ for model in labelled.values() if hasattr(model, "gamma_")]
    gammas = {gamma} if gamma is not None else {float(g) for g in model_gammas if np.ndim(g) == 0}
    if len(gammas) != 1:
        raise SettingError(
            t"The models must have one gamma in common. Otherwise, give {format_option('gamma')}.",
            code="gamma.ambiguous",
        )
    positions = mrp.states[:, 0] if mrp.states.shape[1] == 1 else np.arange(mrp.n_states)
    order = np.argsort(positions)
    x, true_values = positions[order], mrp.values(*gammas)[order]
    ax = get_or_create_axes(ax)
    ax.plot(x, true_values, color=LINE_COLOR, linewidth=1.2, label="True value")
    for label, model in labelled.items():
        ax.plot(x, mrp.estimates(model)[order], label=label)
    ax.set(xlabel="State", ylabel="Value")
    ax.margins(x=0)
    ax.legend()
    if distribution:
        probabilities, twin_ax = mrp.distribution()[order], ax.twinx()
        twin_ax.fill_between(x, probabilities, step="mid", color=FILL_COLOR, linewidth=0.8)
        twin_ax.set(ylabel="Share of time, μ (shaded)", ylim=(0, 1.05 * probabilities.max()))
        twin_ax.yaxis.set_major_formatter(PercentFormatter(1))
        twin_ax.grid(visible=False)
        twin_ax.margins(x=0)
        twin_ax.set_zorder(ax.get_zorder() - 1)
        ax.patch.set_visible(False)
    return ax


def learning_curves(curves: Errors, every: int = 1, *, ax: Axes | None = None) -> Axes:
    """The mean error of the runs as they learn, within two standard errors.

    Args:
        curves: what `learning_curve` or `learning_curves` returned, or a dict of curves by label.
        every: as it was given to `learning_curve`.
        ax: the axes to draw on. By default, those of a new figure.

    Returns:
        The axes.
    """
    ax = get_or_create_axes(ax)
    if not isinstance(curves, Mapping) and np.ndim(curves) == 3:
        curves = {f"Model {i}": curve for i, curve in enumerate(np.asarray(curves))}
    peaks = []
    for label, curve in _as_labelled(curves, "").items():
        runs = _as_runs(curve)
        episodes = check_integer(every, "every") * np.arange(1, runs.shape[1] + 1)
        diverged_count = int((~np.isfinite(runs)).any(axis=1).sum())
        suffix = f" ({diverged_count} of {len(runs)} runs diverged)" if diverged_count else ""
        means = _plot_mean_with_band(ax, episodes, runs, label=(label + suffix).strip())
        peaks.append(np.nan_to_num(means).max())
    # A nearly divergent curve would compress all the others into one line.
    median_peak = np.quantile([peak for peak in peaks if peak] or np.zeros(1), 0.5, method="lower")
    if max(peaks, default=0) > 5 * median_peak:
        ax.set_ylim(0, 2 * median_peak)
    return _label_axes(ax, "Episodes")


def parameter_study(
    settings: ArrayLike, errors: Errors, name: str = "Step size α", *, ax: Axes | None = None
) -> Axes:
    """Error against a setting, with a dot at each curve's minimum, and gaps where a run diverged.

    Args:
        settings: the values of the setting.
        errors: a (runs, settings) array, or a dict of them by label, which are coloured in order.
        name: the label of the x-axis.
        ax: the axes to draw on. By default, those of a new figure.

    Returns:
        The axes.
    """
    ax, labelled = get_or_create_axes(ax), _as_labelled(errors, "")
    colors = colormaps["turbo"](np.linspace(0.04, 0.96, len(labelled)))[:, :3] * 0.86
    for (label, curve), color in zip(labelled.items(), colors, strict=True):
        runs = _as_runs(curve)
        x = as_vector(settings, runs.shape[1], "settings")
        means = _plot_mean_with_band(ax, x, runs, label=label, color=color)
        best_index = np.nan_to_num(means, nan=np.inf).argmin()
        ax.scatter(x[best_index], means[best_index], s=18, color=color, zorder=3)
    return _label_axes(ax, name)


def _as_labelled(items: Any, label: str) -> Mapping[str, Any]:
    return {str(k): v for k, v in items.items()} if isinstance(items, Mapping) else {label: items}


def _as_runs(errors: ArrayLike) -> Floats:
    runs = np.atleast_2d(as_numbers(errors, "errors"))
    if runs.ndim > 2 or not runs.size:
        raise DataError(
            t"errors has shape {runs.shape}, but must have one row for each run.",
            code="errors.wrong_shape",
        )
    return runs


def _plot_mean_with_band(ax: Axes, x: ArrayLike, runs: Floats, **style: Any) -> Floats:
    runs = np.where(np.isfinite(runs), runs, np.nan)
    means: Floats = runs.mean(axis=0)
    (line,) = ax.plot(x, means, **style)
    if len(runs) > 1:
        half_width = 2 * runs.std(axis=0, ddof=1) / np.sqrt(len(runs))
        ax.fill_between(
            x, means - half_width, means + half_width, color=line.get_color(), alpha=0.18, lw=0
        )
    return means


def _label_axes(ax: Axes, xlabel: str) -> Axes:
    ax.set(xlabel=xlabel, ylabel="Error, √VE")
    ax.margins(x=0)
    if ax.get_legend_handles_labels()[1]:
        ax.legend()
    return ax
