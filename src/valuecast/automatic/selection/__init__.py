"""Fit candidate value functions, cross-validate them, and weight their ensemble."""
