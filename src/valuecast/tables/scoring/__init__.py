"""Scoring forecasts against realized returns, and the resulting verdict."""
