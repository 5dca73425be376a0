"""The accuracy of `fit_table` beside baselines."""
