"""Inferring from a sample which columns are inputs, and how to read each."""
