"""The registry of figures."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from valuecast.book import aggregation, bases, bound, coarse, studies, tiles
from valuecast.errors import SettingError


class FigureSpec(NamedTuple):
    """One figure. `draw` returns its data by column, and its docstring is the caption."""

    name: str
    title: str
    draw: Callable[[Figure], dict[str, Any]]
    size_inches: tuple[float, float] = (8, 4.6)


FIGURES = [
    FigureSpec(
        "9.1",
        "Gradient Monte Carlo with state aggregation",
        aggregation.draw_monte_carlo_aggregation,
    ),
    FigureSpec(
        "9.2-left", "Semi-gradient TD(0) with state aggregation", aggregation.draw_td_aggregation
    ),
    FigureSpec("9.2-right", "n-step TD", studies.draw_n_step_study),
    FigureSpec("9.5", "Fourier and polynomial bases", bases.draw_basis_comparison),
    FigureSpec("9.6-9.7", "Coarse coding", coarse.draw_field_shapes, (8, 5.5)),
    FigureSpec("9.8", "The width of receptive fields", coarse.draw_field_widths, (8, 5.5)),
    FigureSpec("9.9", "Tile coding", tiles.draw_four_tilings, (8, 3.8)),
    FigureSpec("9.10", "One tiling and many", bases.draw_tiling_comparison),
    FigureSpec("9.11", "Uniform and asymmetric offsets", tiles.draw_offsets, (8, 4)),
    FigureSpec("12.6", "TD(λ)", studies.draw_td_lambda_study),
    FigureSpec("12.8", "True online TD(λ)", studies.draw_true_online_study),
    FigureSpec("bound", "The TD fixed point and its bound", bound.draw_fixed_point_bound, (8, 4)),
    FigureSpec("xor", "An interaction between dimensions", tiles.draw_interaction, (8, 2.8)),
]


def select_figures(names: Sequence[str]) -> list[FigureSpec]:
    """The figures with these names, or all. A part of a name matches: "9.2" selects both halves."""
    selected: set[str] = set()
    for name in names:
        matches = {
            spec.name for spec in FIGURES if name.lower() in (spec.name, *spec.name.split("-"))
        }
        if not matches:
            choices = ", ".join(spec.name for spec in FIGURES)
            raise SettingError(
                t"There is no figure {name!r}. Choose from: {choices}.", code="figure.unknown"
            )
        selected |= matches
    return [spec for spec in FIGURES if spec.name in selected or not names]
