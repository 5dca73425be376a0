"""Finite Markov reward processes, in which estimates can be compared with the true values."""

from valuecast.exact.analysis import Analysis
from valuecast.exact.curves import learning_curve, learning_curves
from valuecast.exact.mrp import MRP

__all__ = ["MRP", "Analysis", "learning_curve", "learning_curves"]
