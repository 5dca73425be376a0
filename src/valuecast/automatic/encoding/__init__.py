"""Encode the rows of a log as states: scaled inputs, history and seasonality."""
