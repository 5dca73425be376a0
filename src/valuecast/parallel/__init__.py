"""Parallel execution on several cores or machines, through joblib."""

from valuecast.parallel.dask import cluster

__all__ = ["cluster"]
