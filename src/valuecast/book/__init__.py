"""Reproductions of the experiments of Sutton and Barto's chapter 9, and two of chapter 12."""

from valuecast.book.output import write
from valuecast.book.registry import FIGURES

__all__ = ["FIGURES", "write"]
