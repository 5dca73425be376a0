"""Predicting and learning one row at a time."""
