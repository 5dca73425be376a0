"""The form in which models are stored."""

from typing import Any

type Tree = dict[str, Any]
"""Nested dictionaries and lists of JSON values and NumPy arrays."""
