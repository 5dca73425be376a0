"""Named tasks, each an `MRP` whose true values are known."""

from valuecast.tasks.chains import boyan_chain, boyan_features, random_chain, random_walk
from valuecast.tasks.functions import square_wave, supervised, xor

__all__ = [
    "boyan_chain",
    "boyan_features",
    "random_chain",
    "random_walk",
    "square_wave",
    "supervised",
    "xor",
]
