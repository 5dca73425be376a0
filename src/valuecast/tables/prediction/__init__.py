"""The output table of a model: for each row, or for each episode as of one time."""
