"""Pivoting a long log and resampling to a grid, before the rest of the pipeline reads it."""
