"""Fitting predictors and baselines to encoded rows."""
