"""Column types, with what training learned about each column."""
