"""Radial basis functions (Sutton and Barto, section 9.5.5)."""

from dataclasses import KW_ONLY, dataclass

from numpy.typing import ArrayLike

from valuecast.features.internal.fields import ReceptiveFieldMap


@dataclass(eq=False, repr=False)
class RBF(ReceptiveFieldMap):
    """x(s) = exp(−‖s − c‖² / 2σ²) for each centre c, with σ its width, in the state's own units.

    Args:
        centers: (m, d), or (m,) in one dimension.
        widths: one number; one for each centre, as (m,) or (m, 1); one for each dimension, as
            (d,) or (1, d); or (m, d).
        columns: the columns of the state to read, if not all.
    """

    centers: ArrayLike
    widths: ArrayLike
    _: KW_ONLY
    columns: ArrayLike | None = None

    _RADIUS_ARGUMENT = "widths"

    def __post_init__(self) -> None:
        self._place_fields(self.centers, self.widths, self.columns)
