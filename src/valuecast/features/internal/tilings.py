"""The base class of maps with one active cell in each of several tilings."""

from valuecast.features.arguments import check_count
from valuecast.features.compiled import Compiled
from valuecast.features.kernels.vectors import LANES
from valuecast.jit import helper
from valuecast.validation import Floats

MAX_DIMENSIONS = 2048
"""A kernel allocates a few numbers per dimension on its stack."""
MAX_TILING_DIMENSION_PAIRS = 2**20
"""The limit of tilings times dimensions, to which the cost per state is proportional."""


class TilingMap(Compiled):
    """Cells are numbered by tiling, and within a tiling with the last dimension fastest.

    The tables can describe several *layers*: maps of one shape, whose features are concatenated.
    """

    binary = True

    def cell_edges(self) -> list[list[Floats]]:
        """For each tiling and each dimension, where its cells begin and end."""
        raise NotImplementedError


def check_tiling_shape(tilings: int, width: int) -> None:
    check_count(width, MAX_DIMENSIONS, "dimensions", "Choose among them with columns=.")
    check_count(
        tilings * width,
        MAX_TILING_DIMENSION_PAIRS,
        "pairs of tiling and dimension",
        "Use fewer of either.",
    )


@helper
def get_batch_size(width: int) -> int:
    """The number of states per batch, so that a kernel's buffers stay in the L1 cache."""
    return 256 if width <= 4 else 64 if width <= 32 else LANES
