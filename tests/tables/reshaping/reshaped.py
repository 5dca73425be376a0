"""Reshaping a log without fitting a model."""

import polars as pl

from valuecast.tables.episodes.dataset import load_sources
from valuecast.tables.io import open_sources
from valuecast.tables.options import parse_options
from valuecast.tables.reshaping.options import ColumnRoles
from valuecast.tables.reshaping.reshape import reshape_log

LINEAR = {"features": "linear", "learner": "lstd"}


def reshape(source, **keywords):
    """The cells that the rest of the pipeline reads. The default target is the signal `x`."""
    defaults = {"time": "t", "gamma": 0.5} | (
        {"ends": "terminal"} if "reward" in keywords else {"signal": "x"}
    )
    options = parse_options(source, **defaults | keywords)
    raw = load_sources(open_sources(source, options.reading))
    roles = ColumnRoles(options.targets.column_names, options.inputs)
    (reshaped,) = reshape_log(raw, options.episodes, options.reshaping, roles).raw.sources
    return pl.concat([block.cells for block in reshaped], how="vertical_relaxed")
