"""Experience, validated once and stored as one stream of rows."""

from valuecast.trajectories.columns import DiscreteColumn, as_discounts
from valuecast.trajectories.data import Trajectories
from valuecast.trajectories.rows import CUT_OFF, TERMINATED, End, Ends

__all__ = ["CUT_OFF", "TERMINATED", "DiscreteColumn", "End", "Ends", "Trajectories", "as_discounts"]
