"""Plots of values, errors and features. Each draws on the Matplotlib axes given, or on new ones."""

from valuecast.plots.fields import generalization, receptive_fields, surface
from valuecast.plots.lines import learning_curves, parameter_study, values
from valuecast.plots.sweeps import sweep_study

__all__ = [
    "generalization",
    "learning_curves",
    "parameter_study",
    "receptive_fields",
    "surface",
    "sweep_study",
    "values",
]
