"""Charts as SVG paths.

A path stretches to fill whatever box the page gives it. Labels are HTML beside it, so they keep
their size on any screen, and are escaped like all other text.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from valuecast.report.axes import Axis
from valuecast.validation import Floats

VIEWBOX_SIZE = 2000
"""Path coordinates are integers from 0 to this, which exceeds the resolution of a screen."""


class Mark(NamedTuple):
    style: str
    """Its CSS classes."""
    path: str
    label: str
    """Its entry in the legend, if it has one."""


@dataclass(frozen=True)
class Chart:
    """Marks are painted in the order in which they are added."""

    x: Axis
    y: Axis
    marks: list[Mark] = field(default_factory=list)

    def add_line(self, style: str, x: ArrayLike, y: ArrayLike, label: str = "") -> None:
        """A NaN in `y` breaks the line. An isolated point shows as a dot."""
        commands, is_connected = [], False
        for point in self._format_points(x, y):
            commands.append(point and (f"L{point}" if is_connected else f"M{point}h0"))
            is_connected = bool(point)
        self.marks.append(Mark(f"line {style}", "".join(commands), label))

    def add_dots(self, style: str, x: ArrayLike, y: ArrayLike, label: str = "") -> None:
        path = "".join(f"M{point}h0" for point in self._format_points(x, y))
        self.marks.append(Mark(f"dots {style}", path, label))

    def add_band(self, style: str, x: Floats, low: Floats, high: Floats, label: str = "") -> None:
        outline = self._format_points(np.append(x, x[::-1]), np.append(low, high[::-1]))
        self.marks.append(Mark(f"area {style}", f"M{'L'.join(outline)}z", label))

    def add_boxes(
        self, style: str, xs: tuple[ArrayLike, ...], ys: tuple[ArrayLike, ...], label: str = ""
    ) -> None:
        """Rectangles, given their (left, right) and their (bottom, top)."""
        (left, right), (bottom, top) = xs, ys
        corners = [(left, bottom), (left, top), (right, top), (right, bottom)]
        outlines = zip(*(self._format_points(*corner) for corner in corners), strict=True)
        path = "".join(f"M{'L'.join(outline)}z" for outline in outlines)
        self.marks.append(Mark(f"area {style}", path, label))

    def _format_points(self, x: ArrayLike, y: ArrayLike) -> list[str]:
        xs, ys = np.broadcast_arrays(np.ravel(x), np.ravel(y))
        coordinates = np.rint(
            VIEWBOX_SIZE
            * np.stack([self.x.normalize_value(xs), 1 - self.y.normalize_value(ys)], axis=1)
        )
        return ["" if np.isnan(v) else f"{u:.0f} {v:.0f}" for u, v in coordinates.tolist()]
